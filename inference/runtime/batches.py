"""Cut a corpus into minibatches of one shape, and keep them on the device with their embeddings."""

import copy
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Mask, Matrix
from pczoo.inference.documents import Documents
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import (
    DEFAULT_WIDTH,
    Dataset,
    Layout,
    has_label,
    ladder,
    pack,
    tiles_needed,
)
from pczoo.inference.shapes import Tensor

BATCHES_PER_EPOCH = 16
MAX_DOCS, MAX_SLOTS = 1024, 2**17
"""About the most documents and word slots in a batch. A larger corpus gets more batches."""
ACCELERATED = 16
"""An accelerator's batches, and its groups of them, may be this many times larger."""
MEMORY_A_CELL = 400
"""Bytes of its memory to allow for each slot and topic, since several runs go side by side."""
SLOTS_PER_WORD = 2
"""Every step also pays for all of topics × words, so a large vocabulary raises those limits."""
BLOCK_CELLS = 2**20
"""Word slots × topics that stay in a CPU's cache, where the solver runs about four times faster."""
MOST_LANES, LANE_SLOTS_PER_WORD = 16, 4
"""Each lane also pays for all of topics × words, so it must have several slots for each word."""
MOST_IN_GROUP, GROUP_BYTES = 32, 2**24
"""Batches are stacked in groups of at most this number and size. One call steps through a group."""
KEPT_BYTES, KEPT_PART = 2**28, 1 / 16
"""Groups stay on a CPU up to this size, and on an accelerator up to this part of its memory."""
NARROWEST_TILE, FEWEST_TILES, FEWEST_DOCS = 8, 16, 8
ROUND_DOWN = 0.75
"""Rungs of the ladder double. A size goes to the lower rung if this part of it fits there."""
LONGEST_IN_BATCH, LONGEST_IN_BLOCK = 1.5, 4
"""Blocks are equally full, so each leaves room for the longest document. They hold this many."""
GROWTH = 1.02


class Plan(NamedTuple):
    """The compiled shape of a minibatch: a stack of blocks of documents, in lanes.

    Attributes
    ----------
    in_group
        The number of batches in a group. The last group is padded to it.
    n_kept
        Up to this many groups stay on the device. More are packed each time that they are needed.
    """

    n_blocks: int
    block: Layout
    n_lanes: int
    in_group: int
    n_kept: int
    devices: Devices


def room_on(devices: Devices, n_topics: int) -> tuple[float, float]:
    """How many times larger than a CPU's a batch may be there, and the bytes that may stay."""
    if devices.is_cpu:
        return 1, KEPT_BYTES
    memory = (devices.own.memory_stats() or {}).get("bytes_limit", KEPT_BYTES / KEPT_PART)
    growth = np.clip(memory / (MEMORY_A_CELL * MAX_SLOTS * n_topics), 1, ACCELERATED)
    return growth, KEPT_PART * memory


def choose_plan(counts: csr_array, n_topics: int, devices: Devices, online: bool = False) -> Plan:
    """A shape that cuts the corpus into about 16 batches, from a short ladder of shapes.

    The `online` methods need many steps in few epochs, so their batches are small on any device.
    """
    n_docs, n_words = counts.shape
    growth, kept_bytes = room_on(devices, n_topics)
    width = min(DEFAULT_WIDTH, ladder(counts.nnz / n_docs / 2, NARROWEST_TILE))
    tiles = tiles_needed(counts, width)
    most = (1 if online else growth) * min(MAX_SLOTS / width, MAX_DOCS * tiles.mean())
    wanted = min(tiles.sum() / BATCHES_PER_EPOCH, max(most, SLOTS_PER_WORD * n_words / width))
    in_batch = ladder(max(ROUND_DOWN * wanted, LONGEST_IN_BATCH * tiles.max()), FEWEST_TILES)
    largest = in_batch / devices.count
    if devices.is_cpu:
        largest = min(largest, BLOCK_CELLS / (width * n_topics))
    in_block = max(largest // 2 + 1, LONGEST_IN_BLOCK * tiles.max())
    n_tiles = min(in_batch, ladder(in_block, FEWEST_TILES))
    n_blocks = devices.count * -(-in_batch // (n_tiles * devices.count))
    doc_slots = ladder(n_tiles / max(tiles.mean(), 1), FEWEST_DOCS)
    affordable = ladder(in_batch * width / (LANE_SLOTS_PER_WORD * n_words) / 2)
    n_lanes = min(n_blocks, affordable, MOST_LANES) if devices.count == 1 else 1
    n_bytes = 4 * n_blocks * (2 * n_tiles * width + doc_slots * n_topics)  # words, counts, shares
    in_group = int(np.clip(growth * GROUP_BYTES / n_bytes, 1, MOST_IN_GROUP))
    n_kept = int(kept_bytes / (in_group * n_bytes))
    return Plan(n_blocks, Layout(doc_slots, n_tiles, width), n_lanes, in_group, n_kept, devices)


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
        self.n_groups = -(-len(self) // plan.in_group)
        self._keep = self.n_groups <= plan.n_kept
        self._packed: dict[tuple[int, Devices], Documents] = {}
        self._starts: dict[int, Tensor] = {}

    def __len__(self) -> int:
        return len(self._blocks) // self.plan.n_blocks

    def _blocks_of(self, group: int) -> list[Indices]:
        size = self.plan.in_group * self.plan.n_blocks
        return self._blocks[group * size : (group + 1) * size]

    def _pack(self, group: int) -> Documents:
        plan, blocks = self.plan, self._blocks_of(group)
        settings: dict[str, Any] = {"layout": plan.block, "scale": len(self._blocks)}

        def stacked(*leaves: Tensor) -> Tensor:
            whole = np.zeros((plan.in_group * plan.n_blocks, *leaves[0].shape), leaves[0].dtype)
            np.stack(leaves, out=whole[: len(leaves)])
            return whole.reshape(plan.in_group, plan.n_blocks, *leaves[0].shape)

        parts = thread_map(
            lambda rows: pack(self.data, self.n_topics, rows=rows, **settings), blocks
        )
        docs: Documents = jax.tree.map(stacked, *parts)
        return docs

    def group(self, index: int, devices: Devices) -> Documents:
        """Arrays of (batches, blocks, ...) on the devices, with the embeddings last remembered."""
        docs = self._packed.get((index, devices))
        if docs is None:
            docs = devices.deal(self._pack(index))
            if self._keep:
                self._packed[index, devices] = docs
        if index in self._starts:
            docs = docs._replace(start=devices.deal(self._starts[index]))
        return docs

    @property
    def warm(self) -> bool:
        """Whether any embeddings are remembered."""
        return bool(self._starts)

    def remember(self, group: int, doc_topic: Tensor) -> None:
        """Start this group's next embeddings from `doc_topic`."""
        self._starts[group] = doc_topic if self._keep else jax.device_get(doc_topic)

    def fork(self) -> "Minibatches":
        """The same batches and embeddings, for a run that goes its own way from here."""
        twin = copy.copy(self)
        twin._starts = dict(self._starts)
        return twin

    def collect(self, by_group: Mapping[int, Tensor]) -> Matrix:
        """Join a per-document result of some groups, without padding, in the order of `rows`."""
        parts = [
            block[: len(rows)]
            for index, result in sorted(jax.device_get(dict(by_group)).items())
            for block, rows in zip(chain(*result), self._blocks_of(index), strict=False)
        ]
        return np.concatenate(parts, dtype=np.float64)

    def doc_topic(self) -> Matrix:
        """The embeddings that are remembered, in the order of `rows`."""
        return self.collect(self._starts)
