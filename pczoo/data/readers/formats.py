"""Each file format as a grid of cells."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from pczoo.data.readers.cells import Cells
from pczoo.data.readers.delimited import open_text, read_delimited
from pczoo.data.readers.grid import HEAD_ROWS, WIDE, Grid, as_text, check_cells, find_header
from pczoo.data.readers.matrices import SUFFIXES

UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula whose result the workbook does not hold."""


def _sheet_rows(sheet: Any, formulas: Any) -> Iterator[list[str]]:
    """A sheet's cells as a CSV file would have them. pandas would blank its errors."""
    from openpyxl.utils.escape import unescape

    def text(cell: Any, written: Any) -> str:
        if cell.value is None and cell.data_type == "n" and written.data_type == "f":
            return UNCALCULATED
        return unescape(str(as_text(cell.value)))

    for view in sheet, formulas:
        view.reset_dimensions()  # some programs state a size that leaves rows out
    for row, written in zip(sheet.rows, formulas.rows, strict=True):
        yield list(map(text, row, written))


def _padded(rows: list[list[str]]) -> list[list[str]]:
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def read_workbook(path: Path, wanted: Collection[str]) -> Grid:
    """The first sheet that has the most `wanted` columns."""
    from openpyxl import load_workbook

    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as values,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        headers = {}
        for sheet in values.worksheets:
            if (sheet.max_column or 0) > WIDE:
                check_cells(path, sheet.max_row * sheet.max_column)
            head = list(islice(_sheet_rows(sheet, formulas[sheet.title]), HEAD_ROWS))
            headers[sheet.title] = find_header(_padded(head), wanted)
        name = max(headers, key=lambda name: (headers[name].n_wanted, headers[name].full))
        rows = list(_sheet_rows(values[name], formulas[name]))[headers[name].row :]
    while rows and not any(rows[-1]):
        rows.pop()
    if not rows:
        raise ValueError("it has no rows")
    notes = (f"Read the sheet {name!r} of {len(headers)}.",) if len(headers) > 1 else ()
    numbers = headers[name].row + 1 + np.arange(len(rows))
    return Grid(
        Cells.of(np.array(_padded(rows), dtype=object)), numbers, laid_out=True, notes=notes
    )


def from_frame(frame: pd.DataFrame) -> Grid:
    """A table that has its header already. An index that has a name, or is text, is a column."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif pd.api.types.is_string_dtype(frame.index):
        frame = frame.reset_index(names="", allow_duplicates=True)
    cells = np.vstack([list(map(str, frame.columns)), frame.to_numpy(object)], dtype=object)
    orders = {
        str(name): [str(as_text(level)) for level in kind.categories]
        for name, kind in frame.dtypes.items()
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered
    }
    texts = Cells.of(np.frompyfunc(as_text, 1, 1)(cells))
    return Grid(texts, np.arange(len(cells)), laid_out=False, orders=orders)


def read_parquet(path: Path) -> Grid:
    """Parquet, whose integers stay integers even beside nulls."""
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    check_cells(path, metadata.num_rows * metadata.num_columns)
    return from_frame(pd.read_parquet(path, to_pandas_kwargs={"integer_object_nulls": True}))


def read_json(path: Path, encoding: str) -> Grid:
    """An array of objects, or one object a line. pandas would round long ids beside nulls."""
    with open_text(path, encoding) as file:
        text = file.read()
    if not text.lstrip().startswith("["):
        text = "[" + ",\n".join(line for line in text.split("\n") if line.strip()) + "]"
    records = json.loads(text)
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise ValueError(f"record {number} is not a JSON object")
    if len(records) == 1 and all(isinstance(value, dict | list) for value in records[0].values()):
        raise ValueError("it holds one object of columns. Save one object for each row")
    check_cells(path, len(records) * len(set().union(*records)))
    return from_frame(pd.DataFrame(records, dtype=object))


def read_grid(path: Path, wanted: Collection[str], encoding: str) -> Grid:
    """Read a file in the format that its name says."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, wanted)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json(path, encoding)
    if suffix == ".qza":
        with ZipFile(path) as archive:
            names = [
                name for name in archive.namelist() if re.fullmatch(r"[^/]+/data/.*\.tsv", name)
            ]
            if len(names) != 1:
                raise ValueError("it does not hold one table, as a taxonomy does")
            table = pd.read_csv(archive.open(names[0]), sep="\t", dtype=str, keep_default_na=False)
        return from_frame(table)
    if suffix in SUFFIXES:
        raise ValueError("it holds a matrix of counts. Read it with read_counts")
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise ValueError(f"pczoo does not read {suffix} files. Save it as .xlsx or .csv")
    return read_delimited(path, wanted, encoding)
