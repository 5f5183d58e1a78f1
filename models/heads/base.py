"""The protocol of a head, with defaults that suit any label that is a number."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from sklearn.utils import RegressorTags, Tags

from pczoo.arrays import Matrix, Objects, Vector
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.tiles import ladder
from pczoo.inference.tracing import Traced
from pczoo.limits import MAX_SHARE_CELLS, check_size
from pczoo.models.heads import metrics
from pczoo.models.heads.coding import Coding, as_numbers, as_table, column_names
from pczoo.models.heads.likelihood import Likelihood
from pczoo.models.heads.metrics import Metric

FEWEST_ROWS = 1024
"""Rows are padded to this, or a power of two above it, so that few shapes are compiled."""


class Forecast(NamedTuple):
    """A model's predictions, as metrics need them. A part that it cannot give is None.

    Attributes
    ----------
    point : (documents, columns)
        The best guess, encoded as the labels are.
    ranking : (documents, outcomes)
        What orders the documents.
    mean : (documents, outcomes)
        What it expects of `Head.outcomes`.
    log_prob : (documents,)
    """

    point: Matrix
    ranking: Matrix
    mean: Matrix | None = None
    log_prob: Vector | None = None


def padded_rows(values: Matrix, filler: float) -> Matrix:
    """`values`, with rows of `filler` below it."""
    padded = np.full((ladder(len(values), FEWEST_ROWS), values.shape[1]), filler, float)
    padded[: len(values)] = values
    return padded


@jax.jit(static_argnums=(0, 1))
def _log_prob(head: "Head", code: str, params: Any, scores: Any, labels: Any) -> Any:
    return replace(head, params=params).log_prob_of_scores(scores, labels)


@dataclass(frozen=True)
class Head(Likelihood):
    """A kind of label: its encoding, its likelihood, its predictions and its metrics.

    A new head needs only `distribution`. Its labels are then numbers, taken as they are, with one
    score for each column of `y`. It predicts the distribution's mean, and is scored by R² and
    RMSE. Override whichever of those does not suit. A head with settings is a frozen dataclass.

    Parameters
    ----------
    n_outputs : int
        The width of the scores. A fit sets it from the labels.

    Examples
    --------
    >>> import jax.numpy as jnp, numpyro.distributions as dist
    >>> class Poisson(Head):
    ...     def distribution(self, scores):
    ...         return dist.Poisson(jnp.exp(scores))
    >>> Poisson().learn([0, 3, 1], 3).predict(np.zeros((1, 1)))
    array([1.])
    """

    coding: Coding = field(default_factory=Coding, compare=False, repr=False, kw_only=True)

    criteria: ClassVar[Mapping[str, bool]] = {"r2": True, "rmse": False}
    """The metrics that can rank models, and whether higher is better. The first is the headline."""
    methods: ClassVar[frozenset[str]] = frozenset({"decision_function"})
    """The estimator's optional methods that this head serves."""
    two_sided: ClassVar[bool] = True
    """Whether low values of the `signal` deserve a starting topic, as well as high ones."""
    in_probabilities: ClassVar[bool] = False
    """Whether the `outcomes` are events, whose means lie between 0 and 1."""

    # Encoding

    def learn(self, y: Any, n_docs: int) -> "Head | None":
        """The head for these training labels, or None if all are blank."""
        if set(vars(self)) - {own.name for own in fields(self)}:
            raise ValueError(f"{type(self).__name__} has settings, so make it a frozen dataclass.")
        table = None if y is None else as_table(y, n_docs)
        if table is None or table.isna().all(axis=None):
            return None
        names = column_names(table)
        if (blank := table.isna().all().to_numpy()).any():
            raise ValueError(
                f"The label {names[blank.argmax()]!r} is blank for every document. Drop it from y."
            )
        head = replace(self, coding=Coding(names)).fitted_to(table)
        check_size("Documents × outputs", n_docs * head.n_outputs, MAX_SHARE_CELLS, "Use fewer.")
        return head.as_it_is_now()

    def as_it_is_now(self) -> Self:
        """This head, with the `code` of what its likelihood computes at present."""

        def log_joint(params: Any, scores: Any, labels: Any) -> Any:
            given = self.given(params)
            return given.log_prob_of_scores(scores, labels), given.log_prior()

        rows = np.zeros((2, self.n_outputs)), np.zeros((2, self.n_columns))
        return replace(self, code=Traced.of(log_joint, self.initial_params(), *rows).key)

    def fitted_to(self, table: pd.DataFrame) -> "Head":
        """Set `n_outputs` and `coding` from the training labels."""
        return replace(self, n_outputs=table.shape[1])

    def recoded(self, n_outputs: int, **coding: Any) -> Self:
        """This head with this many outputs, and these changes to its `coding`."""
        return replace(self, n_outputs=n_outputs, coding=replace(self.coding, **coding))

    def encode(self, y: Any, n_docs: int) -> Matrix:
        """Labels as programs take them. Columns are matched by name, where they have the names."""
        table, names = as_table(y, n_docs), self.coding.names
        if table.shape[1] != len(names):
            raise ValueError(
                f"y has {table.shape[1]} columns, but the model was fitted to {len(names)}: "
                f"{', '.join(names)}."
            )
        given = column_names(table)
        if len(set(given)) == len(given) and set(given) == set(names):
            table = table.iloc[:, [given.index(name) for name in names]]
        return self.encode_table(table)

    def without_unknown(self, y: Any, n_docs: int) -> tuple[Any, Objects]:
        """`y` with a blank for each class that training lacked, and the values that were blanked.

        If no label is of a known class, they are probably misspelled, and are left to be refused.
        """
        table, classes = as_table(y, n_docs), self.coding.classes.tolist()
        known = table.isin(classes)
        unknown = (table.notna() & ~known).to_numpy()
        if not (known.any(axis=None) and unknown.any()):
            return y, np.empty(0)
        return table.astype(object).where(known), table.to_numpy()[unknown]

    def encode_table(self, table: pd.DataFrame) -> Matrix:
        """Check the labels, and write them as floats with NaN for blanks."""
        labels = (as_numbers(table) - self.coding.mean) / self.coding.scale
        support = self.distribution(np.zeros((len(labels), self.n_outputs))).support
        if (outside := ~np.asarray(support(labels)) & ~np.isnan(labels)).any():
            value = table.to_numpy()[outside][0]
            raise ValueError(f"y holds {value}, which {type(self).__name__} cannot give.")
        return labels

    def decode(self, labels: Matrix) -> Objects:
        """Encoded labels with no blanks, as the user's own values."""
        values = self.coding.mean + self.coding.scale * labels
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def n_columns(self) -> int:
        """The width of the encoded labels."""
        return self.n_outputs

    def count(self, labels: Matrix) -> Vector:
        """How many labels each document has."""
        return np.asarray((~np.isnan(labels)).sum(axis=1) * len(self.coding.names) / self.n_columns)

    # Fitting

    def signal(self, labels: Matrix) -> Matrix:
        """Columns whose words are worth a starting topic, with NaN for blanks."""
        return labels

    def impute(self, labels: Matrix, signal: Matrix) -> Matrix:
        """Labels to fit a start's η to, given the `signal` with its blanks guessed."""
        return labels

    def parts(self) -> "list[tuple[Head, slice]]":
        """Independent heads, each with its columns of the labels, whose outputs make this one's."""
        return [(self, slice(None))]

    def each_output(self) -> "list[tuple[Head, slice]]":
        """The `parts` of a head with an output for each column, unless its own params tie them."""
        if self.initial_params():
            return Head.parts(self)
        return [(replace(self, n_outputs=1), slice(j, j + 1)) for j in range(self.n_outputs)]

    def measure(self, scores: Matrix, labels: Matrix) -> dict[str, Vector]:
        """What predictions need and training does not, such as the noise. It joins `params`."""
        return {}

    # Predicting

    def mean(self, scores: Matrix) -> Matrix:
        """The expectation of `outcomes`."""
        with on_host(float64=True):
            return self.outcomes(np.asarray(self.distribution(scores).mean))

    def point(self, scores: Matrix) -> Matrix:
        """The best guess at the encoded labels."""
        return (self.mean(scores) - self.coding.mean) / self.coding.scale

    def predict(self, scores: Matrix) -> Objects:
        """The best guess, as the user's own values."""
        return self.decode(self.point(scores))

    def decision(self, scores: Matrix) -> Matrix:
        """What the estimator's `decision_function` gives."""
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def draw(self, scores: Matrix, seed: int) -> Matrix:
        """Encoded labels drawn at these scores."""
        return np.asarray(self.distribution(scores).sample(jax.random.key(seed)), np.float64)

    def reported_log_prob(self, scores: Matrix, labels: Matrix) -> Vector:
        """log p(y | scores) of each document, with densities in the user's own units."""
        return self.encoded_log_prob(scores, labels)

    def encoded_log_prob(self, scores: Matrix, labels: Matrix) -> Vector:
        """The same, with densities in the units of the encoded labels, as an objective has them."""
        rows = padded_rows(scores, 0), padded_rows(labels, np.nan)
        with on_host(float64=True):
            values = _log_prob(replace(self, link="linear"), self.code, self.params, *rows)
        return np.asarray(values)[: len(scores)]

    def columns(self, scores: Matrix) -> dict[str, Objects]:
        """The predictions as named columns, for a file."""
        values = self.predict(scores).reshape(len(scores), -1)
        if values.shape[1] == 1:
            return {"prediction": values[:, 0]}
        return {f"prediction[{n}]": v for n, v in zip(self.coding.names, values.T, strict=True)}

    # Scoring

    def outcomes(self, labels: Matrix) -> Matrix:
        """What is worth averaging over documents, in the user's units: see `outcome_names`."""
        return self.coding.mean + self.coding.scale * labels

    def weighted_outcomes(self, labels: Matrix, weights: Vector) -> Matrix:
        """The `outcomes`, for a mean that has these weights. Only censoring makes them differ."""
        return self.outcomes(labels)

    def forecast(self, scores: Matrix, labels: Matrix) -> Forecast:
        """The predictions of a model that has these scores."""
        log_prob = self.reported_log_prob(scores, labels)
        return Forecast(self.point(scores), scores, self.mean(scores), log_prob)

    def forecast_of(self, predictor: Any, X: Any, labels: Matrix) -> Forecast:
        """The same from any fitted scikit-learn predictor, as far as its methods allow."""
        means = np.asarray(predictor.predict(X), np.float64).reshape(len(labels), -1)
        return Forecast((means - self.coding.mean) / self.coding.scale, means, means)

    def metrics(self, labels: Matrix, forecast: Forecast) -> dict[str, Metric]:
        """Scores by name, beside the label NLL that every head has."""
        truth, guess = self.outcomes(labels), self.outcomes(forecast.point)
        return {"r2": metrics.r_squared(truth, guess), "rmse": metrics.rmse(truth, guess)}

    def score(self, scores: Matrix, labels: Matrix, weights: Vector | float) -> float:
        """What the estimator's `score` gives."""
        return metrics.r_squared(self.outcomes(labels), self.mean(scores), weights).value

    # Describing

    def centred(self, by_output: Matrix) -> Matrix:
        """Rows for the outputs, without any part common to all that changes no prediction."""
        return by_output

    def contrasts(self, coef: Matrix, prevalence: Vector) -> Matrix:
        """η without any part that changes no prediction, as one added to every share would not."""
        coef = self.centred(coef)
        return coef - (coef @ prevalence)[:, None] if self.link == "linear" else coef

    @property
    def outputs(self) -> list[str]:
        """A name for each score, and so for each row of ``coef_``."""
        names = self.coding.names
        if len(names) == self.n_outputs:
            return list(names)
        return [f"score_{j}" for j in range(self.n_outputs)]

    @property
    def outcome_names(self) -> list[str]:
        """A name for each column of `outcomes`."""
        return list(self.coding.names)

    @property
    def units(self) -> str:
        """What `outcomes` and `mean` are measured in."""
        return "the label's own units"

    @property
    def classes(self) -> Objects:
        """The estimator's ``classes_``."""
        raise AttributeError("Only a model fitted to class labels has classes_.")

    def describe(self, labels: Matrix) -> list[str]:
        """A line for each label, which says what these documents have."""
        return [
            f"{name}: {np.isfinite(column).sum():,} values, with a mean of {np.nanmean(column):.4g}"
            for name, column in zip(self.outcome_names, self.outcomes(labels).T, strict=True)
            if np.isfinite(column).any()
        ]

    def examples(self, n_docs: int) -> Matrix:
        """Labels of this kind, as a user would give them, for `check_model`."""
        scores = np.linspace(-1, 1, n_docs)[:, None] * (-1) ** np.arange(n_docs)[:, None]
        return self.draw(scores, seed=0).astype(np.float64, copy=True)

    def tag(self, tags: Tags) -> None:
        """Tell scikit-learn the kind of estimator. Its test data are not mixtures of counts."""
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags(poor_score=True)
