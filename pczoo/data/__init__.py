"""From users' files and arrays to checked counts, and from counts to splits."""
