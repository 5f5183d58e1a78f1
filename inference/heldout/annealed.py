"""Annealed importance sampling (Neal, 2001), at a cost that does not grow with the counts.

With ρ = π̂ exp(θ) and m = N + Σα, the integral over the simplex becomes one over all θ:

    p(x) = m^m / (Γ(m) B(α)) ∫ exp(Σ x log(ρφ) + α Σ log ρ − m Σ ρ) dθ

A topic that the document uses is nearly Gaussian in θ. One that it does not use is like the log
of a Gamma(α) variable, with a long left tail. So the chains start from Gamma margins, joined by
Laplace's correlations, and Hamiltonian steps anneal them the rest of the way.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from pczoo.inference.heldout.document import Document, Prior, Settings, log_beta
from pczoo.inference.tiles import exact

Chains = Float[Array, "chain topic"]

N_TEMPERATURES = 300
N_LEAPS = 3
STEP_SIZES = (0.05, 0.7)
"""Each transition draws its step size from this range, so nothing is tuned on the chains."""


def _log_gamma_quantile(z: Array, shape: Array) -> Array:
    """A smooth, increasing approximation of log(q / shape), for Gamma's quantile q at Φ(z).

    Below shape 1 it is the generalised exponential's quantile, scaled to Gamma's two tails.
    Above, it turns into that of a Gaussian in the cube root (Wilson and Hilferty).
    """
    small = jnp.minimum(shape, 1)
    log_u = jax.nn.log_sigmoid(z * (1.5976 + 0.070566 * z**2)) / small  # about log Φ(z)
    x = -jnp.log(-jnp.expm1(jnp.maximum(log_u, -20)))
    left_scale = jnp.exp(gammaln(small + 1) / small)
    skewed = jnp.log(x * (left_scale + x) / (1 + x) / small) + jnp.minimum(log_u + 20, 0)
    root = 1 - 1 / (9 * shape) + z / (3 * jnp.sqrt(shape))
    rounded = 3 * jnp.log(jax.nn.softplus(8 * root) / jax.nn.softplus(8.0))
    weight = (small / shape) ** 2
    return weight * skewed + (1 - weight) * rounded


def estimate(document: Document, prior: Prior, key: Array, settings: Settings) -> Array:
    """The log weight of each chain."""
    alpha = prior.alpha
    mass = document.counts.sum() + alpha.sum()
    mode = document.mode(alpha)
    shares = document.responsibilities(mode)
    slope = document.counts @ shares - mass * mode
    covariance = jnp.linalg.inv(document.curvature(mode, alpha))
    shape = 1 / jnp.diag(covariance)
    root = jnp.sqrt(shape)[:, None] * jnp.linalg.cholesky(covariance)

    def log_ratio(noise: Chains) -> Float[Array, " chain"]:
        """The integrand relative to its peak, over the standard normal's kernel."""
        z = noise @ root.T
        theta, stretch = jax.jvp(lambda z: _log_gamma_quantile(z, shape), (z,), (jnp.ones_like(z),))
        u = jnp.expm1(theta)
        # Without its linear part, which is in `slope`, the sum over words is safe in float32.
        change = jnp.matmul(u.astype("f4"), shares.T.astype("f4"), precision=exact())
        change = jnp.maximum(change, -0.999999)
        bowl = ((jnp.log1p(change) - change) * document.counts.astype("f4")).sum(-1)
        return bowl + u @ slope + theta @ alpha + (jnp.log(stretch) + noise**2 / 2).sum(-1)

    def energy(noise: Chains, momentum: Chains, warmth: Array) -> Array:
        return (noise**2 + momentum**2).sum(-1) / 2 - warmth

    def anneal(state: Any, inputs: Any) -> tuple[Any, None]:
        (noise, ratio, log_weights), (before, beta, key) = state, inputs
        momentum_key, size_key, accept_key = jax.random.split(key, 3)
        momentum = jax.random.normal(momentum_key, noise.shape)
        low, high = jnp.log(jnp.array(STEP_SIZES))
        size = jnp.exp(jax.random.uniform(size_key, (len(noise), 1), minval=low, maxval=high))

        def leap(_: Array, phase: tuple[Chains, Chains]) -> tuple[Chains, Chains]:
            middle = phase[0] + size / 2 * phase[1]
            force = beta * jax.grad(lambda at: log_ratio(at).sum())(middle) - middle
            kicked = phase[1] + size * force
            return middle + size / 2 * kicked, kicked

        moved, kicked = jax.lax.fori_loop(0, N_LEAPS, leap, (noise, momentum))
        moved_ratio = log_ratio(moved)  # NaN far out in the tails, which is never accepted
        rise = energy(moved, kicked, beta * moved_ratio) - energy(noise, momentum, beta * ratio)
        accept = rise < jax.random.exponential(accept_key, ratio.shape)
        return (
            jnp.where(accept[:, None], moved, noise),
            jnp.where(accept, moved_ratio, ratio),
            log_weights + (beta - before) * ratio,
        ), None

    start_key, key = jax.random.split(key)
    noise = jax.random.normal(start_key, (settings.n_samples, len(alpha)))
    betas = jnp.linspace(0, 1, N_TEMPERATURES + 1) ** 2
    state = (noise, log_ratio(noise), jnp.zeros(len(noise)))
    schedule = (betas[:-1], betas[1:], jax.random.split(key, N_TEMPERATURES))
    (_, _, log_weights), _ = jax.lax.scan(anneal, state, schedule)

    peak = document.log_prob(mode) + alpha @ jnp.log(mode) - mass
    volume = jnp.log(jnp.diag(root)).sum() + len(alpha) / 2 * jnp.log(2 * jnp.pi)
    return log_weights + peak + volume + mass * jnp.log(mass) - gammaln(mass) - log_beta(alpha)
