"""A wide table: documents along one side, and words along the other."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from pczoo.arguments import examples
from pczoo.data.corpus import Corpus
from pczoo.data.readers.columns import (
    ID_WORDS,
    column_of,
    doubtful_columns,
    named_like,
    row_totals,
    without_nan,
)
from pczoo.data.readers.features import COUNTER, parents
from pczoo.data.readers.labels import Beside
from pczoo.data.readers.numbers import is_number
from pczoo.data.readers.sideways import documents_are_columns, turned
from pczoo.data.readers.table import (
    SPREADSHEET_ERRORS,
    Source,
    Table,
    is_unnamed,
    listed,
    read_table,
)

LONGEST_ID = 3
"""In words. A longer text is a remark."""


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
    return name if doubtful_columns(names, without_nan(values))[0] else None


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
    above = parents(table.header)  # a rank that holds others is large and steady, and rightly so
    sure = {*map(table.position, also_count), *above[above >= 0].tolist()}
    sure |= {j for j in others if COUNTER.fullmatch(table.header[j])}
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


def read_wide(
    source: Source,
    beside: Beside | None,
    id: str | None,
    ignore: list[str],
    also_count: list[str],
    words: list[str] | None,
    documents: str,
    encoding: str,
    decimal: str | None,
) -> Corpus:
    """The counts of a table, with the columns `beside` them. See `read_counts`."""
    vocabulary, here = words or [], beside.names if beside else []
    named = [*here, *listed(id), *ignore]
    table, id_column = read_table(source, [*here, *listed(id), *vocabulary], encoding), id
    descriptions: dict[str, str] = {}
    if documents == "auto":
        in_header = any(map(table.has, [*here, *vocabulary[:1]]))
        documents = "columns" if not in_header and documents_are_columns(table) else "rows"
    if documents == "columns":
        columns = list(filter(table.has, ignore))
        table, descriptions = turned(table, columns)
        also_count = list(filter(table.has, also_count))  # such a table lists only what was found
        id_column, named = "", here + [name for name in ignore if name not in columns]
        if missing := [name for name in named if not table.has(name)]:
            raise ValueError(
                f"{table.name} has its documents in columns, and no row {missing[0]!r}. If it is a "
                "label, pass the table that has it as outcomes=."
            )

    positions = list(map(table.position, vocabulary))
    claimed = {*map(table.position, named), *positions}
    if id_column is None:
        id_column = _id_column(table, claimed | set(map(table.position, also_count)))
    claimed.update(map(table.position, listed(id_column)))
    if table.header[0] == "":
        claimed.add(0)
    if words is None:
        positions, values, id_column = _word_columns(table, claimed, id_column, also_count, decimal)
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
        **(beside.read(table) if beside else {}),
        descriptions=descriptions,
        settings={"kind": "counts", "id": id, "documents": documents, "not_words": named},
        id_column=None if id_column is None or is_unnamed(id_column) else id_column,
    )
    return replace(corpus, notes=tuple(table.notes))
