"""The tables of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pczoo.answers.likelihood import METHODS
from pczoo.arguments import check_choice
from pczoo.arrays import Indices, Mask, Matrix, Vector
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, LabelsLike
from pczoo.evaluate.elpd import compare_elpd
from pczoo.evaluate.scoring import Scorecard
from pczoo.inference.runtime.tiles import has_label
from pczoo.intervals import UNMOVED, Margin, around_mean, around_share, margin
from pczoo.models import Head
from pczoo.models.heads.metrics import Metric

LOSSES = ["word_nll", "label_nll", "label_nll_recalibrated", "label_nll_integrated"]
COLUMNS = [
    *("word_nll", "word_nll_mcse", "perplexity", "word_method", "label_nll"),
    "label_nll_recalibrated",
    *("label_nll_integrated", "label_nll_integrated_mcse", "label_nll_train_mode"),
    *("auc", "average_precision", "brier", "accuracy", "f1", "r2", "rmse", "concordance"),
    "fit_seconds",
]
NOT_NEW = "the models were trained on some of these documents"
SHARES = {"auc", "accuracy", "concordance"}
UNSHOWN = {"brier"}
PARTS = {
    "words": "word_log_prob",
    "labels": "label_log_prob",
    "labels_integrated": "label_log_prob_integrated",
}
MEANINGS = {
    "label_nll": "nats a label, without seeing it, at the MAP of the shares",
    "label_nll_recalibrated": "the same, once held-out training documents have set its confidence",
    "label_nll_integrated": "label_nll, with the shares integrated out",
}


def criteria(head: Head | None) -> dict[str, bool]:
    """The scores that may rank models, and whether higher is better."""
    return dict.fromkeys(LOSSES, False) | dict(head.criteria) if head else {"word_nll": False}


class Difference(NamedTuple):
    """One model's score less another's, with its paired 95% interval or the reason for none."""

    size: float
    low: float
    high: float
    reason: str


@dataclass(frozen=True, eq=False)
class Evidence:
    """The scores of the models and of the reference, with what their intervals need.

    Attributes
    ----------
    cards
        By name. The last is the `reference`'s, if there is one.
    fault
        Why no interval can be trusted, or "".
    n_folds
        For out-of-fold predictions, the number of folds. Otherwise 0.
    """

    cards: Mapping[str, Scorecard]
    reference: str | None
    head: Head | None
    groups: Indices
    fault: str = ""
    n_folds: int = 0

    def values(self, score: str) -> pd.Series:
        """Each model's score, from the best to the worst. The reference is no model."""
        found = {
            name: card.row.get(score) for name, card in self.cards.items() if name != self.reference
        }
        values = pd.Series(found, dtype=float).dropna()
        return values.sort_values(ascending=not criteria(self.head)[score], kind="stable")

    def _margin(self, score: str, model: str, influence: Vector) -> Margin:
        metrics = self.cards[model].metrics
        witnesses = metrics[score].witnesses
        if self.head is not None and score != "word_nll":
            witnesses += minority(metrics.get(next(iter(self.head.criteria)), metrics[score]))
        found = margin(influence, self.groups, witnesses, crossed=self.n_folds > 0)
        return Margin(np.nan, self.fault) if self.fault else found

    def _interval(self, score: str, model: str) -> tuple[float, float, str]:
        """The ends of one score's own interval, or the reason for none."""
        value, influence, _ = self.cards[model].metrics[score]
        assert influence is not None
        size, reason = self._margin(score, model, influence)
        if reason == UNMOVED and 0 < value < 1:  # as the base rate's AUC is
            return value, value, ""
        if score.partition("[")[0] in SHARES and reason in ("", UNMOVED):
            return *around_share(value, size, influence, self.groups), ""
        low, high = around_mean(value, size, influence, self.groups)
        low = low if score == "r2" or "nll" in score else np.maximum(low, 0)
        return low, np.minimum(high, 1) if score in ("r2", "f1") else high, reason

    def difference(self, score: str, first: str, second: str) -> Difference:
        """The first's score less the second's.

        Where the second is a constant, as the base rate's AUC is, the interval is the first's own.
        """
        ours, theirs = (self.cards[name].metrics[score] for name in (first, second))
        gap, paired = ours.value - theirs.value, np.subtract(ours.influence, theirs.influence)  # type: ignore[arg-type]
        size, reason = (0.0, "") if first == second else self._margin(score, second, paired)
        if second == self.reference and not reason and np.allclose(theirs.influence, 0):  # type: ignore[arg-type]
            low, high, reason = self._interval(score, first)
            return Difference(gap, low - theirs.value, high - theirs.value, reason)
        return Difference(gap, gap - size, gap + size, reason)

    def differences(self) -> pd.DataFrame:
        """Each model's distance from the best, by every score."""
        rows = [
            (score, name, ranked.index[0], *self.difference(score, name, ranked.index[0]))
            for score in criteria(self.head)
            for ranked in [self.values(score)]
            for name in self.cards
            if name in ranked
        ]
        columns = ["score", "model", "best", "difference", "low", "high", "reason"]
        return pd.DataFrame(rows, columns=columns).set_index(["score", "model"])

    def intervals(self) -> pd.DataFrame:
        """Each score of each model and of the reference, with its own interval."""
        rows = [
            (score, name, value, *self._interval(score, name))
            for name, card in self.cards.items()
            for score, (value, influence, _) in card.metrics.items()
            if influence is not None and self.head is not None and score != "word_nll"
        ]
        columns = ["score", "model", "value", "low", "high", "reason"]
        return pd.DataFrame(rows, columns=columns).set_index(["score", "model"])


