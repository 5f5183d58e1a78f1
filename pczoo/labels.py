"""Between the labels that users have, and the float matrix with NaN blanks that a head takes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import expit, softmax

from pczoo.limits import MAX_CLASSES, MAX_SHARE_CELLS, check_size
from pczoo.models.heads import Bernoulli, Categorical, Head, Normal

Kind = Literal["binary", "multiclass", "multilabel", "regression"]
HEADS: dict[Kind, type[Head]] = {
    "binary": Bernoulli,
    "multiclass": Categorical,
    "multilabel": Bernoulli,
    "regression": Normal,
}


def as_table(y: Any, n_docs: int) -> tuple[NDArray[Any], list[str] | None]:
    """`y` as a (documents, columns) array, and its column names if it has any."""
    names = None
    if isinstance(y, pd.DataFrame):
        names = list(map(str, y.columns))
    elif isinstance(y, pd.Series) and y.name is not None:
        names = [str(y.name)]
    if issparse(y):
        y = y.toarray()
    # Left to itself, NumPy would turn the NaN in ["a", nan] into the class "nan".
    table = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if table.ndim not in (1, 2) or table.shape[1:] == (0,):
        raise ValueError(f"y must be a vector or a matrix of labels, but has shape {table.shape}.")
    if len(table) != n_docs:
        raise ValueError(
            f"X has {n_docs} documents but y has {len(table)} labels: their lengths are "
            "inconsistent. Give every document a label, with NaN for those that have none."
        )
    return table.reshape(n_docs, -1), names


def _real(table: NDArray[Any]) -> NDArray[np.float64]:
    try:
        values = np.where(pd.isna(table), np.nan, table).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"task='regression' needs numbers in y: {error}.") from None
    if np.isinf(values).any():
        raise ValueError("y contains infinity. Use NaN for a document that has no label.")
    return values


def _classes(known: NDArray[Any]) -> NDArray[Any]:
    try:
        classes = np.array(sorted(pd.unique(known)), None if known.dtype == object else known.dtype)
    except TypeError:
        raise ValueError("y mixes text and numbers. Write all its labels one way.") from None
    if (
        classes.dtype.kind in "fc"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError(
            "Unknown label type: y is continuous or infinite. For real-valued labels, pass "
            "task='regression'."
        )
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}. Include documents of another class."
        )
    check_size("The number of classes", len(classes), MAX_CLASSES, "Is y real, or an identifier?")
    return classes


@dataclass(frozen=True, eq=False)
class Target:
    """What the labels of a fit looked like.

    Attributes
    ----------
    names : tuple of str
        One for each column of `y`.
    classes : array
        In sorted order. A label matrix has two, shared by its columns. Empty for regression.
    mean, scale : array
        The standardisation of real labels, and 0 and 1 for the others.
    """

    kind: Kind
    names: tuple[str, ...]
    classes: NDArray[Any]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def learn(cls, y: Any, n_docs: int, task: str) -> "Target | None":
        """Describe training labels, or return None if there are none at all."""
        if y is None:
            return None
        table, given = as_table(y, n_docs)
        blank = pd.isna(table)
        if blank.all():
            return None
        width = table.shape[1]
        names = tuple(given or (["label"] if width == 1 else [f"label_{j}" for j in range(width)]))
        if blank.all(axis=0).any():
            raise ValueError(
                f"The label {names[blank.all(axis=0).argmax()]!r} is blank for every document. "
                "Drop that column of y."
            )
        if task == "regression":
            values = _real(table)
            scale = np.nanstd(values, axis=0)
            varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
            mean = np.nanmean(values, axis=0)
            return cls("regression", names, np.empty(0), mean, np.where(varies, scale, 1.0))
        classes = _classes(table[~blank])
        if width > 1 and len(classes) > 2:
            raise ValueError(
                f"A matrix of labels must be binary, but y holds {classes[:6].tolist()}. Mark "
                "blanks with NaN, pass classes as one vector, or use task='regression'."
            )
        kind: Kind = "multilabel" if width > 1 else "multiclass" if len(classes) > 2 else "binary"
        n_outputs = len(classes) if kind == "multiclass" else width
        check_size("Documents × outputs", n_docs * n_outputs, MAX_SHARE_CELLS, "Merge classes.")
        return cls(kind, names, classes, np.zeros(n_outputs), np.ones(n_outputs))

    @property
    def head(self) -> Head:
        """The label head for this kind of label."""
        return HEADS[self.kind](len(self.mean))

    @property
    def outputs(self) -> list[str]:
        """A name for each row of ``coef_``."""
        return list(map(str, self.classes)) if self.kind == "multiclass" else list(self.names)

    def align(self, y: Any, n_docs: int) -> NDArray[Any]:
        """`y` as a table with the columns of training, matched by name where it has their names."""
        table, names = as_table(y, n_docs)
        if table.shape[1] != len(self.names):
            raise ValueError(
                f"y has {table.shape[1]} columns, but the model was fitted to {len(self.names)}: "
                f"{', '.join(self.names)}."
            )
        if names and len(set(names)) == len(names) and set(names) == set(self.names):
            return table[:, [names.index(name) for name in self.names]]
        return table

    def encode(self, y: Any, n_docs: int) -> NDArray[np.float64]:
        """Labels as (documents, outputs): 0 or 1, one-hot, or standardised, with NaN for blanks."""
        table = self.align(y, n_docs)
        if self.kind == "regression":
            return (_real(table) - self.mean) / self.scale
        blank = pd.isna(table)
        position = {value: index for index, value in enumerate(self.classes.tolist())}
        found, values = pd.factorize(table[~blank])
        if unknown := [value for value in values.tolist() if value not in position]:
            raise ValueError(
                f"y holds {unknown[0]!r}, which is not among the classes of training, "
                f"{self.classes[:20].tolist()}. Correct it, or leave it blank."
            )
        codes = np.full(table.shape, np.nan)
        codes[~blank] = np.array([position[value] for value in values.tolist()])[found]
        if self.kind == "multiclass":
            return np.where(blank, np.nan, codes == np.arange(len(self.classes)))
        return codes

    def unstandardise(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Encoded real labels, or their scores, in the user's units. Classes stay as they are."""
        return self.mean + self.scale * values

    def expectation(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """The mean of the encoded labels, given the head's scores."""
        if self.kind == "regression":
            return scores
        return np.asarray(softmax(scores, axis=-1) if self.kind == "multiclass" else expit(scores))

    def decode(self, scores: NDArray[np.float64]) -> NDArray[Any]:
        """The best prediction, as the user's own values."""
        if self.kind == "multiclass":
            return np.asarray(self.classes[scores.argmax(axis=1)])
        if self.kind == "regression":
            values = self.unstandardise(scores)
        else:
            values = self.classes[(scores > 0).astype(int)]
        return values[:, 0] if len(self.names) == 1 else values
