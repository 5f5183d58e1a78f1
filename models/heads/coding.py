"""Between the labels that users have, and the float matrix with NaN blanks that a program takes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from pczoo.arrays import Matrix, Objects, Vector
from pczoo.limits import MAX_CLASSES, check_size


@dataclass(frozen=True, eq=False)
class Coding:
    """What a head learned about the training labels. No compiled program depends on it.

    Attributes
    ----------
    names
        One for each column of `y`.
    classes
        In order. A label matrix has two, shared by its columns. Empty for numbers.
    mean, scale
        A user's value is mean + scale × the encoded one.
    marks
        Any other numbers that a head needs, such as the times that cut follow-up into intervals.
    horizon
        For survival, the time by which the chance of the event is reported.
    """

    names: tuple[str, ...] = ()
    classes: Objects = field(default_factory=lambda: np.empty(0))
    mean: Vector = field(default_factory=lambda: np.zeros(1))
    scale: Vector = field(default_factory=lambda: np.ones(1))
    marks: Vector = field(default_factory=lambda: np.empty(0))
    horizon: float = 0.0


def as_table(y: Any, n_docs: int) -> pd.DataFrame:
    """`y` with a row for each document. Columns that have no names are numbered."""
    if issparse(y):
        y = y.toarray()
    if getattr(getattr(y, "dtype", None), "names", None):  # a record array, as survival data are
        y = pd.DataFrame(y)
    if not isinstance(y, pd.DataFrame | pd.Series | pd.Categorical):
        # Left to itself, NumPy would turn the NaN in ["a", nan] into the class "nan".
        y = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if y.ndim not in (1, 2) or y.shape[1:] == (0,):
        raise ValueError(f"y must be a vector or a matrix of labels, but has shape {y.shape}.")
    if len(y) != n_docs:
        raise ValueError(
            f"X has {n_docs} documents but y has {len(y)} labels: their lengths are "
            "inconsistent. Give every document a label, with NaN for those that have none."
        )
    return pd.DataFrame(y).reset_index(drop=True)


def column_names(table: pd.DataFrame) -> tuple[str, ...]:
    """The names of the labels. Numbered columns become "label", or "label_0" and so on."""
    if not isinstance(table.columns, pd.RangeIndex):
        return tuple(map(str, table.columns))
    return ("label",) if table.shape[1] == 1 else tuple(f"label_{j}" for j in table.columns)


def as_numbers(table: pd.DataFrame) -> Matrix:
    """The labels as floats, with NaN for blanks."""
    try:
        values = np.where(table.isna(), np.nan, table.to_numpy()).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"This task needs numbers in y: {error}.") from None
    if np.isinf(values).any():
        raise ValueError("y contains infinity. Use NaN for a document that has no label.")
    return values


def find_classes(table: pd.DataFrame) -> Objects:
    """The distinct labels, in sorted order."""
    cells = table.to_numpy()
    known = cells[~pd.isna(cells)]
    try:
        classes = np.array(sorted(pd.unique(known)), None if known.dtype == object else known.dtype)
    except TypeError:
        raise ValueError("y mixes text and numbers. Write all its labels one way.") from None
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}. Include documents of another class."
        )
    return classes


def check_discrete(classes: Objects) -> None:
    """Refuse classes that are really measurements or identifiers."""
    floats = classes.dtype.kind in "fc"
    if floats and not (np.isfinite(classes) & (classes == classes.round())).all():
        raise ValueError(
            "Unknown label type: y is continuous or infinite. For real-valued labels, pass "
            "task='regression'."
        )
    remedy = "Is y an identifier? For real-valued labels, pass task='regression'."
    check_size("The number of classes", len(classes), MAX_CLASSES, remedy)


def class_numbers(table: pd.DataFrame, classes: Objects) -> Matrix:
    """Each label's position among `classes`, with NaN for blanks."""
    cells = table.to_numpy()
    blank = pd.isna(cells)
    position = {value: index for index, value in enumerate(classes.tolist())}
    found, values = pd.factorize(cells[~blank])
    if unknown := [value for value in values.tolist() if value not in position]:
        raise ValueError(
            f"y holds {unknown[0]!r}, which is not among the classes of training, "
            f"{classes[:20].tolist()}. Correct it, or leave it blank."
        )
    numbers = np.full(cells.shape, np.nan)
    numbers[~blank] = np.array([position[value] for value in values.tolist()])[found]
    return numbers
