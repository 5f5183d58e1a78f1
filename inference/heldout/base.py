"""What every estimator is given beside its document, and the mathematics that several share."""

from typing import NamedTuple

from jax.scipy.special import gammaln

from pczoo.inference.shapes import PerTopic, Tensor


class Prior(NamedTuple):
    """The document's α, and the topics' Gram matrix φφᵀ if the estimator needs that."""

    alpha: Tensor
    gram: Tensor


class Settings(NamedTuple):
    """The effort to spend, and a choice among an estimator's variants. Both are compiled in."""

    n_samples: int
    variant: str


def log_beta(concentration: Tensor, axis: int = -1) -> Tensor:
    """The logarithm of the multivariate beta function."""
    return gammaln(concentration).sum(axis) - gammaln(concentration.sum(axis))


def log_dirichlet(log_shares: Tensor, concentration: PerTopic) -> Tensor:
    """The Dirichlet density on the simplex, from log π, where small shares do not underflow."""
    return log_shares @ (concentration - 1) - log_beta(concentration)
