"""The tuned linear models that a topic model has to answer to, and one call to fit everything."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from pczoo.corpus import unpack
from pczoo.fitting.folds import make_folds
from pczoo.inference.threads import one_blas_thread, thread_map
from pczoo.labels import Target
from pczoo.metrics import Matrix
from pczoo.validation import as_counts, check_choice
from pczoo.zoo import ZOO

STRENGTHS = np.logspace(-2, 4, 13)
"""Inverse penalties to try, for rows of unit mean squared length."""
BASELINES = {"Linear (counts)": "counts", "Linear (TF-IDF)": "tfidf"}


@dataclass(kw_only=True, eq=False, repr=False)
class LinearBaseline(BaseEstimator):
    """Logistic or ridge regression, with each label's penalty chosen on held-out documents.

    It takes the same labels as the topic models, blanks included.

    Parameters
    ----------
    features : {"tfidf", "counts"}
        TF-IDF is of log(1 + count).
    """

    features: str = "tfidf"
    task: str = "classification"
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Tune and fit one linear model for each column of `y`."""
        began = time.monotonic()
        check_choice("features", self.features, list(BASELINES.values()))
        X, y = unpack(X, y)
        counts = as_counts(X).astype(np.float64)
        target = Target.learn(y, counts.shape[0], self.task)
        if target is None:
            raise ValueError("A linear baseline needs labels, but y has none.")
        self.target_, self.n_features_in_, self.classes_ = target, counts.shape[1], target.classes
        self.tfidf_ = TfidfTransformer().fit(counts)
        self.row_length_ = np.sqrt((counts.data**2).sum() / counts.shape[0]) or 1.0
        rows, labels = self._rows(counts), target.encode(y, counts.shape[0])
        if target.kind == "multiclass":
            labels = labels @ np.arange(labels.shape[1])[:, None]
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        with warnings.catch_warnings(), one_blas_thread():
            warnings.simplefilter("ignore", ConvergenceWarning)  # at penalties too weak to win
            self.models_ = thread_map(
                lambda c: self._tune(rows[~np.isnan(c)], c[~np.isnan(c)], seed), labels.T
            )
        self.fit_time_ = time.monotonic() - began
        return self

    def _rows(self, counts: csr_array) -> csr_array:
        if self.features == "counts":
            return counts / self.row_length_
        return csr_array(self.tfidf_.transform(counts.log1p()))

    def _fit_one(self, rows: csr_array, y: Matrix, strength: float, earlier: Any = None) -> Any:
        if self.task == "regression":
            return Ridge(alpha=1 / strength).fit(rows, y)
        if len(np.unique(y)) < 2:
            return DummyClassifier().fit(rows, y)
        model = earlier or LogisticRegression(max_iter=300, warm_start=True, tol=1e-5)
        # scikit-learn 1.10 deprecates C for its inverse, and Python 3.11 has only earlier versions.
        penalty = {"alpha": 1 / strength} if hasattr(model, "alpha") else {"C": strength}
        return model.set_params(**penalty).fit(rows, y)

    def _loss(self, model: Any, rows: csr_array, y: Matrix) -> float:
        if self.task == "regression":
            return float(((model.predict(rows) - y) ** 2).sum())
        right = (model.predict_proba(rows) * (y[:, None] == model.classes_)).sum(axis=1)
        return float(-np.log(np.maximum(right, 1e-15)).sum())

    def _tune(self, rows: csr_array, y: Matrix, seed: int) -> Any:
        folds = make_folds(y[:, None], seed)
        models: list[Any] = [None] * len(folds)
        losses: list[float] = []
        for strength in STRENGTHS if folds else ():
            losses.append(0.0)
            for index, (kept, held) in enumerate(folds):
                models[index] = self._fit_one(rows[kept], y[kept], strength, models[index])
                losses[-1] += self._loss(models[index], rows[held], y[held])
            if np.argmin(losses) < len(losses) - 2:
                break
        return self._fit_one(rows, y, STRENGTHS[np.argmin(losses)] if losses else 1.0)

    def _expectation(self, X: Any) -> Matrix:
        rows = self._rows(as_counts(unpack(X)[0]).astype(np.float64))
        if self.task == "regression":
            return np.column_stack([model.predict(rows) for model in self.models_])
        if self.target_.kind == "multiclass":
            return np.asarray(self.models_[0].predict_proba(rows))
        return np.column_stack([m.predict_proba(rows) @ (m.classes_ == 1) for m in self.models_])

    def predict(self, X: Any) -> Any:
        """The most probable labels, or the mean of real ones."""
        return self.target_.decode(self._expectation(X) - 0.5 * (self.task != "regression"))

    @available_if(lambda self: self.task != "regression")
    def predict_proba(self, X: Any) -> Matrix:
        """A column for each class, or for each label of a label matrix."""
        chance = self._expectation(X)
        return np.hstack([1 - chance, chance]) if self.target_.kind == "binary" else chance

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.task == "regression" else "classifier"
        return tags


def fit_zoo(
    X: Any,
    y: Any = None,
    *,
    models: Sequence[str] = (*ZOO, *BASELINES),
    n_jobs: int | None = None,
    **params: Any,
) -> dict[str, Any]:
    """Fit the six topic models and the two linear baselines, ready for `compare`.

    Parameters
    ----------
    models : list of str
        Which of them, by name.
    n_jobs : int, optional
        Fits to run at once, through joblib.
    **params
        Given to every model that takes them, such as ``n_topics=10``.
    """
    unfitted: dict[str, Any] = {}
    for name in models:
        check_choice("Each of models", name, [*ZOO, *BASELINES])
        unfitted[name] = ZOO[name]() if name in ZOO else LinearBaseline(features=BASELINES[name])
    for parameter in params:
        check_choice("Each parameter", parameter, ZOO["PC-sLDA"]().get_params())
    for model in unfitted.values():
        model.set_params(**{key: params[key] for key in params.keys() & model.get_params().keys()})
    fitted = Parallel(n_jobs)(delayed(model.fit)(X, y) for model in unfitted.values())
    return dict(zip(unfitted, fitted, strict=True))
