"""Shalizi's (2024) plug-in:  p(x) ≈ p(x | π̂) Dirichlet(π̂; α).

π̂ comes from regressing the word frequencies x / N on the topics, or is the MAP. A free regression
leaves the simplex, and a constrained one lands on its edge, where the density is 0 or infinite.
So we constrain it, and then shrink it as the prior would shrink counts: (N π + α) / (N + Σα).
A density is not a probability, so this is no bound, and it can exceed the truth by far.
"""

import jax
import jax.numpy as jnp
import optax

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings, log_dirichlet
from pczoo.inference.shapes import PerTopic, Tensor

N_STEPS = 1000


def regress(bag: Bag, gram: Tensor) -> PerTopic:
    """argmin ‖x / N − πφ‖² over the simplex, by accelerated projected gradient."""
    overlap = bag.counts @ bag.probs / bag.counts.sum()
    step_size = 1 / gram.sum(-1).max()

    def step(count: Tensor, state: tuple[PerTopic, PerTopic]) -> tuple[PerTopic, PerTopic]:
        shares, ahead = state
        moved = optax.projections.projection_simplex(ahead - step_size * (gram @ ahead - overlap))
        return moved, moved + count / (count + 3) * (moved - shares)

    uniform = jnp.full(len(gram), 1 / len(gram))
    return jax.lax.fori_loop(0, N_STEPS, step, (uniform, uniform))[0]


def estimate(bag: Bag, prior: Prior, key: Tensor, settings: Settings) -> Tensor:
    """The plug-in at the "regression" or at the "map"."""
    if settings.variant == "map":
        shares = bag.mode(prior.alpha)
    else:
        pseudo_counts = bag.counts.sum() * regress(bag, prior.gram) + prior.alpha
        shares = pseudo_counts / pseudo_counts.sum()
    return (bag.log_prob(shares) + log_dirichlet(jnp.log(shares), prior.alpha))[None]
