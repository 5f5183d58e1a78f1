"""Class labels: one or more binary ones, or one class of several."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.special import expit, softmax
from sklearn.utils import ClassifierTags, Tags

from pczoo.arguments import examples
from pczoo.arrays import Matrix, Objects, Vector
from pczoo.inference.shapes import Labels, Scores, normalise
from pczoo.models.heads import metrics
from pczoo.models.heads.base import Forecast, Head
from pczoo.models.heads.coding import check_discrete, class_numbers, find_classes
from pczoo.models.heads.likelihood import SMOOTHING, smooth_hinge
from pczoo.models.heads.metrics import Metric
from pczoo.models.heads.predictors import class_columns, class_scores

MIN_PROBABILITY = 1e-15
MANY_NUMBERS = 20
"""More whole-number classes than this are more likely a quantity."""


class _Classes(Head):
    """What the two share. Encoded labels are 0 or 1, and their means are probabilities."""

    criteria: ClassVar[Mapping[str, bool]] = {
        "auc": True,
        "accuracy": True,
        "f1": True,
        "brier": False,
    }
    methods = frozenset({"decision_function", "predict_proba"})
    in_probabilities = True

    def fitted_to(self, table: pd.DataFrame) -> Head:
        """The head that suits the labels, whichever of the two this is."""
        classes, width = find_classes(table), table.shape[1]
        check_discrete(classes)
        if width > 1 and len(classes) > 2:
            raise ValueError(
                f"A matrix of labels must be binary, but y holds {classes[:6].tolist()}. Mark "
                "blanks with NaN, pass classes as one vector, or use task='regression'."
            )
        if len(classes) > MANY_NUMBERS and classes.dtype.kind in "iuf":
            warnings.warn(
                f"y has {len(classes):,} distinct whole numbers, and each becomes a class. If they "
                "are a quantity, pass task='regression', task='count' or task='ordinal'.",
                stacklevel=2,
            )
        kind = type(self)
        if len(classes) > 2 and not isinstance(self, Categorical):
            kind = Categorical
        elif width > 1 and not isinstance(self, Bernoulli):
            kind = Bernoulli
        head = self if kind is type(self) else kind(link=self.link, coding=self.coding)
        return head.recoded(
            len(classes) if isinstance(head, Categorical) else width, classes=classes
        )

    def outcomes(self, labels: Matrix) -> Matrix:
        return labels

    def metrics(self, labels: Matrix, forecast: Forecast) -> dict[str, Metric]:
        aucs = [metrics.auc(*pair) for pair in zip(labels.T, forecast.ranking.T, strict=True)]
        found = {
            "auc": metrics.mean_of(aucs),
            "average_precision": Metric(metrics.average_precision(labels, forecast.ranking)),
            "accuracy": metrics.accuracy(labels, forecast.point),
            "f1": metrics.f1(labels, forecast.point),
        }
        if forecast.mean is not None:
            found["brier"] = metrics.mean_square(labels, forecast.mean)
        if len(aucs) > 1:
            found |= {f"auc[{name}]": auc for name, auc in zip(self.outputs, aucs, strict=True)}
        return found

    def score(self, scores: Matrix, labels: Matrix, weights: Vector | float) -> float:
        return metrics.accuracy(labels, self.point(scores), weights).value

    @property
    def outcome_names(self) -> list[str]:
        return self.outputs

    @property
    def units(self) -> str:
        return "probability"

    @property
    def classes(self) -> Objects:
        return self.coding.classes

    def examples(self, n_docs: int) -> Matrix:
        return (np.arange(n_docs)[:, None] % 2).astype(np.float64)

    def tag(self, tags: Tags) -> None:
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(poor_score=True, multi_label=True)


class Bernoulli(_Classes):
    """One or more binary labels:  y ~ Bernoulli(sigmoid(scores)).

    Parameters
    ----------
    n_outputs : int
        The number of labels.
    """

    def distribution(self, scores: Scores) -> dist.Distribution:
        return dist.BernoulliLogits(scores)

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        # y log σ(s) + (1 − y) log σ(−s), with one logarithm. A guessed y lies between 0 and 1.
        towards = jnp.where(labels > 0.5, scores, -scores)
        return jax.nn.log_sigmoid(towards) - jnp.minimum(labels, 1 - labels) * towards

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        return smooth_hinge(1 - (2 * labels - 1) * scores)

    def encode_table(self, table: pd.DataFrame) -> Matrix:
        return class_numbers(table, self.coding.classes)

    def decode(self, labels: Matrix) -> Objects:
        values = self.coding.classes[labels.astype(int)]
        return values[:, 0] if self.n_outputs == 1 else values

    def impute(self, labels: Matrix, signal: Matrix) -> Matrix:
        return signal.clip(0, 1)

    def parts(self) -> list[tuple[Head, slice]]:
        return self.each_output()

    def mean(self, scores: Matrix) -> Matrix:
        return np.asarray(expit(scores))

    def point(self, scores: Matrix) -> Matrix:
        return (scores > 0).astype(np.float64)

    def probabilities(self, scores: Matrix) -> Matrix:
        """A column for each of the two classes, or for each label of a matrix."""
        return self.mean(np.hstack([-scores, scores]) if self.n_outputs == 1 else scores)

    def columns(self, scores: Matrix) -> dict[str, Objects]:
        names = self.coding.classes[1:] if self.n_outputs == 1 else self.outputs
        chances = zip(names, self.mean(scores).T, strict=True)
        return super().columns(scores) | {f"probability[{name}]": p for name, p in chances}

    def forecast_of(self, predictor: Any, X: Any, labels: Matrix) -> Forecast:
        point = self.encode(predictor.predict(X), len(labels))
        found, are_chances = class_scores(predictor, X)
        if found is None:
            return Forecast(point, point)
        positive = self.coding.classes[1:]
        if isinstance(found, list):  # a (documents, classes) array for each label
            pairs = zip(found, predictor.classes_, strict=True)
            found = np.hstack([class_columns(*pair, positive, 0.0) for pair in pairs])
        elif self.n_outputs == 1 and found.ndim == 2 and are_chances:
            found = class_columns(found, predictor.classes_, positive, 0.0)
        found = np.asarray(found, np.float64).reshape(labels.shape)
        if not are_chances:
            return Forecast(point, found)
        right = np.where(np.isnan(labels), 1.0, np.where(labels == 1, found, 1 - found))
        return Forecast(point, found, found, np.log(right.clip(MIN_PROBABILITY)).sum(axis=1))

    @property
    def classes(self) -> Objects:
        """For a label matrix, its column numbers.

        scikit-learn takes two column numbers for one binary label, so two columns have instead a
        row of classes each, as in its forests.
        """
        if self.n_outputs == 2:
            return np.tile(self.coding.classes, (2, 1))
        return self.coding.classes if self.n_outputs == 1 else np.arange(self.n_outputs)

    def describe(self, labels: Matrix) -> list[str]:
        negative, positive = map(str, self.coding.classes)
        return [
            f"{name}: {(column == 1).sum():,} are {positive!r}, the positive class, and "
            f"{(column == 0).sum():,} are {negative!r}"
            for name, column in zip(self.outputs, labels.T, strict=True)
        ]


class Categorical(_Classes):
    """One class of several, coded one-hot:  y ~ Categorical(softmax(scores)).

    Parameters
    ----------
    n_outputs : int
        The number of classes.
    """

    two_sided = False  # the words against a class are those for the others

    def distribution(self, scores: Scores) -> dist.Distribution:
        return dist.MultinomialLogits(scores, total_count=1)

    def pointwise_log_prob(self, scores: Scores, labels: Labels) -> Scores:
        return labels * jax.nn.log_softmax(scores)

    def pointwise_hinge(self, scores: Scores, labels: Labels) -> Scores:
        """Crammer and Singer's loss, with a soft maximum over the classes."""
        worst = SMOOTHING * jax.nn.logsumexp((1 - labels + scores) / SMOOTHING, -1, keepdims=True)
        return labels * (worst - scores)

    def encode_table(self, table: pd.DataFrame) -> Matrix:
        numbers = class_numbers(table, self.coding.classes)
        return np.where(np.isnan(numbers), np.nan, numbers == np.arange(self.n_outputs))

    def decode(self, labels: Matrix) -> Objects:
        return np.asarray(self.coding.classes[labels.argmax(axis=1)])

    def impute(self, labels: Matrix, signal: Matrix) -> Matrix:
        return np.asarray(normalise(signal.clip(1e-12, 1)))

    def mean(self, scores: Matrix) -> Matrix:
        return np.asarray(softmax(scores, axis=1))

    def point(self, scores: Matrix) -> Matrix:
        return (scores.argmax(axis=1)[:, None] == np.arange(self.n_outputs)).astype(np.float64)

    def probabilities(self, scores: Matrix) -> Matrix:
        """A column for each class."""
        return self.mean(scores)

    def columns(self, scores: Matrix) -> dict[str, Objects]:
        chances = zip(self.outputs, self.mean(scores).T, strict=True)
        return super().columns(scores) | {f"probability[{name}]": p for name, p in chances}

    def forecast(self, scores: Matrix, labels: Matrix) -> Forecast:
        """A logit means nothing without those of the other classes, so probabilities rank."""
        return super().forecast(scores, labels)._replace(ranking=self.mean(scores))

    def forecast_of(self, predictor: Any, X: Any, labels: Matrix) -> Forecast:
        point = self.encode(predictor.predict(X), len(labels))
        found, are_chances = class_scores(predictor, X)
        if found is None:
            return Forecast(point, point)
        missing = 0.0 if are_chances else -1e300
        found = class_columns(found, predictor.classes_, self.coding.classes, missing)
        if not are_chances:
            return Forecast(point, found)
        log_prob = np.nansum(labels * np.log(found.clip(MIN_PROBABILITY)), axis=1)
        return Forecast(point, found, found, log_prob)

    def metrics(self, labels: Matrix, forecast: Forecast) -> dict[str, Metric]:
        each = [metrics.f1(labels[:, [j]], forecast.point[:, [j]]) for j in range(self.n_outputs)]
        return super().metrics(labels, forecast) | {"f1": metrics.mean_of(each)}

    def centred(self, by_output: Matrix) -> Matrix:
        return np.asarray(by_output - by_output.mean(axis=0))

    @property
    def outputs(self) -> list[str]:
        return list(map(str, self.coding.classes))

    def describe(self, labels: Matrix) -> list[str]:
        sizes = np.nansum(labels, axis=0)
        return [
            f"{self.coding.names[0]}: {self.n_outputs} classes of {sizes.min():,.0f} to "
            f"{sizes.max():,.0f} documents: {examples(self.outputs, MANY_NUMBERS)}"
        ]
