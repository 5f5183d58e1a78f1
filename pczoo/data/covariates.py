"""Covariates as centred numbers: a column for a quantity, and one for each category."""

import warnings
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pczoo.arguments import examples
from pczoo.arrays import Matrix
from pczoo.limits import MAX_COVARIATES, check_size

CovariatesLike: TypeAlias = pd.DataFrame | pd.Series | ArrayLike | None
BLANK = ""


def as_frame(covariates: Any, n_docs: int) -> pd.DataFrame:
    """Covariates with a row for each document, in order, and distinct names."""
    frame = pd.DataFrame(covariates).reset_index(drop=True).rename(columns=str).infer_objects()
    if len(frame) != n_docs:
        raise ValueError(f"X has {n_docs} documents, but covariates has {len(frame)} rows.")
    if frame.columns.has_duplicates:
        raise ValueError(
            f"covariates repeats {examples(frame.columns[frame.columns.duplicated()])}."
        )
    return frame


def spelled(column: pd.Series) -> pd.Series:
    """Each value as text, whatever its case, spacing or numeric type."""

    def text(value: Any) -> str:
        whole = isinstance(value, float) and value.is_integer()
        return str(int(value) if whole else value).strip().casefold()

    values = column.astype(object)
    return values.map({value: text(value) for value in values.dropna().unique()}).fillna(BLANK)


def _quantities(column: pd.Series) -> Matrix:
    try:
        values = pd.to_numeric(column.replace(BLANK, None)).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The covariate {column.name!r} must be numbers: {error}.") from None
    if np.isinf(values).any():
        raise ValueError(f"The covariate {column.name!r} has an infinite value.")
    return np.asarray(values)


@dataclass(frozen=True)
class Covariate:
    """How one column is coded.

    Attributes
    ----------
    levels
        Its categories. A quantity has none, or only the blank, if training had blanks.
    shares
        How common each level was.
    mean, scale
        Of a quantity, and None for categories.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    mean: float | None = None
    scale: float | None = None

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        """The coding of a training column. Numbers are quantities, unless they are a category."""
        name = str(column.name)
        if column.isna().all():
            raise ValueError(f"The covariate {name!r} is blank for every document. Drop it.")
        if column.dtype.kind in "mM":
            raise ValueError(f"The covariate {name!r} holds dates. Write them as numbers of days.")
        if pd.api.types.is_numeric_dtype(column):
            values = _quantities(column)
            blank = float(np.isnan(values).mean())
            levels, shares = ((BLANK,), (blank,)) if blank else ((), ())
            return cls(name, levels, shares, float(np.nanmean(values)), float(np.nanstd(values)))
        found = spelled(column).value_counts(normalize=True).sort_index()
        numbers = pd.to_numeric(found.index.to_series(), errors="coerce").notna()
        if numbers.sum() > 10 and not isinstance(column.dtype, pd.CategoricalDtype):
            raise ValueError(
                f"The covariate {name!r} holds many numbers as text, beside "
                f"{examples(found.index[~numbers]) or 'nothing else'}. Make it numbers, or a "
                "pandas category."
            )
        return cls(name, tuple(found.index), tuple(map(float, found)))

    @property
    def columns(self) -> list[str]:
        """The names of the coded columns."""
        levels = [f"{self.name}[{level or 'blank'}]" for level in self.levels]
        return levels if self.mean is None else [self.name, *levels]

    def encode(self, column: pd.Series) -> Matrix:
        """The coded columns. A value that training never had is taken for the average."""
        shares = np.array(self.shares)
        if self.mean is not None:
            values = _quantities(column)[:, None]
            standard = np.nan_to_num((values - self.mean) / (self.scale or np.inf))
            return np.hstack([standard, np.isnan(values)[:, : len(shares)] - shares])
        found = spelled(column)
        which = pd.Index(self.levels).get_indexer(pd.Index(found))[:, None]
        unknown = set(found[which[:, 0] < 0]) - {BLANK}
        if unknown and (which < 0).all() and len(unknown) > 1:
            raise ValueError(
                f"The covariate {self.name!r} has {examples(sorted(unknown))}, but in training it "
                f"had {examples(self.levels)}. Write it the same way."
            )
        if unknown:
            warnings.warn(
                f"The covariate {self.name!r} has {examples(sorted(unknown))}, which training "
                "did not. Those documents get the average of its categories.",
                stacklevel=2,
            )
        return np.where(which < 0, 0.0, (which == np.arange(len(shares))) - shares)


def learn_covariates(covariates: CovariatesLike, n_docs: int) -> tuple[Covariate, ...]:
    """The coding of each training column."""
    if covariates is None:
        return ()
    coding = tuple(Covariate.learn(column) for _, column in as_frame(covariates, n_docs).items())
    width = sum(len(covariate.columns) for covariate in coding)
    check_size("The number of coded covariates", width, MAX_COVARIATES, "Is one an identifier?")
    return coding


def encode_covariates(
    coding: tuple[Covariate, ...], covariates: CovariatesLike, n_docs: int
) -> Matrix:
    """(documents, coded columns). Columns are matched by name, and any others are ignored."""
    if not coding:
        return np.empty((n_docs, 0))
    frame = pd.DataFrame() if covariates is None else as_frame(covariates, n_docs)
    if missing := [covariate.name for covariate in coding if covariate.name not in frame]:
        raise ValueError(
            f"This model was fitted with covariates, and cannot predict without {examples(missing)}"
            ". Pass them as covariates=."
        )
    return np.hstack([covariate.encode(frame[covariate.name]) for covariate in coding])
