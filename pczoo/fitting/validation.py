"""Try a trained model on the documents that its folds held out, and calibrate it by them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pczoo.answers.fit import Fit
from pczoo.arrays import Matrix
from pczoo.calibration import (
    Calibration,
    CalibrationTable,
    HeldOut,
    Regression,
    thinned,
    validate,
)
from pczoo.data.splitting import Fold
from pczoo.data.validation import lengths
from pczoo.fitting.folds import folds_of, labelled_sample
from pczoo.fitting.heads import bases_of
from pczoo.fitting.problem import Problem, Solution
from pczoo.fitting.runs import side_by_side
from pczoo.models import Head

UNVALIDATED = (
    "Nothing could be validated: there are too few labelled documents, or the label does not vary "
    "once a group is held out. Do not trust the size of its scores. Add documents or groups."
)
ADDS_NOTHING = (
    "On held-out documents the words added nothing to the {0} that luck could not explain, so "
    "the calibrated predictions stay close to the {0}."
)


def _rescaled(scores: Matrix, origin: Matrix, ours: Matrix, theirs: Matrix) -> Matrix:
    """Move scores so that their excess over `origin` is to `theirs` as it was to `ours`."""
    spread, their_spread = (np.sqrt(each.var(axis=0).sum()) for each in (ours, theirs))
    ratio = their_spread / spread if spread and their_spread else 1.0
    return np.asarray(origin + ratio * (scores - origin - ours.mean(axis=0)) + theirs.mean(axis=0))


def held_out(
    problem: Problem, fits: Sequence[Fit], final: Fit | None = None, n_tokens: float | None = None
) -> HeldOut:
    """What each fold's model says of its held-out documents, thinned to `n_tokens` if given.

    A calibration is for the `final` model, whose scores have a level and a spread of their own.
    So the scores are moved to match those, as measured on documents that both were trained on,
    or on the thinned ones. With no `fits`, the final model scores its own training documents.
    """
    bases, folds, rng = bases_of(problem), folds_of(problem), np.random.default_rng(problem.seed)
    if not fits and final:
        fits, bases, folds, final = [final], bases[-1:], [Fold(*[problem.everyone] * 2)], None
    size, parts = -(-problem.recipe.calibration_sample // len(fits)), []
    for fit, base, (kept, held) in zip(fits, bases, folds, strict=False):
        rows = labelled_sample(problem, held, size if n_tokens else None)
        data = problem.data.take(rows)
        data = thinned(data, n_tokens, rng) if n_tokens else data
        scores, origin = fit.answer(data).scores, base.apply(0.0, data.covariates)
        if final:
            both = data if n_tokens else problem.data.take(labelled_sample(problem, kept, size))
            ours = (scores if n_tokens else fit.answer(both).scores) - base.apply(
                0.0, both.covariates
            )
            theirs = final.answer(both).scores - bases[-1].apply(0.0, both.covariates)
            scores = _rescaled(scores, origin, ours, theirs)
        parts.append(HeldOut(origin, scores, data.labels, problem.groups[rows]))
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))


def _short_lengths(problem: Problem) -> list[float]:
    """The lengths to thin to, and last the length from which a document is ordinary."""
    tokens, far_shorter = lengths(problem.data.counts), problem.recipe.far_shorter
    ordinary = far_shorter * np.quantile(tokens[tokens > 0], 0.01)
    n_lengths = int(np.clip(np.log(ordinary) + 1, 0, 6))
    return [*np.geomspace(far_shorter * ordinary, 1, n_lengths)[::-1], ordinary]


def _headline(head: Head, held: HeldOut, found: Regression, base: Calibration) -> dict[str, float]:
    """The head's first metric, and the label NLL beside the base model's."""
    own = replace(head, params=found.head_params).forecast(found.scores(held), held.labels)
    of_base = base.head_for(head).reported_log_prob(held.base, held.labels)
    name, n_labels = next(iter(head.criteria)), head.count(held.labels).sum()
    return {
        name: head.metrics(held.labels, own)[name].value,
        "label_nll": float(-np.asarray(own.log_prob).sum() / n_labels),
        "base_rate_nll": float(-of_base.sum() / n_labels),
    }


def calibrated(problem: Problem, solution: Solution, *, as_trained: bool) -> Solution:
    """The solution with its calibration. If `as_trained`, ordinary documents do not get that."""
    head, fit, fits, base = problem.head, solution.fit, solution.fold_fits, bases_of(problem)[-1]
    *short, ordinary = _short_lengths(problem)

    def at(n_tokens: float | None) -> tuple[HeldOut, Regression, bool]:
        held = held_out(problem, fits, fit, n_tokens)
        return held, *validate(head, held, base, problem.recipe)

    results = side_by_side(problem, at, [*short, None])
    rows = [base, *(found.calibration(base) for _, found, _ in results)]
    table, recalibration = CalibrationTable([0.0, *short, ordinary], rows), None
    held, found, adds = results[-1]
    if as_trained or not (fits or problem.program.margin):
        own = head.given(fit.params)
        found = Regression(1.0, 0 * base.shift, own.params | own.measure(held.scores, held.labels))
        table, recalibration = table.with_last(found.calibration(base)), rows[-1] if fits else None

    solution = replace(solution, fit=fit.recalibrated(table, recalibration))
    labels = np.ma.masked_invalid(problem.data.labels)
    if not any(np.ma.ptp(labels[kept], axis=0).any() for kept, _ in folds_of(problem)):
        return replace(solution, notes=[UNVALIDATED])
    if not fits:
        return solution
    known = "covariates" if base.covariate_coef.size else "base rate"
    notes = [] if adds else [ADDS_NOTHING.format(known)]
    return replace(solution, held_out=_headline(head, held, found, base), notes=notes)
