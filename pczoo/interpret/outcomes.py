"""The outcomes that are seen in the documents that hold each topic."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from scipy.stats import beta

from pczoo.answers.fit import fit_of
from pczoo.arrays import Indices, Matrix, Vector
from pczoo.data.covariates import CovariatesLike, encode_covariates, learn_covariates
from pczoo.data.groups import total_by_group
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched, groups_of, labels_of
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import covariates_of
from pczoo.fitting.heads import base_models
from pczoo.interpret.honest import honest_shares
from pczoo.interpret.naming import marked


def _interval(
    outcome: Vector, weights: Vector, groups: Indices, inflation: float, is_share: bool
) -> tuple[float, float, float]:
    """A weighted mean, and its 95% interval with groups kept whole."""
    weights = weights / weights.sum()
    mean, group_weights = weights @ outcome, total_by_group(weights, groups)
    moves = total_by_group(weights * (outcome - mean), groups) / np.maximum(1 - group_weights, 1e-9)
    variance, n_effective = inflation * moves @ moves, 1 / (group_weights @ group_weights)
    stretch = stdtrit(max(n_effective - 1, 1), 0.975)
    if not (is_share and 0 <= mean <= 1):
        return mean, mean - stretch * np.sqrt(variance), mean + stretch * np.sqrt(variance)
    # Korn and Graubard's: Clopper–Pearson at the number of trials that would have this variance.
    trials = mean * (1 - mean) / variance if variance and 0 < mean < 1 else n_effective / inflation
    trials *= (1.96 / stretch) ** 2
    hits, misses = trials * mean, trials * (1 - mean)
    lower = beta.ppf(0.025, hits, misses + 1) if hits else 0.0
    return mean, lower, beta.ppf(0.975, hits + 1, misses) if misses else 1.0


def _adjusted(model: TopicModel, labels: Matrix, covariates: CovariatesLike) -> Matrix:
    """The outcomes, less the part that the covariates predict."""
    head, n_docs = model.fit_.head, len(labels)
    coded = encode_covariates(learn_covariates(covariates, n_docs), covariates, n_docs)
    (base,), outcomes = base_models(head, labels, coded, []), head.outcomes(labels)
    expected = base.head_for(head).mean(base.apply(np.zeros((n_docs, head.n_outputs)), coded))
    return outcomes - expected + np.average(expected, axis=0, weights=np.isfinite(outcomes))


def topic_outcomes(
    model: TopicModel,
    X: CountsLike,
    y: LabelsLike = None,
    *,
    covariates: CovariatesLike = None,
    adjust: bool | None = None,
    groups: GroupsLike = None,
    new_documents: bool = False,
    batch: GroupsLike = None,
) -> pd.DataFrame:
    """The mean outcome of the documents, each weighted by its share of a topic.

    On a supervised model's own training documents, the shares are cross-fitted, which takes three
    more fits. The intervals cover the sampling of the documents, with the topics held fixed.

    Parameters
    ----------
    model : fitted topic model
    X, y, groups
        As in `fit`.
    covariates : DataFrame, optional
        To adjust for, and those that the model needs.
    adjust : bool, optional
        Take out of each outcome what the covariates predict. By default, if `covariates` is passed.
    new_documents : bool
        For a loaded supervised model: your word that it was not trained on these documents.
    batch : (documents,) or str, optional
        Each document's batch, for a model that was fitted with batches.

    Returns
    -------
    DataFrame
        A row for each `topic` and `label`: the `mean` in the outcome's own units, the `overall`
        mean, and the 95% interval from `lower` to `upper`. For survival, the outcome is the event
        by the median time of the training events.
    """
    X = batched(X, batch)
    fit_of(model)
    head, y, schema = model.schema_.require_labels(), labels_of(X, y), model.schema_
    if y is None:
        raise ValueError("topic_outcomes needs labels: pass y.")
    data = schema.dataset(X, y, covariates if schema.covariates else None)
    outcomes = head.outcomes(data.labels)
    if covariates is not None if adjust is None else adjust:
        if covariates_of(X, covariates) is None:
            raise ValueError("There are no covariates to adjust for. Pass covariates=.")
        outcomes = _adjusted(model, data.labels, covariates_of(X, covariates))
    found = groups_of(X, data.counts, groups)
    shares = honest_shares(
        model, data, found, new_documents, lambda fit, some: fit.predict(some).doc_topic
    )

    rows = []
    for name, outcome in zip(head.outcome_names, outcomes.T, strict=True):
        known = np.isfinite(outcome)
        if known.any():
            for topic, weights in enumerate(shares.doc_topic[known].T):
                how = found[known], shares.inflation, head.in_probabilities
                mean, lower, upper = _interval(outcome[known], weights, *how)
                rows.append((topic, name, mean, outcome[known].mean(), lower, upper))
    table = pd.DataFrame(rows, columns=["topic", "label", "mean", "overall", "lower", "upper"])
    return marked(model, table.sort_values("topic", kind="stable", ignore_index=True))
