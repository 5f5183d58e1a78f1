"""Score one fitted model, a topic model or any scikit-learn predictor, on test documents."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import pandas as pd

from pczoo.answers.fit import Fit
from pczoo.answers.integrated import TOLERANCE, integrated_log_prob
from pczoo.answers.likelihood import HeldoutScore, heldout_likelihood
from pczoo.answers.mixtures import fault_of
from pczoo.answers.prediction import Prediction
from pczoo.arrays import Indices, Matrix, Vector
from pczoo.estimator.model import TopicModel
from pczoo.inference.runtime.tiles import Dataset, has_label
from pczoo.models.heads import Forecast, Head, metrics
from pczoo.models.heads.metrics import Metric

WORD_TOLERANCE, WORD_EFFORTS = 0.001, (32, 128, 512)
"""The table needs a precise mean, in nats a token. Particles are added until it has one."""
MOST_UNPILOTED, PILOT_DOCUMENTS = 1000, 100
"""Of more documents than the former, the first run takes about the latter."""
MOST_INTEGRATED = 1000
"""Of more labelled documents, p(y | x) is integrated for this many."""
PRECISE_WORK, MOST_SLACK = 2e5, 5
"""Past these entries × topics, each document's p(y | x) is allowed a larger error."""
ENTRIES_A_DOCUMENT = 100
"""What sampling a document costs, besides its words."""


@dataclass
class Scorecard:
    """One model's row of the table, the metrics behind it, and its per-document values."""

    row: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    documents: dict[str, Vector] = field(default_factory=dict)
    forecast: Forecast | None = None

    def record(self, name: str, metric: Metric) -> None:
        """Put a metric in the row."""
        self.row[name], self.metrics[name] = metric.value, metric

    def joined(self, labels: "Scorecard") -> "Scorecard":
        """These scores of the words, and those of the labels."""
        row, metrics = self.row | labels.row, self.metrics | labels.metrics
        return Scorecard(row, metrics, self.documents | labels.documents, labels.forecast)


def _precise_enough(model: TopicModel, data: Dataset, how: dict[str, Any]) -> HeldoutScore:
    """With the fewest particles that give a precise mean. A first run says how many that is."""
    counts, fewest = data.counts, WORD_EFFORTS[0]
    step = data.n_docs // PILOT_DOCUMENTS if data.n_docs > MOST_UNPILOTED else 1
    first = heldout_likelihood(
        model, data.take(np.arange(0, data.n_docs, step)), n_samples=fewest, **how
    )
    a_token = (first.mcse**2).sum() / (first.n_tokens.sum() or 1)
    for effort in WORD_EFFORTS:
        variance = a_token * fewest / effort
        # What is left of a document's bias is a small part of its variance.
        if max(np.sqrt(variance / (counts.sum() or 1)), variance / 7) <= WORD_TOLERANCE:
            break
    if effort == fewest and step == 1:
        return first
    return heldout_likelihood(model, data, n_samples=effort, **how)


def score_words(
    card: Scorecard, model: TopicModel, data: Dataset, methods: list[str], **how: Any
) -> None:
    """`word_nll` by the first method, and a column for each method if there are several."""
    if methods and (fault := fault_of(model.fit_)):
        warnings.warn(f"{type(model).__name__}'s words have no score: {fault}", stacklevel=2)
        return
    for method in methods:
        if method == "auto" and "n_samples" not in how and model.concentration_ is None:
            score = _precise_enough(model, data, how)
        else:
            score = heldout_likelihood(model, data, method=method, **how)
        if method == methods[0]:
            card.record("word_nll", metrics.ratio(-score.log_prob, score.n_tokens))
            card.row |= {"word_nll_mcse": score.per_token_mcse, "word_method": method}
            card.row["perplexity"] = np.nan if score.coefficient else score.perplexity
            card.documents |= {"word_log_prob": score.log_prob, "n_tokens": score.n_tokens}
        if len(methods) > 1:
            card.row[f"word_nll_{method}"] = -score.per_token


def score_forecast(card: Scorecard, head: Head, labels: Matrix, forecast: Forecast) -> None:
    """The label scores that a forecast allows."""
    for name, metric in head.metrics(labels, forecast).items():
        card.record(name, metric)
    if forecast.log_prob is not None:
        card.record("label_nll", metrics.ratio(-forecast.log_prob, head.count(labels)))
        card.documents["label_log_prob"] = forecast.log_prob
    card.forecast = forecast


def score_prediction(card: Scorecard, prediction: Prediction, labels: Matrix) -> None:
    """The label scores of a model that has one of pczoo's heads."""
    forecast = prediction.by_head(lambda head, *rows: head.forecast(*rows), labels)
    score_forecast(card, prediction.heads[-1], labels, forecast)


def score_recalibrated(card: Scorecard, fit: Fit, data: Dataset, own: Prediction) -> None:
    """The loss under the calibration of the fit's held-out documents, which most models use.

    What it takes off `label_nll` was false confidence. What is left is a lack of information.
    """
    if fit.recalibration is not None:
        honest = fit.recalibrated(fit.calibrations.with_last(fit.recalibration))
        own = honest.calibrated(own.doc_topic, own.raw_scores, data)
    elif fit.program.traits.train_mode and not fit.program.margin and fit.calibration.factor == 1:
        return  # it predicts as it was trained, and nothing was held out
    loss = metrics.ratio(-own.log_prob(data.labels), fit.head.count(data.labels))
    card.record("label_nll_recalibrated", loss)


