"""Cut a corpus into minibatches of one shape, and remember each document's last embedding."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Mask, Matrix
from pczoo.inference.documents import Documents
from pczoo.inference.runtime.tiles import (
    DEFAULT_WIDTH,
    Dataset,
    Layout,
    has_label,
    ladder,
    pack,
    stack,
    tiles_needed,
)
from pczoo.inference.shapes import Tensor

BATCHES_PER_EPOCH = 16
MAX_DOCS, MAX_SLOTS = 1024, 2**17
"""About the most documents and word slots in a batch. A larger corpus gets more batches."""
SLOTS_PER_WORD = 2
"""Every step also pays for all of topics × words, so a large vocabulary raises those limits."""
BLOCK_CELLS = 2**20
"""Word slots × topics that stay in a CPU's cache, where the solver runs about four times faster."""
MOST_LANES, LANE_SLOTS_PER_WORD = 16, 4
"""Each lane also pays for all of topics × words, so it must have several slots for each word."""
MAX_KEPT_SLOTS = 2**24
"""Batches are kept packed up to 128 MiB. Beyond that each is packed when it is needed."""
NARROWEST_TILE, FEWEST_TILES, FEWEST_DOCS = 8, 16, 8
ROUND_DOWN = 0.75
"""Rungs of the ladder double. A size goes to the lower rung if this part of it fits there."""
LONGEST_IN_BATCH, LONGEST_IN_BLOCK = 1.5, 4
"""Blocks are equally full, so each leaves room for the longest document. They hold this many."""
GROWTH = 1.02


class Plan(NamedTuple):
    """The compiled shape of a minibatch: a stack of blocks of documents, in lanes."""

    n_blocks: int
    block: Layout
    n_lanes: int = 1


def choose_plan(counts: csr_array, n_topics: int, n_devices: int = 1) -> Plan:
    """A shape that cuts the corpus into about 16 batches, from a short ladder of shapes."""
    n_docs, n_words = counts.shape
    width = min(DEFAULT_WIDTH, ladder(counts.nnz / n_docs / 2, NARROWEST_TILE))
    tiles = tiles_needed(counts, width)
    most = max(min(MAX_SLOTS / width, MAX_DOCS * tiles.mean()), SLOTS_PER_WORD * n_words / width)
    wanted = min(tiles.sum() / BATCHES_PER_EPOCH, most)
    in_batch = ladder(max(ROUND_DOWN * wanted, LONGEST_IN_BATCH * tiles.max()), FEWEST_TILES)
    largest = in_batch / n_devices
    if jax.default_backend() == "cpu":
        largest = min(largest, BLOCK_CELLS / (width * n_topics))
    in_block = max(largest // 2 + 1, LONGEST_IN_BLOCK * tiles.max())
    n_tiles = min(in_batch, ladder(in_block, FEWEST_TILES))
    n_blocks = n_devices * -(-in_batch // (n_tiles * n_devices))
    doc_slots = ladder(n_tiles / max(tiles.mean(), 1), FEWEST_DOCS)
    affordable = ladder(in_batch * width / (LANE_SLOTS_PER_WORD * n_words) / 2)
    n_lanes = min(n_blocks, affordable, MOST_LANES) if n_devices == 1 else 1
    return Plan(n_blocks, Layout(doc_slots, n_tiles, width), n_lanes)


def spread(rows: Indices, marked: Mask, seed: int) -> Indices:
    """Shuffle `rows`, with the marked ones at even intervals among the others."""
    rng = np.random.default_rng(seed)
    place = np.empty(len(rows))
    for group in (marked, ~marked):
        place[group] = (rng.permutation(group.sum()) + 0.5) / max(group.sum(), 1)
    return rows[np.argsort(place, kind="stable")]


def partition(tiles: NDArray[np.int64], layout: Layout, multiple: int = 1) -> Indices:
    """Boundaries of equally full blocks that fit `layout`, and number a multiple of `multiple`."""
    ends = np.concatenate([[0], tiles.cumsum()])
    load = np.maximum(tiles / layout.n_tiles, 1 / layout.n_docs).cumsum()
    n_blocks = max(ends[-1] / layout.n_tiles, len(tiles) / layout.n_docs, 1)
    while True:
        n_blocks = multiple * int(np.ceil(n_blocks / multiple))
        cuts = np.searchsorted(load, load[-1] * np.arange(1, n_blocks) / n_blocks, side="right")
        bounds = np.concatenate([[0], cuts, [len(tiles)]]).astype(np.intp)
        if np.diff(ends[bounds]).max() <= layout.n_tiles and np.diff(bounds).max() <= layout.n_docs:
            return bounds
        n_blocks *= GROWTH


class Minibatches:
    """Some rows of a corpus, as batches whose objectives average to the objective of them all.

    Labelled documents are spread evenly, so that few labels do not starve the label term.
    """

    def __init__(
        self,
        data: Dataset,
        rows: Indices,
        n_topics: int,
        plan: Plan,
        seed: int,
    ) -> None:
        self.data, self.n_topics, self.plan = data, n_topics, plan
        self.rows = spread(rows, has_label(data.labels[rows]), seed)
        tiles = tiles_needed(data.counts, plan.block.width)[self.rows]
        bounds = partition(tiles, plan.block, plan.n_blocks)
        self._blocks = np.split(self.rows, bounds[1:-1])
        self._keep = len(self._blocks) * plan.block.n_tiles * plan.block.width <= MAX_KEPT_SLOTS
        self._packed: dict[int, Documents] = {}
        self._starts: dict[int, Tensor] = {}

    def __len__(self) -> int:
        return len(self._blocks) // self.plan.n_blocks

    def __getitem__(self, index: int) -> Documents:
        docs = self._packed.get(index)
        if docs is None:
            settings: dict[str, Any] = {"layout": self.plan.block, "scale": len(self._blocks)}
            blocks = [
                pack(self.data, self.n_topics, rows=rows, **settings)
                for rows in self._blocks_of(index)
            ]
            docs = stack(blocks)
            if self._keep:
                self._packed[index] = docs
        return docs._replace(start=self._starts.get(index, docs.start))

    def _blocks_of(self, index: int) -> list[Indices]:
        return self._blocks[index * self.plan.n_blocks : (index + 1) * self.plan.n_blocks]

    @property
    def warm(self) -> bool:
        """Whether any embeddings are remembered."""
        return bool(self._starts)

    def remember(self, index: int, doc_topic: Tensor) -> None:
        """Start this batch's next embedding from `doc_topic`."""
        self._starts[index] = doc_topic

    def fork(self) -> "Minibatches":
        """The same batches and embeddings, for a run that goes its own way from here."""
        twin = copy.copy(self)
        twin._starts = dict(self._starts)
        return twin

    def collect(self, by_batch: Mapping[int, Tensor]) -> Matrix:
        """Join a per-document result of some batches, without padding, in the order of `rows`."""
        parts = [
            part[: len(rows)]
            for index in sorted(by_batch)
            for part, rows in zip(by_batch[index], self._blocks_of(index), strict=True)
        ]
        return np.concatenate(parts, dtype=np.float64)

    def doc_topic(self) -> Matrix:
        """The embeddings that are remembered, in the order of `rows`."""
        return self.collect(self._starts)
