"""Search over the label weight, the number of topics and restarts, by cross-validation."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from pczoo.answers.likelihood import METHODS
from pczoo.arguments import LARGEST_SEED, check_choice, check_number
from pczoo.arrays import Indices, Matrix
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched
from pczoo.data.splitting import Fold, cross_folds
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import Training
from pczoo.evaluate import scoring
from pczoo.evaluate.results import criteria
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.threads import one_thread, run_jobs
from pczoo.inference.runtime.tiles import has_label
from pczoo.interpret.words import coherence, exclusivity
from pczoo.models.parts import head_of

SETTINGS = ["n_topics", "label_weight", "restart"]
WEIGHT_FACTORS = np.logspace(-1.5, 0.5, 5)
"""The default label weights, as multiples of the automatic one."""
SAMPLE = 200
"""Train mode is scored on this many documents of each split, as are words that decide nothing."""


@dataclass(frozen=True, eq=False)
class Search:
    """What `search` found.

    Attributes
    ----------
    table : DataFrame
        Validation scores for each setting, averaged over the splits, with the best first. It also
        has the topics' mean `coherence` and `exclusivity`.
    splits : DataFrame
        The same for each split, and the `start` that its fit took.
    best_model
        The first row's setting, fitted to all the documents.
    """

    table: pd.DataFrame
    splits: pd.DataFrame
    best_model: TopicModel

    def plot(self, ax: Any = None) -> Any:
        """The trade-off between words and labels: a path along λ for each number of topics.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        Axes
        """
        from pczoo import plots  # Matplotlib is slow to import

        return plots.trade_off(self.table, ax=ax)

    def __repr__(self) -> str:
        wanted = [
            *SETTINGS,
            "word_nll",
            "label_nll",
            "auc",
            "r2",
            "concordance",
            "coherence",
            "exclusivity",
        ]
        shown = [name for name in wanted if name in self.table]
        return str(self.table[shown].to_string(index=False, float_format="{:.4g}".format))


def search(
    model: TopicModel,
    X: CountsLike,
    y: LabelsLike = None,
    *,
    covariates: CovariatesLike = None,
    label_weights: Sequence[float] | None = None,
    n_topics: Sequence[int] | None = None,
    n_restarts: int = 1,
    cv: Any = 3,
    groups: GroupsLike = None,
    score: str = "label_nll",
    method: str = "auto",
    n_jobs: int | None = None,
    batch: GroupsLike = None,
) -> Search:
    """Cross-validate a model along a path of label weights, for each K and restart.

    Each fit on a path may start from the one before it, as in Hughes et al.

    Parameters
    ----------
    model : topic model
        Supplies every other setting. It is not changed.
    X, y, covariates, batch, groups
        As in `fit`. Each group stays on one side of every split.
    label_weights : list of float, optional
        By default five, log-spaced around the automatic one.
    n_topics : list of int, optional
        By default the model's own.
    n_restarts : int
    cv : int or scikit-learn splitter
    score : str
        The column of `compare` to choose by, or "coherence" or "exclusivity".
    method : str
        The estimator of the word likelihood.
    n_jobs : int, optional
        Paths to run at once, through joblib, with one thread each. By default they share this
        process's cores.

    Returns
    -------
    Search
    """
    X = batched(X, batch)
    if not isinstance(model, TopicModel):
        raise ValueError(f"model must be one of pczoo's topic models, but is {model!r}.")
    check_number("n_restarts", n_restarts, 1, whole=True)
    check_choice("method", method, METHODS)
    model._check_settings()
    training = Training.of(X, y, covariates, groups, head_of(model.task, model.head))
    head = training.schema.head if training.schema.has_labels else None
    directions = criteria(head) | {"coherence": True, "exclusivity": True}
    check_choice("score", score, directions)
    seeds = check_random_state(model.random_state).randint(LARGEST_SEED, size=n_restarts).tolist()
    sizes = (
        [model.n_topics] if n_topics is None else np.atleast_1d(np.array(n_topics, object)).tolist()
    )
    if not sizes:
        raise ValueError("n_topics is empty. List the numbers of topics to try.")

    def variant(size: int | None, restart: int) -> TopicModel:
        twin: TopicModel = clone(model).set_params(n_topics=size, random_state=seeds[restart])
        twin._check_settings()
        return twin

    for size in sizes:
        variant(size, 0)._checked_problem(training, Memo())
    splits = _splits(cv, training, seeds[0])
    weights = _weights(variant(sizes[0], 0), label_weights, training)
    jobs = [
        (variant(size, restart), weights, training, split, method, score, restart, index)
        for size, restart, (index, split) in product(sizes, range(n_restarts), enumerate(splits))
    ]
    alone = model.max_time is not None or model.n_devices != 1
    paths = run_jobs(_validate, jobs, n_jobs, most=1 if alone else None)
    by_split = pd.DataFrame([row for path in paths for row in path])
    table = by_split.drop(columns="split").groupby(SETTINGS, as_index=False).mean(numeric_only=True)
    table = table.sort_values(score, ascending=not directions[score], ignore_index=True)

    size, weight, restart = (table.at[0, name] for name in SETTINGS)
    up_to_best = [w for w in weights if w is None or w <= weight]
    starts = by_split["start"][(by_split[SETTINGS] == [size, weight, restart]).all(axis=1)]
    needed = up_to_best if (starts == "warm").any() else up_to_best[-1:]
    with one_thread() if n_jobs == 1 else nullcontext():
        *_, best = _path(variant(int(size), restart), needed, training)
    return Search(table, by_split, best)


def _weights(model: TopicModel, given: Any, training: Training) -> list[Any]:
    if not hasattr(model, "label_weight") or getattr(model, "max_label_loss", None) is not None:
        if given is not None:
            raise ValueError("This model has no label weight to search. Leave label_weights out.")
        return [None]
    if given is None:
        automatic = clone(model).set_params(label_weight="auto")._problem(training, Memo())
        given = automatic.hyper.label_weight * WEIGHT_FACTORS
    given = np.atleast_1d(np.array(given, object)).tolist()
    if not given:
        raise ValueError("label_weights is empty. List the weights to try.")
    for weight in given:
        check_number("Each of label_weights", weight)
    return sorted({float(weight) for weight in given})


def _splits(cv: Any, training: Training, seed: int) -> list[Fold]:
    labels, groups = training.data.labels, training.groups
    if np.ndim(cv) == 0 and not hasattr(cv, "split") and not hasattr(cv, "__iter__"):
        check_number("cv (unless it is a splitter)", cv, 2, whole=True)
        if cv > groups.max() + 1:
            raise ValueError(
                f"cv is {cv}, but there are only {groups.max() + 1} groups to deal out."
            )
        return cross_folds(labels, groups, int(cv), seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        found = check_cv(cv).split(training.data.counts, _strata(labels), groups)
        splits = [Fold(np.sort(kept), np.sort(held)) for kept, held in found]
    if parted := max(len(np.intersect1d(groups[kept], groups[held])) for kept, held in splits):
        warnings.warn(
            f"cv puts {parted:,} groups of documents on both sides of a split, which flatters the "
            "scores. Pass a number of folds, or a splitter that takes groups.",
            stacklevel=3,
        )
    return splits


def _strata(labels: Matrix) -> Indices:
    """A class for each document, for splitters that stratify. Blanks are one more class."""
    codes = np.nan_to_num(labels, nan=-np.inf) if labels.size else np.zeros((len(labels), 1))
    return np.asarray(np.unique(codes, axis=0, return_inverse=True)[1].ravel())


def _path(model: TopicModel, weights: list[Any], training: Training) -> Iterator[TopicModel]:
    warm, memo = None, Memo()
    for weight in weights:
        step = clone(model) if weight is None else clone(model).set_params(label_weight=weight)
        solution = step._fit(training, memo, warm)
        warm = solution.warm if weight else None  # a fit at λ = 0 holds out other documents
        yield step


def _validate(
    model: TopicModel,
    weights: list[Any],
    training: Training,
    split: Fold,
    method: str,
    score: str,
    *place: int,
) -> list[dict[str, Any]]:
    kept = training._replace(
        data=training.data.take(split.kept), groups=training.groups[split.kept]
    )
    held = training.data.take(split.held)
    step = 1 if score == "word_nll" else -(-held.n_docs // SAMPLE)
    labelled = np.flatnonzero(has_label(held.labels))
    some = held.take(labelled[:: len(labelled) // SAMPLE + 1])
    rows = []
    for weight, fitted in zip(weights, _path(model, weights, kept), strict=True):
        card, fit = scoring.Scorecard(), fitted.fit_
        scoring.score_words(card, fitted, held.take(np.arange(0, held.n_docs, step)), [method])
        if training.schema.has_labels:
            prediction = fit.predict(held)
            scoring.score_prediction(card, prediction, held.labels)
            scoring.score_recalibrated(card, fit, held, prediction)
            if fit.program.traits.has_train_mode and some.n_docs:
                scoring.score_train_mode(card, fit, some, fit.predict(some))
            if score == "label_nll_integrated":
                scoring.score_integrated(card, fit, held, prediction, seed=0)
        quality = {
            "coherence": coherence(fit.topic_word, held.counts).mean(),
            "exclusivity": exclusivity(fit.topic_word).mean(),
            "fit_seconds": fitted.fit_time_,
            "start": fitted.record_.start,
        }
        setting = (fit.hyper.n_topics, 1.0 if weight is None else weight, *place)
        rows.append(dict(zip([*SETTINGS, "split"], setting, strict=True)) | card.row | quality)
    return rows
