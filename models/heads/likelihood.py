"""The half of a head that programs run: from shares to scores, and from scores to log p(y).

Labels are floats of shape (documents, columns), with NaN for a blank. A blank is replaced before
any arithmetic, because masking afterwards would still leave NaN in the gradient.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, final

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pczoo.inference.shapes import (
    Coef,
    Covariates,
    Labels,
    Params,
    PerDoc,
    Scalar,
    Scores,
    Shares,
    Tensor,
    product,
    square_root,
)

LINKS = ("linear", "sqrt")
COEF_SCALE = 30.0
"""Shares are small and vary little, so good weights are large. A unit prior would bury them."""
COVARIATE_SCALE = 2.5
"""Of the prior on the weight of a standardised covariate."""
SMOOTHING = 0.1
"""τ in the smooth hinge τ softplus(z / τ). Newton's method cannot settle on the exact kink."""
TUBE = 0.1
"""ε of the ε-insensitive loss."""


def smooth_hinge(violation: Tensor) -> Tensor:
    """max(0, violation), with its corner rounded."""
    return SMOOTHING * jax.nn.softplus(violation / SMOOTHING)


def tube_loss(error: Tensor) -> Tensor:
    """The ε-insensitive loss."""
    return smooth_hinge(error - TUBE) + smooth_hinge(-error - TUBE)


