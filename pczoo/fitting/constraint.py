"""Find the λ at which the training label loss just meets ε (Hughes et al., Equation 2)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from pczoo.answers.fit import Fit
from pczoo.arrays import Matrix
from pczoo.fitting.calibrating import measured, trained_log_prob
from pczoo.fitting.problem import Problem
from pczoo.fitting.solution import Solution
from pczoo.fitting.solve import solve

JUST_MET = 0.85
"""A loss between this part of ε and ε itself ends the search."""
STRIDE = 8.0
MAX_STRIDES = 4
NARROWEST_BRACKET = 1.1
RELAXED = 0.99
"""The part of ε that a relaxed solution's loss is brought to."""


class Trial(NamedTuple):
    """A solution, its raw training scores in the mode that it trains in, and their loss."""

    solution: Solution
    scores: Matrix
    loss: float


def _loss(problem: Problem, fit: Fit, scores: Matrix) -> float:
    """The loss that the objective weighs, for an average label."""
    head = problem.head
    labels = problem.data.labels[problem.labelled]
    covariates = problem.data.covariates[problem.labelled]
    if problem.program.margin:
        total = head.given(fit.params).hinge_of_scores(scores, labels).sum()
    else:
        total = -trained_log_prob(head, fit.calibration, scores, labels, covariates).sum()
    return float(total / head.count(labels).sum())


def _trial(problem: Problem, weight: float) -> Trial:
    problem.tick(f"trying label_weight={weight:.3g}")
    solution = solve(problem.with_weight(weight))
    data = problem.data.take(np.flatnonzero(problem.labelled))
    scores = solution.fit.answer(data, seeing=problem.program.train_mode).scores
    return Trial(solution, scores, _loss(problem, solution.fit, scores))


def _search(problem: Problem, bound: float) -> list[Trial]:
    """Bracket ε in log λ and bisect, until the last trial just meets it or the search gives out."""
    first = problem.hyper.label_weight
    weight, too_light, heavy_enough = first, 0.0, np.inf
    trials: list[Trial] = []
    while abs(np.log(weight / first)) < (MAX_STRIDES + 0.5) * np.log(STRIDE):
        trials.append(_trial(problem, weight))
        loss = trials[-1].loss
        too_light, heavy_enough = (weight, heavy_enough) if loss > bound else (too_light, weight)
        narrow = heavy_enough < NARROWEST_BRACKET * too_light
        if JUST_MET * bound <= loss <= bound or narrow or problem.out_of_time:
            break
        if np.isinf(heavy_enough):
            weight *= STRIDE
        else:
            weight = np.sqrt(too_light * heavy_enough) if too_light else weight / STRIDE
    return trials


def _relax(problem: Problem, trial: Trial, bound: float) -> Solution:
    """Shrink η towards the base rate, until the loss rises to ε.

    The loss can jump past ε as λ grows: a topic is either found or not. The topics beyond the jump
    then meet the constraint with slack, which the prior on η takes up.
    """
    fit = trial.solution.fit

    def shrunk(kept: float) -> Fit:
        return fit.recalibrated(fit.calibration.towards(problem.base, kept))

    def excess(kept: float) -> float:
        return _loss(problem, shrunk(kept), trial.scores) - RELAXED * bound

    if excess(0) <= 0 or excess(1) >= 0:
        return trial.solution
    relaxed, known = shrunk(brentq(excess, 0, 1)).calibration, problem.labelled
    documents = trial.scores, problem.data.labels[known], problem.data.covariates[known]
    return replace(trial.solution, fit=fit.recalibrated(measured(fit.head, relaxed, *documents)))


def solve_constrained(problem: Problem, bound: float) -> Solution:
    """The solution with the lightest label weight found whose training loss is at most `bound`."""
    trials = [_trial(problem, 0.0)]
    if trials[0].loss <= bound:
        return trials[0].solution

    # Train mode reaches any loss by bending π, so its fits stay as they are without a bound.
    # Predict mode has to train on, past the point where held-out documents would stop it.
    searches = [problem]
    if not problem.program.train_mode:
        names = reversed(problem.starts)
        searches = [replace(problem, starts=(name,), early_stopping=False) for name in names]
    for search in searches:
        trials += _search(search, bound)
        if JUST_MET * bound <= trials[-1].loss <= bound:
            return trials[-1].solution
        if min(trial.loss for trial in trials) > bound or problem.out_of_time:
            break

    feasible = [trial for trial in trials if trial.loss <= bound]
    if not feasible:
        best = min(trials, key=lambda trial: trial.loss)
        raise ValueError(
            f"max_label_loss={bound:g} is out of reach: the lowest training loss found was "
            f"{best.loss:.4g} nats a label, at "
            f"label_weight={best.solution.fit.hyper.label_weight:.4g}. "
            "Raise max_label_loss, n_topics, max_epochs or max_time."
        )
    nearest = max(feasible, key=lambda trial: trial.loss)
    unscalable = problem.program.train_mode or problem.program.margin
    return nearest.solution if unscalable else _relax(problem, nearest, bound)
