"""Find the λ at which the training label loss just meets ε (Hughes et al., Equation 2)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from pczoo.answers.fit import Fit
from pczoo.arrays import Matrix
from pczoo.fitting.heads import bases_of
from pczoo.fitting.problem import Problem, Solution
from pczoo.fitting.solve import solve

LARGEST_CHANGE = 10_000
"""The search gives up when λ is this many times larger or smaller than where it began."""


class Trial(NamedTuple):
    """A solution, its raw training scores in the mode that it trains in, and their loss."""

    solution: Solution
    scores: Matrix
    loss: float


def _loss(problem: Problem, fit: Fit, scores: Matrix) -> float:
    """The loss that the objective weighs, for an average label."""
    data = problem.data.take(np.flatnonzero(problem.labelled))
    if problem.program.margin:
        losses = fit.head.given(fit.params).hinge_of_scores(scores, data.labels)
    else:
        losses = -fit.calibrated(np.empty(0), scores, data).by_head(
            lambda head, *rows: head.given(head.params).encoded_log_prob(*rows), data.labels
        )
    return float(losses.sum() / fit.head.count(data.labels).sum())


def _trial(problem: Problem, weight: float) -> Trial:
    problem.tick(f"trying label_weight={weight:.3g}")
    solution = solve(problem.with_weight(weight))
    data = problem.data.take(np.flatnonzero(problem.labelled))
    scores = solution.fit.answer(data, seeing=problem.program.traits.train_mode).scores
    return Trial(solution, scores, _loss(problem, solution.fit, scores))


def _search(problem: Problem, bound: float) -> list[Trial]:
    """Bracket ε in log λ and bisect, until the last trial just meets it or the search gives out."""
    first, stride = problem.hyper.label_weight, problem.recipe.stride
    weight, too_light, heavy_enough = first, 0.0, np.inf
    trials: list[Trial] = []
    while abs(np.log(weight / first)) < np.log(LARGEST_CHANGE):
        trials.append(_trial(problem, weight))
        loss = trials[-1].loss
        too_light, heavy_enough = (weight, heavy_enough) if loss > bound else (too_light, weight)
        narrow = too_light > problem.recipe.just_met**0.25 * heavy_enough  # then the loss jumps
        if problem.recipe.just_met * bound <= loss <= bound or narrow or problem.out_of_time:
            break
        if np.isinf(heavy_enough):
            weight *= stride
        else:
            weight = np.sqrt(too_light * heavy_enough) if too_light else weight / stride
    return trials


def _relax(problem: Problem, trial: Trial, bound: float) -> Solution:
    """Shrink η towards the base rate, until the loss rises to ε.

    The loss can jump past ε as λ grows: a topic is either found or not. The topics beyond the jump
    then meet the constraint with slack, which the prior on η takes up.
    """
    fit, base = trial.solution.fit, bases_of(problem)[-1]
    labels, covariates = (part[problem.labelled] for part in problem.data[1:3])

    def shrunk(part: float) -> Fit:
        row = fit.calibration.towards(base, part)
        measured = fit.head.measure(row.apply(trial.scores, covariates), labels)
        row = row._replace(head_params=row.head_params | measured)
        return fit.recalibrated(fit.calibrations.with_last(row))

    def excess(part: float) -> float:  # it aims just under the bound, to be safe from rounding
        return _loss(problem, shrunk(part), trial.scores) - 0.99 * bound

    if excess(1) <= 0 or excess(0) >= 0:
        return trial.solution
    return replace(trial.solution, fit=shrunk(brentq(excess, 0, 1)))


def solve_constrained(problem: Problem, bound: float) -> Solution:
    """The solution with the lightest label weight found whose training loss is at most `bound`."""
    trials = [_trial(problem, 0.0)]
    if trials[0].loss <= bound:
        return trials[0].solution

    # Train mode reaches any loss by bending π, so its fits stay as they are without a bound.
    # Predict mode has to train on, past the point where held-out documents would stop it.
    searches = [problem]
    if not problem.program.traits.train_mode:
        names = reversed(problem.starts)
        searches = [replace(problem, starts=(name,), early_stopping=False) for name in names]
    for search in searches:
        trials += _search(search, bound)
        if problem.recipe.just_met * bound <= trials[-1].loss <= bound:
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
    unscalable = problem.program.traits.train_mode or problem.program.margin
    return nearest.solution if unscalable else _relax(problem, nearest, bound)
