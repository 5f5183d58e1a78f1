"""Chains over the posteriors of many documents at once, under a fitted model's own label term."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from pczoo.answers.fit import Fit
from pczoo.answers.program import Program
from pczoo.answers.questions import Values, label_log_prob, label_term, scores_at
from pczoo.arrays import Indices, Mask, Matrix, Vector
from pczoo.calibration import Calibration
from pczoo.data.validation import lengths
from pczoo.inference.bag import Bag, stacked_bags
from pczoo.inference.documents import Documents
from pczoo.inference.runtime.compiled import Care, jitted
from pczoo.inference.runtime.tiles import DEFAULT_WIDTH, Dataset, Layout, ladder, pack, stack
from pczoo.inference.sampling import hmc
from pczoo.inference.sampling.frame import Frame
from pczoo.inference.shapes import Tensor
from pczoo.models import Head, WordModel

N_CHAINS, STEPS_A_CALL = 16, 8
DOCUMENTS_A_CALL = 8
MOST_IN_PARTY, PARTY_CELLS = 512, 2**22
"""Documents, and their entries × topics."""
FEWEST_ENTRIES, ENTRY_RATIO = 64, 4
COMPILATION_WORK = 2.5e6
"""Sampling this many entries × topics takes about as long as compiling for one more size."""
ENOUGH_MOVES, SHORTER, MOST_SHORTENINGS = 0.6, 0.6, 8
"""While fewer than this part of a document's steps are accepted in warm-up, they get shorter."""

TermOf = Callable[[Program, Head, Values, Calibration, Documents], Callable[[Tensor], Tensor]]
"""`label_term` or `label_log_prob`."""


