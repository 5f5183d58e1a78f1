"""Cut the time of follow-up into the intervals of a survival head, and estimate curves over it."""

from typing import NamedTuple

import numpy as np

from pczoo.arrays import Mask, Vector

MOST_INTERVALS, EVENTS_AN_INTERVAL = 10, 20
TIED = 0.01
"""Times are tied where several events, and at least this part of them all, share one."""
FEW_EVENTS = 1e-3
"""What an interval with no event is taken to have, so that an event there remains possible."""


class Intervals(NamedTuple):
    """The edges of the intervals and, if times are tied, each one's kind and observed log hazard.

    A tied time is an interval of its own, an instant, whose two edges are equal.
    """

    edges: Vector
    instants: tuple[bool, ...] = ()
    levels: tuple[float, ...] = ()


def stretch(edges: Vector, time: Vector) -> Vector:
    """Time on an axis where each interval has length one. A tied time is the end of its instant."""
    which = np.clip(np.searchsorted(edges, time, "right") - 1, 0, len(edges) - 2)
    return np.asarray(which + (time - edges[which]) / np.diff(edges)[which])


def cut_follow_up(time: Vector, happened: Mask) -> Intervals:
    """Intervals that hold equal numbers of the events, and an instant for each tied time."""
    values, sizes = np.unique(time[happened], return_counts=True)
    tied = values[(sizes >= max(3, TIED * sizes.sum())) | (values == 0)]
    spread = time[happened & ~np.isin(time, tied)]
    n_intervals = int(np.clip(len(spread) // EVENTS_AN_INTERVAL, 1, MOST_INTERVALS))
    ends = np.quantile(spread, np.linspace(0, 1, n_intervals + 1)[1:]) if len(spread) else spread
    edges = np.sort(np.append(np.unique([0, *ends, *tied]), tied))
    if not len(tied):
        return Intervals(edges)
    if edges[-1] == edges[-2]:  # the last interval has no end, so it cannot be an instant
        edges = np.append(edges, 2 * edges[-1])

    instants, stretched = np.diff(edges) == 0, stretch(edges, time)
    which = np.clip(np.ceil(stretched[happened]) - 1, 0, len(instants) - 1).astype(int)
    events = np.bincount(which, minlength=len(instants)) + FEW_EVENTS
    lived = np.array([np.clip(stretched - j, 0, 1).sum() for j in range(len(instants))]) + 0.5
    hazards = np.where(instants, -np.log1p(-np.minimum(events / lived, 0.999)), events / lived)
    return Intervals(edges, tuple(instants.tolist()), tuple(np.log(hazards).round(2).tolist()))


def kaplan_meier(time: Vector, happened: Mask, weights: Vector) -> tuple[Vector, Vector, Vector]:
    """The distinct times, the weighted survival just after each, and the weight at risk at each."""
    times, which = np.unique(time, return_inverse=True)
    at_risk = np.bincount(which, weights)[::-1].cumsum()[::-1]
    hazards = np.bincount(which, weights * happened) / np.maximum(at_risk, 1e-300)
    return times, np.cumprod(1 - hazards), at_risk
