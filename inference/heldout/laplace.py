"""Laplace's method in the softmax basis, where the mode is always inside the simplex.

    log p(x) ≈ log p(x | π̂) + log Dirichlet(π̂; α) + Σ log π̂
               + ½ (K − 1) log 2π − ½ log |M| + ½ log(N + Σα)

It becomes exact as N grows, for the topics that a document uses. Each topic that it does not use
costs a fixed error, which is large when α is small.
"""

import jax.numpy as jnp
from jaxtyping import Array

from pczoo.inference.heldout.document import Document, Prior, Settings, log_dirichlet


def estimate(document: Document, prior: Prior, key: Array, settings: Settings) -> Array:
    """The Gaussian integral at the MAP."""
    alpha = prior.alpha
    mode = document.mode(alpha)
    height = document.log_prob(mode) + log_dirichlet(jnp.log(mode), alpha) + jnp.log(mode).sum()
    _, log_determinant = jnp.linalg.slogdet(document.curvature(mode, alpha))
    mass = document.counts.sum() + alpha.sum()
    width = (len(alpha) - 1) * jnp.log(2 * jnp.pi) - log_determinant + jnp.log(mass)
    return (height + width / 2)[None]
