"""Evaluate an objective on a batch, one cache-sized block of documents at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from numpyro.infer.util import compute_log_probs

from pczoo.inference.newton import derivative_only
from pczoo.inference.tiles import PLATE, Documents

Objective = Callable[..., None]
"""A NumPyro program of (documents, label head, hyperparameters) with factors and no latents."""
Params = dict[str, Any]


class Report(NamedTuple):
    """What one pass through an objective says about each document."""

    doc_topic: Any
    factors: dict[str, Any]


class Terms(NamedTuple):
    """An objective's log density outside and inside the plate, and what it recorded."""

    priors: Array
    documents: Array
    report: Report
    topic_word: Array | None


def _terms(objective: Objective, params: Params, docs: Documents, head: Any, hyper: Any) -> Terms:
    terms, trace = compute_log_probs(objective, (docs, head, hyper), {}, params, sum_log_prob=False)
    if "doc_topic" not in trace:
        raise ValueError(
            "An objective must record its embedding: write "
            "numpyro.deterministic('doc_topic', embed(words, hyper))."
        )
    inside = {
        name: terms.pop(name)
        for name in list(terms)
        if any(plate.name == PLATE for plate in trace[name]["cond_indep_stack"])
    }
    factors = {name: value / docs.scale for name, value in inside.items()}
    return Terms(
        sum(map(jnp.sum, terms.values()), jnp.zeros(())),
        sum(map(jnp.sum, inside.values()), jnp.zeros(())),
        Report(trace["doc_topic"]["value"], factors),
        trace["topic_word"]["value"] if "topic_word" in trace else None,
    )


def evaluate(
    objective: Objective, params: Params, docs: Documents, head: Any, hyper: Any
) -> tuple[Array, Report]:
    """The objective's log density, and its terms for each document before scaling."""
    terms = _terms(objective, params, docs, head, hyper)
    return terms.priors + terms.documents, terms.report


def evaluate_blocks(
    objective: Objective, params: Params, blocks: Documents, head: Any, hyper: Any
) -> tuple[Array, Report]:
    """The mean of `evaluate` over stacked blocks, and their stacked reports.

    The work on topics × words is done once: the priors, and the site ``topic_word``. Then each
    block goes forwards and backwards while its words are still in the cache. The compiler drops
    the half of the program that each stage does not use. Only first derivatives are supplied.
    """
    if len(blocks.scale) == 1:
        docs = jax.tree.map(lambda leaf: leaf[0], blocks)
        value, report = evaluate(objective, params, docs, head, hyper)
        return value, jax.tree.map(lambda leaf: leaf[None], report)

    def once(docs: Documents) -> tuple[Array, Array | None]:
        terms = _terms(objective, params, docs, head, hyper)
        return terms.priors, None if terms.topic_word is None else terms.topic_word.T

    def one_block(shared: tuple[Params, Array | None], docs: Documents) -> tuple[Array, Report]:
        params, word_topic = shared  # in this order, a word's probabilities lie side by side
        known = params if word_topic is None else params | {"topic_word": word_topic.T}
        terms = _terms(objective, known, docs, head, hyper)
        return terms.documents / len(blocks.scale), terms.report

    priors, word_topic = jax.vmap(once, out_axes=(0, None))(blocks)
    documents, reports = _accumulate(one_block, (params, word_topic), blocks)
    return priors.mean() + documents, reports


def _accumulate(
    function: Callable[[Any, Documents], tuple[Array, Report]], shared: Any, blocks: Documents
) -> tuple[Array, Report]:
    """Σ function(shared, block), whose gradient is summed on the way, with nothing stored."""
    frozen = jax.lax.stop_gradient(shared)

    def add(total: Any, docs: Documents) -> tuple[Any, Any]:
        result, gradient = jax.value_and_grad(function, has_aux=True)(frozen, docs)
        return optax.tree.add(total, gradient), result

    gradient, results = jax.lax.scan(add, optax.tree.zeros_like(frozen), blocks)
    values, reports = results
    slopes = jax.tree.map(lambda slope, at: (slope * at).sum(), gradient, shared)
    return values.sum() + derivative_only(sum(jax.tree.leaves(slopes))), reports
