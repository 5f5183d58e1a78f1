"""A user's formula and frame, as a design matrix."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pczoo.arguments import examples
from pczoo.arrays import Matrix
from pczoo.data.values import as_times, in_years

N_POINTS = 40


class Design(NamedTuple):
    """The rows that have no blank, with the columns that the formula uses, and their terms.

    Attributes
    ----------
    dates
        The columns that hold dates, which the formula is given in years.
    """

    frame: pd.DataFrame
    dates: list[str]
    spec: Any
    matrix: Matrix

    def _coded(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: in_years(frame[name]) for name in self.dates})

    def points(self, along: str, values: Sequence[Any] | None) -> pd.Series:
        """The values at which to draw a trend: the user's, the column's own, or an even grid."""
        if along not in self.frame:
            raise ValueError(f"along must be a column that the formula uses, but is {along!r}.")
        column = self.frame[along]
        if values is not None:
            points = pd.Series(list(values), name=along)
            return pd.to_datetime(points) if column.dtype.kind == "M" else points
        points = column.drop_duplicates().sort_values(ignore_index=True)
        categories = (
            f for f, (kind, _) in self.spec.encoder_state.items() if kind.name == "CATEGORICAL"
        )
        is_category = any(_uses(str(factor), along, self.frame) for factor in categories)
        if len(points) <= N_POINTS or is_category or column.dtype.kind not in "iufM":
            return points
        ends = points.iloc[0], points.iloc[-1]
        is_date = column.dtype.kind == "M"
        return pd.Series(
            pd.date_range(*ends, N_POINTS) if is_date else np.linspace(*ends, N_POINTS)
        )

    def mean_at(self, along: str, points: pd.Series) -> Matrix:
        """For each point, the terms' mean over all the rows, if each had that value of `along`."""
        from formulaic.errors import DataMismatchWarning

        column = self.frame[along]
        others = self.frame.assign(**{along: 0})
        kinds = others.groupby(list(others), sort=False, observed=True).ngroup()
        rows, sizes = self.frame[~kinds.duplicated()], np.bincount(kinds)
        if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "Ob":
            if len(unknown := points[~points.isin(column.unique())]):
                raise ValueError(
                    f"values has {examples(unknown)}, which no document has as its {along!r}."
                )
            points = points.astype(column.dtype)

        def mean(place: int) -> Matrix:
            own = rows.assign(**{along: points.array[[place] * len(rows)]})
            return np.average(self.spec.get_model_matrix(self._coded(own)), axis=0, weights=sizes)

        with warnings.catch_warnings(action="error", category=DataMismatchWarning):
            try:
                return np.array([mean(place) for place in range(len(points))])
            except DataMismatchWarning:
                raise ValueError(
                    f"values has a category of {along!r} that no document has."
                ) from None


def _uses(formula: str, name: str, frame: pd.DataFrame) -> bool:
    """Whether the formula names this column, and not merely a longer one or a function."""
    for longer in (other for other in frame if other != name and name in other):
        formula = formula.replace(longer, " ")
    return re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(])", formula) is not None


def design_of(formula: str, frame: pd.DataFrame) -> Design:
    """The design. A row with a blank in any column of the formula is left out first."""
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    if not isinstance(formula, str) or "~" in formula.strip().removeprefix("~"):
        raise ValueError("formula must be a right-hand side, such as 'treatment + bs(year, df=4)'.")
    formula, names = formula.strip().removeprefix("~"), list(frame)
    frame = frame[[name for name in names if _uses(formula, name, frame) or formula.strip() == "."]]
    times = {name: found for name in frame if (found := as_times(frame[name])) is not None}
    frame = frame.assign(**times).dropna()
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.remove_unused_categories()
    design = Design(
        frame, [name for name in times if f"{name}.dt" not in formula], None, np.empty(0)
    )
    try:
        terms = model_matrix(formula, design._coded(frame), context={})
    except FormulaicError as error:
        raise ValueError(f"Cannot use the formula {formula!r} on {names}: {error}") from None
    matrix = terms.to_numpy(np.float64)
    sizes = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    if len(matrix) <= matrix.shape[1] or np.linalg.matrix_rank(matrix / sizes) < matrix.shape[1]:
        raise ValueError(
            f"The formula's {matrix.shape[1]} terms cannot be told apart in {len(matrix)} "
            "documents. Drop one that is constant or repeats others, and check that numbers are "
            "not text."
        )
    return design._replace(frame=frame.loc[terms.index], spec=terms.model_spec, matrix=matrix)
