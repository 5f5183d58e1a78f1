"""Check counts, topics and settings before anything compiles. The caller's arrays never change."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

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


def lengths(counts: csr_array) -> NDArray[np.float64]:
    """The number of tokens in each document."""
    return np.asarray(counts.sum(axis=1), np.float64)


def check_whole(counts: csr_array, method: str) -> None:
    """Refuse fractional counts, for a method that walks through the tokens."""
    if (counts.data % 1).any():
        raise ValueError(f"{method} needs whole counts, but X has fractional ones. Round them.")


def as_topics(topic_word: Any) -> NDArray[np.float64]:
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


def check_vocabulary_size(counts: csr_array, topic_word: NDArray[np.float64]) -> None:
    """Refuse counts and topics over different vocabularies."""
    if counts.shape[1] != topic_word.shape[1]:
        raise ValueError(
            f"X has {counts.shape[1]} columns, but the topics have {topic_word.shape[1]} words. "
            "Count with the topics' vocabulary, and pass topics as (topics, words)."
        )


def as_alpha(alpha: Any, n_topics: int) -> NDArray[np.float64]:
    """A scalar or a vector concentration, as a vector."""
    vector = np.asarray(alpha)
    valid = vector.dtype.kind in "iuf" and vector.shape in ((), (n_topics,))
    if not valid or not (np.isfinite(vector) & (vector > 0)).all():
        raise ValueError(
            f"alpha must be a positive number, or {n_topics} of them (one for each topic), "
            f"but is {alpha!r}."
        )
    return np.full(n_topics, vector, np.float64)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a setting that is none of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0, *, whole: bool = False, strict: bool = False
) -> None:
    """Refuse a setting that is not a finite number of at least `low`, or above it if `strict`."""
    number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not number or not np.isfinite(value) or value < low or (strict and value == low):
        kind = "a whole number" if whole else "a finite number"
        bound = "above" if strict else "of at least"
        raise ValueError(f"{name} must be {kind} {bound} {low}, but is {value!r}.")
