"""The methods that topic models and linear baselines share: all come from scores and a head."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from pczoo.answers.prediction import Prediction
from pczoo.arrays import Matrix, Objects
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, labels_of
from pczoo.estimator.schema import Schema
from pczoo.models import Head, Ordinal
from pczoo.models.heads import TASKS


def head_serves(method: str) -> Callable[["Predicts"], bool]:
    """A test of whether a model's head has this method."""
    return lambda model: method in model._head().methods


class Predicts:
    """A mixin for an estimator that has a `Schema`, and gives a `Prediction`."""

    task: str
    head: Head | None
    schema_: Schema

    def _prediction(self, X: CountsLike, covariates: CovariatesLike) -> Prediction:
        raise NotImplementedError

    def _batched(self, X: CountsLike, batch: GroupsLike) -> CountsLike:
        return self.schema_.batched(X, batch) if hasattr(self, "schema_") else X

    def _head(self) -> Head:
        """The fitted head, or before a fit the one that the settings name."""
        if hasattr(self, "schema_") and self.schema_.has_labels:
            return self.schema_.head
        named = TASKS.get(str(self.task), TASKS["classification"])
        return self.head if isinstance(self.head, Head) else named

    def _keep_schema(self, schema: Schema) -> None:
        self.schema_, self.n_features_in_ = schema, schema.columns.size
        self.vocabulary_ = schema.columns.names
        vars(self).pop("feature_names_in_", None)
        if schema.columns.from_frame:
            self.feature_names_in_ = schema.columns.names

    def predict(
        self, X: CountsLike, covariates: CovariatesLike = None, *, batch: GroupsLike = None
    ) -> Objects:
        """The likeliest class, the mean of a number or, for survival, a risk: higher is sooner.

        Parameters
        ----------
        X : (documents, words) or Corpus
        covariates : DataFrame, optional
            Needed if the model was fitted with them.
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        (documents,), or (documents, labels) for several labels
        """
        X = self._batched(X, batch)
        return self._prediction(X, covariates).by_head(lambda head, scores: head.predict(scores))

    def _probabilities(self, X: CountsLike, covariates: CovariatesLike) -> Matrix:
        return self._prediction(X, covariates).by_head(lambda head, s: head.probabilities(s))

    @available_if(head_serves("decision_function"))
    def decision_function(
        self, X: CountsLike, covariates: CovariatesLike = None, *, batch: GroupsLike = None
    ) -> Matrix:
        """The calibrated scores behind the predictions, such as logits.

        Parameters
        ----------
        X : (documents, words) or Corpus
        covariates : DataFrame, optional
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        (documents,), or (documents, outputs) for several outputs
        """
        X = self._batched(X, batch)
        prediction = self._prediction(X, covariates)
        return prediction.heads[-1].decision(prediction.scores)

    @available_if(head_serves("predict_survival"))
    def predict_survival(
        self,
        X: CountsLike,
        times: ArrayLike,
        covariates: CovariatesLike = None,
        *,
        batch: GroupsLike = None,
    ) -> Matrix:
        """The probability that the event has not happened by each time.

        Parameters
        ----------
        X : (documents, words) or Corpus
        times : list of float
        covariates : DataFrame, optional
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        (documents, times)
        """
        X = self._batched(X, batch)
        times = np.atleast_1d(np.asarray(times, np.float64))
        if times.ndim > 1 or not (times >= 0).all():
            raise ValueError("times must be a list of numbers, of which none is negative.")
        return self._prediction(X, covariates).by_head(lambda head, s: head.survival(s, times))

    def score(
        self,
        X: CountsLike,
        y: LabelsLike = None,
        sample_weight: Any = None,
        covariates: CovariatesLike = None,
        *,
        batch: GroupsLike = None,
    ) -> float:
        """Accuracy, R² or concordance, without blanks. In a label matrix a whole row must be right.

        Parameters
        ----------
        X : (documents, words) or Corpus
        y : labels, optional for a corpus
        sample_weight : (documents,), optional
        covariates : DataFrame, optional
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        float
        """
        X = self._batched(X, batch)
        prediction = self._prediction(X, covariates)
        labels = self.schema_.head.encode(labels_of(X, y), len(prediction.scores))
        weights = 1.0 if sample_weight is None else np.asarray(sample_weight, np.float64)
        return prediction.heads[-1].score(prediction.scores, labels, weights)

    @property
    def classes_(self) -> Objects:
        """The classes, in the order of `predict_proba`. For a label matrix, its column numbers."""
        if not self.schema_.has_labels:
            raise AttributeError("Only a model fitted to class labels has classes_.")
        return self.schema_.head.classes

    @property
    def levels_(self) -> Objects:
        """Ordinal classes in their own order. `classes_` is sorted, as scikit-learn requires."""
        if not isinstance(self.schema_.head, Ordinal):
            raise AttributeError("Only a model fitted with task='ordinal' has levels_.")
        return self.schema_.head.coding.classes

    def _tagged(self, tags: Tags) -> Tags:
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.target_tags.multi_output = True
        self._head().tag(tags)
        return tags
