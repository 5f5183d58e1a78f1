"""Everything that a fit learned, as one immutable value. Each answer comes from its program."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from pczoo.answers import questions
from pczoo.answers.prediction import Prediction
from pczoo.answers.program import Program, blank_documents
from pczoo.answers.questions import Answer, Declared, Values
from pczoo.arrays import Mask, Matrix
from pczoo.calibration import Calibration, CalibrationTable
from pczoo.data.validation import lengths
from pczoo.inference.declarations import listening
from pczoo.inference.documents import Documents
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.chunks import FAINT, map_corpus, padded_table
from pczoo.inference.runtime.compiled import compiled, shapes_of
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset, padded_vocabulary
from pczoo.inference.shapes import Params, normalise
from pczoo.inference.tracing import Traced
from pczoo.models import Embedder, Head, Hyper

NO_CHANCE = -1e4
"""The logit of a probability of exactly zero."""


def with_padding(params: Params) -> Params:
    """The params, with more words in the topics. Those have no probability, and so no gradient."""
    logits = params["topic_logits"]
    padding = (0, padded_vocabulary(len(logits)) - len(logits)), (0, 0)
    return params | {"topic_logits": np.pad(logits, padding, constant_values=NO_CHANCE)}


def warn_unless_converged(solver: Embedder, converged: Mask) -> None:
    """Warn if Newton's method, which should converge, did not for some document."""
    if isinstance(solver, Newton) and not converged.all():
        warnings.warn(
            f"The embedding of {(~converged).sum()} documents (the first is row "
            f"{converged.argmin()}) did not converge in {solver.max_steps} steps.",
            ConvergenceWarning,
            stacklevel=3,
        )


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
    memo
        What has been worked out from the params.
    """

    program: Program
    head: Head
    hyper: Hyper
    params: Params
    calibrations: CalibrationTable
    recalibration: Calibration | None = None
    exact_topics: Matrix | None = field(default=None, repr=False)
    memo: Memo = field(default_factory=Memo, init=False, repr=False)

    def recalibrated(
        self, table: CalibrationTable, recalibration: Calibration | None = None
    ) -> "Fit":
        """The same params, and whatever has been worked out from them, with new calibrations."""
        twin = replace(self, calibrations=table, recalibration=recalibration)
        vars(twin).update(memo=self.memo)
        return twin

    @property
    def n_covariates(self) -> int:
        """The number of coded covariates."""
        return int(self.calibration.covariate_coef.shape[1])

    def _values(self, known: Matrix | None, dtype: Any) -> Values:
        params, pads = self.params, self.program.traits.may_pad
        table = None if known is None else padded_table(known) if pads else known.T
        params = with_padding(params) if pads and known is None else params
        params = {"intercept": np.zeros(self.head.n_outputs)} | params  # both links then have one
        # A copy for each precision, since JAX can confuse them if two threads pass it one array.
        copy = partial(jax.tree.map, partial(np.array, dtype=dtype, order="C"))
        hyper = replace(self.hyper, alpha=copy(self.hyper.alpha))
        factors = self.hyper.batch_factors
        totals = None if known is None or factors is None else factors @ known.T
        hyper = replace(hyper, batch_factors=copy(factors))
        return Values(copy(params), copy(table), copy(totals), hyper, self.head.link == "sqrt")

    def check_unchanged(self) -> None:
        """Refuse to go on if the objective no longer computes what it did at the first call."""
        self.program.check_unchanged(self.head, self.hyper, self.params, self.n_covariates)

    def prepared(self, question: Callable[..., Any], *examples: Any) -> tuple[Traced, list[Any]]:
        """A question traced for arguments like these, and the model's own inputs to it.

        It is traced once for each shape, in float64 if JAX has that enabled.
        """
        dtype = jax.dtypes.canonicalize_dtype(float)

        def prepare() -> tuple[Traced, list[Any]]:
            if question is questions.declared:
                values = self._values(
                    self.exact_topics if self.program.traits.may_pad else None, dtype
                )
            else:
                values = self._values(self.declared.site, dtype)
            traced = self.program.traces.get(
                (*setting, self.head, shapes_of(values)), lambda: trace(values)
            )
            return traced, jax.device_put(traced.inputs(0, values))

        def trace(values: Values) -> Traced:
            with listening() as calls:
                traced = Traced.of(partial(question, self.program, self.head), values, *examples)
            if calls["run"] and "answers" in self.program.traces:
                self.check_unchanged()
            return traced

        setting = question, dtype, shapes_of(examples)
        with on_host(float64=dtype == np.float64):
            return self.memo.get(setting, prepare)

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        """The compiled answer to one of `questions`."""
        traced, own = self.prepared(question, *arguments)
        inputs = [traced.inputs(place, each) for place, each in enumerate(arguments, start=1)]
        return compiled(Traced.__call__, traced)(own, *inputs)

    @property
    def declared(self) -> Declared:
        """The topics, α and word model, as the program declares them."""

        def read() -> Declared:
            docs = blank_documents(self.head, self.hyper.n_topics, self.n_covariates, np.float64)
            with on_host(float64=True):
                found: Declared = jax.tree.map(np.array, self.ask(questions.declared, docs))
            site, looked_up = (t if t is None else t[:, : self.hyper.n_words] for t in found[:2])
            return found._replace(
                site=site, looked_up=site if self.program.traits.may_pad else looked_up
            )

        return self.memo.get("declared", read)

    @property
    def topic_word(self) -> Matrix:
        """φ: the site ``topic_word`` if the words depend on it, or else what is looked up."""
        site, looked_up = self.declared[:2]
        is_site = looked_up is None or (site is not None and self.program.traits.declares_topics)
        return np.asarray(site if is_site else normalise(looked_up))

    def answer(self, data: Dataset, *, seeing: bool = False) -> Answer:
        """Run the program: with blank labels, or `seeing` those of `data`.

        Train mode runs in float64, since a heavy label term swamps the words in float32.
        """
        traits = self.program.traits
        if seeing and not traits.has_train_mode:
            raise ValueError("This variant has no train mode: no embedder here can see its label.")
        seeing = seeing and traits.label_meets_shares

        def on_chunk(docs: Documents) -> Answer:
            if seeing:
                row = jax.tree.map(np.asarray, self.calibration)
                return Answer(*self.ask(questions.train_mode, row, docs))
            return Answer(*self.ask(questions.predict_mode, docs))

        faint = self.memo.get("faint", lambda: 1.0 * (self.topic_word.max(axis=0) < FAINT))
        precise: Mask | bool = seeing or (faint.any() and data.counts @ faint > 0)
        # With the label in view there may be several peaks. Climb from predict mode's.
        start = self.answer(data).doc_topic if seeing and not traits.train_mode else None
        doc_topic, scores, converged = map_corpus(
            on_chunk, data, self.hyper.n_topics, precise, start
        )
        doc_topic = doc_topic.astype(np.float64)
        totals = doc_topic.sum(axis=1, keepdims=True)
        doc_topic /= np.where(
            np.isclose(totals, 1, atol=1e-4), totals, 1
        )  # undo float32's rounding
        if scores is None:
            scores = self.head_scores(doc_topic, data.covariates)
        return Answer(doc_topic, scores.astype(np.float64), converged)

    def features(self, data: Dataset, doc_topic: Matrix) -> Matrix:
        """What η multiplies, (documents, topics), for a program that `sums_topics`."""
        if not self.program.traits.own_features:
            return np.asarray(self.head.features(doc_topic))
        ask = partial(self.ask, questions.features)
        return np.asarray(map_corpus(ask, data, self.hyper.n_topics, False, doc_topic), np.float64)

    def head_scores(self, doc_topic: Matrix, covariates: Matrix) -> Matrix:
        """The head's uncalibrated scores. They are the model's, unless it has `own_scores`."""
        coef = self.params.get("coef", np.zeros((self.head.n_outputs, self.hyper.n_topics)))
        with on_host(float64=True):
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
        warn_unless_converged(self.hyper.solver, converged)
        return self.calibrated(doc_topic, raw, data)


def fit_of(model: object) -> Fit:
    """What a topic model of pczoo's has learned."""
    if not hasattr(model, "objective"):
        raise ValueError(f"Expected a topic model of pczoo's, but got a {type(model).__name__}.")
    message = "This %(name)s is not fitted yet. Call fit(X, y) first, or use pczoo.load."
    check_is_fitted(model, "fit_", msg=message)
    fit: Fit = vars(model)["fit_"]
    return fit
