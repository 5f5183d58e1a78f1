"""A user's table as named columns of text, whatever its format."""

import csv
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from pczoo.arguments import examples
from pczoo.arrays import Indices, Matrix, Objects
from pczoo.data.readers.cells import Cells
from pczoo.data.readers.formats import UNCALCULATED, from_frame, read_grid
from pczoo.data.readers.grid import Grid, name_key
from pczoo.data.readers.numbers import is_number, read_numbers
from pczoo.data.tokens import Text

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
Names: TypeAlias = str | Iterable[str] | None

UTF8 = "utf-8-sig"
TOTAL = re.compile(r"(grand )?(totals?|sum):?")
UNNAMED = re.compile(r"|unnamed: \d+(\.\d+)?|\.\.\.\d+|index level \d+")
"""What pandas, R and Arrow call an index that has no name."""
ZERO_WIDTH = "\ufeff\u200b"
SPREADSHEET_ERRORS = (
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
    UNCALCULATED,
)
ROUNDED_CODE = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
"""What a spreadsheet leaves of a long id or code."""
BINARY = re.compile(rb"^%PDF|\x00{4}|^[^\x00]*[\x01-\x08][^\x00]*$")
"""What no text has, in any encoding."""
SECOND_HEADER = re.compile(r"#q2:types|\{.ImportId.:.*|Open-Ended Response")
"""What QIIME 2, Qualtrics and SurveyMonkey write in the last of their rows of headings."""
SURE_TOTAL = 4
"""A row with this many figures, all sums of as many rows, is a total whatever it is called."""


