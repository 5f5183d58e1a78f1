"""The one calibration, which turns any model's scores s into honest predictions:

    score = b + f(N) · (s − b) + shift(N)

b is the score of the base model, which knows the covariates and no word. The factor f and the
shift depend on the document's length N. They come from a regression of held-out labels on scores,
where neither b nor s has seen those labels. Thinned copies of the held-out documents supply the
short lengths, and an empty document gets b.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from pczoo.arrays import Indices, Matrix, Vector
from pczoo.data.validation import lengths
from pczoo.inference.runtime.tiles import Dataset
from pczoo.inference.shapes import Params, Scalar, Tensor, product
from pczoo.models import Head
from pczoo.models.heads.linear import TYPICAL_CURVATURE, maximise
from pczoo.recipe import Recipe

SMALLEST_FACTOR = 1e-3
"""The factor stays above zero, so that the scores still rank the documents."""


class Calibration(NamedTuple):
    """The map  s ↦ factor · s + shift + covariates · covariate_coef,  for documents of one length.

    Attributes
    ----------
    factor : float
    shift : (outputs,)
    covariate_coef : (outputs, covariates)
    head_params
        The head's own params for the calibrated scores, such as cut-points or the noise.
    """

    factor: Scalar
    shift: Tensor
    covariate_coef: Tensor
    head_params: Params

    @classmethod
    def identity(cls, head: Head, params: Params, n_covariates: int) -> "Calibration":
        """The calibration that changes nothing."""
        zeros = np.zeros((head.n_outputs, n_covariates))
        return cls(1.0, np.zeros(head.n_outputs), zeros, head.given(params).params)

    def apply(self, scores: Tensor, covariates: Tensor | None) -> Tensor:
        """The calibrated scores. Without covariates, those of the average ones."""
        offset = 0.0 if covariates is None else product(covariates, self.covariate_coef.T)
        return self.factor * scores + self.shift + offset

    def head_for(self, head: Head) -> Head:
        """The head that reads the calibrated scores."""
        return replace(head, params=self.head_params)

    def towards(self, other: "Calibration", part: float) -> "Calibration":
        """The calibration that lies this part of the way to another."""
        start = self._replace(head_params=other.head_params | self.head_params)
        moved: Calibration = jax.tree.map(lambda own, to: own + part * (to - own), start, other)
        return moved


@dataclass(frozen=True, eq=False)
class CalibrationTable:
    """Calibrations at some lengths, in rising order. The last is for ordinary documents.

    Between two lengths the scores are interpolated in log(1 + N), and the head's params are those
    of the nearer one.
    """

    lengths: Sequence[float]
    rows: Sequence[Calibration]

    def with_last(self, calibration: Calibration) -> "CalibrationTable":
        """The same table, with another calibration for ordinary documents."""
        return replace(self, rows=[*self.rows[:-1], calibration])

    def positions(self, n_tokens: Vector) -> Vector:
        """Where each length falls among the rows, as a fractional row number."""
        return np.interp(np.log1p(n_tokens), np.log1p(self.lengths), range(len(self.rows)))

    def at(self, n_tokens: float) -> Calibration:
        """The calibration of one document."""
        position = float(self.positions(np.array(n_tokens)))
        below, above = self.rows[int(position)], self.rows[int(np.ceil(position))]
        nearer = self.rows[round(position)]
        return below.towards(above, position % 1)._replace(head_params=nearer.head_params)

    def apply(self, scores: Matrix, covariates: Matrix, n_tokens: Vector) -> Matrix:
        """The calibrated scores of many documents."""
        positions, calibrated = self.positions(n_tokens), np.zeros(scores.shape)
        for index, row in enumerate(self.rows):
            weights = 1 - abs(positions - index)
            near = weights > 0
            calibrated[near] += weights[near, None] * row.apply(scores[near], covariates[near])
        return calibrated


class HeldOut(NamedTuple):
    """Labelled documents, with the scores b and s of models that did not see their labels."""

    base: Matrix
    scores: Matrix
    labels: Matrix
    groups: Indices


class Regression(NamedTuple):
    """The regression's answer for one length."""

    factor: float
    shift: Vector
    head_params: Params

    def scores(self, held: HeldOut) -> Matrix:
        """The calibrated scores of the held-out documents."""
        return held.base + self.factor * (held.scores - held.base) + self.shift

    def log_prob(self, head: Head, held: HeldOut) -> Vector:
        """log p(y) of each of them, as an objective weighs it."""
        return head.given(self.head_params).encoded_log_prob(self.scores(held), held.labels)

    def calibration(self, base: Calibration) -> Calibration:
        """The same map, for the model whose base is this."""
        rest = 1 - self.factor
        shift = rest * base.shift + self.shift
        return Calibration(self.factor, shift, rest * base.covariate_coef, self.head_params)


