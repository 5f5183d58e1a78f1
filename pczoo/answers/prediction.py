"""A model's answer for some documents, and what its head makes of that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import jax
import numpy as np

from pczoo.arrays import Indices, Matrix
from pczoo.models import Head

Answer = TypeVar("Answer")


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
