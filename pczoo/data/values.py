"""Columns of text that really hold numbers or dates."""

import datetime

import pandas as pd

DASHES = {"-", "–", "—"}
BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", ".", *DASHES}
YEAR_FIRST = r"\d{4}[-/]\d\d?([-/]\d\d?([ T].+)?)?"
YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}( .+)?"
WITH_MONTH = r"(?i)(\d\d?[ -][a-z]{3,9}|[a-z]{3,9} \d\d?),?[ -]\d{4}"
EPOCH, YEAR = pd.Timestamp("1970-01-01"), pd.Timedelta(days=365.2425)


def without_blanks(column: pd.Series) -> pd.Series:
    """The column, with NaN for each cell like "NA"."""
    return column.mask(column.astype(str).str.strip().str.casefold().isin(BLANKS))


def as_times(column: pd.Series) -> pd.Series | None:
    """The column as times in UTC, if it holds dates or text that is dates, and otherwise None."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind not in "MO" or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    column = column if column.dtype.kind == "M" else without_blanks(column)
    values = pd.Series(column.dropna().unique())
    text = values.astype(str).str.strip()

    def parsed(**how: bool) -> pd.Series:
        return pd.to_datetime(
            column, errors="coerce", utc=True, format="mixed", **how
        ).dt.tz_localize(None)

    if values.empty:
        return None
    if all(isinstance(value, datetime.date) for value in values) or any(
        text.str.fullmatch(pattern).all() for pattern in (YEAR_FIRST, WITH_MONTH)
    ):
        times = parsed()
    elif text.str.fullmatch(YEAR_LAST).all():
        first, second = text.str.extract(r"(\d+)\D(\d+)").astype(int).max() > 12
        if first == second:
            raise ValueError(
                f"In {column.name!r}, {values[0]!r} could have its day or its month first. Write "
                "dates like 2024-03-01."
            )
        times = parsed(dayfirst=bool(first))
    else:
        return None
    return times if times.count() == column.count() else None


def in_years(times: pd.Series) -> pd.Series:
    """Times as numbers, such as 2024.5 for the middle of that year."""
    return 1970 + (times - EPOCH) / YEAR
