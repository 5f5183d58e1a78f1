"""Counts together with the names of their rows and columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """What the readers return. Anything that takes `X` and `y` takes a corpus in their place.

    Attributes
    ----------
    counts : sparse (documents, words)
    vocabulary : (words,) of str
    ids : (documents,) of str
    labels : DataFrame or None
        One row a document, with NaN for blanks.
    metadata : DataFrame
        Other columns that were asked for, such as those to split by.
    descriptions : mapping
        Readable names for codes.
    settings : mapping
        How the words were counted. A fitted model keeps this, to count new documents alike.
    notes : tuple of str
        Everything that was dropped or left unmatched on the way.
    """

    counts: csr_array
    vocabulary: NDArray[Any]
    ids: NDArray[Any]
    labels: pd.DataFrame | None = None
    metadata: pd.DataFrame = field(default_factory=pd.DataFrame)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    def __repr__(self) -> str:
        labels = "no labels" if self.labels is None else f"labels {list(self.labels.columns)}"
        size = f"{len(self):,} documents × {len(self.vocabulary):,} words"
        return "\n  ".join(
            [f"Corpus of {size}, {self.counts.sum():,.0f} tokens, {labels}", *self.notes]
        )

    def take(self, rows: Any) -> "Corpus":
        """The documents at these positions, or where this mask is true."""
        rows = np.arange(len(self))[rows]

        def subset(table: pd.DataFrame) -> pd.DataFrame:
            return table.iloc[rows].reset_index(drop=True) if len(table) else table

        labels = None if self.labels is None else subset(self.labels)
        return replace(
            self,
            counts=self.counts[rows],
            ids=self.ids[rows],
            labels=labels,
            metadata=subset(self.metadata),
        )

    def with_vocabulary(self, vocabulary: Any) -> "Corpus":
        """The same documents over `vocabulary`, in its order. Other words are dropped."""
        vocabulary = np.asarray(vocabulary, dtype=object)
        target = pd.Index(vocabulary).get_indexer(pd.Index(self.vocabulary))
        source = np.flatnonzero(target >= 0)
        selector = csr_array(
            (np.ones(len(source), self.counts.dtype), (source, target[source])),
            shape=(len(self.vocabulary), len(vocabulary)),
        )
        counts = csr_array(self.counts @ selector)
        counts.sort_indices()
        notes = self.notes
        if dropped := len(target) - len(source):
            share = 1 - counts.sum() / max(self.counts.sum(), 1e-300)
            notes += (f"Dropped {dropped:,} words outside the vocabulary: {share:.1%} of tokens.",)
        return replace(self, counts=counts, vocabulary=vocabulary, notes=notes)

    def filter(self, min_docs: int = 1, min_tokens: float = 0) -> "Corpus":
        """Keep words in at least `min_docs` documents, then documents of at least `min_tokens`."""
        common = (self.counts > 0).sum(axis=0) >= min_docs
        if not common.any():
            raise ValueError(f"No word is in {min_docs} or more documents. Lower min_docs.")
        kept = self if common.all() else self.with_vocabulary(self.vocabulary[common])
        notes = self.notes
        if not common.all():
            rarely = f"fewer than {min_docs} documents" if min_docs > 1 else "no document"
            share = 1 - kept.counts.sum() / self.counts.sum()
            notes += (f"Dropped {(~common).sum():,} words in {rarely}: {share:.1%} of tokens.",)
        long = kept.counts.sum(axis=1) >= min_tokens
        if not long.any():
            raise ValueError(f"No document has {min_tokens:g} or more tokens. Lower min_tokens.")
        if not long.all():
            notes += (
                f"Dropped {(~long).sum():,} documents of fewer than {min_tokens:g} tokens: "
                f"{examples(self.ids[~long])}.",
            )
        return replace(kept if long.all() else kept.take(long), notes=notes)

    def split(
        self,
        test_size: float = 0.2,
        *,
        column: str | None = None,
        group: str | None = None,
        min_docs: int = 1,
        min_tokens: float = 0,
        random_state: int | None = 0,
    ) -> tuple["Corpus", "Corpus"]:
        """Training and test corpora, over a vocabulary that comes from the training side alone.

        Parameters
        ----------
        test_size
            The part to test on: of the documents, or of the groups.
        column
            A column of `metadata` that says "train" or "test". "valid" counts as "train".
        group
            A column of `metadata` whose values each stay on one side.
        min_docs, min_tokens
            As in `filter`. Words are counted in the training documents.
        """
        from pczoo.splitting import held_for_testing

        tested = held_for_testing(self, test_size, column, group, random_state)
        train = self.take(~tested).filter(min_docs, min_tokens)
        test = replace(self.take(tested), notes=()).with_vocabulary(train.vocabulary)
        return train, test.filter(0, min_tokens)


def examples(values: Any, most: int = 5) -> str:
    """The first few of `values`, for a message."""
    values = list(values)
    return ", ".join(repr(str(value)) for value in values[:most]) + ", …" * (len(values) > most)


def unpack(X: Any, y: Any = None) -> tuple[Any, Any]:
    """Counts and labels, from a corpus or as they came."""
    return (X.counts, X.labels if y is None else y) if isinstance(X, Corpus) else (X, y)
