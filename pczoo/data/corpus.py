"""Counts together with the names of their rows and columns."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pczoo.arguments import check_choice, check_number, examples
from pczoo.arrays import Indices, Mask, Objects
from pczoo.data.groups import find_groups
from pczoo.data.splitting import hold_out
from pczoo.data.validation import as_names
from pczoo.data.values import without_blanks

TRAINED = {"train", "training", "valid", "validation", "val", "dev"}
TESTED = {"test", "testing"}
MAX_NUMBERED_CLASSES = 20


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
    texts : (documents,) or None
        What `read_texts` counted, so that a model with other rules can count it again.
    groups : (documents,) or None
        What `split` or `grouped` was told to keep together. Fits and intervals then respect it.
    covariates : DataFrame or None
        Columns that a model's head takes beside the topics.
    id_column : str or None
        The column that the ids came from, unless they only number the rows.
    batch : Series or None
        Each document's batch: see `batched`.
    unknown : Series
        For each word that was dropped from the vocabulary, its part of all the tokens.
    """

    counts: csr_array
    vocabulary: Objects
    ids: Objects
    labels: pd.DataFrame | None = None
    metadata: pd.DataFrame = field(default_factory=pd.DataFrame)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    texts: Objects | None = None
    groups: Objects | None = None
    id_column: str | None = None
    covariates: pd.DataFrame | None = None
    batch: pd.Series | None = None
    unknown: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))

    def __post_init__(self) -> None:
        """Take any kind of matrix and of list, and refuse parts whose sizes do not agree."""
        counts = self.counts if isinstance(self.counts, csr_array) else csr_array(self.counts)
        ids = (
            self.ids
            if isinstance(self.ids, np.ndarray)
            else np.array([*map(str, self.ids)], object)
        )
        vars(self).update(counts=counts, ids=ids, vocabulary=np.asarray(self.vocabulary, object))
        if counts.shape != (len(ids), len(self.vocabulary)):
            raise ValueError(
                f"counts has shape {counts.shape}, but there are {len(ids):,} ids and "
                f"{len(self.vocabulary):,} words. It needs a row for each id, and a column for "
                "each word."
            )
        for name in "labels", "metadata", "covariates", "texts", "groups", "batch":
            part = getattr(self, name)
            if part is not None and np.size(part) and len(part) != len(ids):
                raise ValueError(
                    f"{name} has {len(part):,} rows, but there are {len(ids):,} documents."
                )

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    def __repr__(self) -> str:
        labels = "no labels" if self.labels is None else f"labels {list(self.labels.columns)}"
        size = f"{len(self):,} documents × {len(self.vocabulary):,} words"
        return "\n  ".join(
            [f"Corpus of {size}, {self.counts.sum():,.0f} tokens, {labels}", *self.notes]
        )

    @property
    def public_notes(self) -> list[str]:
        """The notes, cut before they quote any id, so that they can go in a shared report."""
        about_ids = re.compile(
            r"([\d,]+ (unmatched ids|ids|groups) .*?|Dropped [\d,]+ documents .*?): '"
        )
        return [f"{found[1]}." if (found := about_ids.match(note)) else note for note in self.notes]

    def facts(self) -> pd.DataFrame:
        """The metadata, covariates and labels side by side, with numbers as numbers.

        Returns
        -------
        DataFrame
            A row for each document, for a formula.
        """
        parts = [part for part in (self.covariates, self.labels, self.metadata) if part is not None]
        frame = pd.concat(parts, axis=1).replace("", None).infer_objects()
        frame = frame.loc[:, ~frame.columns.duplicated()]
        for name, column in frame.items():
            if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
                filled = without_blanks(column)
                numbers = pd.to_numeric(filled, errors="coerce")
                frame[name] = numbers if 0 < numbers.count() == filled.count() else column
        return frame

    def take(self, rows: Any) -> "Corpus":
        """Some of the documents.

        Parameters
        ----------
        rows : positions, slice or mask

        Returns
        -------
        Corpus
        """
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
            covariates=None if self.covariates is None else subset(self.covariates),
            batch=None if self.batch is None else self.batch.iloc[rows].reset_index(drop=True),
            texts=None if self.texts is None else self.texts[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def with_vocabulary(self, vocabulary: Iterable[str] | Mapping[str, int]) -> "Corpus":
        """The same documents over other words. Words outside them are dropped.

        Parameters
        ----------
        vocabulary : list of str, or mapping from each word to its column

        Returns
        -------
        Corpus
        """
        vocabulary = as_names(vocabulary, "vocabulary")
        target = pd.Index(vocabulary).get_indexer(pd.Index(self.vocabulary))
        source = np.flatnonzero(target >= 0)
        selector = csr_array(
            (np.ones(len(source), self.counts.dtype), (source, target[source])),
            shape=(len(self.vocabulary), len(vocabulary)),
        )
        counts = csr_array(self.counts @ selector)
        counts.sort_indices()
        notes = self.notes
        if dropped := np.count_nonzero(self.counts.sum(axis=0)[target < 0]):
            share = 1 - counts.sum() / max(self.counts.sum(), 1e-300)
            notes += (f"Dropped {dropped:,} words outside the vocabulary: {share:.1%} of tokens.",)
        parts = self.counts.sum(axis=0) * (1 - self.unknown.sum()) / max(self.counts.sum(), 1e-300)
        unknown = pd.concat([self.unknown, pd.Series(parts, self.vocabulary)[target < 0]])
        return replace(self, counts=counts, vocabulary=vocabulary, notes=notes, unknown=unknown)

    def filter(self, min_docs: int = 1, min_tokens: float = 0) -> "Corpus":
        """Drop rare words, and then short documents.

        Parameters
        ----------
        min_docs : int
            The fewest documents that a word must be in.
        min_tokens : float
            The fewest tokens that a document must then have.

        Returns
        -------
        Corpus
        """
        check_number("min_docs", min_docs)
        check_number("min_tokens", min_tokens)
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

    def grouped(self, column: str) -> "Corpus":
        """The same documents, with those that share a value of `column` kept together.

        Parameters
        ----------
        column : str
            A column of `metadata`, such as the patient or the author.

        Returns
        -------
        Corpus
        """
        return replace(self, groups=_column(self, column).to_numpy(object))

    def batched(self, column: str) -> "Corpus":
        """The same documents, each in the batch that `column` names. Models then use those.

        Parameters
        ----------
        column : str
            A column of `metadata`, such as the patient or the outlet.

        Returns
        -------
        Corpus
        """
        if column not in self.metadata:
            raise ValueError(f"The corpus has no column {column!r}. Read it with keep={column!r}.")
        return replace(self, batch=self.metadata[column].reset_index(drop=True))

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
        test_size : float
            The part to test on: of the documents, or of the groups.
        column : str, optional
            A column of `metadata` that says "train" or "test". "valid" counts as "train".
        group : str, optional
            A column of `metadata` whose values each stay on one side. Without it, documents that
            share an id do, and so do near copies. Both corpora remember their groups.
        min_docs, min_tokens
            As in `filter`. Words are counted in the training documents.
        random_state : int or None

        Returns
        -------
        train, test : Corpus
        """
        if not 0 < test_size < 1:
            raise ValueError(f"test_size must lie between 0 and 1, but is {test_size!r}.")
        corpus = self if group is None else self.grouped(group)
        if column is None:
            groups = find_groups(corpus.counts, corpus.ids, corpus.groups)
            tested = _random_part(corpus.labels, groups, test_size, random_state)
        else:
            tested = marked_as_test(corpus, column)
        if tested.all() or not tested.any():
            raise ValueError("The split leaves no training documents, or no test documents.")
        train = corpus.take(~tested).filter(min_docs, min_tokens)
        test = replace(corpus.take(tested), notes=_report_overlap(corpus, tested))
        return train, test.with_vocabulary(train.vocabulary).filter(0, min_tokens)


def _column(corpus: Corpus, name: str) -> pd.Series:
    if name not in corpus.metadata:
        raise ValueError(f"The corpus has no column {name!r}. Read it with keep={name!r}.")
    values = corpus.metadata[name].fillna("").astype(str).str.strip().str.casefold()
    unplaced = (values == "").to_numpy()
    if corpus.labels is not None:
        unplaced = unplaced & corpus.labels.notna().any(axis=1).to_numpy()
    if unplaced.any():
        raise ValueError(f"{name!r} is blank for the documents {examples(corpus.ids[unplaced])}.")
    return values


def marked_as_test(corpus: Corpus, column: str) -> Mask:
    """Where `column` says "test". Unlabelled documents may leave it blank, and are trained on."""
    values = _column(corpus, column)
    for value in sorted(set(values) - {""}):
        check_choice(f"Each value of {column!r}", value, sorted(TRAINED | TESTED))
    return np.asarray(values.isin(TESTED))


def _random_part(
    labels: pd.DataFrame | None, groups: Indices, share: float, seed: int | None
) -> Mask:
    """Whole groups, spread evenly along the first label."""
    if labels is None:
        return hold_out(np.empty((len(groups), 0)), groups, share, seed)
    label = labels.iloc[:, 0].infer_objects()
    codes = pd.factorize(label, sort=True)[0]
    tested = hold_out(codes[:, None].astype(float), groups, share, seed)
    many = label.nunique() > min(MAX_NUMBERED_CLASSES, label.count() / 2)
    if many and pd.api.types.is_numeric_dtype(label):
        return tested
    # A value that training never saw cannot be scored as a class, so it goes back to training.
    unseen = ~np.isin(codes, codes[~tested]) & (codes >= 0)
    return tested & ~np.isin(groups, groups[unseen])


def _report_overlap(corpus: Corpus, tested: Mask) -> tuple[str, ...]:
    """Warn of ids or groups on both sides, and return the same as a note."""
    kind, names = ("ids", corpus.ids) if corpus.groups is None else ("groups", corpus.groups)
    shared = sorted((set(names[tested]) & set(names[~tested])) - {""}, key=str)
    if not shared:
        return ()
    note = (
        f"{len(shared):,} {kind} are on both sides of the split: {examples(shared)}. The test "
        "scores will be better than new ones would get."
    )
    warnings.warn(note, stacklevel=3)
    return (note,)