def one_at_a_time(term: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """A term of a block of one document, as a function of that document's shares."""
    return lambda shares: term(shares[None])[0].astype(shares.dtype)


def _frames(bags: Bag, model: WordModel, alpha: Tensor, modes: Tensor, bends: Tensor) -> Any:
    def one(parts: tuple[Bag, Tensor, Tensor]) -> tuple[Frame, Tensor]:
        bag, mode, bend = parts[0]._replace(model=model), parts[1], parts[2]
        to_logs = jnp.diag(mode) - jnp.outer(mode, mode)
        precision = bag.curvature(mode, alpha) - to_logs @ bend @ to_logs
        return Frame.at(bag, alpha, mode, precision).single_precision(), precision

    return jax.lax.map(one, (bags, modes, bends))  # batched LAPACK calls in two threads can hang


def _bends(program: Program, head: Head, values: Values, *each: Any) -> Tensor:
    def one(calibration: Calibration, docs: Documents, mode: Tensor) -> Tensor:
        return jax.hessian(one_at_a_time(label_term(program, head, values, calibration, docs)))(
            mode
        )

    return jax.vmap(one)(*each)


def _walk(
    program: Program, head: Head, term_of: TermOf, values: Values, betas: Tensor, *each: Any
) -> Any:
    def one(
        calibration: Calibration, docs: Documents, frame: Frame, noise: Tensor, luck: hmc.Luck
    ) -> Any:
        term = jax.vmap(one_at_a_time(term_of(program, head, values, calibration, docs)))

        def parts(noise: Tensor) -> tuple[Tensor, Tensor]:
            shares, log_ratio = frame.place(noise)
            return shares, jnp.stack([log_ratio, term(shares)], axis=1)

        def advance(chains: hmc.Chains, turn: tuple[Tensor, hmc.Luck]) -> tuple[hmc.Chains, Any]:
            moved = hmc.step(parts, jnp.array([1, turn[0]]), chains, turn[1])
            return moved, (moved.shares, moved.parts[:, 1], moved.noise[:, 0] != chains.noise[:, 0])

        chains, trace = jax.lax.scan(advance, hmc.Chains(noise, *parts(noise)), (betas, luck))
        return chains.noise, trace

    return jax.vmap(one)(*each)


class Trace(NamedTuple):
    """The shares, the label term and whether the chain moved, by document, step and chain."""

    shares: Matrix
    terms: Matrix
    moved: Mask


def _scores(
    program: Program, head: Head, values: Values, docs: Documents, shares: Tensor
) -> Tensor:
    return jax.vmap(one_at_a_time(scores_at(program, head, values, docs)))(shares)


def raw_scores(fit: Fit, data: Dataset, row: int, shares: Matrix) -> Matrix:
    """One document's uncalibrated scores at each of these shares, (draws, outputs)."""
    if not fit.program.own_scores:
        return fit.head_scores(shares, data.covariates[[row]])
    n_tiles = ladder(np.diff(data.counts.indptr)[row] / DEFAULT_WIDTH, ratio=ENTRY_RATIO)
    docs = pack(
        data, fit.hyper.n_topics, rows=np.array([row]), layout=Layout(1, n_tiles, DEFAULT_WIDTH)
    )
    compiled = jitted(fit.hyper.n_topics, _scores, fit.program, fit.head)
    with jax.enable_x64(False):
        return np.asarray(compiled(fit.values(False), docs, shares.astype(np.float32)), np.float64)


def _take(tree: Any, which: Indices | int) -> Any:
    return jax.tree.map(lambda leaf: leaf[which], tree)


@dataclass(eq=False)
class Party:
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

    def _jitted(self, care: Care, function: Callable[..., Any], *static: Any) -> Callable[..., Any]:
        return jitted(self.fit.hyper.n_topics, function, *static, sizes=self.n_entries, care=care)

    @property
    def everyone(self) -> Indices:
        """The positions of all the documents."""
        return np.arange(len(self.rows))

    @cached_property
    def label_inputs(self) -> tuple[Calibration, Documents]:
        """Each document's calibration, and the document as a block of one."""
        fit, data = self.fit, self.data.take(self.rows)
        rows = [fit.calibrations.at(np.inf if self.seeing else n) for n in lengths(data.counts)]
        table = jax.tree.map(lambda *leaves: np.array(leaves, np.float32), *rows)
        if self.seeing:  # as in training, without what the head measured afterwards
            table = table._replace(head_params=fit.head.given(table.head_params).params)
        layout = Layout(1, -(-self.n_entries // DEFAULT_WIDTH), DEFAULT_WIDTH)
        if fit.program.standard:  # its scores depend on the words only through π
            data, layout = data._replace(counts=csr_array(data.counts.shape)), Layout(1, 1, 1)
        blocks = [
            pack(data, fit.hyper.n_topics, rows=row[None], layout=layout) for row in self.everyone
        ]
        return table, stack(blocks)

    @property
    def values(self) -> Values:
        """What the label terms run on. The standard program's need no topics."""
        values = self.fit.values(False)
        if not self.fit.program.standard:
            return values
        return values._replace(
            word_topic=np.ones((1, self.fit.hyper.n_topics), np.float32),
            hyper=replace(values.hyper, n_words=1),
        )

    @cached_property
    def geometry(self) -> tuple[Frame, Matrix]:
        """Each document's frame, and Laplace's precision in log π."""
        mixture, n_topics = self.fit.mixture, self.fit.hyper.n_topics
        bends = np.broadcast_to(np.float32(0), (len(self.rows), n_topics, n_topics))
        if self.seeing:
            bend = self._jitted(Care.HASTY, _bends, *self.fit.compiled)
            values = self.values
            inputs = *self.label_inputs, self.modes.astype(np.float32)
            with jax.enable_x64(False):
                bends = self._in_calls(partial(bend, values), self.everyone, *inputs)
        counts = self.data.counts[self.rows]
        bags = stacked_bags(counts, mixture.topic_word.T, len(self.rows), self.n_entries)

        def frames(bags: Bag, modes: Tensor, bends: Tensor) -> Any:
            compiled = self._jitted(Care.HASTY, _frames)
            return compiled(bags, mixture.word_model, mixture.alpha, modes, bends)

        with jax.enable_x64(True):
            frame, precision = self._in_calls(frames, self.everyone, bags, self.modes, bends)
        return frame, precision

    def one(self, position: int) -> tuple[Calibration, Documents, Frame]:
        """What a sampler of single documents needs."""
        return *_take(self.label_inputs, position), _take(self.geometry[0], position)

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
    def _walker(self) -> tuple[Callable[..., Any], float]:
        """The compiled steps, and the weight of their label term in train mode.

        That term is mostly λ log p(y | π), which lets the two modes share one compilation.
        """
        program, head = self.fit.compiled
        if self.seeing and (program.train_mode or program.margin):
            return self._jitted(Care.THOROUGH, _walk, program, head, label_term), 1.0
        program, weight = replace(program, margin=False), self.fit.hyper.label_weight
        return self._jitted(Care.THOROUGH, _walk, program, head, label_log_prob), weight

    def _luck(self, some: Indices) -> hmc.Luck:
        shape = len(some), STEPS_A_CALL, N_CHAINS
        return hmc.Luck.of(
            self.rng.standard_normal((*shape, self.fit.hyper.n_topics), np.float32),
            self.rng.random((2, *shape, 1), np.float32),
            self.reach[some, None, None, None],
        )

    def walk(self, which: Indices, betas: Vector | int, every: int = 0) -> Trace:
        """Take so many steps in the party's own mode, or one for each power β of the label term.

        There are a multiple of eight. The shares are kept at every so many, or by default not.
        """
        (steps, weight), values = self._walker, self.values
        if not isinstance(betas, np.ndarray):
            betas = np.full(betas, weight if self.seeing else 0.0)
        schedule = betas.astype(np.float32).reshape(-1, STEPS_A_CALL)
        turns = np.arange(1, schedule.size + 1).reshape(schedule.shape)
        kept = turns % (every or np.inf) == 0

        def walk_some(some: Indices) -> Trace:
            inputs = jax.device_put(_take((*self.label_inputs, self.geometry[0]), some))
            noise, traces = self.noise[some], []
            for powers, keep in zip(schedule, kept, strict=True):
                noise, found = steps(values, powers, *inputs, np.asarray(noise), self._luck(some))
                shares, terms, moved = map(np.asarray, found)
                traces.append((shares[:, keep], terms.astype(np.float64), moved))
            self.noise[some] = noise
            return Trace(*(np.concatenate(part, axis=1) for part in zip(*traces, strict=True)))

        with jax.enable_x64(False):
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


def parties(
    fit: Fit, data: Dataset, modes: Matrix, seed: int, *, seeing: bool = False
) -> Iterator[Party]:
    """All the documents, in groups that share a compiled shape and fit in memory."""
    sizes = _padded_sizes(data.counts, fit.hyper.n_topics)
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        most = min(len(rows) / 2, MOST_IN_PARTY, PARTY_CELLS / (size * fit.hyper.n_topics))
        per_party = DOCUMENTS_A_CALL * int(np.ceil(most / DOCUMENTS_A_CALL))
        for first in range(0, len(rows), per_party):
            own, rng = rows[first : first + per_party], np.random.default_rng([seed, size, first])
            yield Party(fit, data, own, modes[own], int(size), seeing, rng)
