"""What turns a program's scores into honest predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from pczoo.arrays import Indices, Matrix
from pczoo.inference.shapes import Params, Scalar, Tensor, product
from pczoo.models import Head

Answer = TypeVar("Answer")


class Calibration(NamedTuple):
    """scores ↦ factor · scores + shift + covariates · covariate_coef.

    Attributes
    ----------
    factor : float
    shift : (outputs,)
    covariate_coef : (outputs, covariates)
    head_params
        The head's own params for the calibrated scores, with what it measured, such as the noise.
    """

    factor: Scalar
    shift: Tensor
    covariate_coef: Tensor
    head_params: Params

    @classmethod
    def identity(cls, head: Head, params: Params, n_covariates: int) -> "Calibration":
        """The calibration that changes nothing."""
        zeros = np.zeros((head.n_outputs, n_covariates))
        return cls(1.0, np.zeros(head.n_outputs), zeros, head.given(params).params)

    def apply(self, scores: Tensor, covariates: Tensor) -> Tensor:
        """The calibrated scores."""
        return self.factor * scores + self.shift + product(covariates, self.covariate_coef.T)

    def head_for(self, head: Head) -> Head:
        """The head that reads the calibrated scores."""
        return replace(head, params=self.head_params)

    def towards(self, base: "Calibration", kept: float) -> "Calibration":
        """This calibration, with only a part of its distance from another."""
        start = self._replace(head_params=base.head_params | self.head_params)
        moved: Calibration = jax.tree.map(lambda own, to: to + kept * (own - to), start, base)
        return moved


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer for some documents.

    Attributes
    ----------
    doc_topic : (documents, topics)
    raw_scores, scores : (documents, outputs)
        The program's own, and the calibrated ones.
    heads, which
        Short documents have calibrations of their own: the head of each, and each document's.
    """

    doc_topic: Matrix
    raw_scores: Matrix
    scores: Matrix
    heads: list[Head]
    which: Indices

    def by_head(self, function: Callable[..., Answer], *arrays: Matrix) -> Answer:
        """``function(head, scores, *arrays)``, with each document under its own head."""
        used = np.unique(self.which)
        if len(used) == 1:
            return function(self.heads[used[0]], self.scores, *arrays)
        parts = [
            function(self.heads[j], *(array[self.which == j] for array in (self.scores, *arrays)))
            for j in used
        ]
        order = np.argsort(np.argsort(self.which, kind="stable"))
        names = list(parts[0]) if isinstance(parts[0], dict) else None  # JAX would sort them
        joined = jax.tree.map(lambda *leaves: np.concatenate(leaves)[order], *parts)
        return joined if names is None else {name: joined[name] for name in names}  # type: ignore[return-value]

    def log_prob(self, labels: Matrix) -> Matrix:
        """log p(y | π̂) of each document, with no λ in it."""
        return self.by_head(lambda head, *rows: head.reported_log_prob(*rows), labels)

    def mean(self) -> Matrix:
        """The expected outcomes, in the user's units."""
        return self.by_head(lambda head, scores: head.mean(scores))
