"""Keep probabilities honest when the given topics may have been trained on the same labels.

To such topics no held-out document is new, so every check on them is flattered. It shows:
untrained, they predict far better than a start that was built without the held-out labels. The
model is then made no more confident than that start has earned.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pczoo.answers.program import STANDARD
from pczoo.arrays import Matrix, Vector
from pczoo.calibration import Calibration
from pczoo.data.groups import total_by_group
from pczoo.fitting.calibrating import calibrate, trained_log_prob
from pczoo.fitting.problem import Problem
from pczoo.fitting.solution import Solution
from pczoo.fitting.starts import make_start, starting_topics

SIGNIFICANT = 2.0
"""Standard errors."""
LARGE_GAIN = 0.1
"""Of all that the given topics gain over the base rate."""


class Trial(NamedTuple):
    """A start's calibration on held-out documents, their log probabilities, and its boldness."""

    calibration: Calibration
    log_prob: Vector
    spread: float


def _spread(scores: Matrix, base_scores: Matrix) -> float:
    return float(np.sqrt((scores - base_scores).var(axis=0).sum()))


def rein_in(problem: Problem, solution: Solution) -> Solution:
    """The solution, made less confident if its given topics seem to have seen the labels."""
    held = [problem.sample(rows[problem.labelled[rows]]) for _, rows in problem.tuning_folds]
    if not held:
        return solution
    plain = replace(problem, program=STANDARD, head=replace(problem.head, link="sqrt"))
    head, base, rows = plain.head, problem.base, np.concatenate(held)
    labels, covariates = problem.data.labels[rows], problem.data.covariates[rows]
    no_scores = np.zeros((len(rows), head.n_outputs))

    def trial(name: str) -> Trial:
        parts = []
        for fold, tried in enumerate(held):
            start = make_start(plain, starting_topics(plain, name, fold), fold)
            parts.append(
                plain.fit(start.params, start.alpha).answer(problem.data.take(tried)).scores
            )
        scores = np.vstack(parts)
        found = calibrate(head, scores, labels, covariates, base)
        spread = _spread(found.apply(scores, covariates), base.apply(scores, covariates))
        return Trial(found, trained_log_prob(head, found, scores, labels, covariates), spread)

    given, *own = problem.each(trial, ["given", "lda", "contrast"])
    honest = max(own, key=lambda each: each.log_prob.sum())
    gains = given.log_prob - honest.log_prob
    error = np.linalg.norm(total_by_group(gains - gains.mean(), problem.groups[rows]))
    over_base = (given.log_prob - trained_log_prob(head, base, no_scores, labels, covariates)).sum()
    if gains.sum() <= max(SIGNIFICANT * error, LARGE_GAIN * over_base):
        return solution

    warnings.warn(
        "The topics of init predict these labels suspiciously well, as if they had been trained "
        "on them. The model is made only as confident as a start without them is. If they come "
        "from a model of other documents, pass that model itself, and not its matrix or file.",
        stacklevel=2,
    )
    fit = solution.fit
    raw = fit.answer(problem.data.take(np.sort(rows))).scores
    covariates = problem.data.covariates[np.sort(rows)]
    scores, origin = fit.calibration.apply(raw, covariates), base.apply(raw, covariates)
    kept = min(1.0, honest.spread / max(_spread(scores, origin), 1e-12))
    calibration = fit.calibration.towards(base, kept)
    calibration = calibration._replace(head_params=honest.calibration.head_params)
    return replace(solution, fit=fit.recalibrated(calibration), held_out=None)
