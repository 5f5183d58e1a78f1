"""Importance sampling of π, from the prior or from a Dirichlet matched to the posterior.

One concentration cannot match a posterior in many dimensions, so the weights grow heavy tails as
K grows. Pareto k says when.
"""

import jax
import jax.numpy as jnp

from pczoo.inference.bag import Bag
from pczoo.inference.heldout.base import Prior, Settings, log_dirichlet
from pczoo.inference.sampling.frame import nearest_concentration
from pczoo.inference.shapes import PerTopic, Tensor

SHARPNESS, MIXTURE = (1.0, 0.3, 0.0), (0.7, 0.2, 0.1)
"""Some draws come from a broader Dirichlet, and some from the prior. The matched one alone is too
thin at the simplex's edges, where its weights have no bound."""


def matched_dirichlet(bag: Bag, alpha: PerTopic) -> PerTopic:
    """α plus the expected topic counts, thinned until the total variance is Laplace's."""
    mode = bag.mode(alpha)
    counts = bag.effective_counts(mode)
    n_tokens = counts.sum()
    covariance = jnp.linalg.inv(bag.curvature(mode, alpha))
    precision = nearest_concentration(mode, covariance, n_tokens + alpha.sum())
    kept = jnp.clip((precision - alpha.sum()) / n_tokens, 0, 1)
    return alpha + kept * counts @ bag.responsibilities(mode)


def estimate(bag: Bag, prior: Prior, key: Tensor, settings: Settings) -> Tensor:
    """The log weight of each draw from the "dirichlet" or the "prior" proposal."""
    alpha = prior.alpha
    matched = alpha if settings.variant == "prior" else matched_dirichlet(bag, alpha)
    components = alpha + jnp.array(SHARPNESS)[:, None] * (matched - alpha)
    log_mixture = jnp.log(jnp.array(MIXTURE))
    choice_key, key = jax.random.split(key)
    chosen = jax.random.categorical(choice_key, log_mixture, shape=(settings.n_samples,))
    log_shares = jax.nn.log_softmax(jax.random.loggamma(key, components[chosen]))
    densities = jax.vmap(log_dirichlet, (None, 0), 1)(log_shares, components)
    ratio = log_dirichlet(log_shares, alpha) - jax.nn.logsumexp(densities + log_mixture, axis=1)
    return bag.log_prob(jnp.exp(log_shares)) + ratio
