"""The mean-field lower bound of Blei, Ng and Jordan (2003), with q(π) = Dirichlet(γ)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import digamma, logsumexp

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings, log_beta
from pczoo.inference.shapes import PerTopic, Tensor

MAX_STEPS = 1000
TOLERANCE = 1e-4


def _expected_log(gamma: PerTopic) -> PerTopic:
    return digamma(gamma) - digamma(gamma.sum())


def estimate(bag: Bag, prior: Prior, key: Tensor, settings: Settings) -> Tensor:
    """The bound, at the fixed point that coordinate ascent reaches from the MAP."""
    alpha = prior.alpha

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        count, gamma, _ = state
        weights = jnp.exp(jnp.maximum(_expected_log(gamma), -300))
        moved = alpha + bag.counts @ bag.responsibilities(weights)
        return count + 1, moved, abs(moved - gamma).max()

    start = bag.mode(alpha) * (bag.counts.sum() + alpha.sum())
    _, gamma, _ = jax.lax.while_loop(
        lambda state: (state[0] < MAX_STEPS) & (state[2] > TOLERANCE), step, (0, start, jnp.inf)
    )
    log_shares = _expected_log(gamma)
    words = bag.counts @ logsumexp(jnp.log(bag.probs) + log_shares, axis=-1)
    return (words + log_beta(gamma) - log_beta(alpha) + (alpha - gamma) @ log_shares)[None]
