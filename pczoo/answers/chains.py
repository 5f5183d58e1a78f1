"""Chains over the posteriors of many documents at once, under a fitted model's own label term."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from pczoo.answers import questions
from pczoo.answers.fit import Fit
from pczoo.answers.mixtures import mixture_of
from pczoo.answers.program import Program
from pczoo.answers.questions import Values
from pczoo.arrays import Indices, Mask, Matrix, Vector
from pczoo.calibration import Calibration
from pczoo.data.validation import lengths
from pczoo.inference.bag import Bag, stacked_bags
from pczoo.inference.documents import Documents
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.compiled import Optimisation, compiled
from pczoo.inference.runtime.tiles import DEFAULT_WIDTH, Dataset, Layout, ladder, pack, stack
from pczoo.inference.sampling import hmc
from pczoo.inference.sampling.frame import Frame
from pczoo.inference.shapes import Tensor
from pczoo.inference.tracing import Traced
from pczoo.models import Head, WordModel

N_CHAINS, STEPS_A_CALL = 16, 8
DOCUMENTS_A_CALL = 8
MOST_IN_GROUP, GROUP_CELLS = 512, 2**22
"""Documents, and their entries × topics."""
FEWEST_ENTRIES, ENTRY_RATIO = 64, 4
COMPILATION_WORK = 2.5e6
"""Sampling this many entries × topics takes about as long as compiling for one more size."""
ENOUGH_MOVES, SHORTER, MOST_SHORTENINGS = 0.6, 0.6, 8
"""While fewer than this part of a document's steps are accepted in warm-up, they get shorter."""


def _frames(traced_model: Traced, model: WordModel, *each: Any) -> Any:
    def one(parts: tuple[Bag, Tensor, Tensor, Tensor]) -> tuple[Frame, Tensor]:
        bag, alpha, mode, bend = parts[0]._replace(model=model), *parts[1:]
        to_logs = jnp.diag(mode) - jnp.outer(mode, mode)
        precision = bag.curvature(mode, alpha) - to_logs @ bend @ to_logs
        return Frame.at(bag, alpha, mode, precision).single_precision(), precision

    return jax.lax.map(one, each)  # batched LAPACK calls in two threads can hang


def of_shares(term: Traced, shared: list[Tensor], own: list[Tensor]) -> Callable[[Tensor], Tensor]:
    """A traced label term, as a function of one document's shares."""
    return lambda shares: term(shared, own, term.inputs(2, shares)).astype(shares.dtype)


def _bends(term: Traced, shared: list[Tensor], *each: Any) -> Tensor:
    return jax.vmap(lambda own, mode: jax.hessian(of_shares(term, shared, own))(mode))(*each)


def _walk(
    term: Traced, traced_model: Traced, shared: list[Tensor], betas: Tensor, *each: Any
) -> Any:
    def one(own: list[Tensor], frame: Frame, noise: Tensor, randomness: hmc.Randomness) -> Any:
        def parts(noise: Tensor) -> tuple[Tensor, Tensor]:
            shares, log_ratio = frame.place(noise)
            return shares, jnp.stack([log_ratio, jax.vmap(of_shares(term, shared, own))(shares)], 1)

        def advance(
            chains: hmc.Chains, turn: tuple[Tensor, hmc.Randomness]
        ) -> tuple[hmc.Chains, Any]:
            moved = hmc.step(parts, jnp.array([1, turn[0]]), chains, turn[1])
            return moved, (moved.shares, moved.parts[:, 1], moved.noise[:, 0] != chains.noise[:, 0])

        chains, trace = jax.lax.scan(advance, hmc.Chains(noise, *parts(noise)), (betas, randomness))
        return chains.noise, trace

    return jax.vmap(one)(*each)


class Trace(NamedTuple):
    """The shares, the label term and whether the chain moved, by document, step and chain."""

    shares: Matrix
    terms: Matrix
    moved: Mask


def _scores_of_draws(
    program: Program, head: Head, values: Values, docs: Documents, draws: Tensor
) -> Tensor:
    return jax.vmap(lambda at: questions.scores_at(program, head, values, docs, at[None])[0])(draws)


