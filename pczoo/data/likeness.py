"""Find documents that are copies or near copies of each other, in time that follows their size.

A document is a set of elements, each a word with the rough size of its count. Two sets have the
same smallest hash with a chance equal to their Jaccard overlap (Broder's MinHash). A key joins
several such hashes, so near copies share some key and other documents seldom do.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from pczoo.arrays import Indices, Objects

Keys = NDArray[np.uint64]

N_KEYS, HASHES_A_KEY = 5, 4
ENTRIES_AT_ONCE = 2**17
NEAR = 0.75
"""Near copies have at least this Jaccard overlap."""
SURPRISE = 10.0
"""What they share must also be e^this times too rare for any pair to share it by chance."""


def sketches(counts: csr_array, words: Objects | None = None) -> Keys:
    """For each document, a key of its exact counts and then `N_KEYS` keys. An empty one has zeros.

    If the `words` are given, the keys do not depend on the order of the columns.
    """
    of_words = pd.util.hash_array(np.arange(counts.shape[1]) if words is None else words)
    odd = (
        np.random.default_rng(0).integers(2**31, size=(N_KEYS, HASHES_A_KEY), dtype=np.uint32) * 2
        + 1
    )
    keys, n_docs = np.zeros((counts.shape[0], 1 + N_KEYS), np.uint64), counts.shape[0]
    for rows in gen_batches(n_docs, max(1, ENTRIES_AT_ONCE * n_docs // max(counts.nnz, 1))):
        part = counts[rows]
        filled = np.flatnonzero(np.diff(part.indptr))
        firsts, values, names = (
            part.indptr[filled],
            part.data.astype(np.float64),
            of_words[part.indices],
        )
        exact = pd.util.hash_array(names ^ values.view(np.uint64))
        rough = pd.util.hash_array(names + np.frexp(values)[1].astype(np.uint64)).astype(np.uint32)
        own = np.zeros((len(filled), 1 + N_KEYS), np.uint64)
        own[:, 0] = np.add.reduceat(exact, firsts)
        for (key, _), multiplier in np.ndenumerate(odd):
            smallest = np.minimum.reduceat(rough * multiplier, firsts)
            own[:, 1 + key] = pd.util.hash_array(own[:, 1 + key] + smallest)
        keys[rows.start + filled] = own
    return keys


def near_copies(counts: csr_array, keys: Keys) -> Indices:
    """Pairs of rows, (2, pairs), that share most of their words and too many for chance."""
    candidates = []
    for column in keys[:, 1:].T:
        order = np.lexsort([keys[:, 0], column])
        pairs = np.array([order[:-1], order[1:]])
        is_exact = keys[pairs[0], 0] == keys[pairs[1], 0]
        candidates.append(pairs[:, (column[pairs[0]] == column[pairs[1]]) & ~is_exact])
    pairs = np.unique(np.hstack(candidates), axis=1)
    first, second = (1.0 * (counts[rows] > 0) for rows in pairs)
    shared, n_docs = first * second, counts.shape[0]
    overlap = shared.sum(axis=1) / (first + second - shared).sum(axis=1)
    surprise = shared @ np.log(
        n_docs / np.maximum(np.bincount(counts.indices, minlength=counts.shape[1]), 1)
    )
    return np.asarray(pairs[:, (overlap >= NEAR) & (surprise > 2 * np.log(n_docs) + SURPRISE)])
