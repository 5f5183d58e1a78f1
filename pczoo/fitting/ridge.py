"""Choose a ridge penalty on held-out documents: for the linear baselines, and for PC-linear."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from pczoo.arrays import Indices, Matrix, Vector
from pczoo.data.splitting import tuning_folds
from pczoo.fitting.folds import labelled_sample
from pczoo.fitting.problem import Problem
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import has_label
from pczoo.inference.shapes import Params
from pczoo.models import Head
from pczoo.models.heads.likelihood import COVARIATE_SCALE
from pczoo.models.heads.linear import Linear, fit_linear

VARIANCES = np.logspace(-2, 4, 13)
"""The variances of the prior on each weight to try, for rows of unit mean squared length."""
PATIENCE, CLEARLY_WORSE = 2, 0.01
"""The search ends when this many weaker penalties gain nothing, or the loss rises by this part."""


class Ridge(NamedTuple):
    """The best prior scale of each weight, a fold's fit under it, and the held-out noise."""

    scales: Vector
    fit: Linear | None
    measured: Params


def tune_ridge(
    head: Head, rows: csr_array, n_words: int, labels: Matrix, groups: Indices, seed: int
) -> Ridge:
    """Weaken the penalty on the words, the first columns, until the held-out loss rises."""
    known = np.flatnonzero(has_label(labels))
    rows, labels = rows[known], labels[known]
    folds = tuning_folds(labels, groups[known], seed)
    splits = [(rows[kept], labels[kept], rows[held], labels[held]) for kept, held in folds]

    def scales(variance: float) -> Vector:
        return np.repeat([np.sqrt(variance), COVARIATE_SCALE], [n_words, rows.shape[1] - n_words])

    fits: list[Linear | None] = [None] * len(folds)
    best, best_loss, best_index = Ridge(scales(1.0), None, {}), np.inf, 0
    for index, variance in enumerate(VARIANCES if folds else ()):
        loss, scores = 0.0, []
        for fold, (kept, kept_labels, held, held_labels) in enumerate(splits):
            fit = fit_linear(head, kept, kept_labels, scales(variance), fits[fold], rough=True)
            fits[fold] = fit
            scores.append(fit.scores(held))
            loss -= head.given(fit.own).encoded_log_prob(scores[-1], held_labels).sum()
        if loss < best_loss:
            measured = head.measure(np.vstack(scores), np.vstack([split[3] for split in splits]))
            best, best_loss, best_index = Ridge(scales(variance), fits[0], measured), loss, index
        if index >= best_index + PATIENCE or loss - best_loss > CLEARLY_WORSE * abs(best_loss):
            break
    return best


def effect_scales(problem: Problem) -> Matrix:
    """PC-linear's σ = √C idf, as (words, outputs).

    Its prior on the words' effects is a ridge regression's. So C is the variance under which that
    regression, which is quick to fit, predicts held-out documents best.
    """
    idf = TfidfTransformer().fit(problem.data.counts).idf_
    used = labelled_sample(problem, problem.everyone, problem.recipe.ridge_sample)
    data = problem.data.take(used)
    words = data.counts.astype(np.float64)
    words.data = np.minimum(words.data, 1) + np.log(np.maximum(words.data, 1))
    idf /= np.sqrt(
        np.average(idf**2, weights=np.bincount(words.indices, minlength=len(idf)) + 1e-9)
    )
    rows = csr_array(hstack([normalize(words) * idf, csr_array(data.covariates)], format="csr"))

    def scale(part: tuple[Head, slice]) -> Vector:
        labels, groups = data.labels[:, part[1]], problem.groups[used]
        ridge = tune_ridge(part[0], rows, len(idf), labels, groups, problem.seed)
        return np.full(part[0].n_outputs, ridge.scales[0])

    scales = np.concatenate(thread_map(scale, problem.head.parts()))
    return np.outer(idf, scales).astype(np.float32)
