"""Fit label weights to fixed embeddings, and calibrate fixed scores."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.optimize import minimize

from pczoo.fitting.folds import make_folds
from pczoo.inference.tiles import has_label, ladder
from pczoo.models import Head
from pczoo.models.shared import COEF_SCALE

Matrix = NDArray[np.float64]

PRIOR_SCALES = (1.0, 3.0, 10.0, 30.0, 100.0)
MAX_SHARPENING = 4.0
"""Calibration may scale scores up by this much. Separable labels would ask for infinity."""
SHIFT_SCALE = 0.3


@partial(jax.jit, static_argnums=0)
def _log_prob_and_slope(head: Head, scores: Array, labels: Array) -> tuple[Array, Array]:
    values, pull_back = jax.vjp(lambda at: head.log_prob_of_scores(at, labels), scores)
    return values, pull_back(jax.numpy.ones_like(values))[0]


def log_prob_and_slope(head: Head, scores: Matrix, labels: Matrix) -> tuple[Matrix, Matrix]:
    """The head's log probability of each document's labels, and its gradient in the scores."""
    n_docs = len(scores)
    padded = np.zeros((2, ladder(n_docs, smallest=1024), head.n_outputs))
    padded[:, :n_docs] = scores, labels
    with jax.enable_x64(True):
        values, slope = _log_prob_and_slope(head, padded[0], padded[1])
    return np.asarray(values)[:n_docs], np.asarray(slope)[:n_docs]


def fit_coef(
    head: Head, doc_topic: Matrix, labels: Matrix, prior_scale: float | Matrix = COEF_SCALE
) -> Matrix:
    """The MAP of η on fixed shares, with a nearly free intercept that is then folded in."""
    known = has_label(labels)
    doc_topic, labels = doc_topic[known], labels[known]
    n_topics = doc_topic.shape[1]
    centre = doc_topic.sum(axis=0) / max(len(doc_topic), 1)
    features = np.column_stack([doc_topic - centre, np.ones(len(doc_topic))])
    precision = np.append(np.full(n_topics, prior_scale**-2.0), COEF_SCALE**-2)
    # L-BFGS works in whitened coordinates: shares differ in scale by orders of magnitude.
    whiten = np.linalg.inv(np.linalg.cholesky(0.1 * features.T @ features + np.diag(precision))).T

    def loss(flat: Matrix) -> tuple[float, Matrix]:
        weights = whiten @ flat.reshape(n_topics + 1, -1)
        values, slope = log_prob_and_slope(head, features @ weights, labels)
        pull = precision[:, None] * weights
        gradient = whiten.T @ (pull - features.T @ slope)
        return 0.5 * (pull * weights).sum() - values.sum(), gradient.ravel()

    start = np.zeros((n_topics + 1) * head.n_outputs)
    options = {"maxiter": 150, "ftol": 1e-6}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    weights = whiten @ found.reshape(n_topics + 1, -1)
    return np.asarray((weights[:-1] + weights[-1] - centre @ weights[:-1]).T)


def fit_tuned_coef(head: Head, doc_topic: Matrix, labels: Matrix, seed: int) -> Matrix:
    """`fit_coef`, with the scale of its prior chosen on held-out documents."""
    folds = make_folds(labels, seed)

    def held_out(scale: float) -> float:
        total = 0.0
        for kept, held in folds:
            coef = fit_coef(head, doc_topic[kept], labels[kept], scale)
            total += log_prob_and_slope(head, doc_topic[held] @ coef.T, labels[held])[0].sum()
        return total

    return fit_coef(head, doc_topic, labels, max(PRIOR_SCALES, key=held_out))


class Calibration(NamedTuple):
    """scores ↦ factor · scores + shift. Shares sum to one, so it applies to η alike."""

    factor: float = 1.0
    shift: Matrix = np.zeros(1)

    def of_coef(self, coef: Matrix) -> Matrix:
        """The weights that give the calibrated scores."""
        return self.factor * coef + self.shift[:, None]


def base_scores(head: Head, labels: Matrix) -> Matrix:
    """The scores of a model that knows only how common each label is."""
    return fit_coef(head, np.ones((len(labels), 1)), labels)[:, 0]


def calibrate(
    head: Head, scores: Matrix, labels: Matrix, base: Matrix, *, margin: bool = False
) -> tuple[Calibration, Matrix]:
    """Platt scaling about the `base` scores. Also returns each document's calibrated log p(y).

    The factor is never negative, so the ranking is kept. A `margin` has no natural scale or
    origin, so its factor and shift are freer.
    """
    shift_scale = COEF_SCALE if margin else SHIFT_SCALE
    centred = scores - base

    def loss(found: Matrix) -> tuple[float, Matrix]:
        values, slope = log_prob_and_slope(head, base + found[0] * centred + found[1:], labels)
        pull = found[1:] / shift_scale**2
        gradient = np.append(-(slope * centred).sum(), pull - slope.sum(axis=0))
        return 0.5 * pull @ found[1:] - values.sum(), gradient

    bounds = [(1e-3, MAX_SHARPENING * (3 if margin else 1))] + [(None, None)] * head.n_outputs
    start = np.append(0.5, np.zeros(head.n_outputs))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    best = Calibration(float(found[0]), (1 - found[0]) * base + found[1:])
    return best, log_prob_and_slope(head, best.factor * scores + best.shift, labels)[0]
