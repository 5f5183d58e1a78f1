"""Whole jobs: fit the zoo, compare it, search, and check a variant."""
