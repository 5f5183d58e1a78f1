"""Covariates as centred numbers: a column for a quantity, and one for each category."""

import warnings
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pczoo.arguments import examples
from pczoo.arrays import Indices, Matrix, Vector
from pczoo.data.values import as_times, in_years
from pczoo.limits import FEWEST_ANONYMOUS, MAX_COVARIATE_CELLS, MAX_COVARIATES, check_size

CovariatesLike: TypeAlias = pd.DataFrame | pd.Series | ArrayLike | None
BLANK, RARE = "", "(rare)"
MANY = 20
"""This many groups, or values of a column, may each be one person."""
FAR = 3.0
"""A value is far outside if it passes training's reach by this many standard deviations."""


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


def _quantities(column: pd.Series, is_time: bool) -> Vector:
    """A column's numbers. Dates are in years, and durations in days."""
    times = as_times(column)
    if column.notna().any() and is_time != (times is not None):
        raise ValueError(
            f"The covariate {column.name!r} must be {'dates' if is_time else 'numbers'}, as in "
            f"training, but has {examples(column.dropna().unique(), 2)}."
        )
    if times is not None or column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1) if times is None else in_years(times)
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
    reach
        About how many standard deviations from the mean the training values went.
    is_time
        Whether the quantity is a date.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    mean: float | None = None
    scale: float | None = None
    reach: float = 5.0
    is_time: bool = False

    @classmethod
    def learn(cls, column: pd.Series, units: Indices) -> Self:
        """The coding of a training column. Numbers are quantities, unless they are a category.

        A category that few of the `units` have is not named, since it could identify them.
        """
        name, is_time = str(column.name), as_times(column) is not None
        if column.isna().all():
            raise ValueError(f"The covariate {name!r} is blank for every document. Drop it.")
        if is_time or column.dtype.kind == "m" or pd.api.types.is_numeric_dtype(column):
            values = _quantities(column, is_time)
            blank, mean = float(np.isnan(values).mean()), float(np.nanmean(values))
            levels, shares = ((BLANK,), (blank,)) if blank else ((), ())
            scale = float(np.nanstd(values))
            reach = float(np.ceil(np.nanmax(abs(values - mean)) / (scale or 1)))
            return cls(name, levels, shares, mean, scale, reach, is_time)

        found = spelled(column)
        numbers = pd.to_numeric(pd.Series(found.unique()), errors="coerce").notna()
        if numbers.sum() > 10 and not isinstance(column.dtype, pd.CategoricalDtype):
            raise ValueError(
                f"The covariate {name!r} holds many numbers as text, beside "
                f"{examples(found.unique()[~numbers]) or 'nothing else'}. Make it numbers, or a "
                "pandas category."
            )
        is_rare = pd.Series(units).groupby(found).transform("nunique") < FEWEST_ANONYMOUS
        if is_rare.all() and found.nunique() >= MANY:
            raise ValueError(
                f"Each value of the covariate {name!r} belongs to fewer than {FEWEST_ANONYMOUS} "
                "documents or groups, as a name or an id does. A saved model would give away their "
                "labels. Drop it, or pass it as groups= or batch=."
            )
        if (is_rare := is_rare & (found != BLANK)).any():
            warnings.warn(
                f"The covariate {name!r} has {found[is_rare].nunique():,} categories of fewer than "
                f"{FEWEST_ANONYMOUS} documents or groups. They are pooled, and their names are "
                "not kept.",
                stacklevel=2,
            )
        parts = found.mask(is_rare, RARE).value_counts(normalize=True).sort_index()
        return cls(name, tuple(parts.index), tuple(map(float, parts)))

    @property
    def columns(self) -> list[str]:
        """The names of the coded columns."""
        levels = [f"{self.name}[{level or 'blank'}]" for level in self.levels]
        return levels if self.mean is None else [self.name, *levels]

    def _standardised(self, values: Vector, mean: float) -> Vector:
        """In standard deviations. A column that was constant, but for rounding, has no effect."""
        rounding = 1e-12 * abs(mean)
        scale = self.scale if self.scale and self.scale > rounding else 0.0
        if (far := abs(values - mean) > (self.reach + FAR) * scale + rounding).any():
            warnings.warn(
                f"The covariate {self.name!r} has {far.sum():,} values far outside training's, "
                "such "
                f"as {values[far][0]:.6g} against a mean of {mean:.6g}. Are its units the same?",
                stacklevel=2,
            )
        return np.asarray(np.nan_to_num((values - mean) / (scale or np.inf)))

    def encode(self, column: pd.Series) -> Matrix:
        """The coded columns. A category that training lacked is a rare one, or else the average."""
        shares = np.array(self.shares)
        if self.mean is not None:
            values = _quantities(column, self.is_time)[:, None]
            standard = self._standardised(values, self.mean)
            return np.hstack([standard, np.isnan(values)[:, : len(shares)] - shares])
        found = spelled(column)
        which = pd.Index(self.levels).get_indexer(pd.Index(found))[:, None]
        unknown = set(found[which[:, 0] < 0]) - {BLANK}
        if (which < 0).all() and len(unknown) > 1 and set(self.levels) - {RARE, BLANK}:
            raise ValueError(
                f"The covariate {self.name!r} has {examples(sorted(unknown))}, but in training it "
                f"had {examples(self.levels)}. Write it the same way."
            )
        if RARE in self.levels:
            which[found.isin(unknown)] = self.levels.index(RARE)
        elif unknown:
            warnings.warn(
                f"The covariate {self.name!r} has {examples(sorted(unknown))}, which training "
                "did not. Those documents get the average of its categories.",
                stacklevel=2,
            )
        return np.where(which < 0, 0.0, (which == np.arange(len(shares))) - shares)


def learn_covariates(covariates: CovariatesLike, groups: Indices) -> tuple[Covariate, ...]:
    """The coding of each training column. Many groups are taken for people, and a few for sites."""
    if covariates is None:
        return ()
    units = groups if groups.max() + 1 >= MANY else np.arange(len(groups))
    frame = as_frame(covariates, len(groups))
    coding = tuple(Covariate.learn(column, units) for _, column in frame.items())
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
            ". Pass them as covariates=. In scikit-learn's searches, score with pczoo.scorer."
        )
    cells = n_docs * sum(len(covariate.columns) for covariate in coding)
    remedy = "Merge some categories, or take fewer documents at a time."
    check_size("Documents × coded covariates", cells, MAX_COVARIATE_CELLS, remedy)
    return np.hstack([covariate.encode(frame[covariate.name]) for covariate in coding])
