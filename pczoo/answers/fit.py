"""Everything that a fit learned, as one immutable value. Each answer comes from its program."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from pczoo.answers.mixture import Mixture, Reading, read_variant
from pczoo.answers.prediction import Prediction
from pczoo.answers.program import STANDARD, Program
from pczoo.answers.questions import Answer, Values, as_written, seeing_labels
from pczoo.arrays import Mask, Matrix, Vector
from pczoo.calibration import Calibration, CalibrationTable
from pczoo.data.validation import lengths
from pczoo.inference.documents import Documents
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.runtime.chunks import map_corpus
from pczoo.inference.runtime.compiled import jitted
from pczoo.inference.runtime.tiles import Dataset, ladder
from pczoo.inference.shapes import Params
from pczoo.models import Head, Hyper
from pczoo.models.heads import NO_LABELS

NO_CHANCE = -1e4
"""The logit of a probability of exactly zero."""
FAINT = 1e-12
"""A word whose every probability is below this is embedded in float64."""
SMALLEST_TABLE, TABLE_RATIO = 1024, 2


def logits_of(topic_word: Matrix) -> Matrix:
    """The param ``topic_logits`` that gives these topics."""
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(topic_word.T), NO_CHANCE)


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained model.

    Attributes
    ----------
    params
        Every ``numpyro.param``, by name, without padding.
    calibrations
        What turns the program's scores into the model's, by the document's length.
    recalibration
        For a model that predicts as it was trained: the calibration that it does not use.
    exact_topics
        Topics that were given or stored, which their logits would only round to.
    """

    program: Program
    head: Head
    hyper: Hyper
    params: Params
    calibrations: CalibrationTable
    recalibration: Calibration | None = None
    exact_topics: Matrix | None = field(default=None, repr=False)

    @classmethod
    def of_topics(cls, topic_word: Matrix, hyper: Hyper) -> "Fit":
        """The standard program with these topics, and no labels."""
        nothing = CalibrationTable([0.0], [Calibration.identity(NO_LABELS, {}, 0)])
        return cls(STANDARD, NO_LABELS, hyper, {}, nothing, exact_topics=topic_word)

    def recalibrated(
        self, table: CalibrationTable, recalibration: Calibration | None = None
    ) -> "Fit":
        """The same params, and whatever has been worked out from them, with new calibrations."""
        twin = replace(self, calibrations=table, recalibration=recalibration)
        vars(twin).update(vars(self) | vars(twin))
        return twin

    @cached_property
    def _reading(self) -> Reading:
        if not self.program.standard:
            n_covariates = self.calibration.covariate_coef.shape[1]
            return read_variant(self.program, self.params, self.head, self.hyper, n_covariates)
        topic_word = self.exact_topics
        if topic_word is None:
            topic_word = softmax(
                self.params["topic_logits"].T.astype(np.float64, order="C"), axis=1
            )
        alpha = np.full(self.hyper.n_topics, self.hyper.alpha, np.float64)
        return Reading(topic_word, alpha, Mixture(topic_word, alpha, self.hyper.word_model))

    @property
    def topic_word(self) -> Matrix:
        """φ, as the program declares it."""
        return self._reading.topic_word

    @property
    def alpha(self) -> Vector:
        """The α that the embedding used, for each topic."""
        return self._reading.alpha

    @property
    def is_mixture(self) -> bool:
        """Whether the program's words are a mixture of topics."""
        return self._reading.mixture is not None

    @property
    def mixture(self) -> Mixture:
        """The topics, α and word model under which the program scores words."""
        if self._reading.mixture is None:
            raise ValueError(
                "This variant's word factor is not the likelihood of a mixture of topics, so pczoo "
                "cannot score, sample or integrate over its words."
            )
        return self._reading.mixture

    @cached_property
    def _values(self) -> dict[bool, Values]:
        return {}

    def values(self, double: bool) -> Values:
        """What compiled answers run on, kept on the device.

        The standard program only looks words up, so one size of table serves many vocabularies.
        """
        if double not in self._values:
            params, hyper, table = dict(self.params), self.hyper, self.topic_word.T
            if self.program.standard:
                params.pop("topic_logits", None)
                params.setdefault("intercept", np.zeros(self.head.n_outputs))
                n_rows = ladder(len(table), SMALLEST_TABLE, TABLE_RATIO)
                table = np.pad(table, ((0, n_rows - len(table)), (0, 0)))
                hyper = replace(hyper, n_words=n_rows, alpha=self.alpha, word_term="map")
            dtype = np.float64 if double else np.float32
            arrays = jax.tree.map(lambda array: np.array(array, dtype, order="C"), (params, table))
            # A copy for each precision: JAX can confuse them if two threads pass it one array.
            hyper = replace(hyper, alpha=np.array(hyper.alpha, dtype))
            with jax.enable_x64(double):
                rooted = self.head.link == "sqrt"
                self._values[double] = Values(*jax.device_put((*arrays, hyper, rooted)))
        return self._values[double]

    @property
    def compiled(self) -> tuple[Program, Head]:
        """What compiled answers depend on. The stock models share it, whatever their link."""
        head = replace(self.head, link="linear") if self.program.standard else self.head
        return self.program.answering, head

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_values"}

    @cached_property
    def _faint_words(self) -> Vector:
        return np.asarray(self.topic_word.max(axis=0) < FAINT, np.float64)

    def answer(self, data: Dataset, *, seeing: bool = False) -> Answer:
        """Run the program: with blank labels, or `seeing` those of `data`.

        Train mode runs in float64, since a heavy label term swamps the words in float32.
        """
        (program, head), n_topics = self.compiled, self.hyper.n_topics
        if seeing and not self.program.has_train_mode:
            raise ValueError("This variant has no train mode: no embedder here can see its label.")
        bare = program.standard and not seeing  # then the head has no part in the compiled program
        if bare:
            given, program, head = Dataset.of(data.counts), STANDARD, NO_LABELS
        else:
            given = data if seeing else data._replace(labels=np.full_like(data.labels, np.nan))

        def on_chunk(docs: Documents) -> Answer:
            values = self.values(docs.counts.dtype == np.float64)
            sizes = values.word_topic.shape, values.word_topic.dtype, docs.counts.shape
            if seeing and not program.train_mode:
                compiled = jitted(n_topics, seeing_labels, program, head, sizes=sizes)
                return Answer(*compiled(values, jax.tree.map(np.asarray, self.calibration), docs))
            values = values._replace(params={}) if bare else values
            return Answer(*jitted(n_topics, as_written, program, head, sizes=sizes)(values, docs))

        precise: Mask | bool = seeing
        if self._faint_words.any():
            precise = seeing | (data.counts @ self._faint_words > 0)
        # With the label in view there may be several peaks. Climb from predict mode's.
        start = self.answer(data).doc_topic if seeing and not program.train_mode else None
        doc_topic, scores, converged = map_corpus(on_chunk, given, n_topics, precise, start)
        doc_topic = doc_topic.astype(np.float64)
        if program.standard:
            doc_topic /= doc_topic.sum(axis=1, keepdims=True)
        if not program.own_scores:
            scores = self.head_scores(doc_topic, data.covariates)
        return Answer(doc_topic, scores.astype(np.float64), converged)

    def head_scores(self, doc_topic: Matrix, covariates: Matrix) -> Matrix:
        """The head's uncalibrated scores. They are the model's, unless it has `own_scores`."""
        coef = self.params.get("coef", np.zeros((self.head.n_outputs, self.hyper.n_topics)))
        with jax.enable_x64(True):
            return np.asarray(self.head.given(self.params, covariates).scores(doc_topic, coef))

    @property
    def calibration(self) -> Calibration:
        """That of ordinary documents, which are not far shorter than training's."""
        return self.calibrations.rows[-1]

    def calibrated(self, doc_topic: Matrix, raw: Matrix, data: Dataset) -> Prediction:
        """The prediction for documents that have these shares and uncalibrated scores."""
        table, n_tokens = self.calibrations, lengths(data.counts)
        scores = table.apply(raw, data.covariates, n_tokens)
        heads = [row.head_for(self.head) for row in table.rows]
        return Prediction(
            doc_topic, raw, scores, heads, table.positions(n_tokens).round().astype(int)
        )

    def predict(self, data: Dataset, *, seeing: bool = False) -> Prediction:
        """`answer`, calibrated, with a warning if an embedder that should converge did not."""
        doc_topic, raw, converged = self.answer(data, seeing=seeing)
        if isinstance(self.hyper.solver, Newton) and not converged.all():
            warnings.warn(
                f"The embedding of {(~converged).sum()} documents (the first is row "
                f"{converged.argmin()}) did not converge in {self.hyper.solver.max_steps} steps.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self.calibrated(doc_topic, raw, data)


def fit_of(model: object) -> Fit:
    """What a topic model of pczoo's has learned."""
    if not hasattr(model, "objective"):
        raise ValueError(f"Expected a topic model of pczoo's, but got a {type(model).__name__}.")
    message = "This %(name)s is not fitted yet. Call fit(X, y) first, or use pczoo.load."
    check_is_fitted(model, "fit_", msg=message)
    fit: Fit = vars(model)["fit_"]
    return fit
