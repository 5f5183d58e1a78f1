"""CSV and TSV, read so that no quote can swallow a row unseen."""

import csv
import gzip
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pczoo.arrays import Indices
from pczoo.data.readers.cells import Cells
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
BLOCK = 2**20
"""Characters to split at a time."""
QUOTED = re.compile(r'"(?:[^"]|"")*+"')

Row = tuple[str, ...]
"""Not a list, since millions of those would keep the garbage collector busy."""


class Ragged(NamedTuple):
    """All the cells in a line, and how many each row has. An empty line has none."""

    cells: Cells
    widths: Indices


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


def _unwrapped(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def _row_a_line(lines: list[str], delimiter: str) -> Ragged:
    """The lines, cut at every delimiter."""
    n_lines = max(BLOCK * len(lines) // sum(map(len, lines)), 1)

    def cut(first: int) -> tuple[pa.DictionaryArray, Indices]:
        block = pc.utf8_rtrim(pa.array(lines[first : first + n_lines], pa.large_string()), "\r\n")
        rows, filled = pc.split_pattern(block, delimiter), pc.binary_length(block).to_numpy() > 0
        cells = rows.filter(filled).flatten().dictionary_encode()
        return cells, rows.value_lengths().to_numpy() * filled

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        parts, widths = zip(*pool.map(cut, range(0, len(lines), n_lines)), strict=True)
    found = pa.concat_arrays(parts)
    cells = Cells(found.indices.to_numpy(), found.dictionary.to_numpy(zero_copy_only=False))
    return Ragged(cells, np.concatenate(widths))


def _quoted_rows(lines: list[str], delimiter: str, n_above: int) -> Ragged:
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
        parts = [lines[index].rstrip("\r\n").split(delimiter) for index in span]
        if {len(part) for part in parts} == {width} and any(
            values.issuperset(column) for values, *column in zip(seen, *parts, strict=True)
        ):
            raise ValueError(
                f"the quotes on lines {n_above + span[0] + 1} and {n_above + span[-1] + 1} join "
                "lines that look like rows into one cell. Double or remove those quotes"
            )
    return Ragged(Cells.listing(chain.from_iterable(rows)), np.fromiter(map(len, rows), np.intp))


def _parsed(lines: list[str], delimiter: str, n_above: int) -> Ragged:
    """Between tabs, if every line is a whole row, a quote is text or else wraps one cell."""
    if not any('"' in line for line in lines):
        return _row_a_line(lines, delimiter)
    if delimiter == "\t":
        cells, widths = _row_a_line(lines, delimiter)
        if len(np.unique(widths[widths > 0])) == 1:
            return Ragged(cells.mapped(_unwrapped), widths)
    return _quoted_rows(lines, delimiter, n_above)


def _squared(ragged: Ragged, delimiter: str, numbers: Indices) -> Cells:
    """Rows as wide as the header. Others must have nothing in the cells that do not fit."""
    cells, widths = ragged
    codes, values, ends = cells.codes, np.append(cells.values, ""), widths.cumsum()
    blank, later = len(cells.values), np.flatnonzero(widths)[1:]
    may_be_short = delimiter != ","  # one comma too many may be prose
    if may_be_short and lacks_first_name(widths[0], widths[later], cells[ends[later] - 1]):
        codes, ends = np.insert(codes, 0, blank), ends + 1  # the header gets a blank first name
        widths = np.diff(ends, prepend=0)
    width = widths[0]
    if (widths == width).all():
        return Cells(codes.reshape(-1, width), values)
    starts, long_enough = ends - widths, widths >= width
    for index in np.flatnonzero(widths != width):
        misplaced = codes[starts[index] + width * long_enough[index] : ends[index]]
        if "".join(values[misplaced]).strip():
            raise ValueError(
                f"row {numbers[index]} has {widths[index]} cells, but the header has {width}. "
                "Check its quotes and delimiters, and remove notes below the table"
            )
    square = np.full((len(widths), width), blank, np.int32)
    square[long_enough] = codes[starts[long_enough, None] + np.arange(width)]
    return Cells(square, values)


def _lines(file: TextIO, path: Path, n_columns: int) -> list[str]:
    if n_columns > WIDE:  # else the lines may be those of prose
        check_cells(path, n_columns * sum(1 for _ in file))
        file.seek(0)
    lines = list(StringIO(file.read(), newline=""))  # a gzipped file is slow to give a line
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
        ragged = _parsed(lines, delimiter, title.line_num)
    numbers = header.row + 1 + np.arange(len(ragged.widths))
    return Grid(_squared(ragged, delimiter, numbers), numbers, laid_out=True, delimiter=delimiter)
