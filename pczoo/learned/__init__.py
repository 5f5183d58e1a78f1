"""What a fit learns, how it answers by running its program, and its file."""
