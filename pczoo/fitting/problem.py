"""Everything that one fit works on."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import softmax

from pczoo.fitting.folds import Fold, make_folds
from pczoo.inference.batches import Minibatches, Plan, choose_plan
from pczoo.inference.newton import Newton
from pczoo.inference.objective import Objective, Params
from pczoo.inference.online_em import SETTLING_STEPS
from pczoo.inference.sharding import Devices
from pczoo.inference.threads import thread_map
from pczoo.inference.tiles import has_label, padded_vocabulary, tiles_needed
from pczoo.inference.trainer import Run, get_trainer
from pczoo.models import Bernoulli, Head, Hyper

Item = TypeVar("Item")
Result = TypeVar("Result")

# Training starts each embedding from the last epoch's, so a few steps are enough.
WARM_PREDICT_MODE = Newton(em_steps=2, max_steps=1, cg_steps=4, tolerance=0.01)
WARM_TRAIN_MODE = Newton(em_steps=0, max_steps=3, cg_steps=6, tolerance=0.01)
SCORING = Newton(em_steps=2, max_steps=10, cg_steps=8, tolerance=0.01)

MAX_THREADED_CELLS = 50_000_000
"""Topics × words, summed over the runs that go side by side. This bounds their memory."""
SAMPLE_BATCHES, MIN_SAMPLE = 48, 10_000
"""A sample has this many batches' worth of documents or, if they are long, this many documents."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its data, and the user's settings.

    Attributes
    ----------
    labels : (documents, outputs)
        With no columns for a fit that sees no label.
    train_mode, margin
        Whether the objective's embedding sees the label, and whether its η is a margin.
    starts
        The names of the candidate starts.
    given_topics
        The topics of the start named "given".
    warm_topics
        Those of the start named "warm": for each fold, and last for all the documents.
    deadline
        The `time.monotonic` at which to stop.
    tick
        Called with a description after each stage and epoch.
    """

    objective: Objective
    head: Head
    hyper: Hyper
    counts: csr_array
    labels: NDArray[np.float64]
    train_mode: bool
    margin: bool
    starts: tuple[str, ...]
    given_topics: NDArray[np.float64] | None
    warm_topics: tuple[NDArray[np.float64], ...]
    early_stopping: bool
    max_epochs: int
    seed: int
    devices: Devices
    deadline: float
    tick: Callable[[str], Any]

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        """Which documents have a label."""
        return has_label(self.labels)

    @cached_property
    def folds(self) -> list[Fold]:
        """The rows kept and held out for early stopping."""
        wanted = self.early_stopping and self.max_epochs > 0
        return make_folds(self.labels, self.seed) if wanted else []

    @cached_property
    def plan(self) -> Plan:
        """The one compiled shape of every minibatch."""
        return choose_plan(self.counts, self.hyper.n_topics, self.devices.count)

    @property
    def work(self) -> int:
        """Non-zeros × topics, which is what an epoch costs."""
        return int(self.counts.nnz * self.hyper.n_topics)

    @property
    def out_of_time(self) -> bool:
        """Whether the time budget is spent."""
        return time.monotonic() > self.deadline

    def with_weight(self, label_weight: float) -> "Problem":
        """The same problem at another λ."""
        return replace(self, hyper=replace(self.hyper, label_weight=float(label_weight)))

    def without_labels(self) -> "Problem":
        """The problem of the words alone, with no start that has seen a label."""
        return replace(
            self.with_weight(0),
            head=Bernoulli(0),
            labels=self.labels[:, :0],
            starts=("given",) if self.given_topics is not None else ("lda",),
            train_mode=False,
            margin=False,
        )

    def batches(self, rows: NDArray[np.intp] | None = None) -> Minibatches:
        """Minibatches of `rows`, or of every document."""
        return Minibatches(
            self.counts,
            self.labels,
            np.arange(self.counts.shape[0]) if rows is None else rows,
            self.hyper.n_topics,
            self.plan,
            self.seed,
        )

    def sample(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """`rows`, or a bounded sample of them, in which rare labelled documents are all kept."""
        n_blocks, block = self.plan
        tiles = tiles_needed(self.counts, block.width).mean()
        size = int(SAMPLE_BATCHES * n_blocks * min(block.n_docs, block.n_tiles / tiles))
        size = max(size, MIN_SAMPLE)  # what the labels can tell depends on documents, not words
        if len(rows) <= size:
            return rows
        rows = np.random.default_rng(self.seed).permutation(rows)
        known, blank = rows[self.labelled[rows]], rows[~self.labelled[rows]]
        known = known[: max(size // 2, size - len(blank))]
        return np.sort(np.concatenate([known, blank[: size - len(known)]]))

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map over independent runs, side by side where that is safe and helps."""
        most = MAX_THREADED_CELLS // (self.hyper.n_topics * self.hyper.n_words)
        # Several devices must meet their collectives in one order.
        return thread_map(function, items, most if self.devices.count == 1 else 1)

    def compiled_hyper(self, solver: Newton) -> Hyper:
        """The hyperparameters as the trainer takes them: padded, and with a warm-start solver."""
        n_slots = padded_vocabulary(self.hyper.n_words)
        return replace(
            self.hyper,
            n_words=n_slots,
            real_words=np.arange(n_slots) < self.hyper.n_words,
            solver=solver if isinstance(self.hyper.solver, Newton) else self.hyper.solver,
        )

    def run(
        self, batches: Minibatches, topic_word: NDArray[np.float64], coef: NDArray[np.float64]
    ) -> Run:
        """A run of the trainer from these parameters."""
        solver = WARM_TRAIN_MODE if self.train_mode else WARM_PREDICT_MODE
        hyper = self.compiled_hyper(solver)
        cold = self.compiled_hyper(solver._replace(em_steps=SETTLING_STEPS))
        # Padding gets a probability of exactly zero, and so no gradient.
        logits = np.full((hyper.n_words, hyper.n_topics), -1e4, np.float32)
        logits[: self.hyper.n_words] = np.log(topic_word.T)
        params = {"topic_logits": logits, "coef": coef.astype(np.float32)}
        trainer = get_trainer(self.objective, self.head, self.devices)
        return Run(trainer, batches, params, hyper, cold, self.seed)

    def compile(self) -> None:
        """Take one idle step, so that the trainer compiles while the starts are being built."""
        n_topics, n_words = self.hyper.n_topics, self.hyper.n_words
        coef = np.zeros((self.head.n_outputs, n_topics))
        run = self.run(self.batches(np.arange(1)), np.ones((n_topics, n_words)), coef)
        run.report(run.batches, run.hyper)

    def unpack(self, params: Params) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The topics and label weights in a run's parameters."""
        logits = params["topic_logits"][: self.hyper.n_words].T
        topic_word = softmax(logits.astype(np.float64, order="C"), axis=1)
        return topic_word, params["coef"].astype(np.float64)
