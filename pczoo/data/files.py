"""Write files so that an interruption loses nothing, and users' text stays text."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    final = Path(path).resolve()
    if final.exists() and not final.is_file():  # a pipe or a device has nothing to lose
        with final.open("wb") as file:
            yield file
        return
    draft = final.with_name(f".{final.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def _inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{cell}" if risky and pd.isna(pd.to_numeric(cell, errors="coerce")) else cell


def csv_text(table: pd.DataFrame) -> str:
    """The table's columns as CSV that is safe to open in a spreadsheet."""
    return str(table.map(_inert).rename(columns=_inert).to_csv(index=False, lineterminator="\r\n"))


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write UTF-8, all or nothing."""
    with replacing(path) as file:
        file.write(text.encode())
