"""Laplace's method in the softmax basis, where the mode is always inside the simplex.

    log p(x) ≈ log p(x | π̂) + log Dirichlet(π̂; α) + Σ log π̂
               + ½ (K − 1) log 2π − ½ log |M| + ½ log(N + Σα)

It becomes exact as N grows, for the topics that a document uses. Each topic that it does not use
costs a fixed error, which is large when α is small.
"""

import jax.numpy as jnp

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings, log_dirichlet
from pczoo.inference.shapes import Tensor


def estimate(bag: Bag, prior: Prior, key: Tensor, settings: Settings) -> Tensor:
    """The Gaussian integral at the MAP."""
    alpha = prior.alpha
    mode = bag.mode(alpha)
    height = bag.log_prob(mode) + log_dirichlet(jnp.log(mode), alpha) + jnp.log(mode).sum()
    _, log_determinant = jnp.linalg.slogdet(bag.curvature(mode, alpha))
    width = (
        (len(alpha) - 1) * jnp.log(2 * jnp.pi) - log_determinant + jnp.log(bag.mass(mode, alpha))
    )
    return (height + width / 2)[None]
