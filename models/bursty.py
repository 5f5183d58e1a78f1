"""A bursty word model, for deep counts such as reads of microbes.

    x ~ DirichletMultinomial(N, s · πφ)

    log p(sequence | p) = Σ_w [lnΓ(x[w] + s p[w]) − lnΓ(s p[w])] − [lnΓ(N + s) − lnΓ(s)]

A word that has occurred is likelier to occur again, so its millionth token says far less than its
first. As the concentration s grows, this becomes the multinomial.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import xlogy
from scipy.special import digamma

from pczoo.inference.shapes import Scalar, Tensor
from pczoo.inference.word_model import WordModel

SHIFT = 3
"""Differences of lnΓ cancel badly, so they are written as Stirling's series, which needs
arguments of this size. Γ(z + 1) = z Γ(z) brings smaller ones there."""


def _stirling_tail(z: Tensor) -> Tensor:
    return (1 / 12 - (1 / 360 - 1 / 1260 / z / z) / z / z) / z


def _log_rising(a: Scalar, x: Tensor) -> Tensor:
    """lnΓ(a + x) − lnΓ(a), less x log x − x, which would swamp the rest."""
    b = a + SHIFT
    shifted = (b - 0.5) * jnp.log1p(x / b) + x * jnp.log1p(b / jnp.where(x > 0, x, 1))
    steps = jnp.log(a + x) - jnp.log(a) + jnp.log((1 + x / (a + 1)) * (1 + x / (a + 2)))
    return shifted + _stirling_tail(b + x) - _stirling_tail(b) - steps


@dataclass(frozen=True)
class Bursty(WordModel):
    """The Dirichlet-multinomial word model.

    Parameters
    ----------
    concentration : float
        s. A document is worth about as much as s log(N / s) independent tokens.
    """

    concentration: Scalar

    def word_terms(self, counts: Tensor, probs: Tensor) -> Tensor:
        return _log_rising(self.concentration * probs, counts)

    def length_term(self, lengths: Tensor) -> Tensor:
        return -_log_rising(self.concentration, lengths)

    def count_constant(self, counts: Tensor) -> Tensor:
        return xlogy(counts, counts)

    def distribution(self, probs: Tensor, lengths: Tensor) -> dist.Distribution:
        return dist.DirichletMultinomial(self.concentration * probs, lengths, validate_args=False)

    def slope(self, counts: Tensor, probs: Tensor) -> Tensor:
        """s (ψ(x + a) − ψ(a)), with a = s p."""
        a = self.concentration * probs
        near, far = 1 / (a + SHIFT), 1 / (a + SHIFT + counts)
        series = jnp.log1p(counts * near) + counts * near * far / 2
        series += (near**2 - far**2) / 12 - (near**4 - far**4) / 120 + (near**6 - far**6) / 252
        steps = sum(counts / (a + i + counts) / (a + i) for i in range(SHIFT))
        return self.concentration * (series + steps)

    def effective(self, counts: Tensor, probs: Tensor) -> Tensor:
        """How many independent tokens each count is worth: p times the slope, in NumPy."""
        a = self.concentration * probs
        return a * (digamma(counts + a) - digamma(a))

    def curvature(self, counts: Tensor, probs: Tensor) -> Tensor:
        """s² (ψ′(a) − ψ′(x + a))."""
        a = self.concentration * probs
        near, far = 1 / (a + SHIFT), 1 / (a + SHIFT + counts)
        series = counts * near * far + (near**2 - far**2) / 2
        series += (near**3 - far**3) / 6 - (near**5 - far**5) / 30 + (near**7 - far**7) / 42
        steps = sum(1 / (a + i) ** 2 - 1 / (a + i + counts) ** 2 for i in range(SHIFT))
        return self.concentration**2 * (series + steps)
