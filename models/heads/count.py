"""Labels that count events:  y ~ NegativeBinomial(mean exp(scores), dispersion r).

Its variance is μ + μ² / r. The dispersion is learned, and a large one gives the Poisson.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from pczoo.arrays import Matrix
from pczoo.inference.shapes import Labels, Params, Scalar, Scores
from pczoo.models.heads.base import Head
from pczoo.models.heads.coding import as_numbers
from pczoo.models.heads.likelihood import tube_loss

HALF = 0.5
"""Added before a logarithm, so that a count of zero has one."""
DISPERSION_SCALE = 2.0
"""Of the normal prior on log r."""


class Count(Head):
    """One or more whole, non-negative labels: ``task="count"``.

    Parameters
    ----------
    n_outputs : int
        The number of labels.
    """

    def initial_params(self) -> Params:
        return {"log_dispersion": np.zeros(self.n_outputs)}

    def log_prior(self) -> Scalar:
        return -0.5 * jnp.sum((self.own("log_dispersion") / DISPERSION_SCALE) ** 2)

    def distribution(self, scores: Scores) -> dist.Distribution:
        log_dispersion = self.own("log_dispersion")
        return dist.NegativeBinomialLogits(jnp.exp(log_dispersion), scores - log_dispersion)

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        log_dispersion = self.own("log_dispersion")
        r, logits = jnp.exp(log_dispersion), scores - log_dispersion
        ways = jax.lax.lgamma(labels + r) - jax.lax.lgamma(r) - jax.lax.lgamma(labels + 1.0)
        return ways + labels * jax.nn.log_sigmoid(logits) + r * jax.nn.log_sigmoid(-logits)

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        return tube_loss(jnp.log(labels + HALF) - scores)

    def encode_table(self, table: pd.DataFrame) -> Matrix:
        values = as_numbers(table)
        if len(wrong := values[(values < 0) | (values % 1 > 0)]):
            raise ValueError(
                f"y holds {wrong[0]:g}, but counts are whole and not negative. For other numbers, "
                "pass task='regression'."
            )
        return values

    def signal(self, labels: Matrix) -> Matrix:
        return np.log(labels + HALF)

    def mean(self, scores: Matrix) -> Matrix:
        return np.exp(scores)
