"""Find calibrations: the base rate, and Platt scaling about it."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtr

from pczoo.arrays import Indices, Matrix, Vector
from pczoo.calibration import Calibration
from pczoo.data.groups import total_by_group
from pczoo.inference.runtime.tiles import Dataset, has_label
from pczoo.models import Head
from pczoo.models.heads.likelihood import COVARIATE_SCALE
from pczoo.models.heads.linear import TYPICAL_CURVATURE, fit_linear, maximise

FAINTEST, SHARPEST = 1e-3, 4.0
"""The range of the factor. It stays positive, to keep the ranking. Separable labels have no end."""
SMALL_SHIFT = 0.3
"""The scale of the shift's prior, for scores that were trained to need none."""
DOUBT = 3.0
"""The squared z-score that the best of a race's many tries reaches by luck alone."""


def measured(
    head: Head, calibration: Calibration, scores: Matrix, labels: Matrix, covariates: Matrix
) -> Calibration:
    """The calibration, with what the head measures on these documents' raw scores."""
    found = calibration.head_for(head).measure(calibration.apply(scores, covariates), labels)
    return calibration._replace(head_params=calibration.head_params | found)


def base_rate(head: Head, labels: Matrix, covariates: Matrix) -> Calibration:
    """The model that knows no word: how common each label is, given the covariates."""
    known = has_label(labels)
    labels, covariates = labels[known], covariates[known]
    found = fit_linear(head, covariates, labels, np.full(covariates.shape[1], COVARIATE_SCALE))
    base = Calibration(0.0, found.intercept, found.weights.T, found.own)
    return measured(head, base, np.zeros((len(labels), head.n_outputs)), labels, covariates)


def calibrate(
    head: Head,
    scores: Matrix,
    labels: Matrix,
    covariates: Matrix,
    base: Calibration,
    *,
    factors: tuple[float, float] = (FAINTEST, SHARPEST),
    shift_scale: float = SMALL_SHIFT,
    centred: bool = False,
) -> Calibration:
    """base + factor · (scores − base) + shift, with the head's own params fitted again.

    Scores whose origin means nothing here, as a margin's, are `centred` before the shift.
    """
    known = has_label(labels)
    scores, labels, covariates = scores[known], labels[known], covariates[known]
    origin = base.apply(scores, covariates)
    centre = (scores - origin).mean(axis=0) * centred
    excess = scores - origin - centre
    # In these units each unknown has a curvature of about one.
    factor_unit = (1 + TYPICAL_CURVATURE * (excess**2).sum()) ** -0.5
    shift_unit = (1 + TYPICAL_CURVATURE * len(labels)) ** -0.5

    def scores_of(flat: Vector) -> tuple[Matrix, float, Callable[[Matrix], Vector]]:
        factor, shift = factor_unit * flat[0], shift_unit * flat[1:]
        pull = shift / shift_scale**2

        def gradient_of(slope: Matrix) -> Vector:
            of_factor = -factor_unit * np.vdot(slope, excess)
            return np.append(of_factor, shift_unit * (pull - slope.sum(axis=0)))

        return origin + factor * excess + shift, 0.5 * pull @ shift, gradient_of

    lowest, highest = np.array(factors) / factor_unit
    start, own = np.append(lowest, np.zeros(head.n_outputs)), head.given(base.head_params).params
    found, own = maximise(head, labels, scores_of, start, own, [(lowest, highest)])
    factor = float(factor_unit * found[0])
    shift = (1 - factor) * base.shift - factor * centre + shift_unit * found[1:]
    calibration = Calibration(factor, shift, (1 - factor) * base.covariate_coef, own)
    return measured(head, calibration, scores, labels, covariates)


def best_shift(head: Head, calibration: Calibration, scores: Matrix, data: Dataset) -> Vector:
    """What these labelled documents would add to the shift, with all else held."""
    calibrated = calibration.apply(scores, data.covariates)
    unit = (1 + TYPICAL_CURVATURE * data.n_docs) ** -0.5

    def scores_of(flat: Vector) -> tuple[Matrix, float, Callable[[Matrix], Vector]]:
        shift = unit * flat
        return calibrated + shift, 0.5 * shift @ shift, lambda slope: unit * (shift - slope.sum(0))

    given = head.given(calibration.head_params)
    return unit * maximise(given, data.labels, scores_of, np.zeros(head.n_outputs), {})[0]


def trained_log_prob(
    head: Head, calibration: Calibration, scores: Matrix, labels: Matrix, covariates: Matrix
) -> Vector:
    """log p(y) of each document at its calibrated scores, as the objective would weigh it."""
    own = head.given(calibration.head_params)
    return Head.reported_log_prob(own, calibration.apply(scores, covariates), labels)


def _z_score(votes: Vector) -> float:
    """Student's test that their mean is above zero, as a normal deviate."""
    if len(votes) < 2 or not votes.any():
        return 0.0
    error = max(votes.std(ddof=1) / np.sqrt(len(votes)), 1e-3 * abs(votes.mean()))
    return float(-ndtri(stdtr(len(votes) - 1, -votes.mean() / error)))


def credible(
    head: Head,
    calibration: Calibration,
    base: Calibration,
    groups: Indices,
    *documents: Matrix,
    crossed: bool,
) -> Calibration:
    """Shrink a calibration towards the base rate, as far as its gain could be luck.

    The evidence is the slope of the held-out log likelihood, from the base rate towards it. If the
    folds were `crossed`, each label also helped to score the others, which doubles its variance.
    """
    nudged = calibration.towards(base, FAINTEST)
    gains = trained_log_prob(head, nudged, *documents) - trained_log_prob(head, base, *documents)
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    z_score = _z_score(total_by_group(gains, member) / sizes)  # each group has one vote
    luck = np.sqrt(
        2 * DOUBT if crossed else DOUBT
    )  # none is kept up to this, and all from twice it
    return calibration.towards(base, float(np.clip(z_score / luck - 1, FAINTEST, 1)))
