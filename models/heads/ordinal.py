"""Ordered classes, such as stars or stages, by proportional odds:

    P(y > j) = sigmoid(score − c[j]),    with cut-points 0 = c[0] < c[1] < …

The encoded label is the class's position.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.special import expit
from sklearn.utils import ClassifierTags, Tags

from pczoo.arguments import examples
from pczoo.arrays import Matrix, Objects, Vector
from pczoo.inference.shapes import Labels, Params, Scalar, Scores, Tensor
from pczoo.limits import MAX_CLASSES, check_size
from pczoo.models.heads import metrics
from pczoo.models.heads.base import Forecast, Head
from pczoo.models.heads.classes import MIN_PROBABILITY
from pczoo.models.heads.coding import class_numbers, find_classes
from pczoo.models.heads.likelihood import smooth_hinge
from pczoo.models.heads.metrics import Metric
from pczoo.models.heads.predictors import class_columns

GAP_SCALE = 2.0
"""Of the normal prior on the logarithm of each gap between cut-points."""
FAR = 1e4
"""The cut-point beyond the first and the last class."""


@dataclass(frozen=True)
class Ordinal(Head):
    """One label whose classes have an order: ``task="ordinal"``.

    Numbers are in their own order. Text must come as an ordered pandas category.

    Parameters
    ----------
    n_classes : int
        A fit sets it from the labels.
    """

    n_classes: int = 3

    criteria: ClassVar[Mapping[str, bool]] = {"r2": True, "rmse": False, "accuracy": True}
    methods = frozenset({"decision_function", "predict_proba"})

    def initial_params(self) -> Params:
        return {"log_gaps": np.zeros(self.n_classes - 2)}

    def log_prior(self) -> Scalar:
        return -0.5 * jnp.sum((self.own("log_gaps") / GAP_SCALE) ** 2)

    def cut_points(self) -> Tensor:
        """c, of which there is one fewer than there are classes."""
        gaps = np.e ** self.own("log_gaps")
        return np.tri(self.n_classes - 1, self.n_classes - 2, -1, gaps.dtype) @ gaps

    def distribution(self, scores: Scores) -> dist.Distribution:
        return dist.OrderedLogistic(scores, self.cut_points())

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        """log[sigmoid(score − below) − sigmoid(score − above)], in a form that does not cancel."""
        edges = jnp.pad(self.cut_points(), 1, constant_values=(-FAR, FAR))
        below, above = edges[labels.astype(int)], edges[labels.astype(int) + 1]
        between = jax.nn.log_sigmoid(scores - below) + jax.nn.log_sigmoid(above - scores)
        return between + jnp.log(-jnp.expm1(below - above))

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        """A margin on the right side of every cut-point."""
        sides = jnp.where(labels > jnp.arange(self.n_classes - 1), 1.0, -1.0)
        return smooth_hinge(1 - sides * (scores - self.cut_points())).sum(-1, keepdims=True)

    def fitted_to(self, table: pd.DataFrame) -> Head:
        if table.shape[1] > 1:
            raise ValueError(f"task='ordinal' takes one label, but y has {table.shape[1]} columns.")
        classes, kind = find_classes(table), table.dtypes.iloc[0]
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            classes = np.array([name for name in kind.categories if name in classes])
        elif classes.dtype.kind not in "iufb":
            raise ValueError(
                f"The order of {examples(classes)} is not known. Write them as numbers or as an "
                "ordered pandas category, or give the command --levels."
            )
        check_size("The number of classes", len(classes), MAX_CLASSES, "Use task='regression'.")
        return replace(self, n_classes=len(classes)).recoded(1, classes=classes)

    def encode_table(self, table: pd.DataFrame) -> Matrix:
        return class_numbers(table, self.coding.classes)

    def decode(self, labels: Matrix) -> Objects:
        return np.asarray(self.coding.classes[labels[:, 0].astype(int)])

    @property
    def _values(self) -> Vector:
        """What each class is worth in a mean: itself if it is a number, or else its rank from 1."""
        classes = self.coding.classes
        values = classes if classes.dtype.kind in "iufb" else 1 + np.arange(len(classes))
        return values.astype(np.float64)

    def probabilities(self, scores: Matrix) -> Matrix:
        """A column for each of the sorted `classes`."""
        return self._by_level(scores)[:, np.argsort(self.coding.classes)]

    def decision(self, scores: Matrix) -> Matrix:
        """The score. Of two classes, scikit-learn takes it to favour the one that sorts last."""
        is_reversed = self.n_classes == 2 and self.coding.classes[0] > self.coding.classes[1]
        return -scores[:, 0] if is_reversed else scores[:, 0]

    def _by_level(self, scores: Matrix) -> Matrix:
        return np.diff(expit(self.cut_points() - scores), prepend=0, append=1)

    def mean(self, scores: Matrix) -> Matrix:
        return self._by_level(scores) @ self._values[:, None]

    def point(self, scores: Matrix) -> Matrix:
        return self._by_level(scores).argmax(axis=1, keepdims=True).astype(np.float64)

    def columns(self, scores: Matrix) -> dict[str, Objects]:
        chances = zip(self.coding.classes, self._by_level(scores).T, strict=True)
        return super().columns(scores) | {f"probability[{name}]": p for name, p in chances}

    def outcomes(self, labels: Matrix) -> Matrix:
        return np.where(np.isnan(labels), np.nan, self._values[np.nan_to_num(labels).astype(int)])

    def forecast_of(self, predictor: Any, X: Any, labels: Matrix) -> Forecast:
        predicted = np.asarray(predictor.predict(X)).reshape(-1, 1)
        if not hasattr(predictor, "classes_"):  # a regressor, whose class is the nearest one
            point = abs(predicted - self._values).argmin(axis=1, keepdims=True)
            return Forecast(point * 1.0, predicted, predicted)
        point = self.encode(predicted, len(labels))
        if not hasattr(predictor, "predict_proba"):
            return Forecast(point, point)
        chances = class_columns(
            predictor.predict_proba(X), predictor.classes_, self.coding.classes, 0.0
        )
        right = np.where(labels == np.arange(self.n_classes), chances, 1.0).clip(MIN_PROBABILITY)
        mean = chances @ self._values[:, None]
        return Forecast(point, mean, mean, np.log(right).sum(axis=1))

    def metrics(self, labels: Matrix, forecast: Forecast) -> dict[str, Metric]:
        truth = self.outcomes(labels)
        mean = self.outcomes(forecast.point) if forecast.mean is None else forecast.mean
        return {
            "accuracy": metrics.accuracy(labels, forecast.point),
            "r2": metrics.r_squared(truth, mean),
            "rmse": metrics.rmse(truth, mean),
        }

    def score(self, scores: Matrix, labels: Matrix, weights: Vector | float) -> float:
        return metrics.accuracy(labels, self.point(scores), weights).value

    @property
    def units(self) -> str:
        return "the mean class"

    @property
    def classes(self) -> Objects:
        return np.sort(self.coding.classes)

    def describe(self, labels: Matrix) -> list[str]:
        sizes = [f"{name} ({(labels == j).sum():,})" for j, name in enumerate(self.coding.classes)]
        return [f"{self.coding.names[0]}: {' < '.join(sizes)}"]

    def examples(self, n_docs: int) -> Matrix:
        return (np.arange(n_docs)[:, None] % 3).astype(np.float64)

    def tag(self, tags: Tags) -> None:
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(poor_score=True)
