"""Sparse counts as fixed-shape tiles, so that one compiled program serves any mix of lengths."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

PLATE = "documents"


def exact() -> str:
    """The `precision` of true float32 products, which accelerators do not give by default.

    A CPU does, and there JAX 0.12 answers "highest" with a kernel that is five times slower.
    """
    return "default" if jax.default_backend() == "cpu" else "highest"


class Layout(NamedTuple):
    """The compiled shape of a block: its document slots, its tiles, and the words in a tile."""

    n_docs: int
    n_tiles: int
    width: int


class Words(NamedTuple):
    """The word likelihood of a batch under fixed topics, as a function of the topic shares."""

    probs: Float[Array, "tile slot topic"]
    counts: Float[Array, "tile slot"]
    owner: Array
    start: Float[Array, "doc topic"]

    def total(self, per_tile: Array) -> Array:
        """Add up each document's tiles."""
        return jax.ops.segment_sum(per_tile, self.owner, len(self.start), indices_are_sorted=True)

    def mix(self, weights: Float[Array, "doc topic"]) -> Float[Array, "tile slot"]:
        """Σ_k weights[d, k] φ[k, w] for each word w of each document d."""
        return jnp.einsum("tsk,tk->ts", self.probs, weights[self.owner], precision=exact())

    def unmix(self, weights: Float[Array, "tile slot"]) -> Float[Array, "doc topic"]:
        """Σ_w weights[d, w] φ[k, w]: the transpose of `mix`."""
        return self.total(jnp.einsum("tsk,ts->tk", self.probs, weights, precision=exact()))

    def word_probs(self, doc_topic: Float[Array, "doc topic"]) -> Float[Array, "tile slot"]:
        """p(word | π), and 1 in padding so that logs, ratios and their gradients stay finite."""
        return jnp.where(self.counts > 0, self.mix(doc_topic), 1.0)

    def lengths(self) -> Float[Array, " doc"]:
        """The number of tokens in each document."""
        return self.total(self.counts.sum(-1))

    def log_prob(self, doc_topic: Float[Array, "doc topic"]) -> Float[Array, " doc"]:
        """log p(word sequence | π, φ) of each document, with no multinomial coefficient."""
        return self.total((self.counts * jnp.log(self.word_probs(doc_topic))).sum(-1))


class Documents(NamedTuple):
    """A block of documents, whose distinct words are cut into tiles of equal width.

    Attributes
    ----------
    word_ids, counts : (tiles, width)
        Padding has a count of zero.
    owner : (tiles,)
        The document slot of each tile, in ascending order.
    real : (documents,)
        False for slots that are padding.
    labels : (documents, outputs)
        NaN where blank.
    start : (documents, topics)
        Where the embedding's solver starts.
    scale : float
        The number of such blocks that the corpus was cut into. A minibatch stacks one or more.
    """

    word_ids: Any
    counts: Any
    owner: Any
    real: Any
    labels: Any
    start: Any
    scale: Any

    @contextmanager
    def plate(self) -> Iterator[None]:
        """The plate of documents: it masks the padding, and scales the batch up to the corpus."""
        with (
            numpyro.plate(PLATE, len(self.real)),
            numpyro.handlers.scale(scale=self.scale),
            numpyro.handlers.mask(mask=self.real),
        ):
            yield

    def words(self, topic_word: Float[Array, "topic word"]) -> Words:
        """Look up these documents' words in the topics."""
        probs = jnp.asarray(topic_word).T.at[self.word_ids].get(mode="promise_in_bounds")
        return Words(probs, self.counts, self.owner, self.start)


def has_label(labels: NDArray[np.floating]) -> NDArray[np.bool_]:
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
    step = max(16, ladder(n_words) // 16)
    return -(-n_words // step) * step


def tiles_needed(counts: csr_array, width: int) -> NDArray[np.int64]:
    """The number of tiles that each row takes."""
    return -(-np.diff(counts.indptr).astype(np.int64) // width)


def pack(
    counts: csr_array,
    n_topics: int,
    labels: NDArray[np.floating] | None = None,
    *,
    rows: NDArray[np.integer] | None = None,
    layout: Layout | None = None,
    scale: float = 1.0,
    dtype: DTypeLike = np.float32,
) -> Documents:
    """Pack `rows` of `counts` (all by default) into `layout` (the tightest by default)."""
    rows = np.arange(counts.shape[0]) if rows is None else rows
    if layout is None:
        layout = Layout(len(rows), max(1, int(tiles_needed(counts, 32)[rows].sum())), 32)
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
    padded = np.full((layout.n_docs, 0 if labels is None else labels.shape[1]), np.nan, dtype)
    if labels is not None:
        padded[: len(rows)] = labels[rows]
    real = np.arange(layout.n_docs) < len(rows)
    start = np.full((layout.n_docs, n_topics), 1 / n_topics, dtype)
    return Documents(word_ids, values, owner, real, padded, start, np.asarray(scale, dtype))


def stack(batches: list[Documents]) -> Documents:
    """Documents of one layout, along a new first axis."""
    return Documents(*map(np.stack, zip(*batches, strict=True)))


def fill(tiles: NDArray[np.int64], layout: Layout) -> Iterator[slice]:
    """Cut a run of documents, given their tile counts, into the fewest batches that fit."""
    ends = np.concatenate([[0], tiles.cumsum()])
    first = 0
    while first < len(tiles):
        last = int(np.searchsorted(ends, ends[first] + layout.n_tiles, side="right")) - 1
        last = min(max(last, first + 1), first + layout.n_docs)
        yield slice(first, last)
        first = last
