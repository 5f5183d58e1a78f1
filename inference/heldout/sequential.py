"""Sequential importance sampling of the tokens' topics, with π integrated out.

A particle is a vector n of topic counts. After each block of tokens the target is

    Π φ[z, w] · B(α + n + r) / B(α)

where r looks ahead: it is a part of the topic counts that mean-field inference expects of the
tokens still to come. r steers the draws and the resampling, and ends at zero, so the estimate of
p(x) is unbiased. Independent runs give its error. The cost is linear in the number of tokens.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Float

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings
from pczoo.inference.shapes import PerTopic, Tensor, full_precision

N_RUNS = 16
BLOCK = 8
"""Tokens between updates of the look-ahead, and between resamplings."""
EM_STEPS, MEAN_FIELD_STEPS = 12, 3
LONG = 256
"""Documents of more tokens get four times the particles, because the variance grows with them."""


def _look_ahead(bag: Bag, alpha: PerTopic) -> Float[Tensor, "block topic"]:
    """r for each block, from collapsed mean-field responsibilities. It need not be precise."""
    bag, alpha = jax.tree.map(lambda leaf: leaf.astype(jnp.float32), (bag, alpha))

    def em_step(_: Tensor, weights: Tensor) -> Tensor:
        return alpha + weights * ((bag.counts / (bag.probs @ weights)) @ bag.probs)

    def step(_: Tensor, shares: Tensor) -> Tensor:
        joint = bag.probs * (alpha + jnp.maximum(bag.counts @ shares - shares, 0))
        return joint / (joint @ jnp.ones_like(alpha))[:, None]

    weights = jax.lax.fori_loop(0, EM_STEPS, em_step, jnp.ones_like(alpha))
    shares = jax.lax.fori_loop(0, MEAN_FIELD_STEPS, step, bag.responsibilities(weights))
    shares *= bag.counts[:, None]
    by_block = shares.reshape(-1, BLOCK, len(alpha)).sum(1)
    # Mean-field counts are overconfident, the more so the sparser the prior.
    trust = jnp.minimum(jnp.sqrt(alpha.mean()) / 3, 0.6)
    return trust * jnp.maximum(by_block.sum(0) - by_block.cumsum(0), 0)


def _promise(urn: Float[Tensor, "topic particle"], ahead: Tensor) -> Tensor:
    """About log B(α + n + r) − log B(α + n), less what all particles share.

    It only guides the resampling, so two logarithms will do in place of two Γ functions.
    """
    return (jnp.log(urn / (urn + ahead)) + ahead * jnp.log(urn + (1 + ahead) / 2)).sum(0)


def _resample(
    log_weights: Float[Tensor, "run particle"], uniforms: Tensor
) -> tuple[Tensor, Tensor]:
    """Systematic resampling in the runs whose effective size has halved: parents, new weights."""
    n_runs, size = log_weights.shape
    total = logsumexp(log_weights, axis=1, keepdims=True)
    weights = jnp.exp(log_weights - total).astype(jnp.float32)
    own = jnp.arange(size, dtype=jnp.int32)
    points = (own + uniforms[:, None]) / size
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
    ahead = _look_ahead(bag, prior.alpha)[..., None]
    keys = jax.random.split(key, len(real))
    running_sum = jnp.tri(n_topics, dtype=jnp.float32)
    topics = jnp.arange(n_topics, dtype=jnp.int32)[:, None]

    def block(index: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        urn, log_weights = state  # the urn is α + n, by topic and particle
        uniforms = jax.random.uniform(keys[index], (BLOCK + 1, N_RUNS * size), jnp.float32)

        def token(urn: Tensor, inputs: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
            word, is_real, uniform = inputs
            guess = word * (urn + ahead[index])
            cumulative = jnp.matmul(running_sum, guess, precision=full_precision())
            topic = (cumulative[:-1] <= uniform * cumulative[-1]).sum(0, dtype=jnp.int32)
            drawn = jnp.take_along_axis(urn, topic[None], axis=0, mode="clip")[0]
            ratio = cumulative[-1] * drawn / (drawn + ahead[index, topic, 0])  # target / proposal
            return urn + ((topics == topic) & is_real), jnp.where(is_real, ratio, 1.0)

        urn, ratios = jax.lax.scan(token, urn, (probs[index], real[index], uniforms[:BLOCK]))
        log_weights += jnp.log(ratios).sum(0)
        if size <= 2:  # the effective size cannot halve
            return urn, log_weights
        promise = _promise(urn, ahead[index])
        hoped = (log_weights + promise).reshape(N_RUNS, size)
        parents, hoped = _resample(hoped, uniforms[BLOCK, :N_RUNS])
        return urn[:, parents], hoped - promise[parents]

    empty = jnp.tile(prior.alpha[:, None].astype(jnp.float32), N_RUNS * size)
    _, log_weights = jax.lax.fori_loop(
        0, real.any(1).sum(), block, (empty, jnp.zeros(N_RUNS * size))
    )
    runs = logsumexp(log_weights.reshape(N_RUNS, size), axis=1) - jnp.log(size)
    urn_sizes = prior.alpha.sum() + jnp.arange(len(peaks))
    return runs + bag.counts @ jnp.log(peaks / urn_sizes)
