"""Fit a model at one label weight: its topics, then whatever its label head still needs."""

from dataclasses import replace

import numpy as np

from pczoo.answers.fit import Fit, logits_of
from pczoo.arrays import Indices, Matrix
from pczoo.calibration import Calibration
from pczoo.data.splitting import Fold, tuning_folds
from pczoo.fitting.calibrating import (
    FAINTEST,
    SHARPEST,
    best_shift,
    calibrate,
    credible,
    measured,
    trained_log_prob,
)
from pczoo.fitting.problem import Problem
from pczoo.fitting.selection import train
from pczoo.fitting.solution import HeldOut, Solution
from pczoo.fitting.starts import starting_topics
from pczoo.inference.runtime.tiles import Dataset
from pczoo.models.heads.likelihood import COEF_SCALE
from pczoo.models.heads.linear import ROUGHLY, fit_head, head_path

PRIOR_SCALES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
"""Of η, to try for a head on frozen topics."""
MARGIN_FACTORS = FAINTEST, 3 * SHARPEST
"""A margin has no natural scale."""
HEAD_SAMPLE, LEVEL_SAMPLE = 20_000, 1_000


def _labelled(problem: Problem) -> Indices:
    """Work that cannot be interrupted takes a sample, if there is a deadline."""
    rows = np.flatnonzero(problem.labelled)
    return rows if np.isinf(problem.deadline) else problem.sample(rows)


def _with_head(problem: Problem, solution: Solution) -> Solution:
    """Fit the head to frozen shares, with the scale of its prior chosen on held-out documents."""
    head, rows, words = problem.head, _labelled(problem), solution.fit
    data = problem.data.take(rows)
    doc_topic = words.answer(data._replace(labels=data.labels[:, : words.head.n_columns])).doc_topic
    folds = tuning_folds(data.labels, problem.groups[rows], problem.seed)
    held = np.concatenate([np.zeros(0, int), *(fold.held for fold in folds)])

    def subset(part: Indices) -> Dataset:
        return data._replace(labels=data.labels[part], covariates=data.covariates[part])

    def trials(fold: Fold) -> list[tuple[float, Matrix]]:
        """The held-out log likelihood and scores, at each scale."""
        kept, found = fold.kept[:: -(-len(fold.kept) // HEAD_SAMPLE)], []
        _, labels, covariates = subset(fold.held)
        for params in head_path(head, doc_topic[kept], subset(kept), PRIOR_SCALES, ROUGHLY):
            fit = problem.fit(params, words.hyper.alpha)
            scores = fit.head_scores(doc_topic[fold.held], covariates)
            log_prob = trained_log_prob(head, fit.calibration, scores, labels, covariates)
            found.append((log_prob.sum(), scores))
        return found

    scale, tested = COEF_SCALE, None
    if by_fold := list(map(trials, folds)):
        best = np.sum([[total for total, _ in found] for found in by_fold], axis=0).argmax()
        scale = PRIOR_SCALES[best]
        tested = HeldOut(rows[held], np.vstack([found[best][1] for found in by_fold]))
    fit = problem.fit(words.params | fit_head(head, doc_topic, data, scale), words.hyper.alpha)
    return replace(solution, fit=replace(fit, exact_topics=words.exact_topics), held_out=tested)


def _held_out(problem: Problem, solution: Solution) -> HeldOut | None:
    """What each fold's model predicts for the documents that it held out."""
    if solution.held_out is not None or not problem.folds or not solution.fold_fits:
        return solution.held_out
    rows = [problem.sample(held[problem.labelled[held]]) for _, held in problem.folds]
    pairs = zip(solution.fold_fits, rows, strict=True)
    scores = [fit.answer(problem.data.take(held)).scores for fit, held in pairs if len(held)]
    return HeldOut(np.concatenate(rows), np.vstack(scores))


def _carried_over(problem: Problem, solution: Solution, calibration: Calibration) -> Calibration:
    """Move a calibration of the folds' models to the final one, whose scores have another level.

    Each model's level is found on the same documents, which both were trained on.
    """
    drifts = []
    for fold_fit, (kept, _) in zip(solution.fold_fits, problem.folds, strict=True):
        rows = problem.sample(kept[problem.labelled[kept]], LEVEL_SAMPLE // len(problem.folds))
        data = problem.data.take(rows)
        final, fold = (
            best_shift(problem.head, calibration, fit.answer(data).scores, data)
            for fit in (solution.fit, fold_fit)
        )
        drifts.append(final - fold)
    return calibration._replace(shift=calibration.shift + np.mean(drifts, axis=0))


def _calibrated(problem: Problem, solution: Solution, *, blind: bool) -> Solution:
    """Turn a margin into probabilities, and measure the noise, on held-out documents if any."""
    fit, held_out = solution.fit, _held_out(problem, solution)
    if held_out is None:
        rows = _labelled(problem)
        scores = fit.answer(problem.data.take(rows)).scores
    else:
        rows, scores = held_out
    documents = scores, problem.data.labels[rows], problem.data.covariates[rows]
    calibration = fit.calibration
    if problem.program.margin and not blind:
        calibration = calibrate(
            fit.head,
            *documents,
            problem.base,
            factors=MARGIN_FACTORS,
            shift_scale=COEF_SCALE,
            centred=True,
        )
    # Scores that were trained with the label in view stay as they are: their faults are the point.
    as_trained = problem.program.train_mode and not (problem.program.margin or blind)
    if held_out is not None and not as_trained:
        groups, crossed = problem.groups[rows], len(problem.tuning_folds) > 1
        calibration = credible(
            fit.head, calibration, problem.base, groups, *documents, crossed=crossed
        )
    calibration = measured(fit.head, calibration, *documents)
    if problem.folds and solution.fold_fits and not as_trained:
        calibration = _carried_over(problem, solution, calibration)
    return replace(solution, fit=fit.recalibrated(calibration), held_out=held_out)


def _frozen(problem: Problem, topic_word: Matrix) -> Fit:
    """The model with exactly these topics, and every other param where the objective starts it."""
    alpha = starting_topics(problem, "given").alpha if problem.learns_alpha else problem.hyper.alpha
    start = problem.idle_start()
    params = start.params if problem.program.standard else problem.run(start).params
    fit = problem.fit(params | {"topic_logits": logits_of(topic_word)}, alpha)
    return replace(fit, exact_topics=topic_word)


def solve(problem: Problem) -> Solution:
    """Train the topics. If they saw no label, fit the head to them. Then calibrate."""
    frozen = problem.given_topics is not None and problem.max_epochs == 0
    # Scores of the objective's own making cannot be fitted apart from it.
    blind = (frozen or problem.hyper.label_weight == 0) and not problem.program.own_scores
    trained = problem.without_labels() if blind else problem
    if frozen and problem.given_topics is not None:
        solution = Solution(_frozen(trained, problem.given_topics), "given")
    else:
        solution = train(trained)
    if not problem.head.n_outputs:
        return solution
    if blind:
        solution = replace(_with_head(problem, solution), fold_fits=())
    return _calibrated(problem, solution, blind=blind)
