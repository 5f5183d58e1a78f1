"""A trained model, before its finishing touches."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pczoo.answers.fit import Fit
from pczoo.arrays import Indices, Mask, Matrix
from pczoo.fitting.record import HistoryRow


class HeldOut(NamedTuple):
    """Uncalibrated predict-mode scores, from models that did not see these documents' labels."""

    rows: Indices
    scores: Matrix


class Warm(NamedTuple):
    """Topics for each fold and last for all the documents, and which of them were once planted."""

    topics: list[Matrix]
    planted: Mask


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit, and how it was reached.

    Attributes
    ----------
    fold_fits
        The model of each fold at the chosen epoch.
    """

    fit: Fit
    start: str
    n_epochs: int = 0
    converged: bool = True
    history: list[HistoryRow] = field(default_factory=list)
    planted: Mask = field(default_factory=lambda: np.zeros(0, bool))
    fold_fits: tuple[Fit, ...] = ()
    held_out: HeldOut | None = None

    @property
    def warm(self) -> Warm:
        """What a fit at a nearby λ can start from without leaking held-out labels."""
        return Warm([fit.topic_word for fit in (*self.fold_fits, self.fit)], self.planted)
