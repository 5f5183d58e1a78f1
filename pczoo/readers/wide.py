"""A wide table: a row for each document, and a column of counts for each word."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from pczoo.corpus import Corpus, examples
from pczoo.readers.table import UTF8, Names, Source, Table, listed
from pczoo.readers.values import counts_in, labels_in, numbers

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
    """Read every column as counts, except those named as `labels`, `id` or `keep`.

    An empty cell counts as zero. `words` names the columns of counts instead, and the others are
    then ignored. The other parameters are those of `read_texts`.
    """
    named = [*listed(labels), *listed(id), *listed(keep)]
    table = Table(source, [*named, *listed(words)], encoding)
    claimed = set(map(table.position, named))
    positions = [table.position(word) for word in listed(words)]
    id_column = _id_column(table, claimed.union(positions), decimal) if id is None else id
    if words is None:
        claimed.update(map(table.position, listed(id_column)))
        positions = [position for position in range(len(table.header)) if position not in claimed]
        words = [table.header[position] for position in positions]
        if not words or "" in words:
            raise ValueError(f"{table.name} needs columns of counts, each with a name.")
        for word in words:
            table.position(word)  # refuses a name that two columns share
    elif others := sorted(set(range(len(table.header))) - claimed - set(positions)):
        ignored = [table.header[position] for position in others]
        table.notes.append(f"Not counted: the columns {examples(ignored)}.")

    values = counts_in(table, positions, decimal)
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
