"""A wide table: documents along one side, and words along the other."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from pczoo.arguments import check_choice, examples
from pczoo.data.corpus import Corpus
from pczoo.data.readers.cells import Cells
from pczoo.data.readers.columns import ID_WORDS, column_of, doubtful_columns, named_like, row_totals
from pczoo.data.readers.grid import name_key
from pczoo.data.readers.labels import Beside
from pczoo.data.readers.numbers import is_number
from pczoo.data.readers.outcomes import join_outcomes
from pczoo.data.readers.table import (
    SPREADSHEET_ERRORS,
    UTF8,
    Names,
    Source,
    Table,
    is_unnamed,
    listed,
    read_table,
)
from pczoo.data.validation import as_names

FEATURE_HEADING = re.compile(
    r"#? ?(z?otu|asv|feature|tax(on|a|onomy)|clade|gene|transcript)s?[ .-]?(id|name|symbol)?"
)
FEATURE_NAME = re.compile(r"(z?otu|asv)[ _.-]?\d+|ens[a-z]*[gt]\d{6,}.*|[dk]__.+", re.IGNORECASE)
CELL_BARCODE = re.compile(r"(.*[_.-])?[ACGT]{12,20}([_.-].*)?")
LONGEST_ID = 3
"""In words. A longer text is a remark."""


def _documents_are_columns(table: Table) -> bool:
    """Whether the rows are named as taxa or genes are, or the columns as single cells."""

    def mostly(pattern: re.Pattern[str], names: Iterable[object]) -> bool:
        matches = [pattern.fullmatch(str(name)) is not None for name in names]
        return 2 * sum(matches) > len(matches)

    first = table.cells[:, 0]
    is_heading = FEATURE_HEADING.fullmatch(name_key(table.header[0])) is not None
    # A column of counts of the word "gene" has repeats, as a column of genes has not.
    names_rows = not is_number(first[0]) or len(set(first)) == len(first)
    return (
        (is_heading and names_rows)
        or mostly(FEATURE_NAME, first)
        or mostly(CELL_BARCODE, table.header[1:])
    )


def _without_nan(values: csc_array) -> csc_array:
    return csc_array((np.nan_to_num(values.data), values.indices, values.indptr), values.shape)


def _turned(table: Table, ignore: list[str]) -> tuple[Table, dict[str, str]]:
    """The table with a row for each document, and what its column of text says of each word."""
    words = table.cells[:, 0].tolist()
    ignored = {table.position(name) for name in ignore}
    others = [j for j in range(1, len(table.header)) if j not in ignored]
    samples = [j for j in others if any(map(is_number, table.cells[:, j]))]
    remarks = sorted(set(others) - set(samples))
    values = _without_nan(table.counts(samples, "."))
    samples = list(compress(samples, ~row_totals([table.header[j] for j in samples], values)))
    table.notes.append(
        f"Read the columns as documents, and the rows of {table.header[0]!r} as words."
    )
    if left := [table.header[j] for j in others if j not in samples]:
        table.notes.append(f"Not documents: the columns {examples(left)}.")
    codes, known = table.cells.codes[:, samples].T, table.cells.values
    headings = np.array(samples, np.int32) + len(known)  # the header joins the values
    cells = Cells(
        np.column_stack([headings, codes]), np.append(known, np.array(table.header, object))
    )
    name = f"{table.name} (with its rows and columns exchanged)"
    rows = np.array(samples) + 1
    turned = Table(name, ["", *words], cells, rows, table.delimiter, table.notes)
    texts = table.cells[:, remarks[-1]] if remarks else ()
    return turned, {word: text for word, text in zip(words, texts, strict=False) if text}


def _id_column(table: Table, claimed: set[int]) -> str | None:
    """A column called "id" that is not that word's counts, or a column of ids."""
    free = [j for j in range(len(table.header)) if j not in claimed]
    index = [j for j in free[:1] if is_unnamed(table.header[j])]
    leading = None
    for j in free[len(index) :][:1]:
        cells, name = table.cells[:, j], table.header[j]
        if j == len(index) and not all(map(is_number, cells)):
            short = all(0 < len(str(cell).split()) <= LONGEST_ID for cell in cells)
            named = named_like(name, ID_WORDS) and len(set(cells)) == len(cells)
            leading = name if short and (named or not any(map(is_number, cells))) else None
    if table.has("id") and table.position("id") in free:
        sizes = pd.Series(table["id"]).value_counts()
        repeated_numbers = sizes.max() > 1 and all(map(is_number, set(sizes.index) - {""}))
        zeros = sizes.index.isin(["", "0", "0.0"])
        mostly_zero = sizes[zeros].sum() > max(sizes[~zeros], default=0)
        if not repeated_numbers or not (mostly_zero or leading):
            return "id"
    if leading or index:
        return leading or table.header[index[0]]
    for j in free:  # further in, only the name can tell ids from remarks
        cells, name = table.cells[:, j], table.header[j]
        distinct = named_like(name, ID_WORDS) and len(set(cells) - {""}) == len(cells)
        if distinct and not any(map(is_number, cells)):
            return name
    return None


