"""Evaluate an objective on a minibatch, one cache-sized block of documents at a time."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from pczoo.inference.documents import Documents, batch_totals
from pczoo.inference.embedders.newton import derivative_only
from pczoo.inference.objective import Objective, Report, run, with_known_topics
from pczoo.inference.shapes import Params, Tensor

Shared = tuple[Params, Tensor | None, Tensor | None]
"""The params, the topics with a row for each word, and the batches' totals of those topics."""


def evaluate_blocks(
    objective: Objective,
    params: Params,
    blocks: Documents,
    head: Any,
    hyper: Any,
    key: Tensor,
) -> tuple[Tensor, Report]:
    """The mean log density of stacked blocks, and their stacked reports.

    The work on topics × words is done once: the priors, and the site ``topic_word``. Then each
    block goes forwards and backwards while its words are still in the cache. The compiler drops
    the half of the program that each stage does not use. Only first derivatives are supplied.
    """
    n_blocks = len(blocks.scale)
    if n_blocks == 1:
        only = run(objective, params, jax.tree.map(lambda leaf: leaf[0], blocks), head, hyper, key)
        return only.priors + only.documents, jax.tree.map(lambda leaf: leaf[None], only.report)

    def once(docs: Documents) -> tuple[Tensor, Tensor | None]:
        outcome = run(objective, params, docs, head, hyper, key)
        topic_word = outcome.recorded.get("topic_word")
        return outcome.priors, None if topic_word is None else topic_word.T

    def one_block(shared: Shared, block: tuple[Documents, Tensor]) -> tuple[Tensor, Report]:
        docs, own_key = block
        outcome = run(objective, with_known_topics(*shared), docs, head, hyper, own_key)
        return outcome.documents / n_blocks, outcome.report

    priors, word_topic = jax.vmap(once, out_axes=(0, None))(blocks)
    factors = hyper.batch_factors
    totals = None if word_topic is None or factors is None else batch_totals(factors, word_topic.T)
    keyed = blocks, jax.random.split(key, n_blocks)
    documents, reports = _accumulate(one_block, (params, word_topic, totals), keyed)
    return priors.mean() + documents, reports


def _accumulate(
    function: Callable[..., tuple[Tensor, Report]], shared: Shared, blocks: Any
) -> tuple[Tensor, Report]:
    """Σ function(shared, block), whose gradient is summed on the way, with nothing stored."""
    frozen = jax.lax.stop_gradient(shared)

    def add(total: Any, block: Any) -> tuple[Any, Any]:
        result, gradient = jax.value_and_grad(function, has_aux=True)(frozen, block)
        return optax.tree.add(total, gradient), result

    gradient, results = jax.lax.scan(add, optax.tree.zeros_like(frozen), blocks)
    values, reports = results
    slopes = jax.tree.map(lambda slope, at: (slope * at).sum(), gradient, shared)
    return values.sum() + derivative_only(sum(jax.tree.leaves(slopes))), reports
