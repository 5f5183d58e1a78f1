"""Harrell's concordance index, with each document's influence on it, in about n log² n steps."""

import numpy as np
from scipy.stats import rankdata

from pczoo.arrays import Indices, Mask, Vector
from pczoo.models.heads.metrics import Metric


def _dominated(first: Indices, second: Indices, counted: Mask) -> Vector:
    """For each point, the `counted` points that are below it in both ranks. Ties in `second` halve.

    A point is below another in `first` if, at the highest bit where they differ, it has a zero.
    """
    total, width = np.zeros(len(first)), second.max() + 1
    for bit in range(int(first.max()).bit_length()):
        upper, block = (first >> bit) & 1 == 1, (first >> (bit + 1)) * width
        lower = np.sort((block + second)[counted & ~upper])
        own = (block + second)[upper]
        beneath = (np.searchsorted(lower, own, "left") + np.searchsorted(lower, own, "right")) / 2
        total[upper] += beneath - np.searchsorted(lower, block[upper])
    return total


def concordance(time: Vector, event: Vector, risk: Vector) -> Metric:
    """Of the pairs whose order is known, the part where the earlier has the higher risk."""
    known = ~np.isnan(time)
    happened = event[known] == 1
    if not happened.any():
        return Metric(np.nan, np.full(len(time), np.nan))
    # At one time, events come before censorings, and two events have no order.
    order = 2 * rankdata(time[known], "dense").astype(np.intp) + ~happened
    ranks = rankdata(risk[known], "dense").astype(np.intp)
    everyone, level = np.ones(len(order), bool), np.zeros(len(order), np.intp)

    def pairs(ranks: Indices) -> Vector:
        outlived_by = happened * _dominated(order.max() - order, ranks, everyone)
        return np.asarray(outlived_by + _dominated(order, ranks.max() - ranks, happened))

    right, ordered = pairs(ranks), 2 * pairs(level)
    if not ordered.any():
        return Metric(np.nan, np.full(len(time), np.nan))
    value = right.sum() / ordered.sum()
    influence = np.zeros(len(time))
    influence[known] = 2 * (right - value * ordered) / ordered.sum()  # a pair has two documents
    return Metric(float(value), influence, (event == 1,))
