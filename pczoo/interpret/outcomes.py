"""The outcomes that are seen in the documents that hold each topic."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pczoo.answers.fit import fit_of
from pczoo.arrays import Indices, Matrix, Vector
from pczoo.data.covariates import CovariatesLike, encode_covariates, learn_covariates
from pczoo.data.groups import total_by_group
from pczoo.data.inputs import (
    CountsLike,
    GroupsLike,
    LabelsLike,
    batched,
    check_order,
    labels_of,
    matrix_of,
)
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import covariates_of
from pczoo.fitting.heads import base_models
from pczoo.interpret.honest import honest_shares
from pczoo.interpret.naming import with_words
from pczoo.intervals import FEWEST_GROUPS, TOO_FEW_GROUPS, clopper_pearson, effective_number
from pczoo.models import Bernoulli, Head, Normal
from pczoo.models.heads.coding import as_table, column_names


def _interval(
    outcome: Vector, weights: Vector, groups: Indices, inflation: float, is_share: bool
) -> tuple[float, float, float, str]:
    """A weighted mean, its 95% interval with groups kept whole, and any reason that it has none."""
    weights = weights / weights.sum()
    mean, group_weights = weights @ outcome, total_by_group(weights, groups)
    n_groups = float(effective_number(group_weights))
    if n_groups < FEWEST_GROUPS:
        return mean, np.nan, np.nan, TOO_FEW_GROUPS
    moves = total_by_group(weights * (outcome - mean), groups) / (1 - group_weights)
    variance = inflation * moves @ moves
    if not (is_share and 0 <= mean <= 1 + 1e-9):
        if not np.ptp(outcome):
            return mean, np.nan, np.nan, "the outcome does not vary"
        # A skewed outcome has its variance in a few groups, and then few degrees of freedom.
        size = stdtrit(min(n_groups - 1, effective_number(moves**2)), 0.975) * np.sqrt(variance)
        return mean, mean - size, mean + size, ""

    # Korn and Graubard's: Clopper–Pearson at the number of trials that would have this variance.
    # Where few groups have the rarer outcome, that variance says little, so each group is a trial.
    mean, rarer = min(mean, 1.0), outcome if mean < 0.5 else np.maximum(1 - outcome, 0)
    n_witnesses = effective_number(total_by_group(weights * rarer, groups))
    most = (
        n_groups
        if n_witnesses < min(2 * FEWEST_GROUPS, n_groups / 2)
        else float(effective_number(weights))
    )
    trials = min(
        most / inflation, mean * (1 - mean) / variance if 0 < mean < 1 and variance else np.inf
    )
    trials *= (1.96 / stdtrit(n_groups - 1, 0.975)) ** 2
    return mean, *clopper_pearson(mean, trials), ""


def _explained(head: Head, labels: Matrix, covariates: CovariatesLike) -> Matrix:
    """The part of each outcome that the covariates predict, about its mean."""
    n_docs = len(labels)
    coded = encode_covariates(learn_covariates(covariates, np.arange(n_docs)), covariates, n_docs)
    (base,), known = base_models(head, labels, coded, []), np.isfinite(head.outcomes(labels))
    expected = base.head_for(head).mean(base.apply(np.zeros((n_docs, head.n_outputs)), coded))
    return np.asarray(expected - np.average(expected, axis=0, weights=known + 1e-12))


def head_for(head: Head, y: LabelsLike, n_docs: int) -> tuple[Head, bool]:
    """The head that describes `y` under its own names, and whether the model could be fitted to it.

    Columns with other names than the model's are other outcomes, and may be of another kind.
    """
    table = as_table(y, n_docs)
    names = column_names(table)
    if isinstance(table.columns, pd.RangeIndex) or set(names) == set(head.coding.names):
        return head, True
    renamed = replace(head, coding=replace(head.coding, names=names))
    is_binary = table.nunique().max() <= 2
    if len(names) == len(head.coding.names) and (head.in_probabilities or not is_binary):
        with suppress(ValueError):
            renamed.encode(y, n_docs)
            return renamed, True
    is_numbers = all(kind.kind in "iuf" for kind in table.infer_objects().dtypes) and not is_binary
    return (Normal() if is_numbers else Bernoulli()).learn(y, n_docs) or head, False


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
        As in `fit`. `y` may also be another outcome than the model's, under a name of its own.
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
        mean, and the 95% interval from `lower` to `upper`, or the `reason` that it has none. For
        survival, the mean is Kaplan and Meier's chance of the event by the training events' median
        time.
    """
    X = batched(X, batch)
    fit_of(model)
    head, y, schema = model.schema_.require_labels(), labels_of(X, y), model.schema_
    if y is None:
        raise ValueError("topic_outcomes needs labels: pass y.")
    head, is_alike = head_for(head, y, np.shape(matrix_of(X))[0])
    data = schema.dataset(X, y if is_alike else None, covariates if schema.covariates else None)
    labels = head.encode(y, data.n_docs)
    outcomes = head.outcomes(labels)
    explained = np.zeros(outcomes.shape)
    if covariates is not None if adjust is None else adjust:
        if covariates_of(X, covariates) is None:
            raise ValueError("There are no covariates to adjust for. Pass covariates=.")
        check_order(X, y=y, covariates=covariates)
        explained = _explained(head, labels, covariates_of(X, covariates))
    shares = honest_shares(
        model, X, data, groups, new_documents, lambda fit, some: fit.predict(some).doc_topic
    )

    rows, overall = [], outcomes - explained
    for topic, weights in enumerate(shares.doc_topic.T):
        own = head.weighted_outcomes(labels, weights) - explained
        for column, name in enumerate(head.outcome_names):
            if (known := np.isfinite(own[:, column])).any():
                how = shares.groups[known], shares.inflation, head.in_probabilities
                mean, *interval = _interval(own[known, column], weights[known], *how)
                rows.append((topic, name, mean, overall[known, column].mean(), *interval))
    columns = ["topic", "label", "mean", "overall", "lower", "upper", "reason"]
    return with_words(model, pd.DataFrame(rows, columns=columns))
