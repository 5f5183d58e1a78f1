"""Ways to find a document's topic shares. `base` has the protocol."""
