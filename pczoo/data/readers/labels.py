"""Labels and covariates, as people type them."""

from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from pczoo.arguments import examples
from pczoo.arrays import Objects
from pczoo.data.covariates import spelled
from pczoo.data.readers.grid import name_key
from pczoo.data.readers.table import Names, Table, listed
from pczoo.data.values import BLANKS, DASHES

TRUTHS = [("0", "1"), ("no", "yes"), ("false", "true"), ("n", "y")]
TRUTH = {word: value for pair in TRUTHS for value, word in enumerate(pair)}
CODE = r"0\d.*|\d{16,}"
"""Digits that a number would lose: a leading zero, or more than a float can hold."""
AS_TYPED = "To keep them, pass labels_as_typed=True."


class Beside(NamedTuple):
    """The columns that are wanted beside the counts, and how to read them."""

    labels: list[str]
    keep: list[str]
    covariates: list[str]
    decimal: str | None
    as_typed: bool

    @classmethod
    def of(
        cls, labels: Names, keep: Names, covariates: Names, decimal: str | None, as_typed: bool
    ) -> "Beside":
        """From a reader's arguments."""
        beside = cls(listed(labels), listed(keep), listed(covariates), decimal, as_typed)
        if both := set(map(name_key, beside.labels)) & set(map(name_key, beside.covariates)):
            raise ValueError(f"{examples(both)} cannot be both a label and a covariate.")
        return beside

    @property
    def names(self) -> list[str]:
        """All the columns."""
        return [*self.labels, *self.keep, *self.covariates]

    def read(self, table: Table) -> dict[str, Any]:
        """A corpus's `labels`, `metadata` and `covariates`. Values are classes or numbers."""
        in_matrix, plain = len(self.labels) > 1, self._replace(as_typed=False)
        labels = {name: _values(table, name, self, in_matrix) for name in self.labels}
        covariates = {name: _values(table, name, plain, False) for name in self.covariates}
        return {
            "labels": _in_order(table, pd.DataFrame(labels, dtype=object)) if labels else None,
            "metadata": table.frame(self.keep),
            "covariates": pd.DataFrame(covariates, dtype=object).infer_objects()
            if covariates
            else None,
        }


def _in_order(table: Table, labels: pd.DataFrame) -> pd.DataFrame:
    """The labels, as ordered categories where the file has them so."""
    for name in labels:
        if order := table.orders.get(table.header[table.position(name)]):
            labels[name] = with_levels(labels[name], order)
    return labels


def with_levels(column: pd.Series, levels: list[str]) -> pd.Series:
    """The column as an ordered category. The levels are matched however they are spelled."""
    places = pd.Index(spelled(pd.Series(levels))).unique().get_indexer(pd.Index(spelled(column)))
    if len(unknown := column[(places < 0) & column.notna()].unique()):
        raise ValueError(f"{column.name!r} holds {examples(unknown)}, which the levels lack.")
    ordered = column[places >= 0].iloc[np.argsort(places[places >= 0], kind="stable")].unique()
    return column.astype(pd.CategoricalDtype(list(ordered), ordered=True))


def _merge_spellings(cells: pd.Series, keys: pd.Series) -> pd.Series:
    """Each class in its commonest spelling, unless case is all that tells the classes apart."""
    if keys.nunique() == 1:
        return cells
    return keys.map(cells.groupby(keys).agg(lambda spellings: spellings.mode().iloc[0]))


def _values(table: Table, name: str, style: Beside, in_matrix: bool) -> Objects:
    cells = pd.Series(table.codes(name) if style.as_typed else table[name], dtype=object)
    if style.as_typed:
        return np.asarray(cells.where(cells != "", None))
    keys = cells.map(
        {cell: " ".join(normalize("NFKC", cell).casefold().split()) for cell in cells.unique()}
    )
    hint = f" {AS_TYPED}" if name in style.labels else ""
    has_plus = any(key and not key.strip("+") for key in keys.unique())
    blank = keys.isin(BLANKS - DASHES if has_plus else BLANKS).to_numpy()
    if marks := sorted(set(cells[blank]) - {""}):
        table.notes.append(f"In {name!r}, read {examples(marks)} as blank.{hint}")
    cells, keys = cells[~blank], keys[~blank]
    values = table.numbers(cells.to_numpy(), style.decimal)
    if (spellings := set(keys.unique())) <= set(TRUTH):
        one_way = any(spellings <= set(pair) for pair in TRUTHS[1:])
        found = keys if one_way and not in_matrix else keys.map(TRUTH)
    else:
        if np.isnan(values).any() or cells.drop_duplicates().str.fullmatch(CODE).any():
            found = _merge_spellings(cells, keys)
        else:
            whole = (values % 1 == 0).all() and abs(values).max() < 2**63
            found = pd.Series(values.astype(np.int64) if whole else values, cells.index)
        if found.nunique() < cells.nunique():
            merged = cells[cells.groupby(found).transform("nunique") > 1].unique()
            table.notes.append(f"In {name!r}, merged the spellings {examples(merged)}.{hint}")
    labels = np.full(len(blank), None, dtype=object)
    labels[~blank] = found.tolist()
    return labels
