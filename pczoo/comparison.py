"""Compare fitted models on held-out documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from pczoo.corpus import unpack
from pczoo.fitted import FittedTopics
from pczoo.heldout import METHODS
from pczoo.inference.tiles import has_label
from pczoo.labels import Target
from pczoo.metrics import Matrix
from pczoo.scoring import Scorecard, score_predictor, score_topic_labels, score_words
from pczoo.validation import check_choice

COLUMNS = [
    *("word_nll", "word_nll_mcse", "perplexity", "word_method"),
    *("label_nll", "label_nll_train_mode"),
    *("auc", "average_precision", "brier", "accuracy", "f1", "r2", "rmse", "fit_seconds"),
]
HEADLINE = ["word_nll", "label_nll", "label_nll_train_mode", "auc", "accuracy", "f1", "r2", "rmse"]
HIGHER_IS_BETTER = {"auc", "accuracy", "f1", "r2"}
Z_95 = 1.959964


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    table : DataFrame
        A row for each model. NLLs are in nats, a token or a label. `label_nll_train_mode` has
        seen the label, so it ranks nothing.
    differences : DataFrame
        By score and model: the difference from the best model, and its paired 95% interval.
    documents : DataFrame
        By model and document: log probabilities with no λ in them, and the total variation
        distance between the two MAP embeddings.
    predictions : dict
        Each model's probabilities, or means, as (documents, outputs).
    """

    table: pd.DataFrame
    differences: pd.DataFrame
    documents: pd.DataFrame
    predictions: dict[str, Matrix]
    models: dict[str, Any]
    target: Target | None
    X: Any
    labels: Matrix | None

    def best(self, score: str = "label_nll") -> str:
        """The name of the best model by a score that has not seen the label."""
        check_choice("score", score, list(self.differences.index.unique("score")))
        return str(self.differences.loc[score, "best"].iloc[0])

    def arviz(self, part: str = "words") -> pd.DataFrame:
        """ArviZ's `compare` of the per-document log probabilities of the "words" or "labels"."""
        from pczoo.elpd import compare_elpd

        return compare_elpd(self.pointwise(part))

    def pointwise(self, part: str = "words") -> pd.DataFrame:
        """Log probabilities, documents × models. Those of labels omit unlabelled documents."""
        check_choice("part", part, ("words", "labels"))
        column = {"words": "word_log_prob", "labels": "label_log_prob"}[part]
        if column not in self.documents:
            raise ValueError(f"No model here gives a probability to the {part}.")
        values = self.documents[column].unstack("model", sort=False).dropna(axis=1, how="all")
        if part == "labels" and self.labels is not None:
            return values[has_label(self.labels)]
        return values

    def report(self, path: str | PathLike[str], title: str = "Model comparison") -> None:
        """Write the scores, curves and topics to one HTML file that works offline."""
        from pczoo.report import write_report

        write_report(self, path, title)

    @property
    def legend(self) -> str:
        """What the table's figures mean."""
        notes = []
        if "word_method" in self.table:
            method = self.table["word_method"].dropna().iloc[0]
            notes.append(f"word_nll: nats a token, by the {method!r} estimator.")
        if "label_nll" in self.table:
            notes.append("label_nll: nats a label, from the words alone.")
        if "label_nll_train_mode" in self.table:
            notes.append("label_nll_train_mode has seen the label: it is no measure of prediction.")
        return "\n".join(notes)

    def _shown(self) -> pd.DataFrame:
        extra = [name for name in self.table if name.removeprefix("word_nll_") in METHODS]
        return self.table[[name for name in HEADLINE if name in self.table] + extra]

    def __repr__(self) -> str:
        table = self._shown().to_string(float_format="{:.3f}".format, na_rep="", index_names=False)
        return f"{table}\n\n{self.legend}"

    def _repr_html_(self) -> str:
        table = self._shown().to_html(float_format="{:.3f}".format, na_rep="")
        return f"{table}<p>{self.legend.replace(chr(10), '<br>')}</p>"


