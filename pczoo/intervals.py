"""95% intervals from each document's influence on an estimate, with groups kept whole."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import beta

from pczoo.arrays import Indices, Mask, Matrix, Vector
from pczoo.data.groups import total_by_group

FEWEST_CASES = 15
"""A score gets no interval with fewer independent cases of some kind, such as positives."""
CROSS_FITTED_VARIANCE = 2.0
"""Each pair of documents counts twice: the label of either helps to predict the other."""
FEWEST_CROSSED_CASES = 8
"""The wider intervals of cross-fitted scores cover with as few cases as this."""
UNMOVED = "no document moves the score"
FEWEST_GROUPS = 2.5
"""A mean or a slope gets no interval if it rests on fewer groups than this, counted by weight."""
TOO_FEW_GROUPS = "it rests on fewer than three independent groups or documents"


class Margin(NamedTuple):
    """Half the width of an interval, or NaN and the reason that there is none."""

    size: float
    reason: str = ""


def effective_number(weights: Vector | Matrix) -> Vector:
    """Kish's number of equal weights that would be as even as these, along the first axis."""
    return np.asarray(weights.sum(axis=0) ** 2 / np.maximum((weights**2).sum(axis=0), 1e-300))


def margin(
    influence: Vector, groups: Indices, witnesses: Iterable[Mask] = (), *, crossed: bool = False
) -> Margin:
    """Student's margin for a score, with the degrees of freedom that its influences' tails allow.

    When a few groups carry most of the variance, its estimate is as poor as if from those alone.
    Each group's influence is the jackknife's, since a large group pulls the score towards itself.
    Predictions are `crossed` if each came from a model that was fitted to the other documents.
    """
    cases = [len(np.unique(groups[kind])) for kind in witnesses] or [len(np.unique(groups))]
    fewest = FEWEST_CROSSED_CASES if crossed else FEWEST_CASES
    if min(cases) < fewest:
        return Margin(
            np.nan,
            f"only {min(cases)} independent cases of the rarest kind; {fewest} are needed",
        )
    parts = np.bincount(groups) / len(groups)
    squares = (total_by_group(influence, groups) / (1 - parts)) ** 2
    if not squares.sum() > 0:
        return Margin(np.nan, UNMOVED)
    freedom = min(
        2 * float(effective_number(squares)), min(cases) - 1, float(effective_number(parts)) - 1
    )
    freedom, squares = max(freedom, 1), squares * (CROSS_FITTED_VARIANCE if crossed else 1)
    return Margin(float(stdtrit(freedom, 0.975) * np.sqrt(squares.sum() * (freedom + 1) / freedom)))


def clopper_pearson(share: float, trials: float) -> tuple[float, float]:
    """The exact 95% interval of a share of this many trials, which need not be whole."""
    hits, misses = trials * share, trials * (1 - share)
    lower = beta.ppf(0.025, hits, misses + 1) if hits > 0 else 0.0
    return lower, beta.ppf(0.975, hits + 1, misses) if misses > 0 else 1.0


def around_share(
    share: float, size: float, influence: Vector, groups: Indices
) -> tuple[float, float]:
    """The interval of a score between 0 and 1, such as an AUC, whose margin has this size.

    It leans away from the nearer end. Where the errors of a few groups make the whole score, their
    spread says little, so each group counts as one trial.
    """
    trials = share * (1 - share) * (1.96 / size) ** 2 if size > 0 else np.inf
    if not effective_number(total_by_group(influence, groups) ** 2) >= 2 * FEWEST_GROUPS:
        trials = min(trials, float(effective_number(np.bincount(groups).astype(float))))
    return clopper_pearson(share, trials)


def around_mean(
    value: float, size: float, influence: Vector, groups: Indices
) -> tuple[float, float]:
    """The interval of a loss or the like, whose margin has this size.

    A sample that misses a long tail has both a low mean and a small spread. So the interval
    reaches further on that side, in proportion to the skewness (after Johnson, 1978).
    """
    totals = total_by_group(influence, groups)
    skewness = (totals**3).sum() / max((totals**2).sum() ** 1.5, 1e-300)
    return value - size * (1 + 2 * max(-skewness, 0)), value + size * (1 + 2 * max(skewness, 0))
