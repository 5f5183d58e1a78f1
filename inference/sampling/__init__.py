"""Draws from a document's posterior over π, in coordinates where it is nearly normal."""
