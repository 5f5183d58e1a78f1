"""What a fitted topic model can do: embed, predict, score, sample and save."""

from collections.abc import Callable, Mapping, Sequence, Set
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _check_feature_names_in

from pczoo.answers.fit import Fit, fit_of
from pczoo.answers.integrated import integrated_mean
from pczoo.answers.likelihood import HeldoutScore, heldout_likelihood
from pczoo.answers.prediction import Prediction
from pczoo.answers.record import HISTORY_COLUMNS, Record
from pczoo.answers.sampling import sample_corpus
from pczoo.arguments import draw_seed
from pczoo.arrays import Matrix, Objects, Seed, Vector
from pczoo.calibration import Calibration
from pczoo.data.batches import as_batch
from pczoo.data.covariates import CovariatesLike, encode_covariates
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batch_of, matrix_of
from pczoo.estimator.predicting import Predicts, head_serves
from pczoo.estimator.saving import Saved, save
from pczoo.estimator.schema import Schema
from pczoo.estimator.seen import Seen
from pczoo.fitting.wording import with_new_batches
from pczoo.recipe import Recipe

_by_topics: "WeakValueDictionary[int, FittedTopics]" = WeakValueDictionary()
"""The fitted models that are alive, by the identity of their ``components_``."""


def source_of(init: object) -> "FittedTopics | None":
    """The model of pczoo's that `init` is, or whose very ``components_`` it is."""
    if isinstance(init, FittedTopics):
        return init
    found = _by_topics.get(id(init))
    return found if found is not None and found.components_ is init else None


def teachers_of(model: object) -> tuple[Seen | None, ...]:
    """The sets of documents whose labels shaped a model's topics. None is one that is not known."""
    if not (isinstance(model, FittedTopics) and model.record_.saw_labels):
        return ()
    return (None,) if model.seen_ is None else model.seen_.teachers