def _numeric_id(table: Table, positions: list[int], values: csc_array) -> str | None:
    """A leading column of distinct numbers that is named as ids are, and is no word's counts."""
    name = table.header[positions[0]]
    distinct = len(set(column_of(values, 0))) == len(table.cells)
    if positions[0] > 1 or not named_like(name, ID_WORDS) or not distinct:
        return None
    names = [table.header[position] for position in positions]
    return name if doubtful_columns(names, _without_nan(values))[0] else None


def _counted(table: Table, positions: list[int], values: csc_array, sure: set[int]) -> list[bool]:
    """Which columns to count: not remarks, indexes or totals. Doubt is refused."""
    names = [table.header[position] for position in positions]
    counted = np.ones(len(names), bool)
    for j in np.flatnonzero(np.isnan(values.sum(axis=0))):
        cells = table.cells[:, positions[j]]
        has_numbers = (~np.isnan(column_of(values, j)) & cells.astype(bool)).any()
        counted[j] = has_numbers or set(cells) <= {"", *SPREADSHEET_ERRORS}
    counted &= [not (name and is_unnamed(name)) for name in names]
    numbers = values[:, counted]
    table.check_counts(list(compress(positions, counted)), numbers)

    asked = counted & ~np.isin(positions, list(sure))
    totals, doubtful = np.zeros((2, len(names)), bool)
    totals[counted] = row_totals(list(compress(names, counted)), numbers)
    if (totals & asked).any():
        numbers, counted = numbers[:, ~(totals & asked)[counted]], counted & ~(totals & asked)
    if counted.any():
        doubtful[counted] = doubtful_columns(list(compress(names, counted)), numbers)
    if found := list(compress(names, doubtful & asked)):
        raise ValueError(
            f"In {table.name}, these columns look like ids or measurements, and not counts: "
            f"{examples(found, 20)}. Name each with id=, with ignore= or, if it is counts, with "
            "also_count=."
        )
    return list(counted)


def _word_columns(
    table: Table, claimed: set[int], id: str | None, also_count: list[str], decimal: str | None
) -> tuple[list[int], csc_array, str | None]:
    """The positions of the counts, their values, and the id, which may be found on the way."""
    others = [j for j in range(len(table.header)) if j not in claimed]
    values = table.counts(others, decimal)
    sure = set(map(table.position, also_count))
    unsure = others and others[0] not in sure and (id is None or is_unnamed(id))
    if unsure and (found := _numeric_id(table, others, values)):
        id, others, values = found, others[1:], values[:, 1:]
    counted = _counted(table, others, values, sure) if others else []
    positions = list(compress(others, counted))
    if not positions or not all(table.header[position] for position in positions):
        raise ValueError(
            f"{table.name} needs columns of counts, each with a name. If it holds text, name "
            "that column as the text."
        )
    for position in positions:
        table.position(table.header[position])  # refuses a name that two columns share
    return positions, values[:, np.flatnonzero(counted)], id


