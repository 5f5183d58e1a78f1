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
    term = label_term(problem.head, problem.margin, solution.label_weight, solution.coef)
    extra = (term, problem.labels[rows]) if train_mode else ()
    return _embed(problem, solution.topic_word, rows, *extra)


def _embed(problem: Problem, topic_word: Matrix, rows: NDArray[np.intp], *extra: Any) -> Matrix:
    counts = problem.counts if len(rows) == len(problem.labels) else problem.counts[rows]
    return embed_corpus(counts, topic_word, problem.hyper.alpha, problem.hyper.solver, *extra)[0]


def label_loss(problem: Problem, doc_topic: Matrix, coef: Matrix) -> float:
    """The loss that the objective weighs, for an average label, given `labelled_embeddings`."""
    labels = problem.labels[problem.labelled]
    if problem.margin:
        total = float(problem.head.hinge(*map(jnp.asarray, (doc_topic, coef, labels))).sum())
    else:
        total = -log_prob_and_slope(problem.head, doc_topic @ coef.T, labels)[0].sum()
    return float(total / problem.head.count(labels).sum())


def _within_budget(problem: Problem, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Work that cannot be interrupted takes a sample, if there is a deadline."""
    return rows if np.isinf(problem.deadline) else problem.sample(rows)


def _finish_head(
    problem: Problem, solution: Solution, doc_topic: Matrix, labels: Matrix, *, fit: bool
) -> Solution:
    """Fit η or calibrate a margin, on predict-mode shares, and measure what is left over."""
    head = problem.head
    if fit:
        solution = replace(solution, coef=fit_tuned_coef(head, doc_topic, labels, problem.seed))
    elif problem.margin:
        scores, base = doc_topic @ solution.coef.T, base_scores(head, labels)
        calibration, _ = calibrate(head, scores, labels, base, margin=True)
        solution = replace(solution, calibration=calibration)
    errors = doc_topic @ solution.calibration.of_coef(solution.coef).T - labels
    return replace(solution, residual=np.sqrt(np.nanmean(errors**2, axis=0)))


def _solve_frozen(problem: Problem, topic_word: Matrix) -> Solution:
    rows = _within_budget(problem, np.arange(len(problem.labels)))
    doc_topic, known = _embed(problem, topic_word, rows), problem.labelled[rows]
    no_coef = np.zeros((0, len(topic_word)))
    weight = problem.hyper.label_weight
    solution = Solution(topic_word, no_coef, doc_topic.mean(axis=0), weight, "given", 0, True, [])
    if not problem.head.n_outputs:
        return solution
    return _finish_head(problem, solution, doc_topic[known], problem.labels[rows[known]], fit=True)


def solve(problem: Problem) -> Solution:
    """Train the topics. If they saw no label, or the head is a margin, finish the head."""
    if problem.given_topics is not None and problem.max_epochs == 0:
        return _solve_frozen(problem, problem.given_topics)
    blind = problem.hyper.label_weight == 0
    solution = train(problem.without_labels() if blind else problem)
    needs_residual = isinstance(problem.head, Normal) and solution.residual is None
    if not problem.head.n_outputs or not (blind or problem.margin or needs_residual):
        return solution
    rows = _within_budget(problem, np.flatnonzero(problem.labelled))
    doc_topic = _embed(problem, solution.topic_word, rows)
    return _finish_head(problem, solution, doc_topic, problem.labels[rows], fit=blind)
