"""Scores of predictions, each with the influence of every document on it.

The spread of the influences gives a score's standard error, and that of their differences gives
a paired interval between two models. For the AUC this is DeLong's method.
Labels are encoded, (documents, outputs), with NaN for blanks.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from pczoo.labels import Kind

Matrix = NDArray[np.float64]


class Metric(NamedTuple):
    """A score, and terms of mean zero whose sum is its sampling error to first order."""

    value: float
    influence: Matrix


def ratio(top: Any, bottom: Any) -> Metric:
    """Σ top / Σ bottom, over documents."""
    total = np.sum(bottom)
    if not total:
        return Metric(np.nan, np.full(len(top), np.nan))
    value = np.sum(top) / total
    with np.errstate(invalid="ignore"):
        return Metric(float(value), (top - value * bottom) / total)


def mean_of(metrics: list[Metric]) -> Metric:
    """The mean of the scores that are defined."""
    defined = [metric for metric in metrics if not np.isnan(metric.value)] or metrics
    values, influences = zip(*defined, strict=True)
    return Metric(float(np.mean(values)), np.mean(influences, axis=0))


def auc(labels: Matrix, scores: Matrix) -> Metric:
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
    return Metric(float(beaten.mean()), influence)


def average_precision(labels: Matrix, scores: Matrix) -> float:
    """The mean, over outputs that have a positive, of the average precision."""
    from sklearn.metrics import average_precision_score

    values = [
        average_precision_score(truth[~np.isnan(truth)], score[~np.isnan(truth)])
        for truth, score in zip(labels.T, scores.T, strict=True)
        if (truth == 1).any()
    ]
    return float(np.mean(values)) if values else np.nan


def decisions(kind: Kind, scores: Matrix) -> NDArray[np.bool_]:
    """The encoded labels that a head's scores predict."""
    if kind == "multiclass":
        return np.asarray(scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1]))
    return scores > 0


def accuracy(labels: Matrix, decided: NDArray[Any], weights: Any = 1.0) -> Metric:
    """The part of the labelled documents in which every known label is right."""
    known = ~np.isnan(labels)
    counted = known.any(axis=1) * np.asarray(weights)
    return ratio(((labels == decided) | ~known).all(axis=1) * counted, counted)


def f1(kind: Kind, labels: Matrix, decided: NDArray[Any]) -> Metric:
    """F1: of the positive class, micro-averaged over a label matrix, or macro over classes."""
    hits = 2.0 * ((labels == 1) & decided)
    claims = 1.0 * (labels == 1) + (decided & ~np.isnan(labels))
    if kind == "multiclass":
        return mean_of([ratio(*pair) for pair in zip(hits.T, claims.T, strict=True)])
    return ratio(hits.sum(axis=1), claims.sum(axis=1))


def rmse(labels: Matrix, means: Matrix) -> Metric:
    """The root mean squared error of all the known labels."""
    square = ratio(np.nansum((labels - means) ** 2, axis=1), (~np.isnan(labels)).sum(axis=1))
    root = np.sqrt(square.value)
    return Metric(float(root), square.influence / (2 * root or 1.0))


def r_squared(labels: Matrix, means: Matrix, weights: Any = 1.0) -> Metric:
    """R², averaged over outputs."""
    scores = []
    for truth, mean in zip(labels.T, means.T, strict=True):
        counted, truth = ~np.isnan(truth) * np.asarray(weights), np.nan_to_num(truth)
        centre = ratio(counted * truth, counted).value
        unexplained = ratio(counted * (truth - mean) ** 2, counted * (truth - centre) ** 2)
        scores.append(Metric(1 - unexplained.value, -unexplained.influence))
    return mean_of(scores)
