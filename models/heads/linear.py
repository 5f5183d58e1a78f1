"""Fit linear scores under any head: a head on fixed shares, and the linear baselines."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, diags_array, issparse

from pczoo.arrays import Matrix, Vector
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.tiles import has_label
from pczoo.inference.shapes import Params, Tensor
from pczoo.models.heads.base import Head, padded_rows
from pczoo.models.heads.likelihood import COEF_SCALE, COVARIATE_SCALE

TYPICAL_CURVATURE = 0.1
"""Of one label's log likelihood in its score. It only scales the optimiser's coordinates."""
L_BFGS = {"maxiter": 150, "maxcor": 6}

Penalised = Callable[[Vector], tuple[Matrix, float, Callable[[Matrix], Vector]]]
"""From unknowns to: scores, a penalty, and the gradient of the loss given the scores' slope."""


@jax.jit(static_argnums=(0, 1))
def _value_and_slopes(
    head: Head, code: str, held: Params, own: Params, scores: Tensor, labels: Tensor
) -> Any:
    def total(own: Params, scores: Tensor) -> Tensor:
        given = replace(head, params=held | own)
        return given.log_prob_of_scores(scores, labels).sum() + given.log_prior()

    return jax.value_and_grad(total, argnums=(0, 1))(own, scores)


def maximise(
    head: Head,
    labels: Matrix,
    scores_of: Penalised,
    start: Vector,
    own: Params,
    bounds: list[tuple[float | None, float | None]] | None = None,
    rough: bool = False,
) -> tuple[Vector, Params]:
    """The MAP of some unknowns behind the scores, and of those of the head's params in `own`."""
    head = replace(head, link="linear")  # it has no part in this, and would be compiled for
    names, padded = sorted(own), padded_rows(labels, np.nan)
    held = {name: value for name, value in head.params.items() if name not in own}
    ends = len(start) + np.cumsum([0, *(np.size(own[name]) for name in names)])
    unit = (1 + TYPICAL_CURVATURE * len(labels)) ** -0.5  # so that their curvature is about one

    def own_in(flat: Vector) -> Params:
        parts = zip(names, ends, ends[1:], strict=False)
        return {name: unit * flat[a:b].reshape(np.shape(own[name])) for name, a, b in parts}

    def loss(flat: Vector) -> tuple[float, Vector]:
        scores, penalty, gradient_of = scores_of(flat[: len(start)])
        with on_host(float64=True):
            found = _value_and_slopes(
                head, head.code, held, own_in(flat), padded_rows(scores, 0), padded
            )
        value, (own_slopes, slope) = found
        slopes = [-unit * np.ravel(np.asarray(own_slopes[name])) for name in names]
        gradient = np.concatenate([gradient_of(np.asarray(slope)[: len(labels)]), *slopes])
        return penalty - float(value), gradient

    flat = np.concatenate([start, *(np.ravel(own[name]) / unit for name in names)])
    bounds = bounds and bounds + [(None, None)] * (len(flat) - len(bounds))
    options = L_BFGS | {"ftol": 1e-4 if rough else 1e-6}
    found = minimize(loss, flat, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return found[: len(start)], own_in(found)


class Linear(NamedTuple):
    """scores = features · weights + intercept, with the head's own params."""

    weights: Matrix
    intercept: Vector
    own: Params

    def scores(self, features: Matrix | csr_array) -> Matrix:
        """(documents, outputs)."""
        return np.asarray(features @ self.weights + self.intercept)

    @classmethod
    def join(cls, parts: list["Linear"]) -> "Linear":
        """That of a whole head, from those of its `parts`."""
        if len(parts) == 1:
            return parts[0]
        joined: Linear = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *parts)
        return joined


def fit_linear(
    head: Head,
    features: Matrix | csr_array,
    labels: Matrix,
    prior_scales: Vector,
    start: Linear | None = None,
    rough: bool = False,
) -> Linear:
    """The MAP under a normal prior on each weight, with a nearly free intercept.

    L-BFGS works on centred, whitened features, since these differ in scale by orders of magnitude.
    Sparse features stay sparse, and are only scaled.
    """
    if not (known := has_label(labels)).all():
        features, labels = features[known], labels[known]
    n_docs, n_features = features.shape
    centre, precision = features.sum(axis=0) / max(n_docs, 1), prior_scales**-2.0
    unit = (TYPICAL_CURVATURE * n_docs + COEF_SCALE**-2) ** -0.5  # of the intercept
    if start is None:
        zeros = np.zeros((n_features + 1, head.n_outputs))
        start = Linear(zeros[:-1], zeros[-1], head.initial_params())
    if issparse(features):
        spread = (features**2).sum(axis=0) - n_docs * centre**2
        scales = (TYPICAL_CURVATURE * np.maximum(spread, 0) + precision) ** -0.5
        whiten, white = diags_array(scales, format="csr"), start.weights / scales[:, None]
    else:
        gram = TYPICAL_CURVATURE * (features - centre).T @ (features - centre)
        root = np.linalg.cholesky(gram + np.diag(precision)).T
        whiten, white = np.linalg.inv(root), root @ start.weights
    transposed, unwhiten = features.T, whiten.T

    def unflatten(flat: Vector) -> tuple[Matrix, Vector]:
        table = flat.reshape(n_features + 1, -1)
        return whiten @ table[:-1], unit * table[-1]

    def scores_of(flat: Vector) -> tuple[Matrix, float, Callable[[Matrix], Vector]]:
        weights, level = unflatten(flat)
        pull, level_pull = precision[:, None] * weights, level / COEF_SCALE**2

        def gradient_of(slope: Matrix) -> Vector:
            total = slope.sum(axis=0)
            of_weights = unwhiten @ (pull - transposed @ slope + np.outer(centre, total))
            return np.append(of_weights, unit * (level_pull - total))

        penalty = 0.5 * float(np.vdot(pull, weights) + level_pull @ level)
        return features @ weights + (level - centre @ weights), penalty, gradient_of

    flat = np.vstack([white, (start.intercept + centre @ start.weights) / unit]).ravel()
    found, own = maximise(head, labels, scores_of, flat, start.own, rough=rough)
    weights, level = unflatten(found)
    return Linear(weights, level - centre @ weights, own)


def fit_head(
    head: Head, features: Matrix, covariates: Matrix, labels: Matrix, scale: float
) -> Params:
    """On fixed features, the MAP of η and of the head's other params. η's prior has this scale."""
    n_topics, n_covariates = features.shape[1], covariates.shape[1]
    features = np.hstack([features, covariates])
    scales = np.repeat([scale, COVARIATE_SCALE], [n_topics, n_covariates])
    weights, intercept, own = fit_linear(head, features, labels, scales)
    params = own | {"coef": weights[:n_topics].T}
    if head.link == "linear":
        params["coef"] = params["coef"] + intercept[:, None]  # as the shares sum to one
    else:
        params["intercept"] = intercept
    return params | ({"covariate_coef": weights[n_topics:].T} if n_covariates else {})
