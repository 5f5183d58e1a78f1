"""Cut a corpus into minibatches of one shape, and remember each document's last embedding."""

import copy
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pczoo.inference.tiles import Documents, Layout, has_label, ladder, pack, tiles_needed

BATCHES_PER_EPOCH = 16
MAX_DOCS, MAX_SLOTS = 1024, 2**17
"""About the most documents and word slots in a batch. A larger corpus gets more batches."""
MAX_KEPT_SLOTS = 2**24
"""Batches are kept packed up to 128 MiB. Beyond that each is packed when it is needed."""


def choose_layout(counts: csr_array) -> Layout:
    """A shape that cuts the corpus into about 16 batches, from a short ladder of shapes."""
    width = min(32, ladder(counts.nnz / counts.shape[0] / 2, smallest=8))
    tiles = tiles_needed(counts, width)
    wanted = min(tiles.sum() / BATCHES_PER_EPOCH, MAX_SLOTS / width, MAX_DOCS * tiles.mean())
    n_tiles = ladder(max(0.75 * wanted, 1.5 * tiles.max()), smallest=16)
    n_docs = ladder(n_tiles / max(tiles.mean(), 1.0), smallest=8)
    return Layout(n_docs, n_tiles, width)


def spread(rows: NDArray[np.intp], marked: NDArray[np.bool_], seed: int) -> NDArray[np.intp]:
    """Shuffle `rows`, with the marked ones at even intervals among the others."""
    rng = np.random.default_rng(seed)
    place = np.empty(len(rows))
    for group in (marked, ~marked):
        place[group] = (rng.permutation(group.sum()) + 0.5) / max(group.sum(), 1)
    return rows[np.argsort(place, kind="stable")]


def partition(tiles: NDArray[np.int64], layout: Layout, multiple: int = 1) -> NDArray[np.intp]:
    """Boundaries of equally full batches that fit `layout`, and number a multiple of `multiple`."""
    ends = np.concatenate([[0], tiles.cumsum()])
    load = np.maximum(tiles / layout.n_tiles, 1 / layout.n_docs).cumsum()
    n_batches = max(ends[-1] / layout.n_tiles, len(tiles) / layout.n_docs, 1)
    while True:
        n_batches = multiple * int(np.ceil(n_batches / multiple))
        cuts = np.searchsorted(load, load[-1] * np.arange(1, n_batches) / n_batches, side="right")
        bounds = np.concatenate([[0], cuts, [len(tiles)]]).astype(np.intp)
        if np.diff(ends[bounds]).max() <= layout.n_tiles and np.diff(bounds).max() <= layout.n_docs:
            return bounds
        n_batches *= 1.02


class Minibatches:
    """Some rows of a corpus, as batches whose objectives average to the objective of them all.

    Labelled documents are spread evenly, so that few labels do not starve the label term.
    """

    def __init__(
        self,
        counts: csr_array,
        labels: NDArray[np.floating],
        rows: NDArray[np.intp],
        n_topics: int,
        layout: Layout,
        seed: int,
        n_devices: int = 1,
    ) -> None:
        self.counts, self.labels, self.n_topics, self.layout = counts, labels, n_topics, layout
        self.rows = spread(rows, has_label(labels[rows]), seed)
        self._bounds = partition(tiles_needed(counts, layout.width)[self.rows], layout, n_devices)
        self._keep = len(self) * layout.n_tiles * layout.width <= MAX_KEPT_SLOTS
        self._packed: dict[int, Documents] = {}
        self._starts: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> Documents:
        docs = self._packed.get(index)
        if docs is None:
            docs = pack(
                self.counts,
                self.n_topics,
                self.labels,
                rows=self.rows[self._bounds[index] : self._bounds[index + 1]],
                layout=self.layout,
                scale=len(self),
            )
            docs = jax.device_put(docs)
            if self._keep:
                self._packed[index] = docs
        return docs._replace(start=self._starts.get(index, docs.start))

    def remember(self, index: int, doc_topic: Any) -> None:
        """Start this batch's next embedding from `doc_topic`."""
        self._starts[index] = doc_topic

    def fork(self) -> "Minibatches":
        """The same batches and embeddings, for a run that goes its own way from here."""
        twin = copy.copy(self)
        twin._starts = dict(self._starts)
        return twin

    def collect(self, per_batch: list[Any]) -> NDArray[np.float64]:
        """Join a per-document result of every batch, without padding, in the order of `rows`."""
        sizes = np.diff(self._bounds)
        parts = [np.asarray(part)[:size] for part, size in zip(per_batch, sizes, strict=True)]
        return np.concatenate(parts, dtype=np.float64)

    def doc_topic(self) -> NDArray[np.float64]:
        """The remembered embeddings, in the order of `rows`."""
        return self.collect([self._starts[index] for index in range(len(self))])