def compare(
    models: Mapping[str, Any],
    X: Any,
    y: Any = None,
    *,
    method: str | Sequence[str] = "auto",
    **settings: Any,
) -> Comparison:
    """Score fitted models on documents that they were not fitted to.

    Parameters
    ----------
    models : dict
        By name: topic models, and any fitted scikit-learn predictors as baselines.
    X, y
        Test counts and labels, or a `Corpus`. Without labels, only the words are scored.
    method : str or list of str
        Estimators of the word likelihood. The first gives `word_nll`. An empty list skips them.
    **settings
        For `heldout_likelihood`, such as ``protocol="completion"``.
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict of fitted models by name, with at least one.")
    methods = [method] if isinstance(method, str) else list(method)
    for name in methods:
        check_choice("method", name, METHODS)
    counts, y = unpack(X, y)
    n_docs = counts.shape[0] if hasattr(counts, "shape") else len(counts)
    _check_vocabularies(models, X)
    target = None if y is None else _common_target(models, y, n_docs)
    labels = None if target is None else target.encode(y, n_docs)

    cards = {name: Scorecard() for name in models}
    for name, model in models.items():
        card = cards[name]
        if isinstance(model, FittedTopics):
            score_words(card, model, X, methods, **settings)
            if target is not None and model.target_ is not None:
                score_topic_labels(card, model, X, y)
        elif target is not None:
            score_predictor(card, model, target, X, y)
        card.row["fit_seconds"] = getattr(model, "fit_time_", np.nan)

    table = pd.DataFrame([card.row for card in cards.values()], pd.Index(list(cards), name="model"))
    known = [name for name in COLUMNS if name in table]
    documents = {name: pd.DataFrame(card.documents) for name, card in cards.items()}
    if target is not None and labels is not None:
        labels = target.unstandardise(labels)
    return Comparison(
        table[known + [name for name in table if name not in known]],
        _differences(cards),
        pd.concat(documents, names=["model", "document"]),
        {name: card.predictions for name, card in cards.items() if card.predictions is not None},
        dict(models),
        target,
        X,
        labels,
    )


def _check_vocabularies(models: Mapping[str, Any], X: Any) -> None:
    topical = {name: model for name, model in models.items() if isinstance(model, FittedTopics)}
    for model in topical.values():
        model._check_fitted()
    sizes = {name: model.n_features_in_ for name, model in topical.items()}
    words = {tuple(m.vocabulary_) for m in topical.values() if m.vocabulary_ is not None}
    if len(set(sizes.values())) > 1 or len(words) > 1:
        raise ValueError(
            f"The models have different vocabularies (of sizes {sizes}), so their likelihoods "
            "cannot be compared. Fit them all to the same columns."
        )
    for model in topical.values():
        model.checked_counts(X)


def _common_target(models: Mapping[str, Any], y: Any, n_docs: int) -> Target | None:
    targets = [m.target_ for m in models.values() if getattr(m, "target_", None) is not None]
    if not targets:
        regression = any(map(is_regressor, models.values()))
        return Target.learn(y, n_docs, "regression" if regression else "classification")
    if len({(t.kind, len(t.names), tuple(t.classes.tolist())) for t in targets}) > 1:
        raise ValueError(
            "The models were fitted to different kinds of label, or different classes."
        )
    first: Target = targets[0]
    return first


def _differences(cards: dict[str, Scorecard]) -> pd.DataFrame:
    rows = []
    for score in COLUMNS:
        found = {name: card.ranked[score] for name, card in cards.items() if score in card.ranked}
        values = pd.Series({name: metric.value for name, metric in found.items()}).dropna()
        if values.empty:
            continue
        best = values.idxmax() if score in HIGHER_IS_BETTER else values.idxmin()
        for name in values.index:
            gap = found[name].value - found[best].value
            margin = Z_95 * np.linalg.norm(found[name].influence - found[best].influence)
            rows.append((score, name, best, gap, gap - margin, gap + margin))
    columns = ["score", "model", "best", "difference", "low", "high"]
    return pd.DataFrame(rows, columns=columns).set_index(["score", "model"])
