"""The one way to run an objective: in training, to predict, and to ask what it does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from numpyro import handlers
from numpyro.infer.util import compute_log_probs
from numpyro.primitives import Messenger

from pczoo.inference.documents import PLATE, Documents
from pczoo.inference.embedders.base import Given, Watched
from pczoo.inference.runtime.threads import TRACING
from pczoo.inference.shapes import Params, Scalar, Shares, Tensor

Objective = Callable[..., None]
"""A NumPyro program of (documents, label head, hyperparameters), whose terms are factors."""

HELD = "held_fixed/"


class Report(NamedTuple):
    """What an objective says about each document. Its factors are not scaled up to the corpus."""

    doc_topic: Tensor
    scores: Tensor
    factors: Params


class Outcome(NamedTuple):
    """One run: the log density outside and inside the plate, and every recorded value."""

    priors: Tensor
    documents: Tensor
    report: Report
    params: Params
    recorded: Params


def held_fixed(name: str, value: Tensor) -> Tensor:
    """`value`, with no gradient through it, on purpose.

    `check_model` holds such values fixed when it takes differences, and reports any other cut in
    the gradient as a fault.

    Parameters
    ----------
    name : str
        A name of its own within the objective.
    value : array

    Returns
    -------
    array
    """
    return numpyro.deterministic(HELD + name, jax.lax.stop_gradient(value))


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


def complete(objective: Objective, docs: Documents, head: Any, hyper: Any) -> Any:
    """The objective, after the head's own params and with the word model. Returns that head."""
    head = head.declare(docs.covariates)
    with _Noise(hyper.training):
        objective(docs._replace(word_model=hyper.word_model), head, hyper)
    return head


def run(
    objective: Objective,
    params: Params,
    docs: Documents,
    head: Any,
    hyper: Any,
    key: Tensor | None = None,
) -> Outcome:
    """Run an objective on one block. `params` may also fix the sites that it records."""
    declared = []
    key = jax.random.key(0) if key is None else key
    program = handlers.seed(lambda: declared.append(complete(objective, docs, head, hyper)), key)
    # Blocked, so that one program can be run from inside another.
    with TRACING, handlers.block():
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
        scores = declared[0].scores(doc_topic, (params | used).get("coef", no_coef))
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
        recorded,
    )


def run_at(
    objective: Objective, params: Params, docs: Documents, head: Any, hyper: Any, doc_topic: Shares
) -> tuple[Outcome, Watched]:
    """Run an objective with the shares given. Also returns what it asked of its embedder."""
    embedder = Watched(Given(doc_topic))
    given = params | {"doc_topic": doc_topic}
    return run(objective, given, docs, head, replace(hyper, solver=embedder)), embedder
