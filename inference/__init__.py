"""Numerical machinery that knows no model by name: tiles, embeddings, training, estimators."""