def raw_scores(fit: Fit, data: Dataset, row: int, shares: Matrix) -> Matrix:
    """One document's uncalibrated scores at each of these shares, (draws, outputs)."""
    if not fit.program.traits.own_scores:
        return fit.head_scores(shares, data.covariates[[row]])
    n_tiles = ladder(np.diff(data.counts.indptr)[row] / DEFAULT_WIDTH, ratio=ENTRY_RATIO)
    layout = Layout(1, n_tiles, DEFAULT_WIDTH)
    docs = pack(data, fit.hyper.n_topics, rows=np.array([row]), layout=layout)
    with on_host(float64=False):
        return np.asarray(fit.ask(_scores_of_draws, docs, shares.astype(np.float32)), np.float64)


def _take(tree: Any, which: Indices | int) -> Any:
    return jax.tree.map(lambda leaf: leaf[which], tree)


@dataclass(eq=False)
class ChainGroup:
    """Some documents of about one length, with their frames and the state of their chains.

    Attributes
    ----------
    rows
        Theirs, in `data`.
    modes
        Their MAP shares, of the mode that is sampled.
    seeing
        Whether that is train mode.
    """

    fit: Fit
    data: Dataset
    rows: Indices
    modes: Matrix
    n_entries: int
    seeing: bool
    rng: np.random.Generator

    def _in_calls(self, function: Callable[..., Any], which: Indices, *each: Any) -> Any:
        """Call a compiled function on a fixed number of documents at a time."""
        parts = []
        for first in range(0, len(which), DOCUMENTS_A_CALL):
            some = np.resize(which[first : first + DOCUMENTS_A_CALL], DOCUMENTS_A_CALL)
            parts.append(function(*_take(each, some)))
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(which)], *parts)

    @property
    def everyone(self) -> Indices:
        """The positions of all the documents."""
        return np.arange(len(self.rows))

    @cached_property
    def _given(self) -> tuple[Calibration, Documents]:
        """Each document's calibration, and the document as a block of one."""
        fit, data = self.fit, self.data.take(self.rows)
        rows = [fit.calibrations.at(np.inf if self.seeing else n) for n in lengths(data.counts)]
        table = jax.tree.map(lambda *leaves: np.array(leaves, np.float32), *rows)
        if self.seeing:  # as in training, without what the head measured afterwards
            table = table._replace(head_params=fit.head.given(table.head_params).params)
        layout = Layout(1, -(-self.n_entries // DEFAULT_WIDTH), DEFAULT_WIDTH)
        blocks = [
            pack(data, fit.hyper.n_topics, rows=row[None], layout=layout) for row in self.everyone
        ]
        return table, stack(blocks)

    def term(self, question: Callable[..., Tensor]) -> tuple[Traced, list[Tensor], list[Tensor]]:
        """A label term, with the inputs that all the documents share and with their own."""
        with on_host(float64=False):
            example = _take(self._given, 0), self.modes[0].astype(np.float32)
            traced, shared = self.fit.prepared(question, *example)
        return traced, shared, traced.inputs(1, self._given)

    @cached_property
    def traced_model(self) -> Traced:
        """The word model's computation, by which the compiled samplers are stored."""
        return self.fit.declared.word_model.traced()

    @cached_property
    def geometry(self) -> tuple[Frame, Matrix]:
        """Each document's frame, and Laplace's precision in log π."""
        mixture = mixture_of(self.fit, self.data.take(self.rows), seeing=self.seeing)
        bends = np.broadcast_to(np.float32(0), (*self.modes.shape, self.modes.shape[1]))
        if self.seeing:
            term, shared, own = self.term(questions.label_term)
            bend = partial(compiled(_bends, term, level=Optimisation.LOW), shared)
            with on_host(float64=False):
                bends = self._in_calls(bend, self.everyone, own, self.modes.astype(np.float32))
        bags = stacked_bags(mixture.counts, mixture.word_topic, len(self.rows), self.n_entries)
        frames = partial(
            compiled(_frames, self.traced_model, level=Optimisation.LOW), mixture.word_model
        )
        with on_host(float64=True):
            frame, precision = self._in_calls(
                frames, self.everyone, bags, mixture.alpha, self.modes, bends
            )
        return frame, precision

    @cached_property
    def noise(self) -> Matrix:
        """Where the chains are. They start from the frame's normal, clear of its tails."""
        shape = len(self.rows), N_CHAINS, self.fit.hyper.n_topics
        return np.asarray(self.rng.standard_normal(shape, np.float32).clip(-2.5, 2.5))

    @cached_property
    def reach(self) -> Vector:
        """How long each document's steps are, from 1 down."""
        return np.ones(len(self.rows), np.float32)

    @cached_property
    def _walker(self) -> tuple[Callable[..., Any], list[Tensor], float]:
        """The compiled steps, each document's inputs to them, and the label's power in train mode.

        Train mode's term is mostly λ log p(y | π), which lets the two modes share a compilation.
        """
        program, power = self.fit.program, self.fit.hyper.label_weight
        question = questions.label_log_prob
        if self.seeing and (program.traits.train_mode or program.margin):
            question, power = questions.label_term, 1.0
        term, shared, own = self.term(question)
        steps = compiled(_walk, term, self.traced_model, level=Optimisation.HIGH)
        return partial(steps, shared), own, power

    def _randomness(self, some: Indices) -> hmc.Randomness:
        shape = len(some), STEPS_A_CALL, N_CHAINS
        return hmc.Randomness.of(
            self.rng.standard_normal((*shape, self.fit.hyper.n_topics), np.float32),
            self.rng.random((2, *shape, 1), np.float32),
            self.reach[some, None, None, None],
        )

    def walk(self, which: Indices, betas: Vector | int, every: int = 0) -> Trace:
        """Take so many steps in the group's own mode, or one for each power β of the label term.

        There are a multiple of eight. The shares are kept at every so many, or by default not.
        """
        steps, own, weight = self._walker
        if not isinstance(betas, np.ndarray):
            betas = np.full(betas, weight if self.seeing else 0.0)
        schedule = betas.astype(np.float32).reshape(-1, STEPS_A_CALL)
        turns = np.arange(1, schedule.size + 1).reshape(schedule.shape)
        kept = turns % (every or np.inf) == 0

        def walk_some(some: Indices) -> Trace:
            inputs = jax.device_put(_take((own, self.geometry[0]), some))
            noise, traces = self.noise[some], []
            for powers, keep in zip(schedule, kept, strict=True):
                noise, found = steps(powers, *inputs, np.asarray(noise), self._randomness(some))
                shares, terms, moved = map(np.asarray, found)
                traces.append((shares[:, keep], terms.astype(np.float64), moved))
            self.noise[some] = noise
            return Trace(*(np.concatenate(part, axis=1) for part in zip(*traces, strict=True)))

        with on_host(float64=False):
            trace: Trace = self._in_calls(walk_some, which, self.everyone)
        return trace

    def warm_up(self, which: Indices, n_steps: int) -> None:
        """Forget where the chains began, and shorten the steps of documents that need it."""
        for _ in range(MOST_SHORTENINGS):
            which = which[self.walk(which, n_steps).moved.mean(axis=(1, 2)) < ENOUGH_MOVES]
            if not len(which):
                break
            self.reach[which] *= SHORTER


def _padded_sizes(counts: csr_array, n_topics: int) -> Indices:
    """Each document's entries. Short ones join longer ones if that is cheaper than compiling."""
    entries = np.diff(counts.indptr)
    sizes = np.array([ladder(n, FEWEST_ENTRIES, ENTRY_RATIO) for n in entries])
    sizes = np.minimum(sizes, ladder(entries.max(), FEWEST_ENTRIES))
    for size, larger in pairwise(np.unique(sizes)):
        if (sizes == size).sum() * (larger - size) * n_topics < COMPILATION_WORK:
            sizes[sizes == size] = larger
    return np.asarray(sizes, np.intp)


def chain_groups(
    fit: Fit, data: Dataset, modes: Matrix, seed: int, *, seeing: bool = False
) -> Iterator[ChainGroup]:
    """All the documents, in groups that share a compiled shape and fit in memory."""
    sizes = _padded_sizes(data.counts, fit.hyper.n_topics)
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        most = min(len(rows) / 2, MOST_IN_GROUP, GROUP_CELLS / (size * fit.hyper.n_topics))
        per_group = DOCUMENTS_A_CALL * int(np.ceil(most / DOCUMENTS_A_CALL))
        for first in range(0, len(rows), per_group):
            own, rng = rows[first : first + per_group], np.random.default_rng([seed, size, first])
            yield ChainGroup(fit, data, own, modes[own], int(size), seeing, rng)
