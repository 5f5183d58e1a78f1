"""Each file format as a grid of cells, whose first row is the header."""

import csv
import gzip
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from unicodedata import normalize

import pandas as pd

from pczoo.limits import MAX_DENSE_CELLS, check_size

DELIMITERS = ",;\t|"
HEAD_ROWS = 30
"""How far down a header may be."""
MAX_CELL_LENGTH = 2**31 - 1


class Grid(NamedTuple):
    """Cells as the file has them, indexed by row number. `delimiter` is empty if there is none."""

    cells: pd.DataFrame
    delimiter: str = ""
    note: str = ""


def name_key(name: Any) -> str:
    """A column's name without the differences that people do not see as differences."""
    return " ".join(normalize("NFKC", str(name)).replace("_", " ").casefold().split())


def _find_header(rows: Sequence[Sequence[Any]], wanted: Collection[str]) -> tuple[Any, int]:
    """The row that holds the most `wanted` names, or else the first full one; and its merit."""
    keys = set(map(name_key, wanted))
    best: tuple[Any, int] = ((-1,), 0)
    for index, row in enumerate(rows):
        names = [name_key(cell) for cell in row if pd.notna(cell) and str(cell).strip()]
        widths = [len(later) for later in rows[index + 1 :] if later]
        full = len(names) > max(1, len(row) / 2) and (not widths or len(row) in widths)
        merit = (len(keys.intersection(names)), full, bool(names), -index, len(names))
        best = max(best, (merit, index))
    return best


def _check_cells(path: Path, n_cells: int) -> None:
    remedy = "Save the counts as a long table of events, or in the folder format."
    check_size(f"The number of cells in {path} (at least)", n_cells, MAX_DENSE_CELLS, remedy)


def _open(path: Path, encoding: str) -> TextIO:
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


def read_delimited(path: Path, wanted: Collection[str], encoding: str) -> Grid:
    """CSV or TSV, with any of the usual delimiters."""
    with _long_cells(), _open(path, encoding) as file:
        head = list(islice(file, HEAD_ROWS))
        samples = {sep: list(csv.reader(head, delimiter=sep)) for sep in DELIMITERS}
        delimiter = max(DELIMITERS, key=lambda sep: _find_header(samples[sep], wanted)[0])
        first = _find_header(samples[delimiter], wanted)[1]
        file.seek(0)
        n_cells = 0
        while block := file.read(2**24):
            n_cells += block.count(delimiter)
            if len(samples[delimiter][first]) > 100:  # else the delimiters may be in prose
                _check_cells(path, n_cells)
        file.seek(0)
        title = csv.reader(head, delimiter=delimiter)
        list(islice(title, first))  # pandas skips lines, and a quoted title may have several
        # Only this engine refuses a stray quote. The others let it swallow the rows that follow.
        cells = pd.read_csv(
            file,
            sep=delimiter,
            engine="python",
            header=None,
            skiprows=title.line_num,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    cells.index += first + 1
    for row, values in cells[cells.iloc[:, -1].isna()].iterrows():
        if "".join(values.dropna()).strip():
            raise ValueError(
                f"row {row} has {values.count()} cells, but the header has {len(values)}. Quote "
                "text that holds line breaks, and remove notes below the table"
            )
    return Grid(cells, delimiter)


def read_workbook(path: Path, wanted: Collection[str]) -> Grid:
    """The first sheet that has the most `wanted` columns."""
    with pd.ExcelFile(path, engine="openpyxl") as book:
        for sheet in book.book.worksheets:
            if (sheet.max_column or 0) > 100:
                _check_cells(path, sheet.max_row * sheet.max_column)
        how: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
        heads = pd.read_excel(book, None, nrows=HEAD_ROWS, **how)
        found = {name: _find_header(head.values.tolist(), wanted) for name, head in heads.items()}
        name = max(found, key=lambda name: found[name][0][:2])
        cells = pd.read_excel(book, name, **how).iloc[found[name][1] :]
    cells.index += 1
    return Grid(cells, note=f"Read the sheet {name!r} of {len(found)}." * (len(found) > 1))


def from_frame(frame: pd.DataFrame) -> Grid:
    """A table that has its header already."""
    frame = frame.reset_index() if any(frame.index.names) else frame
    return Grid(pd.DataFrame([frame.columns, *frame.to_numpy(object)], dtype=object))


def read_parquet(path: Path) -> Grid:
    """Parquet, whose integers stay integers even beside nulls."""
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    _check_cells(path, metadata.num_rows * metadata.num_columns)
    return from_frame(pd.read_parquet(path, dtype_backend="pyarrow"))


def read_json_lines(path: Path, encoding: str) -> Grid:
    """One object a line. pandas' own reader would round long ids that stand beside nulls."""
    records = []
    with _open(path, encoding) as file:
        for number, line in enumerate(file, start=1):
            try:
                records += [{**json.loads(line)}] if line.strip() else []
            except (ValueError, TypeError):
                raise ValueError(f"line {number} is not one JSON object") from None
    _check_cells(path, len(records) * len(set().union(*records)))
    return from_frame(pd.DataFrame(records, dtype=object))


def read_grid(path: Path, wanted: Collection[str], encoding: str) -> Grid:
    """Read a file in the format that its name says."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, wanted)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(path, encoding)
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise ValueError(f"pczoo does not read {suffix} files. Save it as .xlsx or .csv")
    return read_delimited(path, wanted, encoding)
