"""The tuned linear models that a topic model has to answer to."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from pczoo.answers.prediction import Prediction
from pczoo.arguments import check_choice, draw_seed
from pczoo.arrays import Matrix, Seed
from pczoo.data.batches import Batches
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike
from pczoo.data.splitting import tuning_folds
from pczoo.estimator.predicting import Predicts, head_serves
from pczoo.estimator.schema import Training
from pczoo.fitting.heads import base_models
from pczoo.fitting.ridge import tune_ridge
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.threads import one_blas_thread, thread_map
from pczoo.inference.runtime.tiles import Dataset
from pczoo.models import Head
from pczoo.models.heads.linear import Linear, fit_linear
from pczoo.models.parts import head_of

FEATURES = ("tfidf", "counts")


@dataclass(kw_only=True, eq=False, repr=False)
class LinearBaseline(Predicts, BaseEstimator):
    """A linear model of the words, with each label's ridge penalty chosen on held-out documents.

    It has the same head as a topic model would, and so is logistic, ridge, ordinal, negative
    binomial or proportional-hazards regression. It takes the same blanks, covariates and groups.

    Parameters
    ----------
    features : {"tfidf", "counts"}
        TF-IDF is of log(1 + count).
    task, head, random_state
        As in `PCSLDA`.

    Attributes
    ----------
    coef_, intercept_ : (outputs, words and then covariates), (outputs,)
    vocabulary_, head_, fit_time_
    """

    features: str = "tfidf"
    task: str = "classification"
    head: Head | None = None
    random_state: Seed = None

    def fit(
        self,
        X: CountsLike,
        y: LabelsLike = None,
        *,
        covariates: CovariatesLike = None,
        groups: GroupsLike = None,
    ) -> Self:
        """Tune and fit.

        Parameters
        ----------
        X, y, covariates, groups
            As in `PCSLDA.fit`.

        Returns
        -------
        self
        """
        self._fit(Training.of(X, y, covariates, groups, head_of(self.task, self.head)), Memo())
        return self

    def _fit(self, training: Training, memo: Memo) -> None:
        began, data = time.monotonic(), training.data
        check_choice("features", self.features, FEATURES)
        if not training.schema.has_labels:
            raise ValueError(
                "LinearBaseline requires y to be passed, but the target y is None or all blank."
            )
        head, seed = replace(training.schema.head, link="linear"), draw_seed(self.random_state)
        counts = data.counts.astype(np.float64)
        self.tfidf_ = TfidfTransformer().fit(counts)
        self.row_length_ = np.sqrt((counts.data**2).sum() / data.n_docs) or 1.0
        rows = self._rows(data)

        def tune(part: tuple[Head, slice]) -> Linear:
            own, labels = part[0], data.labels[:, part[1]]
            ridge = tune_ridge(own, rows, counts.shape[1], labels, training.groups, seed)
            found = fit_linear(own, rows, labels, ridge.scales, ridge.fit)
            measured = ridge.measured or own.measure(found.scores(rows), labels)
            return found._replace(own=found.own | measured)

        with one_blas_thread():
            weights, self.intercept_, own = Linear.join(thread_map(tune, head.parts()))
        self.coef_ = weights.T
        self.head_, self.seen_ = replace(head, params=own), training.seen
        folds = tuning_folds(data.labels, training.groups, seed)
        self.base_rate_ = base_models(head, data.labels, data.covariates, folds)[-1]
        self._keep_schema(replace(training.schema_for(self, head), batches=Batches()))
        self.fit_time_ = time.monotonic() - began

    def _rows(self, data: Dataset) -> csr_array:
        counts = data.counts.astype(np.float64)
        if self.features == "counts":
            words = counts / self.row_length_
        else:
            words = self.tfidf_.transform(counts.log1p())
        return csr_array(hstack([words, csr_array(data.covariates)], format="csr"))

    def _prediction(self, X: CountsLike, covariates: CovariatesLike) -> Prediction:
        check_is_fitted(self, "coef_")
        return self._predict(self.schema_.dataset(X, None, covariates))

    def _predict(self, data: Dataset) -> Prediction:
        scores = self._rows(data) @ self.coef_.T + self.intercept_
        no_topics = np.empty((data.n_docs, 0))
        return Prediction(no_topics, scores, scores, [self.head_], np.zeros(data.n_docs, np.intp))

    @available_if(head_serves("predict_proba"))
    def predict_proba(self, X: CountsLike, covariates: CovariatesLike = None) -> Matrix:
        """The probability of each class.

        Parameters
        ----------
        X : (documents, words) or Corpus
        covariates : DataFrame, optional

        Returns
        -------
        (documents, classes), or (documents, labels) for a label matrix
        """
        return self._probabilities(X, covariates)

    def __sklearn_tags__(self) -> Tags:
        tags = self._tagged(super().__sklearn_tags__())
        tags.target_tags.required = True
        return tags
