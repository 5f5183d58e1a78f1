"""The questions that a trained program can be asked about a block of documents.

Each is a function of the program, the head, and then arrays, so that `Fit.prepared` can trace it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pczoo.answers.program import Program, declared_mixture
from pczoo.calibration import Calibration
from pczoo.inference.declarations import Override
from pczoo.inference.documents import Documents, Words
from pczoo.inference.embedders.base import Embedder, Embedding, Term
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.objective import run, run_at, with_known_topics
from pczoo.inference.shapes import Params, Scalar, Tensor, normalise, product
from pczoo.inference.tracing import Traced
from pczoo.models import Head, Hyper, WordModel


class Values(NamedTuple):
    """Every number that a trained program runs on.

    Attributes
    ----------
    word_topic
        The site ``topic_word``, if it is known, with a row for each word. It need not then be
        worked out again for every block.
    batch_totals
        Z for those topics, if there are batches.
    rooted
        Whether the link is √π. As a number, it lets both links share a compiled sampler.
    """

    params: Params
    word_topic: Tensor | None
    batch_totals: Tensor | None
    hyper: Hyper
    rooted: Scalar

    @property
    def sites(self) -> Params:
        """The values of the program's sites, by name."""
        return with_known_topics(self.params, self.word_topic, self.batch_totals)


class Answer(NamedTuple):
    """The shares, the uncalibrated scores, and whether each embedding converged."""

    doc_topic: Tensor
    scores: Tensor
    converged: Tensor


class Declared(NamedTuple):
    """What a program declares for a document that has the average covariates.

    Attributes
    ----------
    site, looked_up
        Its site ``topic_word``, and the topics that it first gave to `docs.words`, if any.
    pull
        The slope in π of the label term that it gave to `embed`, although the label was blank.
    """

    site: Tensor | None
    looked_up: Tensor | None
    alpha: Tensor
    word_model: WordModel
    pull: Tensor


def _blank(docs: Documents) -> Documents:
    """The documents with labels that are blank already while the program is being traced."""
    with jax.ensure_compile_time_eval():
        return docs._replace(
            labels=jax.device_put(np.full(docs.labels.shape, np.nan, docs.labels.dtype))
        )


def declared(program: Program, head: Head, values: Values, docs: Documents) -> Declared:
    """The parts of the model that belong to no one document."""
    uneven = docs.start * normalise(1.0 + jnp.arange(docs.start.shape[1])) * docs.start.shape[1]
    outcome = run_at(program.objective, values.sites, _blank(docs), head, values.hyper, uneven)
    words, alpha = declared_mixture(outcome, values.hyper)
    given = [call.arguments[0] for call in outcome.calls["words"]]
    own = [
        call.arguments[0]
        for call in outcome.calls["words"]
        if words and call.value.probs is words.probs
    ]
    terms = [call.arguments[2] for call in outcome.calls["embed"] if call.arguments[2]]
    return Declared(
        outcome.recorded.get("topic_word"),
        next(iter(own + given), None),
        jnp.broadcast_to(alpha, uneven.shape)[0],
        words.model if words else values.hyper.word_model,
        jax.grad(lambda at: sum((term(at)[0] for term in terms), 0.0))(uneven)[0],
    )


def own_mixtures(
    program: Program, head: Head, values: Values, docs: Documents
) -> tuple[Tensor, Tensor]:
    """The probability of each word of each document under each topic, and each document's α."""
    outcome = run_at(program.objective, values.sites, docs, head, values.hyper, docs.start)
    words, alpha = declared_mixture(outcome, values.hyper)
    assert words is not None
    return words.probs, jnp.broadcast_to(alpha, docs.start.shape)


_newton = jax.jit(Newton.__call__)  # so that its long trace is made once for each shape


def _embedded(
    program: Program, head: Head, values: Values, docs: Documents, embed: Override
) -> Answer:
    outcome = run(
        program.objective,
        values.sites,
        docs,
        head,
        values.hyper,
        embed=embed,
        held_fixed=lambda _, value: value,
    )
    converged = jnp.ones(len(docs.real), bool)
    for call in outcome.calls["embed"]:
        converged &= call.value.converged
    return Answer(outcome.report.doc_topic, outcome.recorded.get("scores"), converged)


def predict_mode(program: Program, head: Head, values: Values, docs: Documents) -> Answer:
    """Run the objective with blank labels. A label term that is then constant is left out."""

    def embed(solver: Embedder, words: Words, alpha: Scalar, term: Term | None) -> Embedding:
        if term is not None and Traced.of(term, words.start).uses[0]:
            return solver(words, alpha, term)
        return (_newton if isinstance(solver, Newton) else type(solver).__call__)(
            solver, words, alpha, None
        )

    return _embedded(program, head, values, _blank(docs), embed)


