"""Coordinates in which a document's posterior is close to a standard normal.

With ρ = π̂ exp(θ), π = ρ / Σρ and m = N + Σα, the integral over the simplex becomes one over all θ:

    p(x) = m^m / (Γ(m) B(α)) ∫ p(x | π) Π π^α (Σρ)^m exp(−m Σρ) dθ

A topic that the document uses is nearly Gaussian in θ. One that it does not use is like the log of
a Gamma(α) variable, with a long left tail and a wall on the right. So θ is written as Gamma margins
of standard normal noise, joined by Laplace's correlations.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from pczoo.inference.bag import Bag
from pczoo.inference.shapes import PerTopic, Tensor, normalise, product
from pczoo.inference.word_model import Multinomial, WordModel

LOWEST_THETA = -50.0
"""Shares are kept above zero, where a square root would have no slope."""


def _log_gamma_quantile(z: Tensor, shape: Tensor, left_scale: Tensor) -> Tensor:
    """A smooth, increasing approximation of log(q / shape), for Gamma's quantile q at Φ(z).

    Below shape 1 it is the generalised exponential's quantile, scaled to Gamma's two tails.
    Above, it turns into that of a Gaussian in the cube root (Wilson and Hilferty).
    """
    small = jnp.minimum(shape, 1)
    log_u = jax.nn.log_sigmoid(z * (1.5976 + 0.070566 * z**2)) / small  # about log Φ(z)
    clipped = jnp.maximum(log_u, -10)
    x = -jnp.log(-jnp.expm1(clipped))
    skewed = jnp.log(x * (left_scale + x) / (1 + x) / small) + (log_u - clipped)
    root = 1 - 1 / (9 * shape) + z / (3 * jnp.sqrt(shape))
    rounded = 3 * jnp.log(jax.nn.softplus(8 * root) / 8)
    weight = (small / shape) ** 2
    return weight * skewed + (1 - weight) * rounded


class Frame(NamedTuple):
    """One document's coordinates, centred on a mode of its posterior."""

    mode: Tensor
    shape: Tensor
    left_scale: Tensor
    root: Tensor
    alpha: Tensor
    mass: Tensor
    slope: Tensor
    responsibilities: Tensor
    word_probs: Tensor
    counts: Tensor
    model: WordModel

    @classmethod
    def at(cls, bag: Bag, alpha: PerTopic, mode: PerTopic, precision: Tensor) -> "Frame":
        """The frame for Laplace's `precision` in log π. Build it in float64."""
        covariance = jnp.linalg.inv(precision)
        shape, mass = 1 / jnp.diag(covariance), bag.mass(mode, alpha)
        small, responsibilities = jnp.minimum(shape, 1), bag.responsibilities(mode)
        return cls(
            mode=mode,
            shape=shape,
            left_scale=jnp.exp(gammaln(small + 1) / small),
            root=jnp.sqrt(shape)[:, None] * jnp.linalg.cholesky(covariance),
            alpha=alpha,
            mass=mass,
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
        z = product(noise, self.root.T)
        theta, stretch = jax.jvp(
            lambda z: _log_gamma_quantile(z, self.shape, self.left_scale), (z,), (jnp.ones_like(z),)
        )
        u = jnp.expm1(theta)
        change = jnp.maximum(product(u, self.responsibilities.T), -0.999999)  # of each ρ · φ
        if isinstance(self.model, Multinomial):
            # Without its linear part, which is in `slope`, the sum over words is safe in float32.
            bowl = ((jnp.log1p(change) - change) * self.counts).sum(-1)
            words = bowl + (u * self.slope).sum(-1)
        else:
            growth = (u * self.mode).sum(-1)  # of Σρ
            moved = self.word_probs * (change - growth[..., None]) / (1 + growth[..., None])
            words = self.model.gain(self.counts, self.word_probs, moved).sum(-1)
            words += (self.mass - self.alpha.sum()) * jnp.log1p(growth) - self.mass * growth
        rest = (theta * self.alpha + jnp.log(stretch) + noise**2 / 2).sum(-1)
        return normalise(self.mode * jnp.exp(jnp.maximum(theta, LOWEST_THETA))), words + rest
