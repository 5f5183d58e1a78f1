"""What every estimator is given, and the mathematics that several of them share."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from pczoo.inference.newton import Newton, normalise
from pczoo.inference.tiles import Words

Vector = Float[Array, " topic"]


class Prior(NamedTuple):
    """What does not depend on the document: α, and the topics' Gram matrix φφᵀ."""

    alpha: Any
    gram: Any


class Settings(NamedTuple):
    """The effort to spend, and a choice among an estimator's variants. Both are compiled in."""

    n_samples: int
    variant: str


class Document(NamedTuple):
    """φ[:, w] and the count of each entry. Padding has probability one and count zero.

    The entries are the distinct words or, for estimators that walk tokens, the shuffled tokens.
    """

    probs: Any  # (entries, topics)
    counts: Any  # (entries,)

    def log_prob(self, doc_topic: Float[Array, "... topic"]) -> Array:
        """log p(x | π, φ)."""
        return jnp.log(doc_topic @ self.probs.T) @ self.counts

    def responsibilities(self, weights: Array) -> Float[Array, "entry topic"]:
        """p(topic | word) for each entry, under these weights on the topics."""
        return normalise(self.probs * weights)

    def mode(self, alpha: Vector) -> Vector:
        """The MAP of π in the softmax basis."""
        probs = self.probs / self.probs.max(-1, keepdims=True)
        start = jnp.full((1, len(alpha)), 1 / len(alpha))
        words = Words(probs[None], self.counts[None], jnp.zeros(1, int), start)
        return Newton(tolerance=1e-7)(words, alpha).doc_topic[0]

    def curvature(self, mode: Vector, alpha: Vector) -> Float[Array, "topic topic"]:
        """M = AᵀA + diag(α): the negative Hessian at the mode, in log π."""
        shares = self.responsibilities(mode)
        return (shares.T * self.counts) @ shares + jnp.diag(alpha)


def log_beta(concentration: Array, axis: int = -1) -> Array:
    """The logarithm of the multivariate beta function."""
    return gammaln(concentration).sum(axis) - gammaln(concentration.sum(axis))


def log_dirichlet(log_shares: Array, concentration: Vector) -> Array:
    """The Dirichlet density on the simplex, from log π, where small shares do not underflow."""
    return log_shares @ (concentration - 1) - log_beta(concentration)
