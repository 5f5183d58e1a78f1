"""MAP embeddings of a whole corpus, in predict or train mode."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pczoo.inference.newton import Embedding, Newton
from pczoo.inference.threads import thread_map
from pczoo.inference.tiles import Layout, Words, fill, ladder, pack, tiles_needed
from pczoo.inference.unrolled import Unrolled

Solver = Newton | Unrolled
LabelTerm = Callable[[Array, Array], Array]
"""g(doc_topic, labels) for each document, as a `jax.tree_util.Partial`."""

CHUNK = Layout(n_docs=64, n_tiles=256, width=32)
"""Small enough to stay in cache, and to answer for one document in about a millisecond."""

DEEP = 10_000
"""Above this many tokens, float32 rounding in the words' gradient rivals the prior's pull."""


@jax.jit
def _embed_chunk(
    words: Words, labels: Array, alpha: Array, solver: Solver, term: LabelTerm | None
) -> Embedding:
    return solver(words, alpha, None if term is None else lambda at: term(at, labels))


def _chunks(counts: csr_array, precise: bool) -> Iterator[tuple[NDArray[np.intp], Layout, bool]]:
    """Group the rows. A document's layout and precision depend on that document alone."""
    tiles = tiles_needed(counts, CHUNK.width)
    deep = precise | (counts.sum(axis=1) > DEEP)
    capacity = np.full(len(tiles), CHUNK.n_tiles)
    for row in np.flatnonzero(tiles > CHUNK.n_tiles):
        capacity[row] = ladder(tiles[row], CHUNK.n_tiles, ratio=4)
    for n_tiles in np.unique(capacity):
        layout = CHUNK._replace(n_tiles=int(n_tiles))
        for double in (False, True):
            rows = np.flatnonzero((capacity == n_tiles) & (deep == double))
            yield from ((rows[part], layout, double) for part in fill(tiles[rows], layout))


def embed_corpus(
    counts: csr_array,
    topic_word: NDArray[np.float64],
    alpha: Any,
    solver: Solver = Newton(),
    term: LabelTerm | None = None,
    labels: NDArray[np.floating] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The MAP shares of every row, and whether each converged.

    A word that no topic can produce says nothing about the shares, and is ignored. Train mode
    runs in float64, since a heavy label term swamps the words in float32.
    """
    n_topics = len(topic_word)
    doc_topic = np.empty((counts.shape[0], n_topics))
    converged = np.empty(counts.shape[0], bool)
    if counts.nnz < counts.shape[1]:  # a few documents should not pay for the whole vocabulary
        used = np.union1d(counts.indices, [0])
        counts, topic_word = counts[:, used], topic_word[:, used]
    # Scaling a word's probabilities leaves the MAP as it is, and brings them within float32.
    peak = topic_word.max(axis=0)
    word_topic = np.ascontiguousarray((topic_word / np.where(peak > 0, peak, 1.0)).T)
    tables: dict[bool, Any] = {True: word_topic, False: word_topic.astype(np.float32)}

    def embed(chunk: tuple[NDArray[np.intp], Layout, bool]) -> None:
        rows, layout, double = chunk
        table = tables[double]
        docs = pack(counts, n_topics, labels, rows=rows, layout=layout, dtype=table.dtype)
        possible = docs.counts * (peak[docs.word_ids] > 0)
        words = Words(table.take(docs.word_ids, axis=0), possible, docs.owner, docs.start)
        with jax.enable_x64(double):
            found = _embed_chunk(
                words, docs.labels, np.full(n_topics, alpha, table.dtype), solver, term
            )
        doc_topic[rows] = np.asarray(found.doc_topic)[: len(rows)]
        converged[rows] = np.asarray(found.converged)[: len(rows)]

    thread_map(embed, _chunks(counts, precise=term is not None))
    return doc_topic / doc_topic.sum(axis=1, keepdims=True), converged
