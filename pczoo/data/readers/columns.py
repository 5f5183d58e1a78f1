"""Tell the counts of a word from other numbers, such as ids, ages, years and totals.

A word is absent from some documents or grows with their length, and varies at least as much as
chance makes it. A column that does otherwise is doubtful. A name like "age" lowers the bar, but
never decides alone.
"""

import re

import numpy as np
import pandas as pd
from scipy.sparse import csc_array
from scipy.stats import chi2, spearmanr

from pczoo.arrays import Mask, Objects, Vector
from pczoo.data.readers.table import TOTAL

ID_WORDS = {
    *("id", "ids", "idx", "index", "key", "row", "rowid", "record", "serial", "number", "nr"),
    *("num", "mrn", "sample", "patient", "subject", "participant", "doc", "document", "visit"),
}
MEASURE_WORDS = {
    *("age", "year", "yr", "month", "day", "date", "time", "timestamp", "dob", "birth", "zip"),
    *("sex", "gender", "bmi", "weight", "height", "batch", "site"),
    *("days", "weeks", "months", "years", "hours", "minutes", "duration", "followup", "los"),
}
TRAIT_WORDS = {
    *("sex", "gender", "male", "female", "smoker", "smoking", "married", "pregnant", "is", "has"),
    *("outcome", "label", "target", "class", "status", "case", "control", "group", "arm", "event"),
    *(
        "treated",
        "treatment",
        "response",
        "responder",
        "died",
        "dead",
        "death",
        "deceased",
        "alive",
    ),
    *("sick", "disease", "diagnosis", "readmitted", "censored", "relapse", "survived", "y"),
}
SIZE_WORDS = {"total", "sum", "depth", "length", "size", "reads", "tokens", "words", "count"}
NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
MOST_PARTS = 4
"""Longer names are those of taxa or genes, whatever words they hold."""

ENOUGH_ROWS = 8
"""With fewer documents, a pattern in the values may well be chance."""
LARGE = 10
"""A median that few words reach in short documents."""
OUT_OF_SCALE = 4
STEADY = 0.7
"""The largest spread, relative to its mean, of a measurement or a uniform id."""
FEW = 0.2


def named_like(name: str, words: set[str]) -> bool:
    """Whether a short name holds one of `words`, as "patientID" and "age_years" do."""
    parts = [part.lower() for part in NAME_PARTS.findall(name)]
    return len(parts) <= MOST_PARTS and not words.isdisjoint(parts)


def is_row_number(cells: Objects) -> bool:
    """Whether the cells are distinct whole numbers with few gaps, in any order."""
    if len(cells) < 2 or len(pd.unique(cells)) < len(cells):
        return False
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    return bool((values % 1 == 0).all() and np.ptp(values) < 2 * len(values))


def column_of(values: csc_array, position: int | np.integer) -> Vector:
    """One column, with its zeros."""
    return np.asarray(values[:, [position]].toarray()[:, 0])


def without_nan(values: csc_array) -> csc_array:
    """The numbers, with zero for each cell that is none."""
    return csc_array((np.nan_to_num(values.data), values.indices, values.indptr), values.shape)


def row_totals(names: list[str], values: csc_array) -> Mask:
    """The columns that are, in every row, the sum of the others."""
    sums = values.sum(axis=1)
    totals = np.zeros(len(names), bool)
    for column in np.flatnonzero(np.isclose(2 * values.sum(axis=0), sums.sum(), rtol=1e-3)):
        name = names[column]
        called_so = bool(TOTAL.fullmatch(name.lower())) or named_like(name, SIZE_WORDS)
        no_accident = len(names) > 2 and len(sums) * len(names) >= 3 * ENOUGH_ROWS
        adds_up = sums.any() and np.allclose(2 * column_of(values, column), sums, rtol=1e-3)
        totals[column] = adds_up and (called_so or no_accident)
    return totals


def _follows(column: Vector, lengths: Vector) -> bool:
    """Whether a column plainly rises, or in a table of fixed depth falls, with the other counts."""
    if len(column) < ENOUGH_ROWS or not np.ptp(column) or not np.ptp(lengths):
        return False
    found = spearmanr(column, lengths)
    return bool(abs(found.statistic) > 0.3 and found.pvalue < 0.01)


def _serial(column: Vector, first: bool) -> bool:
    rising = first and bool((np.diff(column) > 0).all())
    return len(column) >= ENOUGH_ROWS and (rising or is_row_number(column))


def _steadier_than_chance(column: Vector) -> bool:
    """Large, and less variable than Poisson counts could be: a year, or a record number."""
    mean = column.mean()
    if mean < LARGE**2 or len(column) < 3:
        return False
    return bool(chi2.cdf(len(column) * column.var() / mean, len(column) - 1) < 1e-3)


def doubtful_columns(names: list[str], values: csc_array) -> Mask:
    """Which columns of numbers do not behave as counts."""
    n_rows = values.shape[0]
    present = (values > 0).sum(axis=0) / n_rows
    usual = present >= 0.5
    hints = ID_WORDS | MEASURE_WORDS | SIZE_WORDS
    hinted = usual & np.array([named_like(name, hints) for name in names])

    medians, doubtful = np.zeros(len(names)), np.zeros(len(names), bool)
    for j, column in zip(np.flatnonzero(usual), values[:, usual].toarray().T, strict=True):
        medians[j] = np.median(column)
        doubtful[j] = _serial(column, first=j == 0) or _steadier_than_chance(column)
    fractional = (values != values.floor()).sum(axis=0) > 0
    if fractional.mean() <= FEW:  # a measurement among whole counts
        doubtful |= fractional

    # The few largest columns must not vouch for each other.
    plain = ~doubtful & ~hinted
    ranked = np.sort(medians[plain])[::-1]
    scale = max(ranked[min(2, len(ranked) // 3)], 1) if len(ranked) else np.inf
    large = (medians >= LARGE) & (medians > OUT_OF_SCALE * scale)
    lengths = values @ plain.astype(float)
    for j in np.flatnonzero(~doubtful & (hinted | large)):
        column = column_of(values, j)
        others = lengths - column if plain[j] else lengths
        always = present[j] == 1 and n_rows >= ENOUGH_ROWS
        if hinted[j]:
            outweighs = others.any() and (column >= others).all()
            odd = always or medians[j] >= LARGE or medians[j] > OUT_OF_SCALE * scale
            doubtful[j] = odd and not _follows(column, others)
            doubtful[j] |= outweighs and (odd or named_like(names[j], SIZE_WORDS))
        else:
            steady = column.std() < STEADY * column.mean()
            doubtful[j] = always and steady and not _follows(column, others)
    return doubtful