@dataclass(frozen=True)
class Likelihood(ABC):
    """p(y | π). Fields that are compared are compiled in, and the others are not.

    Attributes
    ----------
    n_outputs
        The width of the scores, and so the number of rows of η.
    link : {"linear", "sqrt"}
        Whether the scores are π · η, or √π · η + b.
    params
        The values of the head's own params, by name.
    offset
        What the intercept and the covariates add to the scores of the documents in hand.
    calibration
        That of a fitted model, for its generative program.
    code
        A hash of what the likelihood computes, so that one that was edited is compiled again.
    """

    n_outputs: int = 1
    link: str = field(default="linear", kw_only=True)
    params: Params = field(default_factory=dict, compare=False, repr=False, kw_only=True)
    offset: Scalar = field(default=0.0, compare=False, repr=False, kw_only=True)
    calibration: Any = field(default=None, compare=False, repr=False, kw_only=True)
    code: str = field(default="", compare=False, repr=False, kw_only=True)

    placeholder: ClassVar[float] = 0.0
    """A valid label, which stands in for each blank."""

    @abstractmethod
    def distribution(self, scores: Scores) -> dist.Distribution:
        """p(y | scores), over arrays shaped like the encoded labels."""

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Tensor:
        """Terms, shaped like `labels`, that sum to log p(y | scores). There are no blanks."""
        return self.distribution(scores).log_prob(labels).reshape(len(labels), -1)

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Tensor:
        """The same for the margin loss, which only margin models need."""
        raise ValueError(
            f"{type(self).__name__} has no margin loss, so MedLDA cannot use it. Give it a "
            "pointwise_hinge, or leave MedLDA out."
        )

    def initial_params(self) -> Params:
        """The head's own unconstrained params, such as cut-points, at their starting values."""
        return {}

    def log_prior(self) -> Scalar:
        """The log prior of `params`."""
        return 0.0

    def features(self, doc_topic: Tensor) -> Tensor:
        """What the weights multiply. Under the root, a small share counts for more."""
        return doc_topic if self.link == "linear" else square_root(doc_topic)

    @final
    def scores(self, doc_topic: Shares, coef: Coef) -> Scores:
        """The scores of these shares. Shares sum to one, so a linear link needs no intercept."""
        return product(self.features(doc_topic), coef.T) + self.offset

    def log_prob_of_scores(self, scores: Scores, labels: Labels) -> PerDoc:
        """log p(y | scores) of each document, without its blank labels."""
        return self._total(self.pointwise_log_prob, scores, labels)

    def hinge_of_scores(self, scores: Scores, labels: Labels) -> PerDoc:
        """The smooth margin loss of each document, without its blank labels."""
        return self._total(self.pointwise_hinge, scores, labels)

    def log_prob(self, doc_topic: Shares, coef: Coef, labels: Labels) -> PerDoc:
        """L(π) = log p(y | π, η) of each document, without its blank labels."""
        return self.log_prob_of_scores(self.scores(doc_topic, coef), labels)

    def hinge(self, doc_topic: Shares, coef: Coef, labels: Labels) -> PerDoc:
        """The smooth margin loss at these shares."""
        return self.hinge_of_scores(self.scores(doc_topic, coef), labels)

    def _total(self, terms: Callable[..., Tensor], scores: Scores, labels: Labels) -> PerDoc:
        if not isinstance(labels, jax.core.Tracer) and np.isnan(labels).all():
            return jnp.zeros(len(scores), scores.dtype)  # so that predict mode drops the term
        blank = jnp.isnan(labels)
        values = terms(scores, jnp.where(blank, self.placeholder, labels))
        return jnp.where(blank[:, : values.shape[1]], 0.0, values).sum(-1)

    def sample(self, doc_topic: Shares, coef: Coef, labels: Labels | None) -> None:
        """The site ``labels`` of a generative model: observed where given, or else drawn."""
        self.sample_at(self.scores(doc_topic, coef), labels)

    def sample_at(self, scores: Scores, labels: Labels | None) -> None:
        """The same site, for a model that makes its own scores."""
        distribution = self.distribution(scores)
        if labels is not None:
            blank = jnp.isnan(labels)
            distribution = distribution.mask(~blank.any(-1) if distribution.event_dim else ~blank)
            labels = jnp.where(blank, distribution.support.feasible_like(labels), labels)
        numpyro.sample("labels", distribution.to_event(1 - distribution.event_dim), obs=labels)

    def own(self, name: str) -> Tensor:
        """One of the head's own params, or its starting value if none has been given."""
        return self.params[name] if name in self.params else self.initial_params()[name]

    def starting_params(self, n_covariates: int) -> Params:
        """All that the head declares: its own params, the intercept and covariates' weights."""
        params = dict(self.initial_params())
        if self.link != "linear":
            params["intercept"] = np.zeros(self.n_outputs)
        if n_covariates and self.n_outputs:
            params["covariate_coef"] = np.zeros((self.n_outputs, n_covariates))
        return params

    def given(self, params: Params, covariates: Covariates | None = None) -> Self:
        """This head at these values of its params, for documents with these covariates."""
        offset = params.get("intercept", 0.0)
        if covariates is not None and "covariate_coef" in params:
            offset = offset + product(covariates, params["covariate_coef"].T)
        own = {name: params[name] for name in self.initial_params() if name in params}
        return replace(self, params=own, offset=offset)

    def drawn(self, covariates: Covariates | None) -> Self:
        """Inside a generative program: sample the head's params, and take their values.

        Its own params have only a `log_prior`. That is their density, and a unit normal about
        their starting values draws them.
        """
        scales, params = {"intercept": COEF_SCALE, "covariate_coef": COVARIATE_SCALE}, {}
        n_covariates = 0 if covariates is None else covariates.shape[1]
        for name, start in self.starting_params(n_covariates).items():
            prior = dist.Normal(start, scales.get(name, 1.0)).mask(name in scales)
            params[name] = numpyro.sample(name, prior.to_event())
        head = self.given(params, covariates)
        if head.params:
            numpyro.factor("head_prior", head.log_prior())
        return head

    def declare(self, covariates: Covariates) -> Self:
        """In an objective: declare the head's params and their priors, and take their values."""
        starts = self.starting_params(covariates.shape[1]).items()
        params = {name: numpyro.param(name, jnp.asarray(start)) for name, start in starts}
        head = self.given(params, covariates)
        if params:
            weights = params.get("covariate_coef", 0.0) / COVARIATE_SCALE
            numpyro.factor("head_prior", head.log_prior() - 0.5 * jnp.sum(weights**2))
        return head
