"""What a fitted topic model can do: embed, predict, score, sample and save."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from pczoo import metrics
from pczoo.corpus import Corpus, examples, unpack
from pczoo.embedding import embed_and_warn
from pczoo.fitting.head_fit import log_prob_and_slope
from pczoo.fitting.solve import label_term
from pczoo.inference.embedding import LabelTerm
from pczoo.labels import Target
from pczoo.models import Bernoulli, Head, Hyper, slda
from pczoo.validation import as_counts

if TYPE_CHECKING:
    from pczoo.heldout import HeldoutScore

Matrix = NDArray[np.float64]


def _classifies(model: "FittedTopics") -> bool:
    return model.task != "regression"


class FittedTopics(TransformerMixin, BaseEstimator):
    """The methods and attributes of every model in the zoo, once it is fitted.

    Attributes
    ----------
    components_ : (topics, words)
        φ. Rows sum to one.
    coef_ : (outputs, topics)
        η, in logits or in the units of a real label. For a margin model, the margin's weights.
    calibrated_coef_ : (outputs, topics)
        The weights behind predictions. They equal `coef_` except in a margin model.
    noise_scale_ : (outputs,)
        For regression, the predictive standard deviation.
    label_weight_ : float
        λ, as given, chosen or found. It is 1 for models that have none.
    start_, n_epochs_, converged_, history_, fit_time_
        How training went. `history_` holds the objective of an average document, by epoch.
    topic_prevalence_, word_counts_
        The mean share of each topic, and the total count of each word, in training.
    vocabulary_, descriptions_, reader_settings_
        The words' names if they were given, and what else a `Corpus` knew about them.
    """

    model: ClassVar[Callable[..., None]] = staticmethod(slda.model)
    """The generative NumPyro program."""
    margin: ClassVar[bool] = False
    """Whether η is trained as a margin: then train mode uses the hinge, and η is calibrated."""

    task: str
    components_: Matrix
    coef_: Matrix
    calibrated_coef_: Matrix
    noise_scale_: Matrix
    target_: Target | None
    hyper_: Hyper
    label_weight_: float
    start_: str
    n_epochs_: int
    converged_: bool
    history_: pd.DataFrame
    fit_time_: float
    topic_prevalence_: Matrix
    word_counts_: Matrix
    vocabulary_: NDArray[Any] | None
    descriptions_: Mapping[str, str]
    reader_settings_: Mapping[str, Any]
    n_features_in_: int
    feature_names_in_: Any

    def transform(self, X: Any) -> Matrix:
        """The predict-mode MAP topic shares, (documents, topics). No label is involved."""
        return self.embed(X)

    def embed(self, X: Any, y: Any = None) -> Matrix:
        """The train-mode MAP shares, which have seen `y`. Without `y`, those of predict mode."""
        counts, hyper = self.checked_counts(X), self.hyper_
        if y is None:
            return embed_and_warn(counts, self.components_, hyper.alpha, hyper.solver)
        labels = self.target.encode(y, counts.shape[0])
        term = self.train_mode_term()
        return embed_and_warn(counts, self.components_, hyper.alpha, hyper.solver, term, labels)

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable labels, or the mean of real ones, from the words alone."""
        return self.target.decode(self.label_scores(self.embed(X)))

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Matrix:
        """A column for each of `classes_`, or for each label of a label matrix."""
        scores = self.label_scores(self.embed(X))
        if self.target.kind == "binary":
            scores = np.hstack([-scores, scores])
        return self.target.expectation(scores)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, or R², without blank labels. In a label matrix a whole row must be right."""
        scores, kind = self.label_scores(self.embed(X)), self.target.kind
        labels = self.target.encode(unpack(X, y)[1], len(scores))
        weights = 1.0 if sample_weight is None else sample_weight
        if kind == "regression":
            return metrics.r_squared(labels, scores, weights).value
        return metrics.accuracy(labels, metrics.decisions(kind, scores), weights).value

    def heldout_likelihood(self, X: Any, method: str = "auto", **settings: Any) -> "HeldoutScore":
        """log p(words) of each document: see `pczoo.heldout_likelihood`."""
        from pczoo.heldout import heldout_likelihood

        return heldout_likelihood(self, X, method=method, **settings)

    def sample(self, lengths: Any, random_state: Any = None) -> tuple[NDArray[np.int64], Any]:
        """Counts of the given lengths and their labels, from the fitted generative model."""
        from pczoo.sampling import sample_corpus

        return sample_corpus(self, lengths, random_state)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, for `pczoo.load`. It holds nothing about any document."""
        from pczoo.storage import save

        save(self, path)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of `transform`'s columns."""
        self._check_fitted()
        _check_feature_names_in(self, input_features)
        return np.array([f"topic_{k}" for k in range(len(self.components_))], dtype=object)

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of `predict_proba`. For a label matrix, its column numbers."""
        target = getattr(self, "target_", None)
        if target is None or target.kind == "regression":
            raise AttributeError("Only a model fitted to class labels has classes_.")
        return np.arange(len(target.names)) if target.kind == "multilabel" else target.classes

    # The rest serves the comparison module and scikit-learn.

    @property
    def target(self) -> Target:
        """The description of the labels, for a model that has any."""
        self._check_fitted()
        if self.target_ is None:
            raise ValueError("This model was fitted without labels. Call fit(X, y) to use them.")
        return self.target_

    @property
    def head(self) -> Head:
        """The label head, which has no outputs if there were no labels."""
        return Bernoulli(0) if self.target_ is None else self.target_.head

    def checked_counts(self, X: Any) -> csr_array:
        """`X` as counts over this model's vocabulary."""
        self._check_fitted()
        counts = as_counts(unpack(X)[0])
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        if counts.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {counts.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Count new documents with the "
                "vocabulary of training."
            )
        names = word_names(X)
        if not (
            names is None or self.vocabulary_ is None or np.array_equal(names, self.vocabulary_)
        ):
            raise ValueError(
                "The words of X are not those of training, in the same order. For a corpus, use "
                "corpus.with_vocabulary(model.vocabulary_)."
            )
        return counts

    def standard_coef(self, *, calibrated: bool) -> Matrix:
        """η on the scale that the head works in, where real labels are standardised."""
        coef = self.calibrated_coef_ if calibrated else self.coef_
        return (coef - self.target.mean[:, None]) / self.target.scale[:, None]

    def label_scores(self, doc_topic: Matrix) -> Matrix:
        """The head's calibrated scores at these shares."""
        return np.einsum("...k,ck->...c", doc_topic, self.standard_coef(calibrated=True))

    def label_log_prob(self, doc_topic: Matrix, labels: Matrix) -> Matrix:
        """log p(y | π) of encoded labels, with no λ in it. Real labels are in their own units."""
        scores = self.label_scores(doc_topic)
        if self.target.kind != "regression":
            return log_prob_and_slope(self.head, scores, labels)[0]
        z_scores = (labels - scores) * self.target.scale / self.noise_scale_
        return np.nansum(
            -0.5 * z_scores**2 - np.log(np.sqrt(2 * np.pi) * self.noise_scale_), axis=1
        )

    def train_mode_term(self) -> LabelTerm:
        """What the labels add to the embedding's objective in train mode."""
        coef = self.standard_coef(calibrated=False)
        return label_term(self.head, self.margin, self.label_weight_, coef)

    def _check_fitted(self) -> None:
        message = "This %(name)s is not fitted yet. Call fit(X, y) first, or use pczoo.load."
        check_is_fitted(self, "components_", msg=message)

    def __str__(self) -> str:
        if not hasattr(self, "components_"):
            return repr(self)
        target = self.target_
        labels = "none" if target is None else f"{target.kind}: {examples(target.outputs)}"
        ending = "converged" if self.converged_ else "stopped early"
        return (
            f"{self!r}\n"
            f"  topics    {len(self.components_)}, over {self.n_features_in_:,} words\n"
            f"  labels    {labels}, at weight {self.label_weight_:.4g}\n"
            f"  training  {self.n_epochs_} epochs from the {self.start_} start, {ending}, "
            f"{self.fit_time_:.1f} s"
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.target_tags.multi_output = True
        # "poor_score": scikit-learn's test data are blobs and lines, not mixtures of counts.
        if self.task == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags(poor_score=True)
        else:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(poor_score=True, multi_label=True)
        return tags


def word_names(X: Any) -> NDArray[Any] | None:
    """The vocabulary of a corpus, or of a DataFrame whose columns are text."""
    if isinstance(X, Corpus):
        return X.vocabulary
    named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
    return np.asarray(X.columns, dtype=object) if named else None
