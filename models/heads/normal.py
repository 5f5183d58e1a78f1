"""Real labels, standardised:  y ~ Normal(scores, 1).

The scale is fixed in training, because a learned one makes the maximum over π unbounded in train
mode. The noise of predictions is measured afterwards.
"""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from pczoo.arrays import Matrix, Vector
from pczoo.inference.shapes import Labels, Scores
from pczoo.models.heads.base import Head
from pczoo.models.heads.coding import as_numbers
from pczoo.models.heads.likelihood import tube_loss

MIN_NOISE = 1e-3


class Normal(Head):
    """One or more real labels: ``task="regression"``.

    Parameters
    ----------
    n_outputs : int
        The number of labels.
    """

    methods = frozenset()  # scikit-learn's regressors have no decision_function

    def distribution(self, scores: Scores) -> dist.Distribution:
        return dist.Normal(scores, self.params.get("noise", 1.0))

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        noise = self.params.get("noise", 1.0)
        return -0.5 * (((labels - scores) / noise) ** 2 + jnp.log(2 * jnp.pi * noise**2))

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        return tube_loss(labels - scores)

    def fitted_to(self, table: pd.DataFrame) -> Head:
        values = as_numbers(table)
        varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        scale = np.where(varies, np.nanstd(values, axis=0), 1.0)
        return self.recoded(values.shape[1], mean=np.nanmean(values, axis=0), scale=scale)

    def encode_table(self, table: pd.DataFrame) -> Matrix:
        return (as_numbers(table) - self.coding.mean) / self.coding.scale

    def impute(self, labels: Matrix, signal: Matrix) -> Matrix:
        return signal

    def parts(self) -> list[tuple[Head, slice]]:
        return self.each_output()

    def measure(self, scores: Matrix, labels: Matrix) -> dict[str, Vector]:
        squares = np.ma.masked_invalid((scores - labels) ** 2).mean(axis=0).filled(1.0)
        return {"noise": np.maximum(np.sqrt(squares), MIN_NOISE)}

    @property
    def noise(self) -> Vector:
        """The standard deviation of the standardised labels about their predictions."""
        return np.asarray(self.params.get("noise", np.ones(self.n_outputs)))

    def mean(self, scores: Matrix) -> Matrix:
        return self.outcomes(scores)

    def point(self, scores: Matrix) -> Matrix:
        return scores

    def draw(self, scores: Matrix, seed: int) -> Matrix:
        return np.random.default_rng(seed).normal(scores, self.noise)

    def reported_log_prob(self, scores: Matrix, labels: Matrix) -> Vector:
        units = ~np.isnan(labels) @ np.log(self.coding.scale)
        return np.asarray(super().reported_log_prob(scores, labels) - units)