def _outcome_ids(table: Table, ids: Iterable[str]) -> str:
    """The column of the outcomes that holds most of these ids."""
    known = set(ids)
    return table.header[np.argmax([len(known.intersection(column)) for column in table.cells[:].T])]


def read_counts(
    source: Source,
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
    min_docs: int = 0,
    min_tokens: float = 0,
    labels_as_typed: bool = False,
    encoding: str = UTF8,
    decimal: str | None = None,
) -> Corpus:
    """Read a table with a count for each document and word. An empty cell is zero.

    Indexes, row totals and remarks are left out. A column of numbers that does not behave as
    counts, such as an age or a year, is refused until it is named.

    Parameters
    ----------
    source : path or DataFrame
    id : str, optional
        By default a column called "id", or a leading column of ids, or else the row's number.
    ignore : str or list of str, optional
        Columns to leave out.
    also_count : str or list of str, optional
        Columns that are counts, although they do not look it.
    words : list of str, or mapping from each word to its column, optional
        The only columns to count, in this order.
    documents : {"auto", "rows", "columns"}
        Where the documents are. "auto" takes the columns if the rows are named as taxa or genes
        are, or the columns as single cells are.
    outcomes : path or DataFrame, optional
        A second table with a row for each id, which then has `labels`, `keep` and `covariates`.
    labels, keep, covariates, min_docs, min_tokens, labels_as_typed, encoding, decimal
        As in `read_texts`.

    Returns
    -------
    Corpus
        Printing it says which column is the id, and which were not counted.
    """
    check_choice("documents", documents, ("auto", "rows", "columns"))
    vocabulary = [] if words is None else list(map(str, as_names(words, "words")))
    beside = Beside.of(labels, keep, covariates, decimal, labels_as_typed)
    here = beside.names if outcomes is None else []
    named = [*here, *listed(id), *listed(ignore)]
    table, id_column = read_table(source, [*named, *vocabulary], encoding), id
    descriptions: dict[str, str] = {}
    if documents == "auto":
        in_header = any(map(table.has, [*here, *vocabulary[:1]]))
        documents = "columns" if not in_header and _documents_are_columns(table) else "rows"
    if documents == "columns":
        table, descriptions = _turned(table, listed(ignore))
        id_column, named = "", here
        if missing := [name for name in named if not table.has(name)]:
            raise ValueError(
                f"{table.name} has its documents in columns, and no row {missing[0]!r}. Pass the "
                "table that has it as outcomes=."
            )

    positions = list(map(table.position, vocabulary))
    claimed = {*map(table.position, named), *positions}
    if id_column is None:
        id_column = _id_column(table, claimed | set(map(table.position, listed(also_count))))
    claimed.update(map(table.position, listed(id_column)))
    if table.header[0] == "":
        claimed.add(0)
    if words is None:
        positions, values, id_column = _word_columns(
            table, claimed, id_column, listed(also_count), decimal
        )
        vocabulary = [table.header[position] for position in positions]
    else:
        values = table.counts(positions, decimal)
        table.check_counts(positions, values)
    used = {*positions, *map(table.position, [*named, *listed(id_column)])}
    if unused := [name for j, name in enumerate(table.header) if j not in used]:
        table.notes.append(f"Not counted: the columns {examples(unused)}.")
    if empty := (~table.cells.filled()).sum(axis=0)[positions].sum():
        table.notes.append(f"Read {empty:,} empty cells as zero.")

    corpus = Corpus(
        csr_array(values),
        np.array(vocabulary, dtype=object),
        table.ids(id_column),
        **(beside.read(table) if outcomes is None else {}),
        descriptions=descriptions,
        settings={"kind": "counts", "id": id, "documents": documents, "not_words": named},
        id_column=None if id_column is None or is_unnamed(id_column) else id_column,
    )
    corpus = replace(corpus, notes=tuple(table.notes))
    if outcomes is not None:
        known = read_table(outcomes, beside.names, encoding)
        column = _outcome_ids(known, corpus.ids)
        known.notes.append(f"The outcomes are joined on their column {column!r}.")
        corpus = join_outcomes(corpus, known, column, beside)
    return corpus.filter(min_docs, min_tokens)
