"""A table on its side, with a column for each document, turned upright."""

import re
from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd

from pczoo.arguments import examples
from pczoo.data.readers.cells import Cells
from pczoo.data.readers.columns import row_totals, without_nan
from pczoo.data.readers.features import kept_apart
from pczoo.data.readers.grid import name_key
from pczoo.data.readers.numbers import is_number
from pczoo.data.readers.table import Table

FEATURE_HEADING = re.compile(
    r"#? ?(z?otu|asv|feature|tax(on|a|onomy)|clade|gene|transcript|mutation)s?"
    r"[ .-]?(id|name|symbol|type|family)?"
)
FEATURE_NAME = re.compile(
    r"(z?otu|asv)[ _.-]?\d+|ens[a-z]*[gt]\d{6,}.*|[dk]__.+|(.\[)?[ACGT]>[ACGT](\].)?", re.IGNORECASE
)
CELL_BARCODE = re.compile(r"(.*[_.-])?[ACGT]{12,20}([_.-].*)?")
ANNOTATION = re.compile(
    r"((gene|transcript|exon|effective|eff|ncbi|entrez|tax|taxon|gc)[ .-]?)*"
    r"(chr|chrom|chromosome|start|end|stop|strand|pos|position|length|width|id|gc|content|confidence)"
)
"""The name of a column of numbers that describes the words, and is no document."""


def documents_are_columns(table: Table) -> bool:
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


def _names(table: Table, remarks: list[int]) -> tuple[list[str], list[int]]:
    """Each row's name, from two columns if it takes two, and the remarks that are left."""
    first = pd.Series(table.cells[:, 0])
    if (blank := first == "").any():
        first = first.mask(blank, pd.Series([f"row {row}" for row in table.rows]))
        table.notes.append(f"Named the rows that have no name by number: {examples(first[blank])}.")
    if 2 * first.nunique() <= len(first) and 1 in remarks:
        both = first + " " + table.cells[:, 1]
        if both.is_unique:
            return both.tolist(), remarks[1:]
    if first.duplicated().any():
        table.notes.append(
            f"Kept apart the rows that repeat {examples(first[first.duplicated()].unique())}."
        )
    return kept_apart(first), remarks


def turned(table: Table, ignore: list[str]) -> tuple[Table, dict[str, str]]:
    """The table with a row for each document, and what its column of text says of each word."""
    ignored = {table.position(name) for name in ignore}
    others = [j for j in range(1, len(table.header)) if j not in ignored]
    notes = [j for j in others if ANNOTATION.fullmatch(name_key(table.header[j]))]
    samples = [j for j in others if j not in notes and any(map(is_number, table.cells[:, j]))]
    words, remarks = _names(table, sorted(set(others) - {*samples, *notes}))
    values = without_nan(table.counts(samples, "."))
    samples = list(compress(samples, ~row_totals([table.header[j] for j in samples], values)))
    table.notes.append(
        f"Read the columns as documents, and the rows of {table.header[0]!r} as words."
    )
    if left := [table.header[j] for j in others if j not in samples]:
        table.notes.append(f"Not documents: the columns {examples(left, 10)}.")

    codes, known = table.cells.codes[:, samples].T, table.cells.values
    headings = np.array(samples, np.int32) + len(known)  # the header joins the values
    cells = Cells(
        np.column_stack([headings, codes]), np.append(known, np.array(table.header, object))
    )
    name = f"{table.name} (with its rows and columns exchanged)"
    upright = Table(name, ["", *words], cells, np.array(samples) + 1, table.delimiter, table.notes)
    texts = table.cells[:, remarks[-1]] if remarks else ()
    return upright, {word: text for word, text in zip(words, texts, strict=False) if text}