def train_mode(
    program: Program, head: Head, values: Values, calibration: Calibration, docs: Documents
) -> Answer:
    """Run the objective with the labels. If its embedder does not see them, it is shown them."""

    def embed(solver: Embedder, words: Words, alpha: Scalar, term: Term | None) -> Embedding:
        if program.traits.train_mode:
            return solver(words, alpha, term)
        seen = _with_bend_of_root(
            _label_term(program, head, values, calibration, docs), values.rooted
        )
        return solver(words, alpha, seen if term is None else lambda at: seen(at) + term(at))

    return _embedded(program, head, values, docs, embed)


def scores_at(
    program: Program, head: Head, values: Values, docs: Documents, doc_topic: Tensor
) -> Tensor:
    """The program's uncalibrated scores at these shares."""
    if program.traits.own_scores:
        outcome = run_at(program.objective, values.sites, docs, head, values.hyper, doc_topic)
        return outcome.report.scores
    own = head.given(values.params, docs.covariates)
    under_root, plain = (replace(own, link=link).features(doc_topic) for link in ("sqrt", "linear"))
    return (
        product(jnp.where(values.rooted, under_root, plain), values.params["coef"].T) + own.offset
    )


def word_features(program: Program, head: Head, values: Values, docs: Documents) -> Tensor:
    """The site ``word_features``, (tiles, width, topics), at the shares that `docs` start from."""
    outcome = run_at(program.objective, values.sites, docs, head, values.hyper, docs.start)
    return outcome.recorded["word_features"]


def features(program: Program, head: Head, values: Values, docs: Documents) -> Tensor:
    """Their sum over each document."""
    by_tile = word_features(program, head, values, docs).sum(axis=1)
    return jax.ops.segment_sum(by_tile, docs.owner, len(docs.real))


def _straightened(function: Callable[[Tensor], Tensor], doc_topic: Tensor) -> Tensor:
    """`function`, with its value and slope but no curvature, which need not be concave."""
    at = jax.lax.stop_gradient(doc_topic)
    value, change = jax.jvp(function, (at,), (doc_topic - at,))
    return value + change


def _with_bend_of_root(term: Term, rooted: Scalar) -> Term:
    """`term`, with the curvature of √π put back where it is concave. Without it steps overshoot."""

    def bent(doc_topic: Tensor) -> Tensor:
        at = jax.lax.stop_gradient(doc_topic)
        slope = rooted * jax.grad(lambda shares: term(shares).sum())(at)
        return term(doc_topic) - (jnp.maximum(slope, 0) / at * (doc_topic - at) ** 2).sum(-1) / 4

    return bent


def _label_term(
    program: Program, head: Head, values: Values, calibration: Calibration, docs: Documents
) -> Term:
    hyper = values.hyper
    if program.traits.train_mode:
        calls = run_at(program.objective, values.sites, docs, head, hyper, docs.start).calls
        if not calls["embed"]:
            raise ValueError(
                "This variant sees its label without embed, so it has no posterior there."
            )
        term: Term = calls["embed"][0].arguments[2] or (lambda at: jnp.zeros(len(at)))
        return term

    def diagnostic(doc_topic: Tensor) -> Tensor:
        scores = _straightened(lambda at: scores_at(program, head, values, docs, at), doc_topic)
        if program.margin:
            return -hyper.label_weight * head.given(values.params).hinge_of_scores(
                scores, docs.labels
            )
        calibrated = calibration.apply(scores, docs.covariates)
        own = head.given(calibration.head_params)
        return hyper.label_weight * own.log_prob_of_scores(calibrated, docs.labels)

    return diagnostic


def label_term(
    program: Program,
    head: Head,
    values: Values,
    given: tuple[Calibration, Documents],
    shares: Tensor,
) -> Tensor:
    """What the label of a single document adds to its embedding's objective in train mode.

    A train-mode objective has a term of its own. For the others it is a diagnostic: λ times the
    log likelihood, or minus λ times the hinge, with Gauss–Newton's curvature.
    """
    return _label_term(program, head, values, *given)(shares[None])[0]


def label_log_prob(
    program: Program,
    head: Head,
    values: Values,
    given: tuple[Calibration, Documents],
    shares: Tensor,
) -> Tensor:
    """log p(y | π) of a single document as predictions give it, in the encoded label's units."""
    calibration, docs = given
    scores = calibration.apply(
        scores_at(program, head, values, docs, shares[None]), docs.covariates
    )
    return calibration.head_for(head).log_prob_of_scores(scores, docs.labels)[0]
