"""CSV and TSV, read so that no quote can swallow a row unseen."""

import csv
import gzip
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from pczoo.data.readers.grid import (
    HEAD_ROWS,
    WIDE,
    Grid,
    check_cells,
    find_header,
    lacks_first_name,
)

DELIMITERS = ",;\t|"
MAX_CELL_LENGTH = 2**31 - 1
QUOTED = re.compile(r'"(?:[^"]|"")*+"')

Row = tuple[str, ...]
"""Not a list, since millions of those would keep the garbage collector busy."""


def open_text(path: Path, encoding: str) -> TextIO:
    """A text file, gzipped or not, with its line endings as they are."""
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding, newline="")
    return path.open(encoding=encoding, newline="")


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _split(line: str, delimiter: str) -> Row:
    return tuple(line.rstrip("\r\n").split(delimiter)) if line.strip("\r\n") else ()


def _unwrapped(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def _row_a_line(lines: list[str]) -> list[Row] | None:
    """Tab-separated rows, if every line is a whole one. A quote is then text, or wraps one cell."""
    rows = [_split(line, "\t") for line in lines]
    if len({len(row) for row in rows if row}) > 1:
        return None
    pairs = zip(lines, rows, strict=True)
    return [tuple(map(_unwrapped, row)) if '"' in line else row for line, row in pairs]


def _quoted_rows(lines: list[str], delimiter: str, n_above: int) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, spans, done = [], [], 0
    try:
        for row in reader:
            rows.append(tuple(row))
            first, done = done, reader.line_num
            if done > first + 1:
                spans.append(range(first, done))
    except csv.Error as error:
        raise ValueError(f"line {n_above + done + 1}: {error}; check its quotes") from None

    # Two stray quotes make one cell of the rows between them. Those still look like rows: each
    # line is as wide as the header, and some column has values that it also has elsewhere.
    width = len(rows[0])
    whole = [row for row in rows if len(row) == width] if spans else []
    seen = [set(column) - {""} for column in zip(*whole, strict=True)]
    for span in spans:
        parts = [_split(lines[index], delimiter) for index in span]
        if {len(part) for part in parts} == {width} and any(
            values.issuperset(column) for values, *column in zip(seen, *parts, strict=True)
        ):
            raise ValueError(
                f"the quotes on lines {n_above + span[0] + 1} and {n_above + span[-1] + 1} join "
                "lines that look like rows into one cell. Double or remove those quotes"
            )
    return rows


def _lines(file: TextIO, path: Path, n_columns: int) -> list[str]:
    if n_columns > WIDE:  # else the lines may be those of prose
        check_cells(path, n_columns * sum(1 for _ in file))
        file.seek(0)
    lines = list(file)
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def read_delimited(path: Path, wanted: Collection[str], encoding: str) -> Grid:
    """A table with any of the usual delimiters."""
    with _long_cells(), open_text(path, encoding) as file:
        head = list(islice(file, HEAD_ROWS))
        samples = {sep: list(csv.reader(head, delimiter=sep)) for sep in DELIMITERS}
        headers = {sep: find_header(sample, wanted) for sep, sample in samples.items()}
        delimiter = max(headers, key=headers.__getitem__)
        header = headers[delimiter]
        if not header.filled:
            raise ValueError("it has no rows")
        title = csv.reader(head, delimiter=delimiter)
        list(islice(title, header.row))  # a quoted title may have several lines
        file.seek(0)
        lines = _lines(file, path, header.n_names)[title.line_num :]
        rows = _row_a_line(lines) if delimiter == "\t" else None
        rows = rows or _quoted_rows(lines, delimiter, title.line_num)

    if delimiter != "," and lacks_first_name(rows):  # one comma too many may be prose
        rows[0] = ("", *rows[0])
    width, numbers = len(rows[0]), header.row + 1 + np.arange(len(rows))
    for index in np.flatnonzero(np.fromiter(map(len, rows), int) != width):
        row = rows[index]
        misplaced = row[width:] if len(row) > width else row
        if "".join(misplaced).strip():
            raise ValueError(
                f"row {numbers[index]} has {len(row)} cells, but the header has {width}. Check its "
                "quotes and delimiters, and remove notes below the table"
            )
        rows[index] = row[:width] if len(row) > width else ("",) * width
    cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * width)
    return Grid(cells.reshape(-1, width), numbers, laid_out=True, delimiter=delimiter)
