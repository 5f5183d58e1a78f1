"""95% intervals from each document's influence on a score, with groups kept whole."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pczoo.arrays import Indices, Mask, Vector
from pczoo.data.groups import total_by_group

FEWEST_CASES = 15
"""With fewer independent cases of some kind, such as positives, an interval would not cover."""


class Margin(NamedTuple):
    """Half the width of an interval, or NaN and the reason that there is none."""

    size: float
    reason: str = ""


def margin(influence: Vector, groups: Indices, witnesses: Iterable[Mask] = ()) -> Margin:
    """Student's margin, with the degrees of freedom that the influences' own tails allow.

    When a few groups carry most of the variance, its estimate is as poor as if from those alone.
    """
    cases = [len(np.unique(groups[kind])) for kind in witnesses] or [len(np.unique(groups))]
    if min(cases) < FEWEST_CASES:
        return Margin(
            np.nan,
            f"only {min(cases)} independent cases of the rarest kind; {FEWEST_CASES} are needed",
        )
    squares = total_by_group(influence, groups) ** 2
    if not squares.sum() > 0:
        return Margin(np.nan, "no document moves the score")
    carriers = squares.sum() ** 2 / (squares @ squares)
    freedom = min(2 * carriers, min(cases) - 1)
    return Margin(float(stdtrit(freedom, 0.975) * np.sqrt(squares.sum() * (freedom + 1) / freedom)))
