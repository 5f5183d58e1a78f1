"""Search over the label weight, the number of topics and restarts, by cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, check_random_state

from pczoo.comparison import HIGHER_IS_BETTER, compare
from pczoo.corpus import Corpus, unpack
from pczoo.estimator import TopicModel, WeightedTopicModel
from pczoo.fitting.defaults import default_label_weight
from pczoo.heldout import METHODS
from pczoo.labels import Target
from pczoo.metrics import Matrix
from pczoo.validation import as_counts, check_choice, check_number, lengths

SETTINGS = ["n_topics", "label_weight", "restart"]
WEIGHT_FACTORS = np.logspace(-1.5, 0.5, 5)
"""The default label weights, as multiples of the automatic one."""


@dataclass(frozen=True, eq=False)
class Search:
    """What `search` found.

    Attributes
    ----------
    table : DataFrame
        Validation scores for each setting, averaged over the splits, with the best first.
    splits : DataFrame
        The same, for each split.
    best_model
        The first row's setting, fitted to all the documents.
    """

    table: pd.DataFrame
    splits: pd.DataFrame
    best_model: TopicModel

    def plot(self, ax: Any = None) -> Any:
        """The trade-off between words and labels: a path along λ for each number of topics."""
        from pczoo.plots import trade_off

        return trade_off(self.table, ax=ax)

    def __repr__(self) -> str:
        shown = [
            name for name in [*SETTINGS, "word_nll", "label_nll", "auc", "r2"] if name in self.table
        ]
        return str(self.table[shown].to_string(index=False, float_format="{:.4g}".format))


def search(
    model: TopicModel,
    X: Any,
    y: Any = None,
    *,
    label_weights: Sequence[float] | None = None,
    n_topics: Sequence[int] | None = None,
    n_restarts: int = 1,
    cv: Any = 3,
    groups: Any = None,
    score: str = "label_nll",
    method: str = "auto",
    n_jobs: int | None = None,
) -> Search:
    """Cross-validate a model along a path of label weights, for each K and restart.

    Each fit on a path may start from the one before it, as in Hughes et al.

    Parameters
    ----------
    model
        Supplies every other setting. It is not changed.
    label_weights : list of float, optional
        By default five, log-spaced around the automatic one.
    n_topics : list of int, optional
        By default the model's own.
    cv, groups
        A number of folds, or any scikit-learn splitter. Each group stays on one side of a split.
    score : str
        The column of `compare` to choose by.
    method : str
        The estimator of the word likelihood.
    n_jobs : int, optional
        Paths to run at once, through joblib.
    """
    counts, y = unpack(X, y)
    counts = as_counts(counts)
    target = Target.learn(y, counts.shape[0], model.task)
    check_number("n_restarts", n_restarts, 1, whole=True)
    check_choice("method", method, METHODS)
    check_choice("score", score, _scores(target))
    labels = np.empty((counts.shape[0], 0)) if target is None else target.encode(y, counts.shape[0])
    weights = _weights(model, label_weights, lengths(counts), labels)
    sizes = [model.n_topics] if n_topics is None else np.atleast_1d(n_topics).tolist()
    seeds = check_random_state(model.random_state).randint(2**31 - 1, size=n_restarts).tolist()
    splits = list(_splitter(cv, groups, target, seeds[0]).split(counts, _strata(labels), groups))

    def variant(size: int | None, restart: int) -> TopicModel:
        twin: TopicModel = clone(model).set_params(n_topics=size, random_state=seeds[restart])
        twin._check_settings()
        return twin

    paths = [
        delayed(_validate)(variant(size, restart), weights, X, y, split, method, restart, index)
        for size, restart, (index, split) in product(sizes, range(n_restarts), enumerate(splits))
    ]
    by_split = pd.DataFrame([row for path in Parallel(n_jobs)(paths) for row in path])
    table = by_split.drop(columns="split").groupby(SETTINGS, as_index=False).mean(numeric_only=True)
    table = table.sort_values(score, ascending=score not in HIGHER_IS_BETTER, ignore_index=True)

    size, weight, restart = (table.at[0, name] for name in SETTINGS)
    up_to_best = [w for w in weights if w is None or w <= weight]
    *_, best = _path(variant(int(size), restart), up_to_best, X, y)
    return Search(table, by_split, best)


def _scores(target: Target | None) -> list[str]:
    if target is None:
        return ["word_nll"]
    real = target.kind == "regression"
    return [
        "word_nll",
        "label_nll",
        *(["r2", "rmse"] if real else ["auc", "accuracy", "f1", "brier"]),
    ]


def _weights(model: TopicModel, given: Any, tokens: Matrix, labels: Matrix) -> list[Any]:
    if not isinstance(model, WeightedTopicModel) or model.max_label_loss is not None:
        if given is not None:
            raise ValueError("This model has no label weight to search. Leave label_weights out.")
        return [None]
    if given is None:
        given = default_label_weight(tokens, labels) * WEIGHT_FACTORS
    for weight in given:
        check_number("Each of label_weights", weight)
    return sorted({float(weight) for weight in given})


def _strata(labels: Matrix) -> Any:
    """A class for each document, for splitters that stratify. Blanks are one more class."""
    codes = np.nan_to_num(labels, nan=-np.inf) if labels.size else np.zeros((len(labels), 1))
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


def _splitter(cv: Any, groups: Any, target: Target | None, seed: int) -> Any:
    if not isinstance(cv, int):
        return check_cv(cv)
    stratify = target is not None and target.kind in ("binary", "multiclass")
    kind = GroupKFold if groups is not None else StratifiedKFold if stratify else KFold
    return kind(cv, shuffle=True, random_state=seed)


def _path(model: TopicModel, weights: list[Any], X: Any, y: Any) -> Iterator[TopicModel]:
    warm: tuple[Matrix, ...] = ()
    for weight in weights:
        step = clone(model) if weight is None else clone(model).set_params(label_weight=weight)
        found = step.fit_warm(X, y, warm)
        warm = found if weight else ()  # a fit at λ = 0 holds out other documents
        yield step


def _validate(
    model: TopicModel, weights: list[Any], X: Any, y: Any, split: Any, method: str, *place: int
) -> list[dict[str, Any]]:
    def part(rows: Any) -> tuple[Any, Any]:
        counts = X.take(rows) if isinstance(X, Corpus) else as_counts(X)[rows]
        return counts, None if y is None else _safe_indexing(y, rows)

    rows = []
    for weight, fitted in zip(weights, _path(model, weights, *part(split[0])), strict=True):
        scores = compare({"": fitted}, *part(split[1]), method=method).table.iloc[0].to_dict()
        setting = (len(fitted.components_), 1.0 if weight is None else weight, *place)
        rows.append(dict(zip([*SETTINGS, "split"], setting, strict=True)) | scores)
    return rows