def regress(head: Head, held: HeldOut, base: Calibration, recipe: Recipe) -> Regression:
    """The most probable factor and shift, with the head's own params fitted again.

    The mean of s − b has a factor of its own, since a margin or a short document has its level
    in the wrong place. What is left of each output's shift is expected to be small.
    """
    mean = (held.scores - held.base).mean(axis=0)
    terms = np.array(np.broadcast_arrays(held.scores - held.base - mean, mean))
    scales = np.array([recipe.factor_scale] * 2 + [recipe.shift_scale] * head.n_outputs)
    sizes = np.append((terms**2).sum(axis=(1, 2)), [len(held.labels)] * head.n_outputs)
    units = (scales**-2 + TYPICAL_CURVATURE * sizes) ** -0.5  # in which each curvature is near one

    def scores_of(flat: Vector) -> tuple[Matrix, float, Callable[[Matrix], Vector]]:
        values = units * flat
        pull = values / scales**2

        def gradient_of(slope: Matrix) -> Vector:
            return units * (pull - np.append(np.tensordot(terms, slope), slope.sum(axis=0)))

        scores = held.base + np.tensordot(values[:2], terms, 1) + values[2:]
        return scores, pull @ values / 2, gradient_of

    start, own = np.zeros(len(scales)), head.given(base.head_params).params
    found, own = maximise(head, held.labels, scores_of, start, own, [(0, None)])
    factor, level, *shift = units * found
    return Regression(float(factor), shift + (level - factor) * mean, own)


def _intraclass_correlation(values: Matrix, groups: Indices) -> float:
    """The part of the variance that lies between the groups, by analysis of variance."""
    table = pd.DataFrame(values)
    within = (table - table.groupby(groups).transform("mean")).pow(2).sum(axis=None)
    within /= max(len(groups) - len(np.unique(groups)), 1)
    return float(np.clip(1 - within / max(table.var().sum(), 1e-300), 0, 1))


def evidence_weights(head: Head, held: HeldOut) -> Vector:
    """Documents of one group count for less, as far as their labels and scores both repeat."""
    sizes = np.bincount(held.groups)[held.groups]
    of_labels = _intraclass_correlation(head.signal(held.labels), held.groups)
    of_scores = _intraclass_correlation(head.centred((held.scores - held.base).T).T, held.groups)
    return np.asarray(1 / (1 + (sizes - 1) * of_labels * of_scores))


def validate(
    head: Head, held: HeldOut, base: Calibration, recipe: Recipe
) -> tuple[Regression, bool]:
    """The posterior mean of the regression, and whether the words probably add to the base.

    Half of the prior says that they add nothing. The other half is spread evenly from there to
    the regression's own answer.
    """
    best = regress(head, held, base, recipe)
    nothing = Regression(0.0, 0 * best.shift, head.given(base.head_params).params)

    def part_way(part: float) -> Regression:
        found: Regression = jax.tree.map(lambda a, b: a + part * (b - a), nothing, best)
        return found

    parts = np.sin(np.linspace(0, np.pi / 2, 21))  # closer near one, where much data peaks sharply
    prior = np.gradient(parts) + (parts == 0)
    weights = recipe.evidence * evidence_weights(head, held)
    fits = np.array([weights @ part_way(part).log_prob(head, held) for part in parts])
    posterior = softmax(fits + np.log(prior))
    found = part_way(posterior @ parts)
    found = found._replace(factor=max(float(found.factor), SMALLEST_FACTOR))
    measured = head.given(found.head_params).measure(found.scores(held), held.labels)
    adds = best.factor > 0 and posterior[0] < 1 / 3
    return found._replace(head_params=found.head_params | measured), bool(adds)


def thinned(data: Dataset, n_tokens: float, rng: np.random.Generator) -> Dataset:
    """The documents with each token kept by chance, so that they have about this many."""
    counts = data.counts
    chances = np.minimum(n_tokens / np.maximum(lengths(counts), 1e-300), 1)
    whole = (counts.data + rng.random(counts.nnz)).astype(np.int64)  # a fraction rounds by chance
    kept = rng.binomial(whole, np.repeat(chances, np.diff(counts.indptr)))
    counts = csr_array((kept, counts.indices, counts.indptr), counts.shape, copy=True)
    counts.eliminate_zeros()
    return data._replace(counts=counts)
