"""A user's table as named columns of text, whatever its format."""

import csv
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pczoo.corpus import examples
from pczoo.readers.formats import Grid, from_frame, name_key, read_grid

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
Names = str | Sequence[str] | None
UTF8 = "utf-8-sig"
TOTALS = {"total", "totals", "grand total", "sum"}
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))


def listed(names: Names) -> list[str]:
    """No name, one or several, as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip() if cell.isascii() else cell.translate(INVISIBLE).strip()
    if pd.isna(cell) is True:
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _is_total(row: NDArray[Any]) -> bool:
    """Whether a row says "Total", and then has only figures."""
    first, *others = (cell for cell in row if cell)
    figures = all(any(map(str.isdigit, cell)) for cell in others)
    return name_key(first).rstrip(":") in TOTALS and bool(others) and figures


def _read(source: Source, wanted: Collection[str], encoding: str) -> Grid:
    if isinstance(source, pd.DataFrame):
        return from_frame(source)
    try:
        return read_grid(Path(source), wanted, encoding)
    except UnicodeError:
        raise ValueError(
            f"{source} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as cp1252 or utf-16 (the option is called encoding)."
        ) from None
    except (ValueError, LookupError, csv.Error, BadZipFile, EOFError, zlib.error) as error:
        hint = "; check its quotes and delimiters" * isinstance(error, pd.errors.ParserError)
        raise ValueError(f"Cannot read {source}: {str(error).strip().rstrip('.')}{hint}.") from None


class Table:
    """Stripped text cells, without empty rows. Columns are found whatever their case.

    Attributes
    ----------
    cells : (rows, columns)
    rows : (rows,)
        The rows' numbers in the file, for messages.
    notes
        What was skipped.
    """

    def __init__(self, source: Source, wanted: Collection[str], encoding: str = UTF8) -> None:
        self.name = "the table" if isinstance(source, pd.DataFrame) else str(source)
        grid = _read(source, wanted, encoding)
        self.delimiter, self.notes = grid.delimiter, listed(grid.note or None)
        cells = np.frompyfunc(_text, 1, 1)(grid.cells.to_numpy(object))
        filled = cells != ""
        cells = cells[:, filled.any(axis=0)]
        empty, repeated = ~filled[1:].any(axis=1), (cells[1:] == cells[:1]).all(axis=1)
        kept = ~empty & ~(repeated & (cells.shape[1] > 1))
        if not kept.any():
            raise ValueError(f"{self.name} has no rows of data.")
        if not kept.all():
            self.notes.append(
                f"Skipped {(~kept).sum():,} rows of {self.name} that are empty or headers."
            )
        last = np.flatnonzero(kept)[-1]
        if kept.sum() > 1 and _is_total(cells[1:][last]):
            kept[last] = False
            self.notes.append(f"Skipped the last row of {self.name}, which is a total.")
        self.header: list[str] = cells[0].tolist()
        self.cells: NDArray[Any] = cells[1:][kept]
        self.rows = grid.cells.index.to_numpy()[1:][kept]
        self._positions = defaultdict(list)
        for position, name in enumerate(self.header):
            self._positions[name_key(name)].append(position)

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

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.cells[:, self.position(name)]

    def frame(self, names: Names) -> pd.DataFrame:
        """These columns, under the names that were asked for."""
        return pd.DataFrame({name: self[name] for name in listed(names)}, dtype=object)

    def ids(self, name: str | None) -> NDArray[Any]:
        """The column `name`, or else one called "id", or else the numbers from 1."""
        if name is None and not self.has("id"):
            return np.arange(1, len(self.cells) + 1).astype(str).astype(object)
        ids = self["id" if name is None else name].copy()
        if (blank := ids == "").any():
            self.notes.append(f"The id is blank in the rows {examples(self.rows[blank])}.")
        if len(repeated := pd.unique(ids[pd.Index(ids).duplicated()])):
            self.notes.append(f"{len(repeated):,} ids are on several rows: {examples(repeated)}.")
        return ids
