"""A wide table: a row for each document, and a column of counts for each word."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pczoo.corpus import Corpus, examples
from pczoo.readers.table import TOTALS, UTF8, Names, Source, Table, listed
from pczoo.readers.values import check_counts, labels_in, numbers

SERIAL_RUN = 8
"""A first column that only ever rises, for this many rows, is more likely ids than counts."""


def _id_column(table: Table, claimed: set[int], decimal: str | None) -> str | None:
    """The first column, if it is plainly one of ids."""
    if table.has("id") or 0 in claimed:
        return "id" if table.has("id") else None
    first, name = table.cells[:, 0], table.header[0]
    values = numbers(table, first, decimal)
    if not name or (np.isnan(values).all() and all(0 < len(cell.split()) < 4 for cell in first)):
        return name
    if len(values) >= SERIAL_RUN and (np.diff(values) > 0).all():
        raise ValueError(
            f"The first column of {table.name}, {name!r}, looks like ids and not counts. Name it "
            "as the id or, if it is counts, move it."
        )
    return None


def _hold_counts(table: Table, positions: list[int], values: NDArray[np.float64]) -> Any:
    """False for a column of remarks, with no number in it, and for one of row totals."""
    counted = ~np.isnan(values).all(axis=0) | (table.cells[:, positions] == "").all(axis=0)
    for column, position in enumerate(positions):
        if table.header[position].casefold() in TOTALS:
            counted[column] &= not np.allclose(2 * values[:, column], np.nansum(values, axis=1))
    return counted


def read_counts(
    source: Source,
    labels: Names = None,
    *,
    id: str | None = None,
    keep: Names = None,
    words: Sequence[str] | None = None,
    min_docs: int = 0,
    min_tokens: float = 0,
    encoding: str = UTF8,
    decimal: str | None = None,
) -> Corpus:
    """Read every column of numbers as counts, except those named as `labels`, `id` or `keep`.

    An empty cell counts as zero. `words` names the columns of counts instead, and the others are
    then ignored. The other parameters are those of `read_texts`.
    """
    named = [*listed(labels), *listed(id), *listed(keep)]
    table = Table(source, [*named, *listed(words)], encoding)
    claimed = set(map(table.position, named))
    positions = [table.position(word) for word in listed(words)]
    id_column = _id_column(table, claimed.union(positions), decimal) if id is None else id
    claimed.update(map(table.position, listed(id_column)))
    others = [position for position in range(len(table.header)) if position not in claimed]
    positions = others if words is None else positions
    values = numbers(table, table.cells[:, positions], decimal)
    if words is None:
        counted = _hold_counts(table, positions, values)
        positions, values = list(compress(positions, counted)), values[:, counted]
        words = [table.header[position] for position in positions]
        if not words or "" in words:
            raise ValueError(
                f"{table.name} needs columns of counts, each with a name. If it holds text, name "
                "that column as the text."
            )
        for word in words:
            table.position(word)  # refuses a name that two columns share
    if ignored := [table.header[position] for position in sorted(set(others) - set(positions))]:
        table.notes.append(f"Not counted: the columns {examples(ignored)}.")
    check_counts(table, positions, values)
    if empty := np.isnan(values).sum():
        table.notes.append(f"Read {empty:,} empty cells as zero.")
    found, ids = labels_in(table, labels, decimal), table.ids(id_column)
    return Corpus(
        csr_array(np.nan_to_num(values, copy=False)),
        np.array(words, dtype=object),
        ids,
        found,
        table.frame(keep),
        settings={"kind": "counts", "id": id},
        notes=tuple(table.notes),
    ).filter(min_docs, min_tokens)
