"""Counts that are already counted: a wide table, or a sparse matrix of cells or microbes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pczoo.arguments import check_choice, examples
from pczoo.data.corpus import Corpus
from pczoo.data.readers.events import read_descriptions
from pczoo.data.readers.features import counted_once, kept_apart, short_lineage, with_remarks
from pczoo.data.readers.grid import name_key
from pczoo.data.readers.labels import Beside
from pczoo.data.readers.matrices import Features, is_matrix, read_matrix
from pczoo.data.readers.outcomes import join_outcomes
from pczoo.data.readers.table import UTF8, Names, Source, listed, read_table
from pczoo.data.readers.wide import read_wide
from pczoo.data.validation import as_counts, as_names


def _columns_beside(facts: pd.DataFrame, beside: Beside) -> tuple[dict[str, Any], list[str]]:
    """The labels and the other columns that a file holds for its own documents, and any notes."""
    if not beside.names:
        return {}, []
    keys = pd.Index([name_key(name) for name in facts])
    if missing := [name for name in beside.names if name_key(name) not in keys]:
        raise ValueError(
            f"The file has no column {missing[0]!r} for its documents. It has "
            f"{examples(facts, 40) or 'none'}. Pass the table that has it as outcomes=."
        )
    table = read_table(
        facts.loc[:, keys.isin(list(map(name_key, beside.names)))].reset_index(drop=True), ()
    )
    return beside.read(table), table.notes


def _of_matrix(found: Features, beside: Beside | None, ignore: list[str]) -> Corpus:
    counts, words = as_counts(found.counts), found.words.astype(object).fillna("")
    columns, notes = _columns_beside(found.documents, beside) if beside else ({}, [])
    if words.index.has_duplicates:
        notes.append(
            "Kept apart the words that repeat "
            f"{examples(words.index[words.index.duplicated()].unique())}."
        )
    words.index = pd.Index(kept_apart(map(str, words.index)), dtype=object)
    about = words.filter(["description", "kind"]).assign(name=words.index)
    if unknown := set(ignore) - set(about.to_numpy().flat):
        raise ValueError(
            f"ignore= has {examples(sorted(unknown))}, which is no word and no kind of word."
        )
    if ignore:
        kept = ~about.isin(ignore).any(axis=1).to_numpy()
        counts, words = counts[:, kept], words[kept]
    if len(kinds := words.get("kind", pd.Series()).value_counts()) > 1:
        notes.append(
            f"The words mix {' and '.join(f'{n:,} of {kind!r}' for kind, n in kinds.items())}, "
            "whose "
            f"counts have different scales. To leave one kind out, pass ignore={kinds.index[-1]!r}."
        )
    described = words.get("description", pd.Series()).items()
    return Corpus(
        counts,
        words.index.to_numpy(object),
        found.documents.index.astype(str).to_numpy(object),
        descriptions={str(word): str(text) for word, text in described if text and text != word},
        settings={"kind": "counts", "id": None, "documents": "columns"},
        notes=tuple(notes),
        id_column="id" if found.documents.index.is_unique else None,
        **columns,
    )


def _joined(corpus: Corpus, outcomes: Source, beside: Beside, encoding: str) -> Corpus:
    """With the outcomes, by whichever of their columns holds most of the ids."""
    table, ids = read_table(outcomes, beside.names, encoding), set(corpus.ids)
    column = table.header[np.argmax([len(ids.intersection(cells)) for cells in table.cells[:].T])]
    table.notes.append(f"The outcomes are joined on their column {column!r}.")
    return join_outcomes(corpus, table, column, beside, keep_empty=False)


def read_counts(
    source: Any,
    labels: Names = None,
    *,
    id: str | None = None,
    keep: Names = None,
    covariates: Names = None,
    ignore: Names = None,
    also_count: Names = None,
    words: Iterable[str] | Mapping[str, int] | None = None,
    documents: str = "auto",
    outcomes: Source | None = None,
    descriptions: Source | None = None,
    layer: str | None = None,
    min_docs: int = 0,
    min_tokens: float = 0,
    labels_as_typed: bool = False,
    encoding: str = UTF8,
    decimal: str | None = None,
) -> Corpus:
    """Read a count for each document and word, from a table or from a file of cells or microbes.

    In a table, an empty cell is zero. Indexes, row totals and remarks are left out. A column of
    numbers that does not behave as counts, such as an age or a year, is refused until it is named.

    Parameters
    ----------
    source : path, DataFrame or AnnData
        A table; or an ``.h5ad``, a 10x folder or ``.h5``, a ``.biom`` or a ``.qza``.
    id : str, optional
        By default a column called "id", or a leading column of ids, or else the row's number.
    ignore : str or list of str, optional
        Columns or words to leave out, or a kind of word such as "Antibody Capture".
    also_count : str or list of str, optional
        Words that are counts, although they do not look it.
    words : list of str, or mapping from each word to its column, optional
        The only words to count, in this order.
    documents : {"auto", "rows", "columns"}
        Where a table has its documents. "auto" takes the columns if the rows are named as taxa or
        genes are, or the columns as single cells are.
    outcomes : path or DataFrame, optional
        A second table with a row for each id, which then has `labels`, `keep` and `covariates`.
        Without it they come from the source's own columns, or from its ``obs``.
    descriptions : path or DataFrame, optional
        A table of the words and what they mean, such as QIIME 2's taxonomy.
    layer : str, optional
        The layer of an AnnData that has the counts, or "raw". By default X, if it holds counts.
    labels, keep, covariates, min_docs, min_tokens, labels_as_typed, encoding, decimal
        As in `read_texts`.

    Returns
    -------
    Corpus
        Printing it says which column is the id, and what was and was not counted.
    """
    check_choice("documents", documents, ("auto", "rows", "columns"))
    vocabulary = None if words is None else list(map(str, as_names(words, "words")))
    beside = Beside.of(labels, keep, covariates, decimal, labels_as_typed)
    here = beside if outcomes is None else None
    if is_matrix(source):
        corpus = _of_matrix(read_matrix(source, layer), here, listed(ignore))
        corpus = corpus if vocabulary is None else corpus.with_vocabulary(vocabulary)
    elif layer is not None:
        raise ValueError("Only an AnnData or an .h5ad file has layers. Leave layer= out.")
    else:
        named = id, listed(ignore), listed(also_count), vocabulary
        corpus = read_wide(source, here, *named, documents, encoding, decimal)
    if vocabulary is None:
        corpus = with_remarks(counted_once(corpus, listed(also_count)))
    given = {} if descriptions is None else read_descriptions(descriptions, "code", encoding)
    corpus = replace(
        corpus,
        descriptions={
            w: short_lineage(text) for w, text in {**corpus.descriptions, **given}.items()
        },
        settings={**corpus.settings, "layer": layer, "decimal": decimal},
    )
    corpus = corpus if outcomes is None else _joined(corpus, outcomes, beside, encoding)
    return corpus.filter(min_docs, min_tokens)
