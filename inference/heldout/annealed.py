"""Annealed importance sampling (Neal, 2001), at a cost that does not grow with the counts.

The chains start from the standard normal of the document's `Frame`, and Hamiltonian steps anneal
them the rest of the way. The variance of their log weights falls in proportion to the number of
temperatures. So a short pilot run, which is then thrown away, says how many the document needs.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings, log_beta
from pczoo.inference.sampling import hmc
from pczoo.inference.sampling.frame import Frame
from pczoo.inference.shapes import Tensor

PILOT_TEMPERATURES, MOST_TEMPERATURES = 32, 4000
TARGET_VARIANCE = 0.1
"""Of the log weights. They have a long upper tail, so with more their error is understated."""


def _power(time: Tensor) -> Tensor:
    """From 0 to 1, and slowest at the end, where the posterior's heavy tails open up."""
    return 1 - (1 - time**1.3) ** 3


def _randomness(key: Tensor, n_chains: int, n_topics: int) -> hmc.Randomness:
    normal_key, uniform_key = jax.random.split(key)
    return hmc.Randomness.of(
        jax.random.normal(normal_key, (n_chains, n_topics), jnp.float32),
        jax.random.uniform(uniform_key, (2, n_chains, 1), jnp.float32),
    )


def estimate(bag: Bag, prior: Prior, key: Tensor, settings: Settings) -> Tensor:
    """The log weight of each chain."""
    alpha = prior.alpha
    mode = bag.mode(alpha)
    precise = Frame.at(bag, alpha, mode, bag.curvature(mode, alpha))
    frame = precise.single_precision()

    def parts(noise: Tensor) -> tuple[Tensor, Tensor]:
        shares, log_ratio = frame.place(noise)
        return shares, log_ratio[:, None]

    def anneal(n_temperatures: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        def cool(index: Tensor, state: tuple[hmc.Chains, Tensor]) -> tuple[hmc.Chains, Tensor]:
            chains, log_weights = state
            before, beta = _power(index / n_temperatures), _power((index + 1) / n_temperatures)
            randomness = _randomness(jax.random.fold_in(key, index), *chains.noise.shape)
            moved = hmc.step(parts, beta.astype(jnp.float32), chains, randomness)
            return moved, log_weights + (beta - before) * chains.parts[:, 0]

        start_key, key = jax.random.split(key)
        noise = jax.random.normal(start_key, (settings.n_samples, len(alpha)), jnp.float32)
        state = hmc.Chains(noise, *parts(noise)), jnp.zeros(len(noise))
        log_weights = jax.lax.fori_loop(0, n_temperatures, cool, state)[1]
        # A start so far out that its density cannot be worked out has none to speak of.
        log_weights = jnp.where(jnp.isfinite(log_weights), log_weights, -jnp.inf)
        needed = n_temperatures * log_weights.var(where=log_weights > -jnp.inf) / TARGET_VARIANCE
        return needed.clip(PILOT_TEMPERATURES, MOST_TEMPERATURES).astype(int), log_weights

    _, runs = jax.lax.scan(anneal, jnp.array(PILOT_TEMPERATURES, int), jax.random.split(key))
    mass = precise.concentration
    peak = bag.log_prob(mode) + alpha @ jnp.log(mode) - mass
    volume = jnp.log(jnp.diag(precise.root)).sum() + len(alpha) / 2 * jnp.log(2 * jnp.pi)
    return runs[-1] + peak + volume + mass * jnp.log(mass) - gammaln(mass) - log_beta(alpha)