def listed(names: Names) -> list[str]:
    """No name, one or several, as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def is_unnamed(name: str) -> bool:
    """Whether a column is an index that was saved with the table."""
    return UNNAMED.fullmatch(name_key(name)) is not None


def _trim(cell: Text) -> Text:
    if not isinstance(cell, str):
        return cell or ""
    return cell.strip() if cell.isascii() else cell.strip().strip(ZERO_WIDTH).strip()


def _ends_in_total(cells: Cells) -> bool:
    """Whether the last row has only a name, and figures that sum or count the rows above."""
    n_above, last = len(cells) - 1, cells[-1]
    filled = np.flatnonzero(last != "")
    if not n_above or len(filled) < 2 or not all(map(is_number, last[filled[1:]])):
        return False
    called_total = TOTAL.fullmatch(name_key(last[filled[0]])) is not None
    if is_number(last[filled[0]]):
        return False
    for mark in ".,":
        values = read_numbers(cells.columns(filled[1:]), mark, "", "")[:]
        figures, sums = values[-1], np.nansum(values[:-1], axis=0)
        agree = np.isclose(figures, sums, rtol=1e-3)[figures != 0]
        if called_total and 2 * (agree.sum() + (figures == n_above).sum()) >= len(agree):
            return True
        if agree.all() and min(len(agree), n_above) >= SURE_TOTAL:
            return True
    return False


def _begins_with_units(cells: Cells) -> bool:
    """Whether the first row has gaps, and otherwise only words that stand above numbers."""
    filled = cells[0].astype(bool)
    if filled.all() or not filled.any() or any(map(is_number, cells[0, filled])):
        return False
    below = [set(column) - {""} for column in cells[1:, filled].T]
    return all(values and all(map(is_number, values)) for values in below)


def _n_more_headers(header: Objects, cells: Cells) -> int:
    """How many of the first rows are more headings: marked as such, or an echo of the names."""
    for place, row in reversed(list(enumerate(cells[:2]))):
        texts = [(str(name), str(cell)) for name, cell in zip(header, row, strict=True) if cell]
        echoes = [
            n for n, c in texts if not is_number(c) and "".join(c.split()).lower() == n.lower()
        ]
        if len(echoes) > 2 or any(SECOND_HEADER.fullmatch(cell) for _, cell in texts):
            return place + 1
    return 0


def _read(source: Source, wanted: Collection[str], encoding: str) -> Grid:
    if isinstance(source, pd.DataFrame):
        return from_frame(source)
    try:
        return read_grid(Path(source), wanted, encoding)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError) and BINARY.search(error.object[:1024]):
            raise ValueError(
                f"{source} is no text, and its name does not say a format that pczoo reads. Save "
                "it as CSV, Parquet or xlsx, or for counts as .h5ad, a 10x matrix, .biom or .qza."
            ) from None
        raise ValueError(
            f"{source} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    except (ValueError, LookupError, csv.Error, BadZipFile, EOFError, zlib.error) as error:
        raise ValueError(f"Cannot read {source}: {str(error).strip().rstrip('.')}.") from None


def read_table(source: Source, wanted: Collection[str], encoding: str = UTF8) -> "Table":
    """The rows of data in a file or a DataFrame. The `wanted` names help to find its header."""
    name = "the table" if isinstance(source, pd.DataFrame) else str(source)
    grid = _read(source, wanted, encoding)
    cells = grid.cells.mapped(_trim)
    filled = cells.filled()
    if not filled.any(axis=0).all():
        cells = cells.columns(np.flatnonzero(filled.any(axis=0)))
    header, cells, rows, notes = cells[0], cells.rows(np.s_[1:]), grid.rows[1:], list(grid.notes)
    if grid.laid_out and len(header) > 1:  # in a single column, an empty row is an empty document
        repeated = cells[:, -1] == header[-1]
        repeated[repeated] = (cells[repeated] == header).all(axis=1)
        kept = filled[1:].any(axis=1) & ~repeated
        if not kept.all():
            cells, rows = cells.rows(kept), rows[kept]
            notes.append(f"Skipped {(~kept).sum():,} rows of {name} that are empty or headers.")
    if n_more := _n_more_headers(header, cells):
        cells, rows = cells.rows(np.s_[n_more:]), rows[n_more:]
        notes.append(f"Skipped {n_more} more rows of headings below the header of {name}.")
    if not cells.codes.size:
        raise ValueError(f"{name} has no rows of data.")
    if grid.laid_out and _begins_with_units(cells):
        cells, rows = cells.rows(np.s_[1:]), rows[1:]
        notes.append(f"Skipped the row below the header of {name}, which holds units.")
    if _ends_in_total(cells):
        cells, rows = cells.rows(np.s_[:-1]), rows[:-1]
        notes.append(f"Skipped the last row of {name}, which is a total.")
    table = Table(name, header.tolist(), cells, rows, grid.delimiter, notes)
    table.orders = dict(grid.orders)
    return table


class Table:
    """Trimmed text cells. Columns are found whatever their case.

    Attributes
    ----------
    cells : (rows, columns)
    rows : (rows,)
        The rows' numbers in the file, for messages.
    notes
        What was skipped or chosen.
    orders
        As in `Grid`.
    """

    def __init__(
        self,
        name: str,
        header: list[str],
        cells: Cells,
        rows: Indices,
        delimiter: str,
        notes: list[str],
    ) -> None:
        self.name, self.header, self.cells, self.rows = name, header, cells, rows
        self.delimiter, self.notes = delimiter, notes
        self.orders: dict[str, list[str]] = {}
        self._positions = defaultdict(list)
        for position, column in enumerate(header):
            self._positions[name_key(column)].append(position)

    def has(self, name: str) -> bool:
        """Whether some column goes by this name."""
        return name_key(name) in self._positions

    def position(self, name: str) -> int:
        """Where the one column of this name is."""
        near = self._positions.get(name_key(name), [])
        found = [position for position in near if self.header[position] == name] or near
        if not found:
            raise ValueError(
                f"{self.name} has no column {name!r}. Its columns are {examples(self.header, 20)}."
            )
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {name!r}. Rename one.")
        return found[0]

    def refuse(self, position: int, faulty: Objects, fault: str) -> None:
        """Raise for the first cell of a column that is `faulty`, if any is."""
        if faulty.any():
            row = faulty.argmax()
            raise ValueError(
                f"{self.name}, row {self.rows[row]}, column {self.header[position]!r}: "
                f"{self.cells[row, position][:40]!r} {fault}"
            )

    @cached_property
    def _flawed(self) -> tuple[set[Text], set[Text], set[Text]]:
        """The values that are lists, that are failed formulas, and that are rounded codes."""
        values = self.cells.values.tolist()
        lists: set[Text] = {cell for cell in values if not isinstance(cell, str)}
        signed = [cell for cell in values if "+" in cell and cell not in lists]
        errors = set(values).intersection(SPREADSHEET_ERRORS)
        return lists, errors, set(filter(ROUNDED_CODE.fullmatch, signed))

    def _refuse_values(self, position: int, values: set[Text], fault: str) -> None:
        if values:
            faulty = np.array([cell in values for cell in self.cells[:, position]])
            self.refuse(position, faulty, fault)

    def __getitem__(self, name: str) -> Objects:
        """A column of single values, such as labels."""
        position, (lists, errors, _) = self.position(name), self._flawed
        fault = "is a list. Give each of its values a column or a row."
        self._refuse_values(position, lists, fault)
        fault = "is a formula with no result. Correct it, or empty the cell."
        self._refuse_values(position, errors, fault)
        return self.cells[:, position]

    def codes(self, name: str) -> Objects:
        """A column of ids or codes, which must have all their digits."""
        cells, (_, _, rounded) = self[name], self._flawed
        fault = "is a long code that was rounded as a number. Export the column as text."
        self._refuse_values(self.position(name), rounded, fault)
        return cells

    def numbers(self, cells: Objects, decimal: str | None) -> Matrix:
        """Some of the cells as numbers, with NaN for those that are none."""
        return np.asarray(read_numbers(Cells.of(cells), decimal, self.name, self.delimiter)[:])

    def counts(self, positions: list[int], decimal: str | None) -> csc_array:
        """Some columns as numbers. An empty cell is zero, and any other that is no number NaN."""
        cells = self.cells.columns(positions)
        numbers = read_numbers(cells, decimal, self.name, self.delimiter)
        numbers.values[cells.values == ""] = 0
        return numbers.sparse()

    def check_counts(self, positions: list[int], values: csc_array) -> None:
        """Refuse any cell of these columns that is no count, given their `counts`."""
        if len(doubtful := np.flatnonzero(~(np.isfinite(values.data) & (values.data >= 0)))):
            column = np.searchsorted(values.indptr, doubtful[0], side="right") - 1
            self.refuse(
                positions[column],
                np.arange(len(self.cells)) == values.indices[doubtful[0]],
                "is not a count. Correct it or, if the column holds text, labels or ids, name it "
                "as such.",
            )

    def frame(self, names: Names) -> pd.DataFrame:
        """These columns, under the names that were asked for."""
        return pd.DataFrame({name: self[name] for name in listed(names)}, dtype=object)

    def ids(self, name: str | None) -> Objects:
        """The column `name`, or else the numbers from 1."""
        if name is None:
            self.notes.append("No column serves as the id: documents are numbered from 1.")
            return np.arange(1, len(self.cells) + 1).astype(str).astype(object)
        ids = self.codes(name).copy()
        self.notes.append(f"The id is {f'the column {name!r}' if name else 'the unnamed column'}.")
        if (blank := ids == "").any():
            self.notes.append(f"The id is blank in the rows {examples(self.rows[blank])}.")
        if len(repeated := pd.unique(ids[pd.Index(ids).duplicated()])):
            self.notes.append(f"{len(repeated):,} ids are on several rows: {examples(repeated)}.")
        return ids