class FittedTopics(Predicts, TransformerMixin, BaseEstimator):
    """The methods and attributes of every model in the zoo, once it is fitted."""

    objective: ClassVar[Callable[..., None] | None]
    recipe: ClassVar[Recipe]
    fit_: Fit
    record_: Record
    seen_: Seen | None

    def _keep(self, fit: Fit, record: Record, schema: Schema, seen: Seen | None) -> None:
        """Take on a fit, and show its parts under scikit-learn's names."""
        fit.check_unchanged()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._keep_schema(schema)
        self.fit_, self.record_, self.seen_ = fit, record, seen
        self.components_ = fit.topic_word
        _by_topics[id(self.components_)] = self
        self.params_ = fit.params
        self.calibration_ = fit.calibration
        alpha = fit.declared.alpha
        self.alpha_ = float(alpha[0]) if (alpha == alpha[0]).all() else alpha
        self.concentration_ = getattr(fit.hyper.word_model, "concentration", None)
        self.hyper_, self.label_weight_ = fit.hyper, fit.hyper.label_weight
        self.start_ = record.start
        self.n_epochs_ = record.n_epochs
        self.converged_ = record.converged
        self.history_ = pd.DataFrame(record.history, columns=HISTORY_COLUMNS)
        self.fit_time_, self.word_counts_ = record.fit_time, record.word_counts
        self.topic_prevalence_ = record.averages.prevalence
        self.topic_names_ = list(record.names)
        self.descriptions_ = schema.columns.descriptions
        self.reader_settings_ = schema.columns.reader_settings
        self.head_ = replace(fit.calibration.head_for(fit.head), calibration=fit.calibration)
        self.noise_scale_ = fit.head.coding.scale * self.head_.params.get("noise", np.empty(0))
        if fit.hyper.batch_factors is not None:
            batches = pd.Index(schema.batches.names, name="batch")
            effects = np.log(fit.hyper.batch_factors[1:], dtype=np.float64)
            self.batch_effects_ = pd.DataFrame(effects, batches, schema.columns.names)
        if fit.program.traits.sums_topics:
            self.calibrated_coef_, self.intercept_, self.covariate_coef_ = self._weights(
                fit.calibration
            )
            raw = Calibration.identity(fit.head, {}, fit.calibration.covariate_coef.shape[1])
            self.coef_ = self._weights(raw)[0] if fit.program.margin else self.calibrated_coef_

    def _weights(self, calibration: Calibration) -> tuple[Matrix, Vector, pd.DataFrame]:
        """η, the intercept and the covariates' weights, calibrated and in the label's own units."""
        fit, factor = self.fit_, calibration.factor
        mean, scale = fit.head.coding.mean, fit.head.coding.scale
        coef = np.asarray(fit.params.get("coef", np.zeros((0, fit.hyper.n_topics))), np.float64)
        coef = factor * scale[:, None] * coef
        trained = np.asarray(fit.params.get("intercept", 0), np.float64)
        intercept = mean + scale * (factor * trained + calibration.shift)
        if fit.head.link == "linear":  # the shares sum to one
            coef, intercept = coef + intercept[:, None], np.zeros_like(intercept)
        weights = factor * fit.params.get("covariate_coef", 0.0) + calibration.covariate_coef
        names = [name for covariate in self.schema_.covariates for name in covariate.columns]
        return coef, intercept, pd.DataFrame(scale[:, None] * weights, fit.head.outputs, names)

    def _prediction(self, X: CountsLike, covariates: CovariatesLike) -> Prediction:
        fit = fit_of(self)
        self.schema_.require_labels()
        return fit.predict(self.schema_.dataset(X, None, covariates))

    def transform(
        self, X: CountsLike, covariates: CovariatesLike = None, *, batch: GroupsLike = None
    ) -> Matrix:
        """The predict-mode topic shares. No label is involved.

        Parameters
        ----------
        X : (documents, words) or Corpus
        covariates : DataFrame, optional
            Only a variant whose embedding reads them needs them here.
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        (documents, topics)
        """
        X = self._batched(X, batch)
        return self.embed(X, covariates=covariates)

    def embed(
        self,
        X: CountsLike,
        y: LabelsLike = None,
        *,
        covariates: CovariatesLike = None,
        batch: GroupsLike = None,
    ) -> Matrix:
        """The train-mode shares, which have seen `y`. Without `y`, those of predict mode.

        Parameters
        ----------
        X : (documents, words) or Corpus
        y : labels, optional
        covariates : DataFrame, optional
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        (documents, topics)
        """
        X = self._batched(X, batch)
        fit = fit_of(self)
        if y is None:
            return fit.predict(self.schema_.for_shares(fit, X, covariates)).doc_topic
        return fit.predict(self.schema_.dataset(X, y, covariates), seeing=True).doc_topic

    @available_if(head_serves("predict_proba"))
    def predict_proba(
        self,
        X: CountsLike,
        covariates: CovariatesLike = None,
        *,
        integrated: bool = False,
        batch: GroupsLike = None,
    ) -> Matrix:
        """The probability of each class, from the words alone.

        Parameters
        ----------
        X : (documents, words) or Corpus
        covariates : DataFrame, optional
            Needed if the model was fitted with them.
        integrated : bool
            Average over the posterior of the shares, in place of taking their MAP. It is slower,
            and has a Monte Carlo error of about 0.01.
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        (documents, classes), or (documents, labels) for a label matrix
        """
        X = self._batched(X, batch)
        if not (integrated and fit_of(self).program.traits.label_meets_shares):
            return self._probabilities(X, covariates)
        fit = fit_of(self)
        self.schema_.require_labels()
        data = self.schema_.dataset(X, None, covariates)
        return integrated_mean(fit, data, lambda head, scores: head.probabilities(scores))

    def heldout_likelihood(
        self, X: CountsLike, method: str = "auto", **settings: Any
    ) -> HeldoutScore:
        """log p(words) of each document.

        Parameters
        ----------
        X, method, **settings
            As in `pczoo.heldout_likelihood`, such as ``covariates=``.

        Returns
        -------
        HeldoutScore
        """
        return heldout_likelihood(self, X, method=method, **settings)

    def sample(
        self,
        lengths: ArrayLike,
        random_state: Seed = None,
        *,
        covariates: CovariatesLike = None,
        batch: GroupsLike = None,
    ) -> tuple[NDArray[np.int64], Objects | None]:
        """New documents and their labels, from the fitted model.

        Parameters
        ----------
        lengths : list of int
            The number of tokens in each document.
        random_state : int, RandomState or None
        covariates : DataFrame, optional
            Needed if the model was fitted with them.
        batch : (documents,) or str, optional
            Each document's batch, for a model that was fitted with batches.

        Returns
        -------
        counts : (documents, words)
        labels : as `fit` saw them, or None if it saw none
        """
        fit = fit_of(self)
        coded = encode_covariates(self.schema_.covariates, covariates, np.size(lengths))
        self._batched(coded, batch)
        known = None if batch is None else self.schema_.batches.encode(as_batch(batch, len(coded)))
        return sample_corpus(fit, lengths, coded, known, draw_seed(random_state))

    def with_batches(
        self, X: CountsLike, batch: GroupsLike = None, *, covariates: CovariatesLike = None
    ) -> Self:
        """A copy of the model that also knows these documents' batches, from their words alone.

        Parameters
        ----------
        X : (documents, words) or Corpus
        batch : (documents,) or str
            As in `fit`. The batches that the model knows keep their wording.
        covariates : DataFrame, optional
            As in `transform`.

        Returns
        -------
        A fitted model of the same class.
        """
        fit, schema, X = fit_of(self), self.schema_, self._batched(X, batch)
        given = batch_of(X, np.shape(matrix_of(X))[0], schema.batches.column)
        if given is None or not schema.batches.names:
            raise ValueError("with_batches needs a model that was fitted with batch=, and a batch.")
        wider = replace(schema, batches=schema.batches.extended(given))
        is_new = np.arange(1 + len(wider.batches.names)) > len(schema.batches.names)
        if is_new.any():
            fit = with_new_batches(fit, wider.for_shares(fit, X, covariates), is_new, self.recipe)
        twin = copy(self)
        twin._keep(fit, replace(self.record_, names=tuple(self.topic_names_)), wider, self.seen_)
        return twin

    def encode_covariates(self, covariates: pd.DataFrame) -> Matrix:
        """Covariates as programs take them, such as the generative `model`.

        Parameters
        ----------
        covariates : DataFrame

        Returns
        -------
        (documents, columns of ``covariate_coef_``)
        """
        fit_of(self)
        return encode_covariates(self.schema_.covariates, covariates, len(covariates))

    def name_topics(self, names: Mapping[int, str] | Sequence[str]) -> Self:
        """Give topics names, which are saved, and shown in every table, plot and page.

        Parameters
        ----------
        names : dict from topic number to name, or a list with one for each topic

        Returns
        -------
        self
        """
        n_topics = fit_of(self).hyper.n_topics
        if not isinstance(names, Mapping | pd.Series):
            if isinstance(names, str | Set) or len(names) != n_topics:
                raise ValueError(f"Pass a list of {n_topics} names, or a dict by topic number.")
            names = dict(enumerate(names))
        for topic, name in names.items():
            if topic not in range(n_topics) or not isinstance(name, str):
                raise ValueError(
                    f"Cannot name topic {topic!r} {name!r}: topics are 0 to {n_topics - 1}, and "
                    "names are text."
                )
        self.topic_names_ = [names.get(k, old) for k, old in enumerate(self.topic_names_)]
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, for `pczoo.load`. It holds nothing about any document.

        Parameters
        ----------
        path : path
            An earlier file there stays whole until the new one is.
        """
        name = getattr(self, "variant_name", type(self).__name__)
        is_variant = not type(self).__module__.startswith("pczoo.") or hasattr(self, "variant_name")
        settings = self.get_params(deep=False)
        fit, record = fit_of(self), replace(self.record_, names=tuple(self.topic_names_))
        save(Saved(name, is_variant, settings, fit, record, self.schema_), path)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Objects:
        """The names of `transform`'s columns.

        Parameters
        ----------
        input_features : list of str, optional
            Only checked.

        Returns
        -------
        (topics,) of str
        """
        n_topics = fit_of(self).hyper.n_topics
        _check_feature_names_in(self, input_features)
        return np.array([f"topic_{k}" for k in range(n_topics)], dtype=object)

    def __str__(self) -> str:
        if not hasattr(self, "fit_"):
            return repr(self)
        labels = "; ".join(self.record_.labels or self.head_.outputs) or "none"
        ending = "converged" if self.converged_ else "stopped early"
        words = (
            "" if self.concentration_ is None else f", bursty with s = {self.concentration_:.3g}"
        )
        lines = [
            repr(self),
            f"topics    {len(self.components_)}, over {self.n_features_in_:,} words{words}",
            f"labels    {labels}; at weight {self.label_weight_:.4g}",
            f"training  {self.n_epochs_} epochs from the {self.start_} start, {ending}, "
            f"{self.fit_time_:.1f} s",
        ]
        if scores := self.record_.held_out:
            lines.append("held out  " + ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))
        return "\n  ".join([*lines, *(f"note      {note}" for note in self.record_.notes)])

    def __sklearn_tags__(self) -> Tags:
        return self._tagged(super().__sklearn_tags__())
