"""Find the model of the words that a trained program really uses.

Held-out likelihood, posteriors and sampling need topics, an α and a word model. A variant may bend
its topics after it declares them, as with a background topic. So candidates are read off the
program, and one is accepted only if it reproduces the program's own word factor.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from pczoo.answers.program import Program
from pczoo.arrays import Indices, Matrix, Vector
from pczoo.inference.documents import Documents
from pczoo.inference.embedders.base import Given, Watched
from pczoo.inference.objective import Outcome, run, run_at
from pczoo.inference.runtime.compiled import hasty
from pczoo.inference.runtime.threads import TRACING
from pczoo.inference.runtime.tiles import Dataset, pack
from pczoo.inference.shapes import Params, Scalar, Tensor, normalise
from pczoo.models import Head, Hyper, WordModel
from pczoo.models.word_terms import at_the_map, left_out

N_PROBES, PROBE_LENGTH = 12, 30
TOLERANCE = 1e-5


class Mixture(NamedTuple):
    """π ~ Dirichlet(alpha), and x ~ word_model at π · topic_word."""

    topic_word: Matrix
    alpha: Vector
    word_model: WordModel


class Reading(NamedTuple):
    """What a variant's program declares as its topics, its α, and its mixture if it has one."""

    topic_word: Matrix
    alpha: Vector
    mixture: Mixture | None


def _word_factor(outcome: Outcome) -> Tensor:
    factors = outcome.report.factors
    others = [value for name, value in factors.items() if name != "labels"]
    return factors.get("words", sum(others, jnp.zeros(len(outcome.report.doc_topic))))


def _blank(counts: Matrix | Indices, head: Head, n_covariates: int, n_topics: int) -> Documents:
    labels = np.full((len(counts), head.n_columns), np.nan)
    data = Dataset(csr_array(counts), labels, np.zeros((len(counts), n_covariates)))
    return pack(data, n_topics, dtype=np.float64)


def _explains(term: Vector, factor: Vector) -> bool:
    """Whether the factor is a multiple of the term, plus a constant."""
    design = np.column_stack([term, np.ones(len(term))])
    if not np.isfinite(design).all():
        return False
    left = factor - design @ np.linalg.lstsq(design, factor)[0]
    return bool(abs(left).max() <= TOLERANCE * abs(factor).max())


def read_variant(
    program: Program, params: Params, head: Head, hyper: Hyper, n_covariates: int
) -> Reading:
    """Question a trained variant."""
    n_topics, n_words, rng = hyper.n_topics, hyper.n_words, np.random.default_rng(0)
    every_word = _blank(np.ones((1, n_words)), head, n_covariates, n_topics)
    counts = rng.multinomial(PROBE_LENGTH, rng.dirichlet(np.full(n_words, 0.5), N_PROBES))
    probes = _blank(counts, head, n_covariates, n_topics)
    shares = np.tile(rng.dirichlet(np.ones(n_topics)), (N_PROBES, 1))
    hyper = replace(hyper, word_term="map")

    def by_word(slots: Tensor) -> Tensor:
        return slots.reshape(-1, n_topics)[:n_words].T

    @hasty
    def question(params: Params) -> tuple[Params, Tensor, WordModel]:
        outcome, embedder = run_at(program.objective, params, every_word, head, hyper, shares[:1])

        def log_probs(topic: Tensor) -> Tensor:
            """Of a document about one topic, the slope in each count is that word's log φ."""
            alone = jax.nn.one_hot(topic[None], n_topics).clip(1e-200)

            def factor(counts: Tensor) -> Tensor:
                docs = every_word._replace(counts=counts)
                return _word_factor(run_at(program.objective, params, docs, head, hyper, alone)[0])[
                    0
                ]

            return jax.grad(factor)(every_word.counts).ravel()[:n_words]

        found = {"scored": jnp.exp(jax.lax.map(log_probs, jnp.arange(n_topics)))}
        alpha: Scalar = outcome.recorded.get("alpha", hyper.alpha)
        word_model = hyper.word_model
        if "topic_word" in outcome.recorded:
            found["declared"] = outcome.recorded["topic_word"]
        for call in embedder.calls[:1]:
            found["embedded"] = by_word(call.words.probs)
            alpha = call.alpha
            word_model = call.words.model
        return found, jnp.broadcast_to(jnp.ravel(alpha), n_topics), word_model

    @hasty
    def compare(params: Params, mixture: Mixture) -> tuple[Tensor, list[Tensor]]:
        given = replace(hyper, solver=Watched(Given(shares)))
        outcome = run(program.objective, params, probes, head, given)
        words = probes._replace(word_model=mixture.word_model).words(mixture.topic_word)
        doc_topic, own = outcome.report.doc_topic, replace(hyper, alpha=mixture.alpha)
        with TRACING:
            forms = [term(words, doc_topic, own) for term in (at_the_map, left_out)]
        forms += [words.log_prob(doc_topic), words.log_kernel(words.word_probs(doc_topic))]
        return _word_factor(outcome), forms

    with jax.enable_x64(True):
        params = jax.tree.map(lambda value: np.asarray(value, np.float64), params)
        found, alpha, word_model = jax.device_get(question(params))
        order = [name for name in ("embedded", "declared", "scored") if name in found]
        declared = found.get("declared", normalise(found[order[0]]))
        for name in order:
            mixture = Mixture(normalise(found[name]), alpha, word_model)
            factor, forms = jax.device_get(compare(params, mixture))
            if name == "scored" and not np.ptp(factor):
                break  # there is no word factor to have read
            if any(_explains(form, factor) for form in forms):
                return Reading(declared, alpha, mixture)
    return Reading(declared, alpha, None)
