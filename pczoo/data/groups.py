"""Which documents belong together, so that splits and intervals keep them whole."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pczoo.arrays import Indices, Objects, Vector
from pczoo.data.likeness import near_copies, sketches

FEW_COPIES, COMMON_SHARE = 5, 0.05
"""A document is common if it has more than a few copies, and they are this part of the corpus."""
MANY_COPIES, COMMON_RATIO = 20, 10
"""It is common, too, with many copies and this many times as many as the median document has."""


def _codes(names: Any) -> Indices:
    """A number for each name. Each blank gets one of its own."""
    codes = pd.factorize(pd.Series(names, dtype=object).replace("", None))[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _copies(counts: csr_array) -> Indices:
    """A number for each set of copies and near copies, such as reposts.

    Empty and common documents, such as the one code of a routine visit, are alike by chance and
    not by descent. Each gets a number of its own.
    """
    keys = sketches(counts)
    marks = keys[:, 0]
    _, codes, sizes = np.unique(marks, return_inverse=True, return_counts=True)
    common = sizes > max(FEW_COPIES, COMMON_SHARE * len(marks))
    common |= sizes > max(MANY_COPIES, COMMON_RATIO * np.median(sizes))
    alone = common[codes] | (marks == 0)
    codes = np.where(alone, len(codes) + np.arange(len(codes)), codes)
    linked = joined(codes, near_copies(counts, keys))
    n_versions = np.bincount(linked[np.unique(codes, return_index=True)[1]])
    return np.where(n_versions[linked] > MANY_COPIES, -1 - codes, linked)  # a chain, or a template


def joined(groups: Indices, pairs: Indices) -> Indices:
    """The groups, merged wherever one of these pairs of documents links two of them."""
    size = groups.max() + 1
    links = csr_array((np.ones(pairs.shape[1]), tuple(groups[pairs])), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups])


def find_groups(counts: csr_array, ids: Objects | None = None, given: Any = None) -> Indices:
    """Each document's group, numbered from 0 in order of appearance.

    The `given` groups decide. Without them, documents that share an id are a group, and among the
    others so are copies and near copies.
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
            codes = np.where(repeated, codes.max() + 1 + by_id, codes)
    return np.asarray(pd.factorize(codes)[0])


def total_by_group(values: Vector, groups: Indices) -> Vector:
    """Add up a value of the documents in each group."""
    return np.asarray(np.bincount(groups, values), np.float64)
