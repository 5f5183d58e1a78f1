"""The one way to run an objective: in training, to predict, and to ask what it does."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.infer.util import compute_log_probs
from numpyro.primitives import Messenger

from pczoo.inference.declarations import Calls, Override, declare, listening
from pczoo.inference.documents import PLATE, Documents, Words
from pczoo.inference.embedders.base import Embedder, Embedding, Term
from pczoo.inference.embedders.newton import Newton, em_step
from pczoo.inference.runtime.threads import TRACING
from pczoo.inference.shapes import Params, Scalar, Shares, Tensor

Objective = Callable[..., None]
"""A NumPyro program of (documents, label head, hyperparameters), whose terms are factors."""


class Report(NamedTuple):
    """What an objective says about each document. Its factors are not scaled up to the corpus."""

    doc_topic: Tensor
    scores: Tensor
    factors: Params


class Outcome(NamedTuple):
    """One run: the log density outside and inside the plate, and all that it declared."""

    priors: Tensor
    documents: Tensor
    report: Report
    params: Params
    constraints: Params
    recorded: Params
    calls: Calls


def held_fixed(name: str, value: Tensor) -> Tensor:
    """`value`, with no gradient through it, on purpose.

    `check_model` holds such values fixed when it takes differences, and reports any other cut in
    the gradient as a fault.

    Parameters
    ----------
    name : str
        What the value is, for the reader.
    value : array

    Returns
    -------
    array
    """
    return declare("held_fixed", jax.lax.stop_gradient, value)


class _Noise(Messenger):
    """An objective's draws are noise, which has no density to count, and only training has."""

    def __init__(self, training: Scalar) -> None:
        super().__init__()
        self.training = training

    def process_message(self, site: dict[str, Any]) -> None:
        if site["type"] == "sample" and not site["is_observed"]:
            site["fn"] = site["fn"].mask(False)

    def postprocess_message(self, site: dict[str, Any]) -> None:
        if site["type"] == "sample" and not site["is_observed"]:
            site["value"] = jnp.where(self.training, site["value"], site["fn"].mean)


def run(
    objective: Objective,
    params: Params,
    docs: Documents,
    head: Any,
    hyper: Any,
    key: Tensor | None = None,
    **overrides: Override,
) -> Outcome:
    """Run an objective on one block. `params` may also fix the sites that it records.

    The `overrides` answer its calls of `embed` and the like: see `declarations`.
    """
    head_at_params = []
    declare("run", tuple)  # for a listener that asks whether the objective was run at all
    key = jax.random.key(0) if key is None else key

    def program() -> None:
        head_at_params.append(head.declare(docs.covariates))
        with handlers.seed(rng_seed=key), _Noise(hyper.training):
            own = docs._replace(word_model=hyper.word_model, batch_factors=hyper.batch_factors)
            objective(own, head_at_params[0], hyper)

    def totals(usual: Callable[..., Tensor], factors: Tensor, topic_word: Tensor) -> Tensor:
        is_known = "batch_totals" in params and topic_word is params["topic_word"]
        return params["batch_totals"] if is_known else usual(factors, topic_word)

    # Blocked, so that one program can be run from inside another.
    with TRACING, handlers.block(), listening(batch_totals=totals, **overrides) as calls:
        terms, trace = compute_log_probs(program, (), {}, params, sum_log_prob=False)

    def values(kind: str) -> Params:
        return {name: site["value"] for name, site in trace.items() if site["type"] == kind}

    used, recorded = values("param"), values("deterministic")
    if "doc_topic" not in recorded:
        raise ValueError(
            "An objective must record its embedding: write "
            "numpyro.deterministic('doc_topic', embed(words, hyper))."
        )
    doc_topic, scores = recorded["doc_topic"], recorded.get("scores")
    if scores is None:
        no_coef = jnp.zeros((head.n_outputs, hyper.n_topics))
        scores = head_at_params[0].scores(doc_topic, (params | used).get("coef", no_coef))
    inside = {
        name: terms.pop(name)
        for name in list(terms)
        if any(plate.name == PLATE for plate in trace[name]["cond_indep_stack"])
    }
    factors = {name: value / docs.scale for name, value in inside.items()}
    total = partial(sum, start=jnp.zeros(()))
    return Outcome(
        total(map(jnp.sum, terms.values())),
        total(map(jnp.sum, inside.values())),
        Report(doc_topic, scores, factors),
        used,
        {name: trace[name]["kwargs"].get("constraint", constraints.real) for name in used},
        recorded,
        calls,
    )


def with_known_topics(params: Params, word_topic: Tensor | None, totals: Tensor | None) -> Params:
    """The params, with the work on topics × words that a run need then not repeat."""
    known = {"topic_word": None if word_topic is None else word_topic.T, "batch_totals": totals}
    return {name: value for name, value in known.items() if value is not None} | params


def run_at(
    objective: Objective, params: Params, docs: Documents, head: Any, hyper: Any, doc_topic: Shares
) -> Outcome:
    """Run an objective with the shares given, so that nothing is embedded."""
    given = Embedding(doc_topic, jnp.ones(len(doc_topic), bool))
    params = params | {"doc_topic": doc_topic}
    return run(objective, params, docs, head, hyper, embed=lambda *_: given)


def sketch_of_solver(solver: Embedder, words: Words, alpha: Scalar, term: Term | None) -> Embedding:
    """In place of Newton's long trace, a short one that depends on all that it would."""
    if not isinstance(solver, Newton):
        return solver(words, alpha, term)
    shares = em_step(words, alpha, words.start)
    return Embedding(shares if term is None else shares + term(shares)[:, None], shares[:, 0] > 0)
