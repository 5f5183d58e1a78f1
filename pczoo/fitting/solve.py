"""Fit a model at one label weight: its topics, then whatever its label head still needs."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array
from numpy.typing import NDArray

from pczoo.fitting.head_fit import base_scores, calibrate, fit_tuned_coef, log_prob_and_slope
from pczoo.fitting.problem import Problem
from pczoo.fitting.selection import Solution, train
from pczoo.inference.embedding import LabelTerm, embed_corpus
from pczoo.models import Head, Normal

Matrix = NDArray[np.float64]


@lru_cache
def _weighted_term(head: Head, margin: bool) -> Any:
    def term(weight: Any, coef: Array, doc_topic: Array, labels: Array) -> Array:
        if margin:
            return -weight * head.hinge(doc_topic, coef, labels)
        return weight * head.log_prob(doc_topic, coef, labels)

    return term


def label_term(head: Head, margin: bool, weight: float, coef: Matrix) -> LabelTerm:
    """What train mode adds to the embedding's objective."""
    return Partial(_weighted_term(head, margin), float(weight), coef)


def labelled_embeddings(problem: Problem, solution: Solution, *, train_mode: bool) -> Matrix:
    """The MAP shares of the labelled documents."""
    rows = np.flatnonzero(problem.labelled)
    counts = problem.counts if problem.labelled.all() else problem.counts[rows]
    term = label_term(problem.head, problem.margin, solution.label_weight, solution.coef)
    hyper, labels = problem.hyper, problem.labels[rows]
    extra = (term, labels) if train_mode else (None, None)
    return embed_corpus(counts, solution.topic_word, hyper.alpha, hyper.solver, *extra)[0]


def label_loss(problem: Problem, doc_topic: Matrix, coef: Matrix) -> float:
    """The loss that the objective weighs, for an average label, given `labelled_embeddings`."""
    labels = problem.labels[problem.labelled]
    if problem.margin:
        total = float(problem.head.hinge(*map(jnp.asarray, (doc_topic, coef, labels))).sum())
    else:
        total = -log_prob_and_slope(problem.head, doc_topic @ coef.T, labels)[0].sum()
    return float(total / problem.head.count(labels).sum())


def _frozen(problem: Problem, topic_word: Matrix) -> Solution:
    doc_topic, _ = embed_corpus(problem.counts, topic_word, problem.hyper.alpha)
    no_coef = np.zeros((0, len(topic_word)))
    weight = problem.hyper.label_weight
    return Solution(topic_word, no_coef, doc_topic.mean(axis=0), weight, "given", 0, True, [])


def solve(problem: Problem) -> Solution:
    """Train the topics. If they saw no label, or the head is a margin, finish the head."""
    frozen = problem.given_topics if problem.max_epochs == 0 else None
    blind = problem.hyper.label_weight == 0 or frozen is not None
    if frozen is not None:
        solution = _frozen(problem, frozen)
    else:
        solution = train(problem.without_labels() if blind else problem)

    head, labels = problem.head, problem.labels[problem.labelled]
    needs_residual = isinstance(head, Normal) and solution.residual is None
    if not head.n_outputs or not (blind or problem.margin or needs_residual):
        return solution

    doc_topic = labelled_embeddings(problem, solution, train_mode=False)
    if blind:
        solution = replace(solution, coef=fit_tuned_coef(head, doc_topic, labels, problem.seed))
    elif problem.margin:
        scores, base = doc_topic @ solution.coef.T, base_scores(head, labels)
        calibration, _ = calibrate(head, scores, labels, base, margin=True)
        solution = replace(solution, calibration=calibration)
    errors = doc_topic @ solution.calibration.of_coef(solution.coef).T - labels
    return replace(solution, residual=np.sqrt(np.nanmean(errors**2, axis=0)))
