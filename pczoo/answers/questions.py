"""What a trained program says about one block of documents. These functions are compiled."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from pczoo.answers.program import Program
from pczoo.calibration import Calibration
from pczoo.inference.documents import Documents, Words
from pczoo.inference.embedders.base import Embedder, Embedding, Term, Watched
from pczoo.inference.objective import run, run_at
from pczoo.inference.shapes import Params, Scalar, Tensor, product
from pczoo.models import Head, Hyper


class Values(NamedTuple):
    """Every number that a trained program runs on. The topics have a row for each word.

    The standard program is compiled once for both links, and `rooted` says which it has.
    """

    params: Params
    word_topic: Tensor
    hyper: Hyper
    rooted: Scalar

    @property
    def sites(self) -> Params:
        """The params, and the topics, which need not be worked out again for every block."""
        return {"topic_word": self.word_topic.T} | self.params


class Answer(NamedTuple):
    """The shares, the uncalibrated scores, and whether each embedding converged."""

    doc_topic: Tensor
    scores: Tensor
    converged: Tensor


def as_written(program: Program, head: Head, values: Values, docs: Documents) -> Answer:
    """Run the objective. With blank labels this is predict mode, for every model."""
    return _embedding_by(values.hyper.solver, program, head, values, docs)


def _embedding_by(
    embedder: Embedder, program: Program, head: Head, values: Values, docs: Documents
) -> Answer:
    watched = Watched(embedder)
    hyper = replace(values.hyper, solver=watched)
    report = run(program.objective, values.sites, docs, head, hyper).report
    converged = jnp.ones(len(docs.real), bool)
    for call in watched.calls:
        converged &= call.answer.converged
    return Answer(report.doc_topic, report.scores, converged)


def scores_at(program: Program, head: Head, values: Values, docs: Documents) -> Term:
    """The program's uncalibrated scores, as a function of the shares."""

    def scores(doc_topic: Tensor) -> Tensor:
        if program.standard:
            own, coef = head.given(values.params, docs.covariates), values.params["coef"]
            under_root = replace(own, link="sqrt").features(doc_topic)
            features = jnp.where(values.rooted, under_root, own.features(doc_topic))
            return product(features, coef.T) + own.offset
        outcome, _ = run_at(program.objective, values.sites, docs, head, values.hyper, doc_topic)
        return outcome.report.scores

    return scores


def _straightened(function: Callable[[Tensor], Tensor], doc_topic: Tensor) -> Tensor:
    """`function`, with its value and slope but no curvature, which need not be concave."""
    at = jax.lax.stop_gradient(doc_topic)
    value, change = jax.jvp(function, (at,), (doc_topic - at,))
    return value + change


def label_term(
    program: Program, head: Head, values: Values, calibration: Calibration, docs: Documents
) -> Term:
    """What the labels add to the embedding's objective in train mode.

    A train-mode objective has its own. For the others it is a diagnostic: λ times the log
    likelihood, or minus the hinge. Its curvature is Gauss–Newton's.
    """
    hyper = values.hyper
    if program.train_mode:
        calls = run_at(program.objective, values.sites, docs, head, hyper, docs.start)[1].calls
        if terms := [call.term for call in calls if call.term is not None]:
            return terms[0]
    raw = scores_at(program, head, values, docs)

    def term(doc_topic: Tensor) -> Tensor:
        scores = _straightened(raw, doc_topic)
        if program.margin:
            return -hyper.label_weight * head.given(values.params).hinge_of_scores(
                scores, docs.labels
            )
        own = head.given(calibration.head_params)
        calibrated = calibration.apply(scores, docs.covariates)
        return hyper.label_weight * own.log_prob_of_scores(calibrated, docs.labels)

    return term


def label_log_prob(
    program: Program, head: Head, values: Values, calibration: Calibration, docs: Documents
) -> Term:
    """log p(y | π) as predictions give it, up to a constant for the label's units."""
    raw, own = scores_at(program, head, values, docs), calibration.head_for(head)
    return lambda at: own.log_prob_of_scores(
        calibration.apply(raw(at), docs.covariates), docs.labels
    )


def _with_bend_of_root(term: Term, rooted: Scalar) -> Term:
    """`term`, with the curvature of √π put back where it is concave. Without it steps overshoot."""

    def bent(doc_topic: Tensor) -> Tensor:
        at = jax.lax.stop_gradient(doc_topic)
        slope = rooted * jax.grad(lambda shares: term(shares).sum())(at)
        return term(doc_topic) - (jnp.maximum(slope, 0) / at * (doc_topic - at) ** 2).sum(-1) / 4

    return bent


def seeing_labels(
    program: Program, head: Head, values: Values, calibration: Calibration, docs: Documents
) -> Answer:
    """Train mode, for an objective that has none: run it with an embedder that sees the labels."""
    seen = _with_bend_of_root(label_term(program, head, values, calibration, docs), values.rooted)
    solver = values.hyper.solver

    def embedder(words: Words, alpha: Scalar, term: Term | None = None) -> Embedding:
        return solver(words, alpha, seen if term is None else lambda at: seen(at) + term(at))

    return _embedding_by(embedder, program, head, values, docs)
