"""Everything that one fit works on."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from pczoo.answers.fit import NO_CHANCE, Fit
from pczoo.answers.program import Program
from pczoo.arrays import Indices, Mask, Matrix
from pczoo.calibration import Calibration
from pczoo.data.splitting import Fold, tuning_folds
from pczoo.fitting.calibrating import base_rate
from pczoo.fitting.memo import Memo
from pczoo.fitting.solution import Warm
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.runtime.batches import Minibatches, Plan, choose_plan
from pczoo.inference.runtime.compiled import shelved
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import Dataset, has_label, padded_vocabulary, tiles_needed
from pczoo.inference.shapes import Params, Scalar
from pczoo.inference.training.online import SETTLING_STEPS
from pczoo.inference.training.trainer import Run, Trainer
from pczoo.models import Head, Hyper
from pczoo.models.heads import NO_LABELS

Item = TypeVar("Item")
Result = TypeVar("Result")

# Training starts each embedding from the last epoch's, so a few steps are enough.
WARM_PREDICT_MODE = Newton(em_steps=2, max_steps=1, cg_steps=4, tolerance=0.01)
WARM_TRAIN_MODE = Newton(em_steps=0, max_steps=2, cg_steps=4, tolerance=0.01)
SCORING = Newton(em_steps=1, max_steps=4, cg_steps=6, tolerance=0.01)
FIRST_SCORING = Newton(em_steps=10, max_steps=8, cg_steps=6, tolerance=0.01)

MAX_THREADED_CELLS = 50_000_000
"""Topics × words, summed over the runs that go side by side. This bounds their memory."""
BRIEF_WORK = 100_000
"""An epoch of less work is mostly Python's, which threads would only take turns at."""
SAMPLE_BATCHES, MIN_SAMPLE = 48, 10_000
"""A sample has this many batches' worth of documents or, if they are long, this many documents."""


