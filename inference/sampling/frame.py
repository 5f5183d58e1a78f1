"""Coordinates in which a document's posterior is close to a standard normal.

With ρ = π̂ exp(θ), π = ρ / Σρ and any m > 0, the integral over the simplex becomes one over all θ:

    p(x) = m^m / (Γ(m) B(α)) ∫ p(x | π) Π π^α (Σρ)^m exp(−m Σρ) dθ

If the posterior were a Dirichlet of concentration m, the ρ would be independent Gamma variables. So
m is that of the nearest Dirichlet: N + Σα if topics share no words, and Σα if they are all alike.

A topic that the document uses is nearly Gaussian in θ. One that it does not use is like the log of
a Gamma(α) variable, with a long left tail and a wall on the right. So θ is written as Gamma margins
of standard normal noise, joined by Laplace's correlations.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from pczoo.inference.bag import Bag
from pczoo.inference.embedders.newton import derivative_only
from pczoo.inference.sampling.quantile import LogGammaQuantile
from pczoo.inference.shapes import PerTopic, Tensor, normalise, product
from pczoo.inference.word_model import Multinomial, WordModel

LEAST_CONCENTRATION, LEAST_PART = 6.0, 1e-3
"""With a smaller m, or part of the mass, Σρ would stray too far for float32."""
LOWEST_THETA = -50.0
"""Shares are kept above zero, where a square root would have no slope."""


def _at_least(values: Tensor, floor: float) -> Tensor:
    """``jnp.maximum``, whose gradient would spend a division on ties."""
    return jnp.where(values < floor, floor, values)


def nearest_concentration(mode: PerTopic, covariance: Tensor, mass: Tensor) -> Tensor:
    """That of the Dirichlet whose total variance is Laplace's, given the `covariance` in log π."""
    variance = mode**2 @ (jnp.diag(covariance) - 1 / mass)
    return mode @ (1 - mode) / jnp.maximum(variance, 1e-300)


class Frame(NamedTuple):
    """One document's coordinates, centred on a mode of its posterior."""

    mode: Tensor
    margins: LogGammaQuantile
    root: Tensor
    alpha: Tensor
    mass: Tensor
    concentration: Tensor
    slope: Tensor
    responsibilities: Tensor
    word_probs: Tensor
    counts: Tensor
    model: WordModel

    @classmethod
    def at(cls, bag: Bag, alpha: PerTopic, mode: PerTopic, precision: Tensor) -> "Frame":
        """The frame for Laplace's `precision` in log π. Build it in float64."""
        covariance, mass = jnp.linalg.inv(precision), bag.mass(mode, alpha)
        least = jnp.maximum(alpha.sum(), LEAST_CONCENTRATION + LEAST_PART * mass)
        concentration = nearest_concentration(mode, covariance, mass).clip(min=least).clip(max=mass)
        covariance += 1 / concentration - 1 / mass  # which is that of scaling all the ρ alike
        shape = 1 / jnp.diag(covariance)
        responsibilities = bag.responsibilities(mode)
        return cls(
            mode=mode,
            margins=LogGammaQuantile.of(shape),
            root=jnp.sqrt(shape)[:, None] * jnp.linalg.cholesky(covariance),
            alpha=alpha,
            mass=mass,
            concentration=concentration,
            slope=bag.effective_counts(mode) @ responsibilities - mass * mode,
            responsibilities=responsibilities,
            word_probs=bag.probs @ mode,
            counts=bag.counts,
            model=bag.model,
        )

    def single_precision(self) -> "Frame":
        """The same in float32, which is enough once the large terms have cancelled."""
        frame: Frame = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), self)
        return frame

    def place(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The shares at this noise, and the log of its density over the standard normal's kernel.

        The density is the integrand above, relative to its value at the mode. Far out in the
        tails it is NaN, which samplers reject.
        """
        theta, stretch = self.margins(product(noise, self.root.T))
        u = jnp.expm1(theta)
        change = _at_least(product(u, self.responsibilities.T), -0.999999)  # of each ρ · φ
        growth = _at_least((u * self.mode).sum(-1), -0.999999)  # of Σρ
        if isinstance(self.model, Multinomial):
            # Without its linear part, which is in `slope`, the sum over words is safe in float32.
            bowl = ((jnp.log1p(change) - change) * self.counts).sum(-1)
            words = bowl + (u * self.slope).sum(-1)
        else:
            moved = self.word_probs * (change - growth[..., None]) / (1 + growth[..., None])
            # The word model's own slope costs far less than differentiating its gain would.
            fixed = jax.lax.stop_gradient(moved)
            gain = self.model.gain(self.counts, self.word_probs, fixed)
            slope = self.model.slope(self.counts, self.word_probs + fixed)
            words = (gain + derivative_only(slope * moved)).sum(-1)
            words += (self.mass - self.alpha.sum()) * jnp.log1p(growth) - self.mass * growth
        words += (self.concentration - self.mass) * (jnp.log1p(growth) - growth)
        rest = (theta * self.alpha + jnp.log(stretch) + noise**2 / 2).sum(-1)
        return normalise(self.mode * jnp.exp(_at_least(theta, LOWEST_THETA))), words + rest
