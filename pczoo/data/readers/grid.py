"""A file's cells, and which row of them is the header."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from pczoo.arrays import Indices
from pczoo.data.readers.cells import Cells
from pczoo.data.readers.numbers import is_number
from pczoo.data.tokens import Text
from pczoo.limits import MAX_DENSE_CELLS, check_size

HEAD_ROWS = 30
"""How far down a header may be."""
WIDE = 100
"""A table with more columns is counted against the limit on cells before it is read."""
EXACT_IN_FLOAT = 2**53


class Grid(NamedTuple):
    """Cells as text, with the header first.

    Attributes
    ----------
    rows
        Each row's number in the file.
    laid_out
        Whether people lay the format out by hand, with gaps, totals and repeated headers.
    orders
        For each column that is an ordered category, its levels.
    """

    cells: Cells
    rows: Indices
    laid_out: bool
    delimiter: str = ""
    notes: tuple[str, ...] = ()
    orders: Mapping[str, list[str]] = MappingProxyType({})


class Header(NamedTuple):
    """A row that may be the header. Of two, the greater is the likelier."""

    n_wanted: int
    full: bool
    filled: bool
    earliness: int
    n_names: int

    @property
    def row(self) -> int:
        """Its position, from 0."""
        return -self.earliness


def name_key(name: object) -> str:
    """A column's name without the differences that people do not see as differences."""
    return " ".join(normalize("NFKC", str(name)).replace("_", " ").casefold().split())


def as_text(cell: Any) -> Text:
    """A typed cell as a delimited file would have it. A list is a document's tokens."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | np.ndarray):
        parts = map(as_text, cell)
        return tuple(t for part in parts for t in ((part,) if isinstance(part, str) else part))
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_IN_FLOAT:
        return str(int(cell))
    return str(cell)


def lacks_first_name(n_names: int, widths: Iterable[int], last_cells: Iterable[str]) -> bool:
    """Whether the header is one short of every row, as R writes it above its row names."""
    return set(widths) == {n_names + 1} and any(map(str.strip, last_cells))


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> Header:
    """The row that holds the most `wanted` names, or else the first full one."""
    keys = set(map(name_key, wanted))
    found = [Header(0, False, False, 0, 0)]
    for index, row in enumerate(rows):
        names = list(filter(str.strip, row))
        later = [other for other in rows[index + 1 :] if other]
        fits = not later or len(row) in map(len, later)
        if names and not fits:
            fits = lacks_first_name(len(row), map(len, later), (other[-1] for other in later))
            fits = fits and any(map(is_number, later[0]))
        full = fits and len(names) > max(1, len(row) / 2)
        # A name before nothing but numbers is that of a row, in a table on its side.
        asked = row[1:] if index and len(row) > 1 and all(map(is_number, row[1:])) else row
        n_wanted = len(keys.intersection(map(name_key, set(asked))))
        found.append(Header(n_wanted, full, bool(names), -index, len(names)))
    return max(found)


def check_cells(path: Path, n_cells: int) -> None:
    """Refuse a table that is too large to hold."""
    remedy = "Save the counts as a long table of events, or in the folder format."
    check_size(f"The number of cells in {path} (at least)", n_cells, MAX_DENSE_CELLS, remedy)
