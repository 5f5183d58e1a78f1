"""Fit a model at one label weight: its topics, then its head, then its calibration."""

import time
from dataclasses import replace

import numpy as np

from pczoo.answers.fit import Fit, logits_of
from pczoo.answers.record import Averages, Record
from pczoo.arrays import Matrix
from pczoo.data.batches import group_flags
from pczoo.fitting.heads import with_head
from pczoo.fitting.leaks import stand_ins
from pczoo.fitting.problem import Problem, Solution
from pczoo.fitting.race import train
from pczoo.fitting.runs import fit_at, idle_start, start_run
from pczoo.fitting.starts import starting_topics
from pczoo.fitting.validation import calibrated


def _frozen(problem: Problem, topic_word: Matrix) -> Fit:
    """The model with exactly these topics, and every other param where the objective starts it."""
    start = idle_start(problem)
    alpha = starting_topics(problem, "given", None).alpha if problem.learns_alpha else start.alpha
    params = start_run(problem, start).params
    fit = fit_at(problem, params | {"topic_logits": logits_of(topic_word)}, alpha)
    return replace(fit, exact_topics=topic_word)


def solve(problem: Problem, suspect: bool = False) -> Solution:
    """Train the topics. If they saw no label, fit the head to them. Then calibrate.

    Given topics are `suspect` if they may have been trained on these labels.
    """
    program = problem.program
    frozen = problem.given_topics is not None and problem.max_epochs == 0
    # Scores of the objective's own making cannot be fitted apart from it.
    blind = (frozen or problem.hyper.label_weight == 0) and not program.traits.own_scores
    trained = problem.without_labels() if blind else problem
    if frozen and problem.given_topics is not None:
        solution = Solution(_frozen(trained, problem.given_topics), "given")
    else:
        solution = train(trained)
    if not problem.head.n_outputs:
        return solution
    if blind:
        solution = with_head(problem, solution)
    # Scores that were trained with the label in view stay as they are: their faults are the point.
    as_trained = program.traits.train_mode and not (program.margin or blind)
    if suspect and (honest := stand_ins(problem)):
        solution = calibrated(problem, replace(solution, fold_fits=honest), as_trained=as_trained)
        return replace(solution, held_out={})  # those are the scores of another model
    return calibrated(problem, solution, as_trained=as_trained)


def record_of(
    problem: Problem, solution: Solution, began: float, names: list[str], *, saw_labels: bool
) -> Record:
    """The story of a fit, with averages over a random sample of its documents."""
    fit, n_topics = solution.fit, problem.hyper.n_topics
    rows = np.random.default_rng(problem.seed).permutation(problem.data.n_docs)
    rows = np.sort(rows[: problem.recipe.sample_size])
    data = problem.data.take(rows)
    doc_topic, raw, _ = fit.answer(data)
    uses_start = "topic_logits" in fit.params and fit.program.traits.declares_topics
    return Record(
        start=solution.start,
        n_epochs=solution.n_epochs,
        converged=solution.converged,
        history=solution.history,
        fit_time=time.monotonic() - began,
        word_counts=np.asarray(problem.data.counts.sum(axis=0), np.float64),
        averages=Averages.of(fit, data, fit.calibrated(doc_topic, raw, data)),
        planted=np.isin(range(n_topics), np.flatnonzero(solution.planted)) & uses_start,
        saw_labels=saw_labels,
        names=(*names, *[""] * (n_topics - len(names))),
        held_out=solution.held_out,
        labels=fit.head.describe(problem.data.labels) if fit.head.n_outputs else [],
        n_docs=problem.data.n_docs,
        notes=solution.notes,
        group_flags=group_flags(doc_topic, problem.groups[rows], fit.head.signal(data.labels)),
    )
