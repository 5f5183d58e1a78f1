"""Which documents belong together, so that splits and intervals keep them whole."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Objects, Vector

ROWS_AT_ONCE = 20_000
FEW_COPIES, COMMON_SHARE = 5, 0.05
"""A document is common if it has more than a few copies, and they are this part of the corpus."""
MANY_COPIES, COMMON_RATIO = 20, 10
"""It is common, too, with many copies and this many times as many as the median document has."""


def fingerprints(counts: csr_array) -> Vector:
    """A number for each document, which is the same for documents with the same counts."""
    weights = np.random.default_rng(0).uniform(1, 2, counts.shape[1])
    firsts = range(0, counts.shape[0], ROWS_AT_ONCE)  # in parts, as a product copies its matrix
    return np.concatenate([counts[first : first + ROWS_AT_ONCE] @ weights for first in firsts])


def _codes(names: Any) -> Indices:
    """A number for each name. Each blank gets one of its own."""
    codes = pd.factorize(pd.Series(names, dtype=object).replace("", None))[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _copies(counts: csr_array) -> Indices:
    """A number for each set of copies.

    Empty and common documents, such as the one code of a routine visit, are alike by chance and
    not by descent. Each gets a number of its own.
    """
    marks = fingerprints(counts)
    _, codes, sizes = np.unique(marks, return_inverse=True, return_counts=True)
    common = sizes > max(FEW_COPIES, COMMON_SHARE * len(marks))
    common |= sizes > max(MANY_COPIES, COMMON_RATIO * np.median(sizes))
    alone = common[codes] | (marks == 0)
    return np.where(alone, len(codes) + np.arange(len(codes)), codes)


def find_groups(counts: csr_array, ids: Objects | None = None, given: Any = None) -> Indices:
    """Each document's group, numbered from 0 in order of appearance.

    The `given` groups decide. Without them, documents that share an id are a group, and among the
    others so are identical documents.
    """
    n_docs = counts.shape[0]
    if given is not None:
        names = np.asarray(given, dtype=object)
        if names.shape not in ((n_docs,), (n_docs, 1)):
            raise ValueError(
                f"groups must have one value for each of the {n_docs} documents, but has shape "
                f"{names.shape}."
            )
        codes = _codes(names.ravel())
    else:
        codes = _copies(counts)
        if ids is not None:
            by_id = _codes(ids)
            repeated = np.bincount(by_id)[by_id] > 1
            codes = np.where(repeated, -1 - by_id, codes)
    return np.asarray(pd.factorize(codes)[0])


def total_by_group(values: Vector, groups: Indices) -> Vector:
    """Add up a value of the documents in each group."""
    return np.asarray(np.bincount(groups, values), np.float64)
