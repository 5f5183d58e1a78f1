"""The tables of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from pczoo.answers.likelihood import METHODS
from pczoo.arguments import check_choice
from pczoo.arrays import Indices, Matrix
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, LabelsLike
from pczoo.evaluate.elpd import compare_elpd
from pczoo.evaluate.intervals import margin
from pczoo.evaluate.scoring import Scorecard
from pczoo.inference.runtime.tiles import has_label
from pczoo.models import Head

LOSSES = ["word_nll", "label_nll", "label_nll_recalibrated", "label_nll_integrated"]
COLUMNS = [
    *("word_nll", "word_nll_mcse", "perplexity", "word_method", "label_nll"),
    "label_nll_recalibrated",
    *("label_nll_integrated", "label_nll_integrated_mcse", "label_nll_train_mode"),
    *("auc", "average_precision", "brier", "accuracy", "f1", "r2", "rmse", "concordance"),
    "fit_seconds",
]
UNSHOWN = {"brier"}
PARTS = {
    "words": "word_log_prob",
    "labels": "label_log_prob",
    "labels_integrated": "label_log_prob_integrated",
}
MEANINGS = {
    "label_nll": "nats a label, from the words alone, at the MAP of the shares",
    "label_nll_recalibrated": "the same, once held-out training documents have set its confidence",
    "label_nll_integrated": "label_nll, with the shares integrated out",
}


def criteria(head: Head | None) -> dict[str, bool]:
    """The scores that may rank models, and whether higher is better."""
    return dict.fromkeys(LOSSES, False) | dict(head.criteria) if head else {"word_nll": False}


def differences(cards: Mapping[str, Scorecard], head: Head | None, groups: Indices) -> pd.DataFrame:
    """Each model's distance from the best, by every score, with a paired interval."""
    rows, headline = [], next(iter(head.criteria)) if head else ""
    headlines = [card.metrics[headline] for card in cards.values() if headline in card.metrics]
    rare = headlines[0].witnesses if headlines else ()
    for score, higher_is_better in criteria(head).items():
        found = {name: card.metrics[score] for name, card in cards.items() if score in card.metrics}
        values = pd.Series({name: metric.value for name, metric in found.items()}).dropna()
        if values.empty:
            continue
        best = values.idxmax() if higher_is_better else values.idxmin()
        witnesses = found[best].witnesses
        if score != "word_nll":  # every label score rests on the rare cases
            witnesses += rare
        for name in values.index:
            gap, size, reason = values[name] - values[best], 0.0, ""
            if name != best:
                paired = np.asarray(found[name].influence) - np.asarray(found[best].influence)
                size, reason = margin(paired, groups, witnesses)
            rows.append((score, name, best, gap, gap - size, gap + size, reason))
    columns = ["score", "model", "best", "difference", "low", "high", "reason"]
    return pd.DataFrame(rows, columns=columns).set_index(["score", "model"])


def intervals(cards: Mapping[str, Scorecard], head: Head | None, groups: Indices) -> pd.DataFrame:
    """Each model's headline metric, overall and for each label, with its own interval."""
    rows, headline = [], next(iter(head.criteria)) if head else None
    for name, card in cards.items():
        for score, (value, influence, witnesses) in card.metrics.items():
            if score.partition("[")[0] == headline and influence is not None:
                size, reason = margin(influence, groups, witnesses)
                rows.append((score, name, value, value - size, min(value + size, 1), reason))
    columns = ["score", "model", "value", "low", "high", "reason"]
    return pd.DataFrame(rows, columns=columns).set_index(["score", "model"])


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
