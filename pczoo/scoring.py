"""Score one fitted model, a topic model or any scikit-learn predictor, on test documents."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pczoo import metrics
from pczoo.corpus import unpack
from pczoo.fitted import FittedTopics
from pczoo.heldout import heldout_likelihood
from pczoo.labels import Target
from pczoo.metrics import Matrix, Metric

MIN_PROBABILITY = 1e-15


@dataclass
class Scorecard:
    """One model's row of the table, the scores that may rank it, and its per-document values."""

    row: dict[str, Any] = field(default_factory=dict)
    ranked: dict[str, Metric] = field(default_factory=dict)
    documents: dict[str, Matrix] = field(default_factory=dict)
    predictions: Matrix | None = None

    def rank(self, name: str, metric: Metric) -> None:
        """Record a score that is fit to rank models."""
        self.row[name], self.ranked[name] = metric.value, metric


def score_words(
    card: Scorecard, model: FittedTopics, X: Any, methods: list[str], **how: Any
) -> None:
    """`word_nll` by the first method, and a column for each method if there are several."""
    for method in methods:
        score = heldout_likelihood(model, X, method=method, **how)
        if method == methods[0]:
            card.rank("word_nll", metrics.ratio(-score.log_prob, score.n_tokens))
            card.row |= {"word_nll_mcse": score.per_token_mcse, "word_method": method}
            card.row["perplexity"] = np.nan if score.coefficient else score.perplexity
            card.documents |= {"word_log_prob": score.log_prob, "n_tokens": score.n_tokens}
        if len(methods) > 1:
            card.row[f"word_nll_{method}"] = -score.per_token


def score_topic_labels(card: Scorecard, model: FittedTopics, X: Any, y: Any) -> None:
    """The label scores of a topic model: in predict mode, and the loss in train mode."""
    target = model.target
    blind, seeing = model.embed(X), model.embed(X, y)
    labels = target.encode(y, len(blind))
    scores = model.label_scores(blind)
    log_prob, seen = model.label_log_prob(blind, labels), model.label_log_prob(seeing, labels)
    card.row["label_nll_train_mode"] = metrics.ratio(-seen, target.head.count(labels)).value
    card.documents["label_log_prob_train_mode"] = seen
    card.documents["map_distance"] = abs(blind - seeing).sum(axis=1) / 2
    if target.kind == "regression":
        _score_real(card, target, labels, scores)
    else:
        decided = metrics.decisions(target.kind, scores)
        _score_classes(card, target, labels, scores, decided, target.expectation(scores))
    _score_log_prob(card, target, labels, log_prob)


def score_predictor(card: Scorecard, model: Any, target: Target, X: Any, y: Any) -> None:
    """The label scores that a scikit-learn predictor's methods allow."""
    X = unpack(X)[0]
    predicted = model.predict(X)
    labels, guesses = target.encode(y, len(predicted)), target.encode(predicted, len(predicted))
    if target.kind == "regression":
        _score_real(card, target, labels, guesses)
        return
    scores, probabilities = guesses, None
    if hasattr(model, "predict_proba"):
        scores = probabilities = _by_output(model, target, model.predict_proba(X), missing=0.0)
        right = np.where(labels == 1, probabilities, 1 - probabilities)
        counted = labels == 1 if target.kind == "multiclass" else ~np.isnan(labels)
        log_prob = (counted * np.log(np.maximum(right, MIN_PROBABILITY))).sum(axis=1)
        _score_log_prob(card, target, labels, log_prob)
    elif hasattr(model, "decision_function"):
        scores = _by_output(model, target, model.decision_function(X), missing=-1e300)
    _score_classes(card, target, labels, scores, guesses == 1, probabilities)


def _by_output(model: Any, target: Target, values: Any, missing: float) -> Matrix:
    """scikit-learn's several shapes of class scores, as (documents, outputs)."""
    if isinstance(values, list):  # a (documents, classes) array for each label
        pairs = zip(values, model.classes_, strict=True)
        return np.column_stack([part @ (classes == target.classes[1]) for part, classes in pairs])
    if target.kind == "multilabel" or values.ndim == 1:
        return np.asarray(values, np.float64).reshape(len(values), -1)
    columns = dict(zip(np.asarray(model.classes_).tolist(), values.T, strict=True))
    wanted = target.classes if target.kind == "multiclass" else target.classes[1:]
    absent = np.full(len(values), missing)
    return np.column_stack([columns.get(name, absent) for name in wanted.tolist()])


def _score_log_prob(card: Scorecard, target: Target, labels: Matrix, log_prob: Matrix) -> None:
    card.rank("label_nll", metrics.ratio(-log_prob, target.head.count(labels)))
    card.documents["label_log_prob"] = log_prob


def _score_real(card: Scorecard, target: Target, labels: Matrix, scores: Matrix) -> None:
    labels, means = target.unstandardise(labels), target.unstandardise(scores)
    card.rank("r2", metrics.r_squared(labels, means))
    card.rank("rmse", metrics.rmse(labels, means))
    card.predictions = means


def _score_classes(
    card: Scorecard,
    target: Target,
    labels: Matrix,
    scores: Matrix,
    decided: NDArray[np.bool_],
    probabilities: Matrix | None,
) -> None:
    if target.kind == "multiclass" and probabilities is not None:
        scores = probabilities  # a logit means nothing without those of the other classes
    aucs = [metrics.auc(*pair) for pair in zip(labels.T, scores.T, strict=True)]
    card.rank("auc", metrics.mean_of(aucs))
    if len(aucs) > 1:
        card.row |= {f"auc[{name}]": a.value for name, a in zip(target.outputs, aucs, strict=True)}
    card.row["average_precision"] = metrics.average_precision(labels, scores)
    card.rank("accuracy", metrics.accuracy(labels, decided))
    card.rank("f1", metrics.f1(target.kind, labels, decided))
    if probabilities is not None:
        squares = np.nansum((labels - probabilities) ** 2, axis=1)
        card.rank("brier", metrics.ratio(squares, target.head.count(labels)))
        card.predictions = probabilities
