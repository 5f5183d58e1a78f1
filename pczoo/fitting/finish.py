"""The last steps of every fit: calibrate for short documents, and write the record."""

import time

import numpy as np

from pczoo.answers.fit import Fit
from pczoo.fitting.lengths import calibrate_short
from pczoo.fitting.problem import Problem
from pczoo.fitting.record import Averages, Record
from pczoo.fitting.solution import Solution


def _held_out_scores(problem: Problem, solution: Solution) -> dict[str, float]:
    """The label NLL, beside the base rate's, and the head's headline metric."""
    if solution.held_out is None:
        return {}
    head, (rows, raw) = problem.head, solution.held_out
    labels, covariates = problem.data.labels[rows], problem.data.covariates[rows]
    own, base = (
        each.head_for(head).forecast(each.apply(raw, covariates), labels)
        for each in (solution.fit.calibration, problem.base)
    )
    headline, n_labels = next(iter(head.criteria)), head.count(labels).sum()
    return {
        headline: head.metrics(labels, own)[headline].value,
        "label_nll": float(-np.sum(np.asarray(own.log_prob)) / n_labels),
        "base_rate_nll": float(-np.sum(np.asarray(base.log_prob)) / n_labels),
    }


def finish(
    problem: Problem, solution: Solution, began: float, names: list[str], *, saw_labels: bool
) -> tuple[Fit, Record]:
    """The finished model, and the story of its fit."""
    fit, head = solution.fit, problem.head
    if head.n_outputs:
        fit = fit.recalibrated(fit.calibration, calibrate_short(problem, fit))
    rows = np.random.default_rng(problem.seed).permutation(problem.data.n_docs)
    data = problem.data.take(np.sort(rows[: problem.sample_size]))
    doc_topic, raw, _ = fit.answer(data)
    averages = Averages.of(fit, fit.calibrated(doc_topic, raw, data))
    record = Record(
        solution.start,
        solution.n_epochs,
        solution.converged,
        solution.history,
        time.monotonic() - began,
        np.asarray(problem.data.counts.sum(axis=0), np.float64),
        averages,
        np.isin(np.arange(fit.hyper.n_topics), np.flatnonzero(solution.planted)),
        saw_labels,
        (*names, *[""] * (fit.hyper.n_topics - len(names))),
        _held_out_scores(problem, solution),
        head.describe(problem.data.labels) if head.n_outputs else [],
        problem.data.n_docs,
    )
    return fit, record