def score_train_mode(card: Scorecard, fit: Fit, data: Dataset, blind: Prediction) -> None:
    """The loss after seeing the label, and how far that moves the shares."""
    seeing = fit.predict(data, seeing=True) if fit.program.traits.label_meets_shares else blind
    seen = seeing.log_prob(data.labels)
    card.row["label_nll_train_mode"] = metrics.ratio(-seen, fit.head.count(data.labels)).value
    card.documents["label_log_prob_train_mode"] = seen
    card.documents["map_distance"] = abs(blind.doc_topic - seeing.doc_topic).sum(axis=1) / 2


def score_themes(card: Scorecard, model: TopicModel, data: Dataset, whole: Prediction) -> None:
    """The headline metric, with the planted topics' part of each score held at its average."""
    fit, record = model.fit_, model.record_
    if not fit.program.traits.sums_topics or not record.planted.any():
        return
    excess = fit.features(data, whole.doc_topic) - record.averages.features
    raw = whole.raw_scores - (excess * record.planted) @ fit.params["coef"].T
    themes, headline = Scorecard(), next(iter(fit.head.criteria))
    score_prediction(themes, fit.calibrated(whole.doc_topic, raw, data), data.labels)
    card.row[f"{headline}_themes_alone"] = themes.row[headline]


def score_without_shares(card: Scorecard) -> None:
    """The integrated loss of a model whose predictions do not depend on any shares."""
    card.record("label_nll_integrated", card.metrics["label_nll"])
    card.documents["label_log_prob_integrated"] = card.documents["label_log_prob"]


def score_integrated(
    card: Scorecard, fit: Fit, data: Dataset, at_map: Prediction, seed: int
) -> None:
    """The loss with π integrated out.

    Of many documents only a sample is integrated. The rest are filled in by a regression on their
    loss at the MAP, and the sample's residuals keep the mean unbiased.
    """
    if not fit.program.traits.label_meets_shares:
        score_without_shares(card)
        return
    labelled = np.flatnonzero(has_label(data.labels))
    if not len(labelled):
        return
    rows = np.sort(np.random.default_rng(0).permutation(labelled)[:MOST_INTEGRATED])
    some = data.take(rows)
    work = (data.counts.nnz + ENTRIES_A_DOCUMENT * len(labelled)) * fit.hyper.n_topics
    slack = np.clip(np.sqrt(work / PRECISE_WORK), 1, MOST_SLACK)
    prediction = fit.calibrated(at_map.doc_topic[rows], at_map.raw_scores[rows], some)
    log_prob, mcse = integrated_log_prob(fit, some, prediction, seed, slack * TOLERANCE)

    plug_in, stretch = card.documents["label_log_prob"], len(labelled) / len(rows)
    design = np.column_stack([has_label(data.labels), plug_in])
    values = design @ np.linalg.lstsq(design[rows], log_prob)[0]
    residuals = log_prob - values[rows]
    values[rows] += stretch * residuals
    n_labels = fit.head.count(data.labels)
    variance = stretch**2 * (mcse @ mcse + (1 - 1 / stretch) * residuals @ residuals)
    card.record("label_nll_integrated", metrics.ratio(-values, n_labels))
    card.row["label_nll_integrated_mcse"] = np.sqrt(variance) / n_labels.sum()
    for name, found in ("", log_prob), ("_mcse", mcse):
        card.documents[f"label_log_prob_integrated{name}"] = np.full(data.n_docs, np.nan)
        card.documents[f"label_log_prob_integrated{name}"][rows] = found


def pooled(cards: list[Scorecard], order: Indices, head: Head | None, labels: Matrix) -> Scorecard:
    """One card for several folds. `order` puts their joined documents in the order of `labels`."""

    def joined(*parts: Any) -> Any:
        return np.concatenate(parts)[order]

    shared = [name for name in cards[0].documents if all(name in each.documents for each in cards)]
    card = Scorecard(documents={n: joined(*(each.documents[n] for each in cards)) for n in shared})
    rows = pd.DataFrame([each.row for each in cards])
    card.row = {**rows.iloc[0], **rows.mean(numeric_only=True)}
    card.row |= {name: card.row[name] / np.sqrt(len(cards)) for name in rows.filter(like="_mcse")}
    if "word_log_prob" in card.documents:
        card.record(
            "word_nll", metrics.ratio(-card.documents["word_log_prob"], card.documents["n_tokens"])
        )
        card.row["perplexity"] = np.exp(card.row["word_nll"])
    if head is None or cards[0].forecast is None:
        return card
    score_forecast(card, head, labels, jax.tree.map(joined, *(each.forecast for each in cards)))
    if (seen := card.documents.get("label_log_prob_train_mode")) is not None:
        card.row["label_nll_train_mode"] = metrics.ratio(-seen, head.count(labels)).value
    sizes = np.cumsum([len(np.asarray(each.metrics["label_nll"].influence)) for each in cards])
    n_labels = np.split(head.count(labels)[np.argsort(order)], sizes[:-1])
    for name in "label_nll_recalibrated", "label_nll_integrated":
        if all(name in each.metrics for each in cards):
            pairs = zip((each.metrics[name] for each in cards), n_labels, strict=True)
            # Each document's loss is recovered from its influence on its fold's mean.
            losses = (np.nan_to_num(m.influence * n.sum() + m.value * n) for m, n in pairs)
            card.record(name, metrics.ratio(joined(*losses), head.count(labels)))
    return card
