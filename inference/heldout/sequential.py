"""Sequential importance sampling of the tokens' topics, with π integrated out.

A particle is a vector n of topic counts. After each block of tokens the target is

    Π φ[z, w] · B(α + n + r) / B(α)

where r looks ahead: it is a part of the topic counts that mean-field inference expects of the
tokens still to come. r ends at zero, so the estimate of p(x) is unbiased. Independent runs give
its error. The cost is linear in the number of tokens.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Float

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings, log_beta
from pczoo.inference.shapes import PerTopic, Tensor, full_precision

N_RUNS = 16
BLOCK = 8
"""Tokens between updates of the look-ahead, which cost more than the tokens do."""
MEAN_FIELD_STEPS = 20
LONG = 256
"""Documents of more tokens get four times the particles, because the variance grows with them."""


def _look_ahead(bag: Bag, alpha: PerTopic) -> Float[Tensor, "block topic"]:
    """r for each block, from collapsed mean-field responsibilities. It need not be precise."""
    bag, alpha = jax.tree.map(lambda leaf: leaf.astype(jnp.float32), (bag, alpha))

    def step(_: Tensor, shares: Tensor) -> Tensor:
        others = jnp.maximum(shares.sum(0) - shares, 0)
        return bag.counts[:, None] * bag.responsibilities(alpha + others)

    shares = jax.lax.fori_loop(0, MEAN_FIELD_STEPS, step, jnp.zeros_like(bag.probs))
    by_block = shares.reshape(-1, BLOCK, len(alpha)).sum(1)
    # Mean-field counts are overconfident, the more so the sparser the prior.
    trust = jnp.minimum(jnp.sqrt(alpha.mean()) / 3, 0.6)
    return trust * jnp.maximum(by_block.sum(0) - by_block.cumsum(0), 0)


def _resample(log_weights: Float[Tensor, "run particle"], key: Tensor) -> tuple[Tensor, Tensor]:
    """Systematic resampling in the runs whose effective size has halved: parents, new weights."""
    n_runs, size = log_weights.shape
    total = logsumexp(log_weights, axis=1, keepdims=True)
    weights = jnp.exp(log_weights - total).astype(jnp.float32)
    own = jnp.arange(size, dtype=jnp.int32)
    points = (own + jax.random.uniform(key, (n_runs, 1), jnp.float32)) / size
    parents = jax.vmap(jnp.searchsorted)(weights.cumsum(1), points).clip(max=size - 1)
    depleted = (weights**2).sum(1, keepdims=True) > 2 / size
    parents = jnp.where(depleted, parents, own) + size * jnp.arange(n_runs)[:, None]
    return parents.ravel(), jnp.where(depleted, total - jnp.log(size), log_weights).ravel()


def estimate(bag: Bag, prior: Prior, key: Tensor, settings: Settings) -> Tensor:
    """One estimate from each run. Particles are float32, and their weights float64."""
    n_topics, size = len(prior.alpha), max(settings.n_samples // N_RUNS, 1)
    size *= 4 if len(bag.counts) > LONG else 1
    peaks = bag.probs.max(-1)
    bag = bag._replace(probs=bag.probs / peaks[:, None])
    probs = bag.probs.astype(jnp.float32).reshape(-1, BLOCK, n_topics, 1)
    real = (bag.counts > 0).reshape(-1, BLOCK)
    ahead = (prior.alpha + _look_ahead(bag, prior.alpha)).astype(jnp.float32)[..., None]
    running_sum = jnp.tri(n_topics, dtype=jnp.float32)
    topics = jnp.arange(n_topics, dtype=jnp.int32)[:, None]

    def block(index: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        counts, log_weights, potential = state  # counts are (topics, particles)
        draw_key, resample_key = jax.random.split(jax.random.fold_in(key, index))
        parents, log_weights = _resample(log_weights.reshape(N_RUNS, size), resample_key)
        counts, potential = counts[:, parents], potential[parents]

        def token(counts: Tensor, inputs: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
            word, is_real, uniform = inputs
            urn = ahead[index] + counts
            cumulative = jnp.matmul(running_sum, word * urn, precision=full_precision())
            topic = (cumulative[:-1] <= uniform * cumulative[-1]).sum(0, dtype=jnp.int32)
            drawn = jnp.take_along_axis(urn, topic[None], axis=0, mode="clip")[0]
            ratio = jnp.where(is_real, cumulative[-1] / drawn, 1.0)  # φ[z, w] / q(z)
            return counts + ((topics == topic) & is_real), ratio

        uniforms = jax.random.uniform(draw_key, (BLOCK, N_RUNS * size), jnp.float32)
        counts, ratios = jax.lax.scan(token, counts, (probs[index], real[index], uniforms))
        new_potential = log_beta(ahead[index] + counts, axis=0).astype(jnp.float64)
        log_weights += jnp.log(ratios).sum(0) + new_potential - potential
        return counts, log_weights, new_potential

    zeros = jnp.zeros(N_RUNS * size)
    state = (jnp.zeros((n_topics, len(zeros)), jnp.float32), zeros, zeros)
    counts, log_weights, potential = jax.lax.fori_loop(0, real.any(1).sum(), block, state)
    log_weights += log_beta(prior.alpha[:, None] + counts, axis=0) - potential
    runs = logsumexp(log_weights.reshape(N_RUNS, size), axis=1) - jnp.log(size)
    return runs - log_beta(prior.alpha) + bag.counts @ jnp.log(peaks)
