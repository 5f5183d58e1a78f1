"""Figures. A function that takes `ax` draws on it and returns it; the others return a Figure."""

from pczoo.plots.curves import calibration, risk_groups, roc, training
from pczoo.plots.effects import forest, trend
from pczoo.plots.inference import estimator_errors, simplex
from pczoo.plots.scores import against_topics, landscape, losses, topic_quality, trade_off
from pczoo.plots.toy import figure_b1, grids

__all__ = [
    "against_topics",
    "calibration",
    "estimator_errors",
    "figure_b1",
    "forest",
    "grids",
    "landscape",
    "losses",
    "risk_groups",
    "roc",
    "simplex",
    "topic_quality",
    "trade_off",
    "training",
    "trend",
]
