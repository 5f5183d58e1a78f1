"""Gradient training of any objective, and the quick word-only fits that start it."""
