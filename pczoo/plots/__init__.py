"""Figures. A function that takes `ax` draws on it and returns it; the others return a Figure."""

from pczoo.plots.curves import calibration, roc, training
from pczoo.plots.inference import estimator_errors, simplex
from pczoo.plots.scores import against_topics, landscape, trade_off
from pczoo.plots.toy import figure_b1, grids

__all__ = [
    "against_topics",
    "calibration",
    "estimator_errors",
    "figure_b1",
    "grids",
    "landscape",
    "roc",
    "simplex",
    "trade_off",
    "training",
]
