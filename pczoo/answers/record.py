"""How a fit went, and averages over its documents. None of it is about any one document."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from pczoo.answers.fit import Fit
from pczoo.answers.prediction import Prediction
from pczoo.arrays import Mask, Matrix, Vector
from pczoo.inference.runtime.tiles import Dataset

HISTORY_COLUMNS = ["stage", "start", "epoch", "objective", "held_out_objective"]
HistoryRow = tuple[str, str, int, float, float]


@dataclass(frozen=True, eq=False)
class Averages:
    """Means over the training documents, in predict mode.

    Attributes
    ----------
    prevalence, features : (topics,)
        Of the shares, and of what the head's weights multiply.
    effects : (outcomes, topics)
        The mean predicted outcome of the documents, each weighted by its share of the topic, less
        their plain mean.
    carried : (topics,)
        The part of the variance of the scores that each topic accounts for. NaN if the scores are
        no sum over topics.
    """

    prevalence: Vector
    features: Vector
    effects: Matrix
    carried: Vector

    @classmethod
    def of(cls, fit: Fit, data: Dataset, prediction: Prediction) -> "Averages":
        """From a model's prediction for some of its documents."""
        shares = prediction.doc_topic
        features = fit.features(data, shares)
        effects, carried = np.zeros((0, shares.shape[1])), np.full(shares.shape[1], np.nan)
        if fit.head.n_outputs:
            means = prediction.mean()
            effects = (means - means.mean(axis=0)).T @ shares / shares.sum(axis=0)
        if fit.head.n_outputs and fit.program.traits.sums_topics:
            excess = features - features.mean(axis=0)
            coef = fit.head.contrasts(fit.params["coef"], shares.mean(axis=0))
            covariances = (excess.T @ (excess @ coef.T) * coef.T).sum(axis=1)
            carried = covariances / (covariances.sum() or 1.0)
        return cls(shares.mean(axis=0), features.mean(axis=0), effects, carried)

    @classmethod
    def simulated(cls, fit: Fit, prevalence: Vector, n_docs: int = 20_000) -> "Averages":
        """From shares drawn around `prevalence`, for a model whose documents are gone."""
        concentration = np.maximum(fit.declared.alpha.sum() * prevalence, 1e-6)
        shares = np.random.default_rng(0).dirichlet(concentration, n_docs)
        data = Dataset.of(csr_array(np.ones((n_docs, 1))))
        found = cls.of(
            fit, data, fit.calibrated(shares, fit.head_scores(shares, data.covariates), data)
        )
        return cls(
            prevalence, np.asarray(fit.head.features(prevalence)), found.effects, found.carried
        )


@dataclass(frozen=True, eq=False)
class Record:
    """The story of a fit.

    Attributes
    ----------
    planted : (topics,)
        Which topics began as the words that go with a label.
    saw_labels
        Whether any label, of this fit or of an earlier one, may have shaped the topics.
    names : (topics,)
        The user's, or "".
    held_out
        Predict-mode scores on the documents that were held out for tuning, by name.
    labels
        A line that describes each training label.
    n_docs
        How many documents there were, or 0 if that is not known.
    notes
        What the user should know about the predictions, such as that nothing could be validated.
    group_flags
        For each topic, how it follows the groups of the documents, or "". See `group_flags`.
    """

    start: str
    n_epochs: int
    converged: bool
    history: list[HistoryRow]
    fit_time: float
    word_counts: Vector
    averages: Averages
    planted: Mask
    saw_labels: bool
    names: tuple[str, ...]
    held_out: dict[str, float] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    n_docs: int = 0
    notes: list[str] = field(default_factory=list)
    group_flags: list[str] = field(default_factory=list)
