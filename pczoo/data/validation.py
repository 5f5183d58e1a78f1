"""Check counts, topics and names before anything compiles. The caller's arrays never change."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from pczoo.arguments import examples
from pczoo.arrays import Matrix, Objects, Vector
from pczoo.limits import MAX_TOKENS, check_size


def as_counts(X: Any) -> csr_array:
    """`X` as a CSR matrix of finite, non-negative counts. A clean CSR matrix is not copied."""
    vector = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and not issparse(X))
    if vector and any(isinstance(cell, str) for cell in X):
        raise ValueError(
            "X holds text, but must hold counts. Count the words first, with "
            "sklearn.feature_extraction.text.CountVectorizer or pczoo.read_texts."
        )
    counts = csr_array(check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X"))
    if counts.dtype.kind not in "if" or counts.dtype.itemsize < 4:
        counts = counts.astype(np.float32 if counts.dtype.itemsize < 4 else np.float64)
    if not counts.has_canonical_format:
        counts = counts.copy()
        counts.sum_duplicates()
    if counts.nnz and not 0 <= counts.data.min() <= counts.data.max() < np.inf:
        _refuse_bad_count(counts)
    if np.count_nonzero(counts.data) < counts.nnz:
        counts = counts.copy()
        counts.eliminate_zeros()
    longest = lengths(counts).max()
    check_size("The total count of one document", longest, MAX_TOKENS, "Scale the counts down.")
    return counts


def _refuse_bad_count(counts: csr_array) -> None:
    first = np.flatnonzero(~(np.isfinite(counts.data) & (counts.data >= 0)))[0]
    row = np.searchsorted(counts.indptr, first, side="right") - 1
    value = counts.data[first]
    place = f"X[{row}, {counts.indices[first]}]"
    if np.isfinite(value):
        raise ValueError(
            f"Negative values in data: {place} is {value:g}, but counts cannot be negative. "
            "Pass raw counts, not centred or standardised ones."
        )
    raise ValueError(
        f"{place} is {'NaN' if np.isnan(value) else 'infinite'}, but counts must be finite. "
        "Use 0 for a word that is absent."
    )


def lengths(counts: csr_array) -> Vector:
    """The number of tokens in each document."""
    return np.asarray(counts.sum(axis=1), np.float64)


def check_whole(counts: csr_array, method: str) -> None:
    """Refuse fractional counts, for a method that walks through the tokens."""
    if (counts.data % 1).any():
        raise ValueError(f"{method} needs whole counts, but X has fractional ones. Round them.")


def as_topics(topic_word: Any) -> Matrix:
    """A (topics, words) matrix of non-negative weights, with each row scaled to sum to one."""
    if issparse(topic_word):
        topic_word = topic_word.toarray()
    topics = check_array(topic_word, dtype=np.float64, input_name="topic_word")
    if topics.min() < 0:
        raise ValueError(
            "topic_word has negative entries. Pass probabilities or counts of shape "
            "(topics, words), not their logarithms."
        )
    totals = topics.sum(axis=1, keepdims=True)
    if not totals.all():
        raise ValueError(f"Topic {totals.argmin()} is all zeros. Remove it from topic_word.")
    return np.asarray(topics / totals)


def check_vocabulary_size(counts: csr_array, topic_word: Matrix) -> None:
    """Refuse counts and topics over different vocabularies."""
    if counts.shape[1] != topic_word.shape[1]:
        raise ValueError(
            f"X has {counts.shape[1]} columns, but the topics have {topic_word.shape[1]} words. "
            "Count with the topics' vocabulary, and pass topics as (topics, words)."
        )


def as_alpha(alpha: Any, n_topics: int) -> Vector:
    """A scalar or a vector concentration, as a vector."""
    vector = np.asarray(alpha)
    valid = vector.dtype.kind in "iuf" and vector.shape in ((), (n_topics,))
    if not valid or not (np.isfinite(vector) & (vector > 0)).all():
        raise ValueError(
            f"alpha must be a positive number, or {n_topics} of them (one for each topic), "
            f"but is {alpha!r}."
        )
    return np.full(n_topics, vector, np.float64)


def as_names(names: Any, argument: str) -> Objects:
    """Distinct names in the order of their columns, from a list or from a mapping to columns."""
    if isinstance(names, pd.Series) and pd.api.types.is_integer_dtype(names):
        names = names if pd.api.types.is_integer_dtype(names.index) else names.to_dict()
    if isinstance(names, Mapping):
        columns = set(range(len(names)))
        if set(names.values()) == columns:  # scikit-learn's vocabulary_
            names = sorted(names, key=names.__getitem__)
        elif set(names) == columns:  # gensim's id2word
            names = [names[column] for column in range(len(names))]
        else:
            raise ValueError(
                f"{argument} is a mapping, so it must pair each name with a column from 0 to "
                f"{len(names) - 1}. Pass the names as a list, in the order of the columns."
            )
    if isinstance(names, str | Set) or not isinstance(names, Iterable):
        raise ValueError(
            f"{argument} must be a list of names in the order of the columns, but is a "
            f"{type(names).__name__}."
        )
    found = np.array(names.to_numpy() if isinstance(names, pd.DataFrame) else list(names), object)
    if found.shape[1:] not in ((), (1,)):
        raise ValueError(f"{argument} must be one list of names, but has shape {found.shape}.")
    index = pd.Index(found.ravel())
    if index.has_duplicates:
        raise ValueError(f"{argument} repeats {examples(index[index.duplicated()].unique())}.")
    return found.ravel()
