"""Importance sampling of π, from the prior or from a Dirichlet matched to the posterior.

One concentration cannot match a posterior in many dimensions, so the weights grow heavy tails as
K grows. Pareto k says when.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from pczoo.inference.heldout.document import Document, Prior, Settings, Vector, log_dirichlet


def matched_dirichlet(document: Document, alpha: Vector) -> Vector:
    """α plus the expected topic counts, thinned until the total variance is Laplace's."""
    mode = document.mode(alpha)
    n_tokens = document.counts.sum()
    covariance = jnp.linalg.inv(document.curvature(mode, alpha))
    variance = mode**2 @ (jnp.diag(covariance) - 1 / (n_tokens + alpha.sum()))
    precision = mode @ (1 - mode) / jnp.maximum(variance, 1e-300)
    kept = jnp.clip((precision - alpha.sum()) / n_tokens, 0, 1)
    return alpha + kept * document.counts @ document.responsibilities(mode)


def estimate(document: Document, prior: Prior, key: Array, settings: Settings) -> Array:
    """The log weight of each draw from the "dirichlet" or the "prior" proposal."""
    alpha = prior.alpha
    proposal = alpha if settings.variant == "prior" else matched_dirichlet(document, alpha)
    draws = jax.random.loggamma(key, proposal, (settings.n_samples, len(alpha)))
    log_shares = jax.nn.log_softmax(draws)
    ratio = log_dirichlet(log_shares, alpha) - log_dirichlet(log_shares, proposal)
    return document.log_prob(jnp.exp(log_shares)) + ratio
