"""Take apart what users pass as `X`: a corpus, a DataFrame or a matrix."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from pczoo.arguments import examples
from pczoo.arrays import Indices, MatrixLike, Objects
from pczoo.data.batches import as_batch
from pczoo.data.corpus import Corpus
from pczoo.data.groups import find_groups
from pczoo.data.tokens import TextRules
from pczoo.data.validation import as_counts

COMMON_WORD = 5e-4
"""One unknown word gets a warning if it is this part of the tokens, as a new theme's would be."""
FAR_MORE, FEWEST_UNKNOWN = 1.5, 20
"""Unknown tokens get a warning at this many times the usual share, if there are this many."""


@dataclass(frozen=True, eq=False)
class Batched:
    """Counts that are no corpus, with each document's batch."""

    counts: Any
    batch: Any


CountsLike: TypeAlias = Corpus | Batched | pd.DataFrame | MatrixLike
LabelsLike: TypeAlias = pd.DataFrame | pd.Series | MatrixLike | None
GroupsLike: TypeAlias = str | pd.Series | ArrayLike | None


def matrix_of(X: CountsLike) -> Any:
    """The counts of a corpus, or else `X` as it came."""
    return X.counts if isinstance(X, Corpus | Batched) else X


def batched(X: CountsLike, batch: GroupsLike) -> CountsLike:
    """`X`, with `batch` attached if there is one. A string names a column of a corpus."""
    if batch is None:
        return X
    if not isinstance(X, Corpus):
        return Batched(matrix_of(X), batch)
    return X.batched(batch) if isinstance(batch, str) else replace(X, batch=as_batch(batch, len(X)))


def batch_of(X: CountsLike, n_docs: int, column: str | None = None) -> pd.Series | None:
    """The batch that is attached to `X` or, failing that, this column of a corpus."""
    batch = X.batch if isinstance(X, Corpus | Batched) else None
    if batch is None and isinstance(X, Corpus):
        batch = X.metadata.get(column)
    return None if batch is None else as_batch(batch, n_docs)


def labels_of(X: CountsLike, y: LabelsLike) -> LabelsLike:
    """`y`, or else the labels of a corpus."""
    return X.labels if y is None and isinstance(X, Corpus) else y


def given_groups(X: CountsLike, groups: GroupsLike) -> Any:
    """`groups`, or else those of a corpus. A string names a column of its `metadata`."""
    if not isinstance(X, Corpus):
        return groups
    if isinstance(groups, str):
        return X.grouped(groups).groups
    return X.groups if groups is None else groups


def groups_of(X: CountsLike, counts: csr_array, groups: GroupsLike) -> Indices:
    """Each document's group, as a number."""
    check_order(X, groups=groups)
    return find_groups(counts, X.ids if isinstance(X, Corpus) else None, given_groups(X, groups))


def check_order(X: CountsLike, **others: Any) -> None:
    """Refuse pandas objects whose indexes hold the same labels in different orders.

    Rows are joined by position. Either order could be the right one, so neither is guessed.
    """
    given = {"X": matrix_of(X), **others, "batch": X.batch if isinstance(X, Batched) else None}
    indexes = {k: v.index for k, v in given.items() if isinstance(v, pd.DataFrame | pd.Series)}
    if isinstance(X, Corpus):  # its own tables are in its order, whatever their index
        own = [X.labels, X.covariates]
        indexes = {k: index for k, index in indexes.items() if all(given[k] is not t for t in own)}
        indexes = {"X": pd.Index(X.ids)} | indexes
    for (first, one), (second, other) in combinations(indexes.items(), 2):
        alike = len(one) == len(other) and not one.equals(other) and one.is_unique
        if alike and one.isin(other).all() and list(one) != list(other):
            raise ValueError(
                f"{first} and {second} have the same index labels in different orders. To join "
                f"them by label, put {second} in the order of {first} with .loc. To join them by "
                "position, reset their indexes."
            )


