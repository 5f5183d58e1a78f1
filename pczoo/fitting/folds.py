"""Which training documents to hold out."""

import numpy as np
from numpy.typing import NDArray

from pczoo.inference.tiles import has_label

ENOUGH = 800
"""Held-out labelled documents that make a choice reliable. Short of it, folds are added."""

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]


def make_folds(labels: NDArray[np.float64], seed: int) -> list[Fold]:
    """(kept, held out) rows: one tenth of a large corpus, and up to five fifths of a small one.

    Folds are stratified. There are none if fewer than five documents could be scored.
    """
    n_docs = len(labels)
    labelled = has_label(labels)
    n_scored = int(labelled.sum()) or n_docs
    if n_scored < 5:
        return []
    n_parts = int(np.clip(n_scored // ENOUGH, 5, 10))
    n_folds = min(n_parts, -(-ENOUGH * n_parts // n_scored))
    shuffle = np.random.default_rng(seed).permutation(n_docs)
    order = np.lexsort([shuffle, *labels.T, ~labelled])
    part = np.empty(n_docs, int)
    part[order] = np.arange(n_docs) % n_parts
    return [(np.flatnonzero(part != j), np.flatnonzero(part == j)) for j in range(n_folds)]
