"""What one fit is given, and what it gives back."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from pczoo.answers.fit import Fit
from pczoo.answers.program import Program
from pczoo.answers.record import HistoryRow
from pczoo.arrays import Indices, Mask, Matrix
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset, has_label
from pczoo.models import Head, Hyper
from pczoo.models.heads import NO_LABELS
from pczoo.recipe import Recipe

Function = TypeVar("Function", bound=Callable[..., Any])


class Warm(NamedTuple):
    """The topics of an earlier fit, for each fold and last for all the documents."""

    topics: list[Matrix]
    planted: Mask


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its documents, and the user's settings.

    Attributes
    ----------
    groups
        A group number for each document. Every split keeps a group on one side.
    mean_tokens
        The effective number of tokens in an average document, under the word model.
    starts
        The names of the candidate starts. See `starts.starting_topics`.
    given_topics, warm
        The topics of the starts named "given" and "warm".
    deadline
        The `time.monotonic` at which to stop.
    tick
        Called with a description after each stage and epoch.
    memo
        Work that is shared with other fits to the same documents.
    """

    program: Program
    head: Head
    hyper: Hyper
    recipe: Recipe
    data: Dataset
    groups: Indices
    mean_tokens: float
    learns_alpha: bool
    starts: tuple[str, ...]
    given_topics: Matrix | None
    thinning: float
    early_stopping: bool
    max_epochs: int
    seed: int
    devices: Devices
    deadline: float
    memo: Memo
    warm: Warm | None = None
    tick: Callable[[str], object] = len

    @cached_property
    def labelled(self) -> Mask:
        """Which documents have a label."""
        return has_label(self.data.labels)

    @property
    def everyone(self) -> Indices:
        """The row numbers of all the documents."""
        return np.arange(self.data.n_docs)

    @property
    def effort(self) -> int:
        """How many guesses a start gets, and how many epochs the race waits for a gain.

        Small problems are the noisiest and have the worst local optima, but they cost little.
        """
        work = self.data.counts.nnz * self.hyper.n_topics
        return int(np.clip(self.recipe.small_work / work, 1, 8))

    @property
    def can_overfit(self) -> bool:
        """Whether the topics are trained to predict the labels from the words alone."""
        return self.head.n_outputs > 0 and not self.program.traits.train_mode

    @property
    def out_of_time(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() > self.deadline

    def with_weight(self, label_weight: float) -> "Problem":
        """The same problem at another λ."""
        return replace(self, hyper=replace(self.hyper, label_weight=float(label_weight)))

    def going_on_from(self, warm: Warm) -> "Problem":
        """The same problem, with the topics of a smaller λ in place of the start named "lda"."""
        others = (name for name in self.starts if name != "lda")
        return replace(self, starts=(*others, "warm"), warm=warm)

    def without_labels(self) -> "Problem":
        """The problem of the words alone, with no start that has seen a label."""
        traits = self.program.traits._replace(train_mode=False)
        return replace(
            self.with_weight(0),
            program=replace(self.program, traits=traits, margin=False),
            head=NO_LABELS,
            data=self.data._replace(labels=self.data.labels[:, :0]),
            starts=("given",) if self.given_topics is not None else ("lda",),
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """A trained model, and how it was reached. The other attributes are as in `Record`.

    Attributes
    ----------
    fold_fits
        The same model as each fold trained it, without the labels that the fold holds out.
    """

    fit: Fit
    start: str
    fold_fits: tuple[Fit, ...] = ()
    n_epochs: int = 0
    converged: bool = True
    history: list[HistoryRow] = field(default_factory=list)
    planted: Mask = field(default_factory=lambda: np.zeros(0, bool))
    held_out: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def warm(self) -> Warm:
        """What a fit at a nearby λ can start from, without leaking held-out labels."""
        return Warm([fit.topic_word for fit in (*self.fold_fits, self.fit)], self.planted)


def shared(function: Function) -> Function:
    """Remember a function of a problem that depends neither on its objective, its link nor λ."""

    @wraps(function)
    def remembered(problem: Problem, *arguments: Hashable) -> Any:
        setting = problem.head.n_outputs, problem.hyper.n_topics, problem.seed
        key = function, setting, arguments
        return problem.memo.get(key, lambda: function(problem, *arguments))

    return cast(Function, remembered)
