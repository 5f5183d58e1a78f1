"""Pass a whole corpus through a compiled function, a small chunk of documents at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from pczoo.arrays import Indices, Mask, Matrix
from pczoo.inference.documents import Documents
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import Dataset, Layout, fill, ladder, pack, tiles_needed

Answer = TypeVar("Answer")

CHUNK = Layout(n_docs=256, n_tiles=256, width=32)
"""Small enough to stay in cache, and to answer for one document in about a millisecond."""
DEEP = 10_000
"""Above this many tokens, float32 rounding in the words' gradient rivals the prior's pull."""
FAINT = 1e-12
"""A document with a word whose every probability is below this must be embedded in float64."""


def padded_table(topic_word: Matrix) -> Matrix:
    """The topics with a row for each word, and spare rows so that one size serves many."""
    n_words = topic_word.shape[1]
    return np.pad(topic_word.T, ((0, ladder(n_words, 1024) - n_words), (0, 0)))


class Chunk(NamedTuple):
    """Rows that go through one call."""

    rows: Indices
    layout: Layout
    double: bool


def _chunks(data: Dataset, precise: Mask | bool) -> Iterator[Chunk]:
    """Group the rows. A document's layout and precision depend on that document alone."""
    tiles = tiles_needed(data.counts, CHUNK.width)
    deep = precise | (data.counts.sum(axis=1) > DEEP)
    capacity = np.full(len(tiles), CHUNK.n_tiles)
    for row in np.flatnonzero(tiles > CHUNK.n_tiles):
        capacity[row] = ladder(tiles[row], CHUNK.n_tiles, ratio=4)
    for n_tiles in np.unique(capacity):
        layout = CHUNK._replace(n_tiles=int(n_tiles))
        for double in (False, True):
            rows = np.flatnonzero((capacity == n_tiles) & (deep == double))
            yield from (Chunk(rows[part], layout, double) for part in fill(tiles[rows], layout))


def map_corpus(
    function: Callable[[Documents], Answer],
    data: Dataset,
    n_topics: int,
    precise: Mask | bool,
    start: Matrix | None = None,
) -> Answer:
    """Join `function`'s arrays over all the documents. Deep and `precise` ones are in float64."""

    def answer(chunk: Chunk) -> Answer:
        dtype = np.float64 if chunk.double else np.float32
        docs = pack(data, n_topics, rows=chunk.rows, layout=chunk.layout, dtype=dtype)
        if start is not None:
            docs.start[: len(chunk.rows)] = start[chunk.rows]
        with on_host(float64=chunk.double):
            found: Answer = function(docs)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[: len(chunk.rows)], found)

    chunks = list(_chunks(data, precise))
    order = np.argsort(np.concatenate([chunk.rows for chunk in chunks]))
    parts = thread_map(answer, chunks)
    joined: Answer = jax.tree.map(lambda *leaves: np.concatenate(leaves)[order], *parts)
    return joined
