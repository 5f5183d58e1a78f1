"""Fit the label head alone: on the shares of frozen topics, or on the covariates with no word."""

from dataclasses import replace

import numpy as np

from pczoo.answers.fit import Fit
from pczoo.arrays import Indices, Matrix
from pczoo.calibration import Calibration
from pczoo.data.splitting import Fold
from pczoo.fitting.folds import folds_of, labelled_sample
from pczoo.fitting.problem import Problem, Solution, shared
from pczoo.fitting.runs import fit_at
from pczoo.models import Head
from pczoo.models.heads.likelihood import COEF_SCALE, COVARIATE_SCALE
from pczoo.models.heads.linear import fit_head, fit_linear


def base_models(
    head: Head, labels: Matrix, covariates: Matrix, folds: list[Fold]
) -> list[Calibration]:
    """The model that knows no word, for each fold and last for all the documents.

    Its score b is the base rate, given the covariates. Their weights get the prior under which the
    folds predict best, so that a covariate of no use does no harm.
    """

    def fit(rows: Indices, scale: float) -> Calibration:
        found = fit_linear(head, covariates[rows], labels[rows], np.full(width, scale))
        measured = head.measure(found.scores(covariates[rows]), labels[rows])
        return Calibration(0.0, found.intercept, found.weights.T, found.own | measured)

    def trial(scale: float) -> tuple[float, float, list[Calibration]]:
        bases, loss = [fit(kept, scale) for kept, _ in folds], 0.0
        for base, (_, held) in zip(bases, folds, strict=True):
            scores = base.apply(0.0, covariates[held])
            loss -= head.given(base.head_params).encoded_log_prob(scores, labels[held]).sum()
        return loss, scale, bases

    width = covariates.shape[1]
    scales = COVARIATE_SCALE / 3.0 ** np.arange(4 if width else 1)
    _, scale, bases = min(map(trial, scales), key=lambda result: result[0])
    return [*bases, fit(np.arange(len(labels)), scale)]


@shared
def bases_of(problem: Problem) -> list[Calibration]:
    """The `base_models` of a problem."""
    return base_models(
        problem.head, problem.data.labels, problem.data.covariates, folds_of(problem)
    )


def head_scale(problem: Problem) -> float:
    """The scale of the prior on η, for a head that is fitted to fixed shares.

    A tight prior keeps a start from overfitting. In train mode it also keeps a tiny share from
    satisfying the label. The objective's own prior serves where a small share needs a large
    weight, as under the linear link, and where the fit is to run to the objective's optimum.
    """
    is_loose = problem.head.link == "linear" or not problem.early_stopping
    return (
        COEF_SCALE
        if is_loose and not problem.program.traits.train_mode
        else problem.recipe.head_scale
    )


def with_head(problem: Problem, solution: Solution) -> Solution:
    """The solution of the words alone, with a head on its shares for each fold and for all."""
    words, rows = solution.fit, np.flatnonzero(problem.labelled)
    if np.isfinite(problem.deadline):  # this cannot be interrupted, so it must not be long
        rows = labelled_sample(problem, rows)
    data = problem.data.take(rows)
    doc_topic = words.answer(data._replace(labels=data.labels[:, : words.head.n_columns])).doc_topic

    def fit_to(kept: Indices) -> Fit:
        used = np.isin(rows, kept)
        documents = problem.head.features(doc_topic[used]), data.covariates[used], data.labels[used]
        params = words.params | fit_head(problem.head, *documents, head_scale(problem))
        return replace(fit_at(problem, params, words.hyper.alpha), exact_topics=words.exact_topics)

    fold_fits = tuple(fit_to(kept) for kept, _ in folds_of(problem))
    return replace(solution, fit=fit_to(rows), fold_fits=fold_fits)
