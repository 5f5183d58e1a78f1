"""Numbers and labels, as people type them."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pczoo.corpus import examples
from pczoo.readers.table import Names, Table, listed

BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "-", "–", "—", "."}
SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
TRUTHS = [("0", "1"), ("no", "yes"), ("false", "true"), ("n", "y")]
TRUTH = {word: value for pair in TRUTHS for value, word in enumerate(pair)}


def _number(cell: str, decimal: str) -> float:
    group = ",.".replace(decimal, "") + "' ’"
    cell = normalize("NFKC", cell).replace("−", "-")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)"
    if not re.fullmatch(rf"[+-]?({whole}[{decimal}]?|{whole}?[{decimal}]\d+)([eE][+-]?\d+)?", cell):
        return np.nan
    return float(re.sub(f"[{group}]", "", cell).replace(decimal, "."))


def numbers(table: Table, cells: NDArray[Any], decimal: str | None) -> NDArray[np.float64]:
    """Cells as numbers, with NaN for those that are none. One decimal mark holds for them all."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but is {decimal!r}.")
    codes, distinct = pd.factorize(cells.ravel())
    point, comma = (np.array([_number(cell, mark) for cell in distinct]) for mark in ".,")
    if decimal is None:
        misses = np.isnan(point).sum(), np.isnan(comma).sum()
        decimal = "," if misses[1] < misses[0] else "."
        # 1.234 is a fraction, except where semicolons hint at decimal commas. 1,234 may be either.
        doubtful = [
            cell
            for cell in distinct[abs(point - comma) > 0]
            if "," in cell or table.delimiter == ";"
        ]
        if doubtful and misses[0] == misses[1]:
            raise ValueError(
                f"In {table.name}, {doubtful[0]!r} could have a decimal mark or a thousands mark. "
                "Say whether decimals follow '.' or ',' (the option is called decimal)."
            )
    return np.asarray((comma if decimal == "," else point)[codes].reshape(cells.shape))


def check_counts(table: Table, positions: list[int], values: NDArray[np.float64]) -> None:
    """Refuse any cell of these columns that is neither empty nor a count, given their `numbers`."""
    cells = table.cells[:, positions]
    bad = ~(np.isfinite(values) & (values >= 0)) & (cells != "")
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"{table.name}, row {table.rows[row]}, column {table.header[positions[column]]!r}: "
            f"{cells[row, column][:40]!r} is not a count. Correct it or, if the column holds "
            "text, labels or ids, name it as such."
        )


def _label(table: Table, name: str, decimal: str | None, in_matrix: bool) -> NDArray[Any]:
    cells = pd.Series(table[name], dtype=object)
    keys = cells.map(
        {cell: " ".join(normalize("NFKC", cell).casefold().split()) for cell in set(cells)}
    )
    blank = keys.isin(BLANKS).to_numpy()
    if marks := sorted(set(cells[blank]) - {""}):
        table.notes.append(f"In {name!r}, read {examples(marks)} as no label.")
    if (broken := keys.isin(SPREADSHEET_ERRORS).to_numpy()).any():
        raise ValueError(
            f"{table.name}, row {table.rows[broken.argmax()]}: the label {name!r} is "
            f"{cells[broken.argmax()]}. Correct the formula, or leave the cell empty."
        )
    cells, keys = cells[~blank], keys[~blank]
    values = numbers(table, cells.to_numpy(), decimal)
    if set(keys) <= set(TRUTH):
        one_way = any(set(keys) <= set(pair) for pair in TRUTHS[1:])
        found = keys if one_way and not in_matrix else keys.map(TRUTH)
    elif not np.isnan(values).any() and not cells.str.match(r"0\d").any():  # 0389 is a code
        found = pd.Series(values.astype(np.int64) if (values % 1 == 0).all() else values)
    else:
        commonest = cells.groupby(keys).agg(lambda spellings: spellings.mode().iloc[0])
        found = keys.map(commonest)
        if (found != cells).any():
            merged = examples(pd.unique(cells[found != cells]))
            table.notes.append(f"In {name!r}, merged {merged} with their commoner spellings.")
    labels = np.full(len(blank), None, dtype=object)
    labels[~blank] = found.tolist()
    return labels


def labels_in(table: Table, names: Names, decimal: str | None) -> pd.DataFrame | None:
    """These columns as classes or numbers, with None for blanks."""
    names = listed(names)
    columns = {name: _label(table, name, decimal, len(names) > 1) for name in names}
    return pd.DataFrame(columns, dtype=object) if names else None
