"""Sparse counts as fixed-shape tiles, so that one compiled program serves any mix of lengths."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Mask, Matrix
from pczoo.inference.documents import Documents

DEFAULT_WIDTH = 32
VOCABULARY_STEP = 16


class Dataset(NamedTuple):
    """Documents as numbers: counts, encoded labels with NaN for blanks, and coded covariates.

    The batches, if there are any, are numbered from 1, and 0 is for a document that has none.
    """

    counts: csr_array
    labels: Matrix
    covariates: Matrix
    batch: Indices | None = None

    @classmethod
    def of(cls, counts: csr_array, labels: Matrix | None = None) -> "Dataset":
        """Documents with no covariates, and by default no labels."""
        nothing = np.empty((counts.shape[0], 0))
        return cls(counts, nothing if labels is None else labels, nothing)

    @property
    def n_docs(self) -> int:
        """The number of documents."""
        return len(self.labels)

    def take(self, rows: Indices) -> "Dataset":
        """Some of the documents. All of them, in order, are not copied."""
        if len(rows) == self.n_docs and (np.diff(rows) > 0).all():
            return self
        batch = None if self.batch is None else self.batch[rows]
        return Dataset(self.counts[rows], self.labels[rows], self.covariates[rows], batch)


class Layout(NamedTuple):
    """The compiled shape of a block: its document slots, its tiles, and the words in a tile."""

    n_docs: int
    n_tiles: int
    width: int


def has_label(labels: NDArray[np.floating]) -> Mask:
    """Which documents have any label that is not blank."""
    return np.asarray(~np.isnan(labels).all(axis=1))


def ladder(size: float, smallest: int = 1, ratio: int = 2) -> int:
    """Round up to ``smallest * ratio**n``, so that nearby sizes share a compiled program."""
    rung = smallest
    while rung < size:
        rung *= ratio
    return rung


def padded_vocabulary(n_words: int) -> int:
    """Round a vocabulary size up by at most an eighth, for the same reason."""
    step = max(VOCABULARY_STEP, ladder(n_words) // VOCABULARY_STEP)
    return -(-n_words // step) * step


def tiles_needed(counts: csr_array, width: int) -> NDArray[np.int64]:
    """The number of tiles that each row takes."""
    return -(-np.diff(counts.indptr).astype(np.int64) // width)


def pack(
    data: Dataset,
    n_topics: int,
    *,
    rows: NDArray[np.integer] | None = None,
    layout: Layout | None = None,
    scale: float = 1.0,
    dtype: DTypeLike = np.float32,
) -> Documents:
    """Pack `rows` of `data` (all by default) into `layout` (the tightest by default)."""
    counts = data.counts
    rows = np.arange(counts.shape[0]) if rows is None else rows
    if layout is None:
        needed = int(tiles_needed(counts, DEFAULT_WIDTH)[rows].sum())
        layout = Layout(len(rows), max(1, needed), DEFAULT_WIDTH)
    first = counts.indptr[rows].astype(np.int64)
    sizes = counts.indptr[rows + 1] - first
    n_tiles = -(-sizes // layout.width)
    if len(rows) > layout.n_docs or n_tiles.sum() > layout.n_tiles:
        raise ValueError(f"{len(rows)} documents in {n_tiles.sum()} tiles do not fit {layout}.")

    position = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    source = np.repeat(first, sizes) + position
    target = np.repeat((n_tiles.cumsum() - n_tiles) * layout.width, sizes) + position
    word_ids = np.zeros((layout.n_tiles, layout.width), np.int32)
    values = np.zeros(word_ids.shape, dtype)
    word_ids.ravel()[target] = counts.indices[source]
    values.ravel()[target] = counts.data[source]

    owner = np.full(layout.n_tiles, layout.n_docs - 1, np.int32)
    owner[: n_tiles.sum()] = np.repeat(np.arange(len(rows)), n_tiles)
    labels = np.full((layout.n_docs, data.labels.shape[1]), np.nan, dtype)
    covariates = np.zeros((layout.n_docs, data.covariates.shape[1]), dtype)
    labels[: len(rows)], covariates[: len(rows)] = data.labels[rows], data.covariates[rows]
    batch = np.zeros(layout.n_docs, np.int32)
    batch[: len(rows)] = 0 if data.batch is None else data.batch[rows]
    real = np.arange(layout.n_docs) < len(rows)
    start = np.full((layout.n_docs, n_topics), 1 / n_topics, dtype)
    return Documents(
        word_ids, values, owner, real, labels, covariates, batch, start, np.array(scale, dtype)
    )


def stack(batches: list[Documents]) -> Documents:
    """Documents of one layout, along a new first axis."""
    stacked: Documents = jax.tree.map(lambda *leaves: np.array(leaves), *batches)
    return stacked


def fill(tiles: NDArray[np.int64], layout: Layout) -> Iterator[slice]:
    """Cut a run of documents, given their tile counts, into the fewest batches that fit."""
    ends = np.concatenate([[0], tiles.cumsum()])
    first = 0
    while first < len(tiles):
        last = int(np.searchsorted(ends, ends[first] + layout.n_tiles, side="right")) - 1
        last = min(max(last, first + 1), first + layout.n_docs)
        yield slice(first, last)
        first = last