def word_names(X: object) -> Objects | None:
    """The vocabulary of a corpus, or of a DataFrame whose columns are text."""
    if isinstance(X, Corpus):
        return X.vocabulary
    if isinstance(X, Batched):
        return word_names(X.counts)
    if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
        return np.asarray(X.columns, dtype=object)
    return None


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns that a model was fitted to, which new documents must match.

    Attributes
    ----------
    names
        The words, if they were given.
    descriptions, reader_settings
        What else a `Corpus` knew about them.
    from_frame
        Whether the names are a DataFrame's, which scikit-learn then expects as feature names.
    unknown_share
        The part of their tokens that new documents like training's would have outside the words.
    """

    size: int
    names: Objects | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    reader_settings: Mapping[str, Any] = field(default_factory=dict)
    from_frame: bool = False
    unknown_share: float | None = None

    @classmethod
    def of(cls, X: CountsLike, counts: csr_array) -> Self:
        """The columns of training documents."""
        names = word_names(X)
        if not isinstance(X, Corpus):
            return cls(counts.shape[1], names, from_frame=names is not None)
        known = {word: X.descriptions[word] for word in X.vocabulary if word in X.descriptions}
        # As in Good and Turing's estimate, the rarest words stand for those that were never seen.
        in_documents = np.bincount(counts.indices, minlength=counts.shape[1])
        rarest = in_documents == in_documents[in_documents > 0].min(initial=len(X))
        share = X.unknown.sum() + counts.sum(axis=0)[rarest].sum() / max(counts.sum(), 1e-300)
        return cls(counts.shape[1], names, known, dict(X.settings), unknown_share=float(share))

    def counts(self, X: CountsLike, owner: str) -> csr_array:
        """`X` as counts over these columns, for the model named `owner`."""
        if isinstance(X, Corpus):
            X = self.counted_alike(X)
            is_text = X.texts is not None and "tokenizer" in self.reader_settings
            if is_text and self.names is not None and not np.array_equal(X.vocabulary, self.names):
                X = X.with_vocabulary(self.names)
            self._warn_of_unknown_words(X)
        counts, names = as_counts(matrix_of(X)), word_names(X)
        if names is not None and self.names is not None and not self.from_frame:
            places = pd.Index(self.names).get_indexer(pd.Index(names))
            if len(names) < self.size and places.min() >= 0:  # a model that grew has more words
                moved = counts.data, places[counts.indices], counts.indptr
                return as_counts(csr_array(moved, (counts.shape[0], self.size), copy=True))
        if counts.shape[1] != self.size:
            raise ValueError(
                f"X has {counts.shape[1]} features, but {owner} is expecting {self.size} features "
                "as input. Count new documents with the vocabulary of training."
            )
        if names is not None and self.names is not None and (names != self.names).any():
            raise ValueError(
                f"The words of X are not those of training, in the same order: it has "
                f"{examples(names[names != self.names], 3)} in place of "
                f"{examples(self.names[names != self.names], 3)}. Use X[model.vocabulary_] or, for "
                "a corpus, corpus.with_vocabulary(model.vocabulary_)."
            )
        return counts

    def _warn_of_unknown_words(self, corpus: Corpus) -> None:
        usual, share = self.unknown_share, corpus.unknown.sum()
        if usual is None or not share:
            return
        n_tokens, commonest = corpus.counts.sum() / max(1 - share, 1e-9), corpus.unknown.max()
        are_many = share > FAR_MORE * usual + 0.01 and not 0 < share * n_tokens < FEWEST_UNKNOWN
        one_is_common = commonest > COMMON_WORD and commonest * n_tokens > 3 * FEWEST_UNKNOWN
        if are_many or one_is_common:
            warnings.warn(
                f"{share:.1%} of these documents' tokens are words that the model does not know, "
                f"against {usual:.1%} in documents like training's. The commonest are "
                f"{examples(corpus.unknown.nlargest(8).index, 8)}. They are left out. To take them "
                "in, fit a model to the new documents with init= this one.",
                stacklevel=2,
            )

    def counted_alike(self, corpus: Corpus) -> Corpus:
        """Text that was read by other rules is counted again, by those of training."""
        if corpus.texts is None or self.names is None or "tokenizer" not in self.reader_settings:
            return corpus
        ours, theirs = map(TextRules.from_settings, (self.reader_settings, corpus.settings))
        if isinstance(ours.tokenizer, str) and theirs.tokenizer is not None:
            ours = replace(ours, tokenizer=theirs.tokenizer)  # a file has only the function's name
        if ours != theirs:
            counts, words, _ = ours.count(corpus.texts)
            rules = {name: getattr(ours, name) for name in vars(ours)}
            corpus = replace(corpus, counts=counts, vocabulary=words, unknown=corpus.unknown[:0])
            corpus = replace(corpus, settings={**corpus.settings, **rules})
        return corpus
