"""Numbers, as people type them."""

import re
from unicodedata import normalize

import numpy as np

from pczoo.data.readers.cells import Cells


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}[{decimal}]?|{whole}?[{decimal}]\d+)([eE][+-]?\d+)?")


THOUSANDS = {".": ",' ’", ",": ".' ’"}
PATTERNS = {decimal: _pattern(decimal, marks) for decimal, marks in THOUSANDS.items()}


def number(cell: object, decimal: str) -> float:
    """The cell's value under this decimal mark, or NaN if it is no number."""
    if not isinstance(cell, str):
        return np.nan
    cell = normalize("NFKC", cell).replace("−", "-")
    if not PATTERNS[decimal].fullmatch(cell):
        return np.nan
    return float(re.sub(f"[{THOUSANDS[decimal]}]", "", cell).replace(decimal, "."))


def is_number(cell: object) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return not (np.isnan(number(cell, ".")) and np.isnan(number(cell, ",")))


def read_numbers(cells: Cells, decimal: str | None, place: str, delimiter: str) -> Cells:
    """Cells as numbers, with NaN for those that are none. One decimal mark holds for them all."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but is {decimal!r}.")
    values, used = np.zeros(len(cells.values)), cells.used()
    distinct = cells.values[used]
    point, comma = (np.array([number(cell, mark) for cell in distinct]) for mark in ".,")
    if decimal is None:
        misses = np.isnan(point).sum(), np.isnan(comma).sum()
        decimal = "," if misses[1] < misses[0] else "."
        # 1,234 and 1.200 may be either. 1.234 is a fraction, unless semicolons hint otherwise.
        differing = distinct[abs(point - comma) > 0]
        doubtful = [
            cell for cell in differing if "," in cell or cell[-1] == "0" or delimiter == ";"
        ]
        if doubtful and misses[0] == misses[1]:
            raise ValueError(
                f"In {place}, {doubtful[0]!r} could have a decimal mark or a thousands mark. "
                "Say which: pass decimal='.' or decimal=','."
            )
    values[used] = comma if decimal == "," else point
    return Cells(cells.codes, values)
