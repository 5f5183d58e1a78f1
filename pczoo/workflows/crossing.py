"""Compare the zoo on out-of-fold predictions, where one split would leave too few cases to test."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from pczoo.answers.likelihood import METHODS
from pczoo.arguments import check_choice, check_number, draw_seed
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched, labels_of
from pczoo.data.splitting import Fold, cross_folds
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import Training
from pczoo.estimator.zoo import PCSLDA, ZOO
from pczoo.evaluate.results import Evidence
from pczoo.evaluate.scoring import Scorecard, pooled
from pczoo.fitting.wording import with_new_batches
from pczoo.inference.runtime.tiles import Dataset
from pczoo.models.parts import head_of
from pczoo.workflows.comparison import (
    Comparison,
    comparison_of,
    reference_card,
    score_all,
    score_own_labels,
)
from pczoo.workflows.whole_zoo import BASELINES, checked, fit_each


def _adapted(model: Any, kept: Dataset, held: Dataset) -> Any:
    """The model, with the wording of the batches that only the held-out documents have."""
    if not isinstance(model, TopicModel) or held.batch is None or kept.batch is None:
        return model
    is_new = np.isin(
        range(1 + len(model.schema_.batches.names)), np.setdiff1d(held.batch, kept.batch)
    )
    twin = copy(model)
    twin.fit_ = (
        with_new_batches(model.fit_, held, is_new, model.recipe) if is_new.any() else model.fit_
    )
    return twin


def cross_compare(
    X: CountsLike,
    y: LabelsLike = None,
    *,
    covariates: CovariatesLike = None,
    groups: GroupsLike = None,
    batch: GroupsLike = None,
    cv: int = 5,
    models: Sequence[str] = (*ZOO, *BASELINES),
    method: str | Sequence[str] = "auto",
    integrated: bool = True,
    n_jobs: int | None = None,
    **params: Any,
) -> Comparison:
    """Score every document by models that were fitted to the other folds, and pool the scores.

    Each label also helps to predict the others, so the intervals have twice the usual variance.
    They are for the score of a model fitted to as many documents as these were.

    Parameters
    ----------
    X, y, covariates, groups, batch, models, n_jobs, **params
        As in `fit_zoo`.
    cv : int
        The number of folds. They are stratified, and keep the groups whole.
    method, integrated
        As in `compare`.

    Returns
    -------
    Comparison
        Its `models` are fitted once more, to all the documents, for their topics and for use.
    """
    check_number("cv", cv, 2, whole=True)
    methods = [method] if isinstance(method, str) else list(method)
    for name in methods:
        check_choice("method", name, METHODS)
    X, shared = batched(X, batch), PCSLDA(**checked(params))
    training = Training.of(X, y, covariates, groups, head_of(shared.task, shared.head))
    data, found, seed = training.data, training.groups, draw_seed(shared.random_state)
    if cv > found.max() + 1:
        raise ValueError(f"cv is {cv}, but there are only {found.max() + 1} groups to deal out.")
    head = training.schema.head if training.schema.has_labels else None

    def score(fold: Fold) -> dict[str, Scorecard]:
        kept, held = data.take(fold.kept), data.take(fold.held)
        fitted = fit_each(
            training._replace(data=kept, groups=found[fold.kept]), models, n_jobs, params
        )

        def score_labels(name: str, card: Scorecard) -> None:
            if head is not None:
                score_own_labels(card, _adapted(fitted[name], kept, held), held, seed, integrated)

        datasets = dict.fromkeys(fitted, held)
        return score_all(fitted, datasets, score_labels, methods, {}) | reference_card(
            fitted, datasets
        )

    folds = cross_folds(data.labels, found, cv, seed)
    by_fold, order = list(map(score, folds)), np.argsort(np.concatenate([f.held for f in folds]))
    for card in (each["Base rate"] for each in by_fold if "Base rate" in each):
        assert card.forecast is not None  # its small differences between folds rank nothing
        card.forecast = card.forecast._replace(ranking=0 * card.forecast.ranking)
    cards = {
        name: pooled([each[name] for each in by_fold], order, head, data.labels)
        for name in by_fold[0]
    }
    final = fit_each(training, models, n_jobs, params)
    evidence = Evidence(
        cards, next((n for n in cards if n not in final), None), head, found, n_folds=cv
    )
    return comparison_of(
        evidence, final, X, labels_of(X, y), covariates, data.labels if head else None
    )
