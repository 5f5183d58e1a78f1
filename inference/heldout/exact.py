"""The exact value, by recursion over how many of the tokens so far each topic has produced.

The table has (N + 1)^(K − 1) cells and is updated for each of the N tokens: small K only.
"""

import jax
import jax.numpy as jnp

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings
from pczoo.inference.shapes import Tensor

MAX_CELLS = 2e7
MAX_WORK = 4e9
"""Cells × tokens, for one document."""


def estimate(bag: Bag, prior: Prior, key: Tensor, settings: Settings) -> Tensor:
    """Σ_i log p(token i | the tokens before it)."""
    alpha = prior.alpha
    shape = (len(bag.counts) + 1,) * (len(alpha) - 1)
    counts = jnp.indices(shape, sparse=True)  # of all topics but the last, which has the rest

    def token(seen: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        table, log_prob = state
        word = bag.probs[seen] / (seen + alpha.sum())
        joint = table * word[-1] * (alpha[-1] + seen - sum(counts))
        for topic, count in enumerate(counts):
            joint += jnp.roll(table * word[topic] * (alpha[topic] + count), 1, axis=topic)
        return joint / joint.sum(), log_prob + jnp.log(joint.sum())

    empty = jnp.zeros(shape).at[(0,) * len(shape)].set(1.0)
    n_tokens = (bag.counts > 0).sum()
    return jax.lax.fori_loop(0, n_tokens, token, (empty, jnp.zeros(1)))[1]