class Start(NamedTuple):
    """Params to start from, the α that goes with them, and batches that may hold their shares."""

    batches: Minibatches
    params: Params
    alpha: Scalar


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its data, and the user's settings.

    Attributes
    ----------
    groups
        What no fold may part.
    mean_tokens
        The effective tokens of an average document, under the word model.
    starts
        The names of the candidate starts.
    given_topics
        The topics of the start named "given".
    warm
        Those of the start named "warm".
    deadline
        The `time.monotonic` at which to stop.
    tick
        Called with a description after each stage and epoch.
    memo
        Shared by fits that differ only in their objective, link or label weight.
    """

    program: Program
    head: Head
    hyper: Hyper
    data: Dataset
    groups: Indices
    mean_tokens: float
    learns_alpha: bool
    starts: tuple[str, ...]
    given_topics: Matrix | None
    warm: Warm | None
    early_stopping: bool
    max_epochs: int
    seed: int
    devices: Devices
    deadline: float
    tick: Callable[[str], object]
    memo: Memo

    def shared(self, key: tuple[object, ...], work: Callable[[], Result]) -> Result:
        """Work that is the same for every fit of the memo that sees labels, or that sees none."""
        return self.memo.get((self.head.n_outputs > 0, self.hyper.n_topics, self.seed, *key), work)

    @cached_property
    def labelled(self) -> Mask:
        """Which documents have a label."""
        return has_label(self.data.labels)

    @property
    def tuning_folds(self) -> list[Fold]:
        """The rows to keep and to hold out, for whatever is chosen on held-out documents."""
        return self.shared(
            ("folds",), lambda: tuning_folds(self.data.labels, self.groups, self.seed)
        )

    @property
    def folds(self) -> list[Fold]:
        """Those of early stopping, if there is any."""
        return self.tuning_folds if self.early_stopping and self.max_epochs > 0 else []

    @property
    def base(self) -> Calibration:
        """The predictions of a model that knows no word."""
        labels, covariates = self.data.labels, self.data.covariates
        return self.shared(("base",), lambda: base_rate(self.head, labels, covariates))

    @cached_property
    def plan(self) -> Plan:
        """The one compiled shape of every minibatch."""
        return choose_plan(self.data.counts, self.hyper.n_topics, self.devices.count)

    @property
    def work(self) -> int:
        """Non-zeros × topics, which is what an epoch costs."""
        return int(self.data.counts.nnz * self.hyper.n_topics)

    @property
    def out_of_time(self) -> bool:
        """Whether the time budget is spent."""
        return time.monotonic() > self.deadline

    @property
    def everyone(self) -> Indices:
        """All the rows."""
        return np.arange(self.data.n_docs)

    def with_weight(self, label_weight: float) -> "Problem":
        """The same problem at another λ."""
        return replace(self, hyper=replace(self.hyper, label_weight=float(label_weight)))

    def going_on_from(self, warm: Warm) -> "Problem":
        """With a start at a smaller λ's topics. They came of the plain start, or else beat it."""
        others = (name for name in self.starts if name != "lda")
        return replace(self, starts=(*others, "warm"), warm=warm)

    def without_labels(self) -> "Problem":
        """The problem of the words alone, with no start that has seen a label."""
        return replace(
            self.with_weight(0),
            program=replace(self.program, train_mode=False, margin=False),
            head=NO_LABELS,
            data=self.data._replace(labels=self.data.labels[:, :0]),
            starts=("given",) if self.given_topics is not None else ("lda",),
        )

    def batches(self, rows: Indices) -> Minibatches:
        """Minibatches of these rows."""
        return Minibatches(self.data, rows, self.hyper.n_topics, self.plan, self.seed)

    @cached_property
    def sample_size(self) -> int:
        """The most documents that work outside the epochs is given."""
        n_blocks, block = self.plan
        tiles = tiles_needed(self.data.counts, block.width).mean()
        size = int(SAMPLE_BATCHES * n_blocks * min(block.n_docs, block.n_tiles / tiles))
        return max(size, MIN_SAMPLE)  # what the labels can tell depends on documents, not words

    def sample(self, rows: Indices, size: int | None = None) -> Indices:
        """`rows`, or a bounded sample of them, in which rare labelled documents are all kept."""
        size = min(size or self.sample_size, self.sample_size)
        if len(rows) <= size:
            return rows
        rows = np.random.default_rng(self.seed).permutation(rows)
        known, blank = rows[self.labelled[rows]], rows[~self.labelled[rows]]
        known = known[: max(size // 2, size - len(blank))]
        return np.sort(np.concatenate([known, blank[: size - len(known)]]))

    def each(
        self, function: Callable[[Item], Result], items: Iterable[Item], *, brief: bool = True
    ) -> list[Result]:
        """Map over independent runs, side by side where that is safe and helps.

        A `brief` job takes about an epoch, and compiles nothing.
        """
        most = MAX_THREADED_CELLS // (self.hyper.n_topics * self.hyper.n_words)
        # Several devices must meet their collectives in one order.
        alone = self.devices.count > 1 or (brief and self.work < BRIEF_WORK)
        return thread_map(function, items, 1 if alone else most)

    def compiled_hyper(self, solver: Newton, alpha: Scalar, *, training: bool = True) -> Hyper:
        """The hyperparameters as the trainer takes them: padded, and with a warm-start solver."""
        n_words = self.hyper.n_words
        n_slots = padded_vocabulary(n_words) if self.program.standard else n_words
        return replace(
            self.hyper,
            n_words=n_slots,
            alpha=alpha,
            real_words=np.arange(n_slots) < n_words,
            solver=solver if isinstance(self.hyper.solver, Newton) else self.hyper.solver,
            training=training,
        )

    def run(self, start: Start) -> Run:
        """A run of the trainer from this start."""
        solver = WARM_TRAIN_MODE if self.program.train_mode else WARM_PREDICT_MODE
        hyper = self.compiled_hyper(solver, start.alpha)
        cold = self.compiled_hyper(solver._replace(em_steps=SETTLING_STEPS), start.alpha)
        params = jax.tree.map(lambda value: np.asarray(value, np.float32), start.params)
        params = self.devices.agree(params)
        if "topic_logits" in params:  # padding gets a probability of zero, and so no gradient
            padding = (0, hyper.n_words - self.hyper.n_words), (0, 0)
            params["topic_logits"] = np.pad(
                params["topic_logits"], padding, constant_values=NO_CHANCE
            )
        what = self.program.training(hyper), self.head, self.devices, self.plan, hyper.n_words
        trainer = shelved(hyper.n_topics, Trainer, *what, jax.tree.structure((params, hyper)))
        return Run(trainer, start.batches, params, hyper, cold, self.seed)

    def idle_start(self) -> Start:
        """A start that has the right shapes, and one document."""
        n_topics, n_words = self.hyper.n_topics, self.hyper.n_words
        params = self.head.starting_params(self.data.covariates.shape[1])
        params["topic_logits"] = np.zeros((n_words, n_topics))
        params["coef"] = np.zeros((self.head.n_outputs, n_topics))
        return Start(self.batches(np.arange(1)), params, self.hyper.alpha)

    def compile(self) -> None:
        """Take one idle step, so that the trainer compiles while the starts are being built."""
        run = self.run(self.idle_start())
        run.report(run.batches, run.hyper)

    def unpadded(self, params: Params) -> Params:
        """A run's params, over the real words."""
        if "topic_logits" not in params:
            return params
        return params | {"topic_logits": params["topic_logits"][: self.hyper.n_words]}

    def fit(self, params: Params, alpha: Scalar) -> Fit:
        """The uncalibrated model that has these params."""
        params = jax.tree.map(np.asarray, self.unpadded(params))
        identity = Calibration.identity(self.head, params, self.data.covariates.shape[1])
        return Fit(
            self.program, self.head, replace(self.hyper, alpha=alpha, seeds=None), params, identity
        )