def minority(headline: Metric) -> tuple[Mask, ...]:
    """The documents outside the commonest outcome, on which every score of the labels rests."""
    kinds = [kind for kind in headline.witnesses if 2 * kind.sum() <= len(kind)]
    return (np.any(kinds, axis=0),) if kinds else ()


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What a comparison found: see `Comparison`."""

    table: pd.DataFrame
    differences: pd.DataFrame
    intervals: pd.DataFrame
    documents: pd.DataFrame
    predictions: dict[str, Matrix]
    base_rate: pd.Series
    models: dict[str, Any]
    head: Head | None
    X: CountsLike
    y: LabelsLike
    covariates: CovariatesLike
    groups: Indices
    encoded_labels: Matrix | None
    evidence: Evidence
    rankings: dict[str, Matrix]

    @property
    def labels(self) -> Matrix | None:
        """The outcomes that `predictions` predict, (documents, outputs), with NaN for blanks."""
        if self.head is None or self.encoded_labels is None:
            return None
        return self.head.outcomes(self.encoded_labels)

    def best(self, score: str = "label_nll") -> str:
        """The name of the best model.

        Parameters
        ----------
        score : str
            A column of `table` that has not seen the label.

        Returns
        -------
        str
        """
        check_choice("score", score, list(self.differences.index.unique("score")))
        return str(self.differences.loc[score, "best"].iloc[0])

    def pointwise(self, part: str = "words") -> pd.DataFrame:
        """Each document's log probability under each model.

        Parameters
        ----------
        part : {"words", "labels", "labels_integrated"}
            "labels" is at the MAP of the shares. Documents that have no such score are left out.

        Returns
        -------
        DataFrame, documents × models
        """
        check_choice("part", part, PARTS)
        if PARTS[part] not in self.documents:
            raise ValueError(f"No model here gives a probability to the {part}.")
        values = self.documents[PARTS[part]].unstack("model").dropna(axis=1, how="all")
        values = values[[name for name in self.models if name in values]]
        if part != "words" and self.encoded_labels is not None:
            values = values[has_label(self.encoded_labels)].dropna()
        return values

    def arviz(self, part: str = "words") -> pd.DataFrame:
        """ArviZ's `compare` of the held-out log probabilities, with the shares integrated out.

        Parameters
        ----------
        part : {"words", "labels"}

        Returns
        -------
        DataFrame
            With `elpd`, `elpd_diff`, their standard errors, and stacking weights. The errors take
            each group for one observation.
        """
        check_choice("part", part, ("words", "labels"))
        if part == "words" and "plugin" in set(self.table.get("word_method", ())):
            raise ValueError("A plug-in figure is no elpd. Compare again with method='auto'.")
        values = self.pointwise("words" if part == "words" else "labels_integrated")
        return compare_elpd(values.groupby(self.groups[values.index]).sum())

    @property
    def legend(self) -> str:
        """What the table's figures mean."""
        notes = []
        if "word_method" in self.table:
            method = self.table["word_method"].dropna().iloc[0]
            notes.append(f"word_nll: nats a token, by the {method!r} estimator.")
        notes += [f"{name}: {meaning}." for name, meaning in MEANINGS.items() if name in self.table]
        if "label_nll_train_mode" in self.table:
            notes.append("label_nll_train_mode has seen the label: it is no measure of prediction.")
        return "\n".join(notes)

    @property
    def headline(self) -> pd.DataFrame:
        """The main columns of `table`."""
        main = {*criteria(self.head), "label_nll_train_mode"} - UNSHOWN
        by_method = {f"word_nll_{method}" for method in METHODS}
        return self.table[[name for name in self.table if name in main | by_method]]

    def __repr__(self) -> str:
        table = self.headline.to_string(float_format="{:.3f}".format, na_rep="", index_names=False)
        return f"{table}\n\n{self.legend}"

    def _repr_html_(self) -> str:
        table = self.headline.to_html(float_format="{:.3f}".format, na_rep="")
        return f"{table}<p>{'<br>'.join(map(escape, self.legend.splitlines()))}</p>"
