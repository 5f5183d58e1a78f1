"""Scores of predictions, each with the influence of every document on it.

The spread of the influences gives a score's standard error, and that of their differences gives
a paired interval between two models. For the AUC this is DeLong's method.
Labels are encoded, (documents, outputs), with NaN for blanks.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from pczoo.arrays import Mask, Matrix, Vector


class Metric(NamedTuple):
    """A score, and terms of mean zero whose sum is its sampling error to first order.

    Attributes
    ----------
    influence
        None for a score that is shown, and does not rank.
    witnesses
        For each kind of case that the score needs, such as the positives: which documents are
        such cases. Its interval can be trusted only if every kind is common enough.
    """

    value: float
    influence: Vector | None = None
    witnesses: tuple[Mask, ...] = ()


def ratio(top: Vector, bottom: Vector, *witnesses: Mask) -> Metric:
    """Σ top / Σ bottom, over documents."""
    total = np.sum(bottom)
    if not total:
        return Metric(np.nan, np.full(len(top), np.nan))
    value = np.sum(top) / total
    with np.errstate(invalid="ignore"):
        return Metric(float(value), (top - value * bottom) / total, (bottom > 0, *witnesses))


def mean_of(metrics: list[Metric]) -> Metric:
    """The mean of the scores that are defined."""
    defined = [metric for metric in metrics if not np.isnan(metric.value)] or metrics
    values, influences, witnesses = zip(*defined, strict=True)
    return Metric(float(np.mean(values)), np.mean(influences, axis=0), sum(witnesses, ()))


def auc(labels: Vector, scores: Vector) -> Metric:
    """The area under the ROC curve of one output. It is NaN unless both classes are present."""
    positive, negative = labels == 1, labels == 0
    if not (positive.any() and negative.any()):
        return Metric(np.nan, np.full(len(labels), np.nan))
    ranks = np.zeros(len(labels))
    ranks[positive | negative] = rankdata(scores[positive | negative])
    beaten = (ranks[positive] - rankdata(scores[positive])) / negative.sum()
    beaten_by = 1 - (ranks[negative] - rankdata(scores[negative])) / positive.sum()
    influence = np.zeros(len(labels))
    influence[positive] = (beaten - beaten.mean()) / positive.sum()
    influence[negative] = (beaten_by - beaten.mean()) / negative.sum()
    return Metric(float(beaten.mean()), influence, (positive, negative))


def average_precision(labels: Matrix, scores: Matrix) -> float:
    """The mean, over outputs that have a positive, of the average precision."""
    from sklearn.metrics import average_precision_score

    values = [
        average_precision_score(truth[~np.isnan(truth)], score[~np.isnan(truth)])
        for truth, score in zip(labels.T, scores.T, strict=True)
        if (truth == 1).any()
    ]
    return float(np.mean(values)) if values else np.nan


def accuracy(labels: Matrix, decided: Matrix, weights: Vector | float = 1.0) -> Metric:
    """The part of the labelled documents in which every known label is right."""
    known = ~np.isnan(labels)
    counted = np.where(known.any(axis=1), np.asarray(weights, np.float64), 0.0)
    return ratio(((labels == decided) | ~known).all(axis=1) * counted, counted)


def f1(labels: Matrix, decided: Matrix) -> Metric:
    """F1 of the positives, pooled over the columns."""
    hits = 2.0 * ((labels == 1) & (decided == 1))
    claims = 1.0 * (labels == 1) + ((decided == 1) & ~np.isnan(labels))
    return ratio(hits.sum(axis=1), claims.sum(axis=1), (labels == 1).any(axis=1))


def mean_square(labels: Matrix, means: Matrix) -> Metric:
    """The mean squared error of all the known labels. Of probabilities, it is Brier's score."""
    return ratio(np.nansum((labels - means) ** 2, axis=1), (~np.isnan(labels)).sum(axis=1) * 1.0)


def rmse(labels: Matrix, means: Matrix) -> Metric:
    """The root mean squared error of all the known labels."""
    value, influence, witnesses = mean_square(labels, means)
    assert influence is not None
    return Metric(float(np.sqrt(value)), influence / (2 * np.sqrt(value) or 1.0), witnesses)


def r_squared(labels: Matrix, means: Matrix, weights: Vector | float = 1.0) -> Metric:
    """R², averaged over outputs."""
    scores = []
    for truth, mean in zip(labels.T, means.T, strict=True):
        counted, truth = ~np.isnan(truth) * np.asarray(weights, np.float64), np.nan_to_num(truth)
        centre = ratio(counted * truth, counted).value
        left, influence, witnesses = ratio(
            counted * (truth - mean) ** 2, counted * (truth - centre) ** 2
        )
        scores.append(Metric(1 - left, np.negative(np.asarray(influence)), witnesses))
    return mean_of(scores)
