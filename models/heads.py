"""Label heads: how the scores π · η become a distribution over labels, or a margin.

Labels are floats of shape (documents, outputs), with NaN for a blank. A blank is replaced before
any arithmetic, because masking afterwards would still leave NaN in the gradient.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpy.typing import NDArray

from pczoo.inference.tiles import exact

Scores = Float[Array, "doc output"]
Labels = Float[Array, "doc output"]
Shares = Float[Array, "doc topic"]
Coef = Float[Array, "output topic"]

SMOOTHING = 0.1
"""τ in the smooth hinge τ softplus(z / τ). Newton's method cannot settle on the exact kink."""
TUBE = 0.1
"""ε of the ε-insensitive loss, in standard deviations of the label."""


def _smooth_hinge(violation: Array) -> Array:
    return SMOOTHING * jax.nn.softplus(violation / SMOOTHING)


@dataclass(frozen=True)
class Head(ABC):
    """The part of a model that knows the kind of label. A new kind implements three methods."""

    n_outputs: int = 1

    @abstractmethod
    def distribution(self, scores: Scores) -> dist.Distribution:
        """p(y | scores), over arrays shaped like `scores`."""

    @abstractmethod
    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        """Terms that sum over outputs to log p(y | scores), for labels with no blanks."""

    @abstractmethod
    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        """Terms that sum over outputs to the margin loss, for labels with no blanks."""

    def count(self, labels: NDArray[np.float64]) -> NDArray[np.int64]:
        """How many labels each document has."""
        return np.asarray((~np.isnan(labels)).sum(-1))

    def scores(self, doc_topic: Shares, coef: Coef) -> Scores:
        """π · η. The shares sum to one, so η needs no separate intercept."""
        return jnp.matmul(doc_topic, coef.T, precision=exact())

    def log_prob_of_scores(self, scores: Scores, labels: Labels) -> Float[Array, " doc"]:
        """log p(y | scores) of each document, without its blank labels."""
        terms = self.pointwise_log_prob(scores, jnp.nan_to_num(labels))
        return jnp.where(jnp.isnan(labels), 0.0, terms).sum(-1)

    def log_prob(self, doc_topic: Shares, coef: Coef, labels: Labels) -> Float[Array, " doc"]:
        """L(π) = log p(y | π, η) of each document, without its blank labels."""
        return self.log_prob_of_scores(self.scores(doc_topic, coef), labels)

    def hinge(self, doc_topic: Shares, coef: Coef, labels: Labels) -> Float[Array, " doc"]:
        """The smooth margin loss of each document, without its blank labels."""
        terms = self.pointwise_hinge(self.scores(doc_topic, coef), jnp.nan_to_num(labels))
        return jnp.where(jnp.isnan(labels), 0.0, terms).sum(-1)

    def sample(self, doc_topic: Shares, coef: Coef, labels: Labels | None) -> None:
        """The site ``labels`` of a generative model: observed where given, or else drawn."""
        distribution = self.distribution(self.scores(doc_topic, coef))
        if labels is not None:
            blank = jnp.isnan(labels)
            distribution = distribution.mask(~blank.any(-1) if distribution.event_dim else ~blank)
            labels = jnp.where(blank, jnp.eye(1, self.n_outputs), labels)
        numpyro.sample("labels", distribution.to_event(1 - distribution.event_dim), obs=labels)


class Bernoulli(Head):
    """One or more binary labels:  y ~ Bernoulli(sigmoid(π · η))."""

    def distribution(self, scores: Scores) -> dist.Distribution:
        return dist.BernoulliLogits(scores)

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        return labels * jax.nn.log_sigmoid(scores) + (1 - labels) * jax.nn.log_sigmoid(-scores)

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        return _smooth_hinge(1 - (2 * labels - 1) * scores)


class Categorical(Head):
    """One class of several, coded one-hot:  y ~ Categorical(softmax(π · η))."""

    def count(self, labels: NDArray[np.float64]) -> NDArray[np.int64]:
        return super().count(labels) // self.n_outputs

    def distribution(self, scores: Scores) -> dist.Distribution:
        return dist.MultinomialLogits(scores, total_count=1)

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        return labels * jax.nn.log_softmax(scores)

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        """Crammer and Singer's loss, with a soft maximum over the classes."""
        worst = SMOOTHING * jax.nn.logsumexp((1 - labels + scores) / SMOOTHING, -1, keepdims=True)
        return labels * (worst - scores)


class Normal(Head):
    """Standardised real labels:  y ~ Normal(π · η, 1).

    The scale is fixed, because a learned one makes the maximum over π unbounded in train mode.
    """

    def distribution(self, scores: Scores) -> dist.Distribution:
        return dist.Normal(scores, 1.0)

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        return -0.5 * ((labels - scores) ** 2 + jnp.log(2 * jnp.pi))

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        """The ε-insensitive loss."""
        return _smooth_hinge(labels - scores - TUBE) + _smooth_hinge(scores - labels - TUBE)
