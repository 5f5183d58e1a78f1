"""How the topics' shares vary with other facts about the documents."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from pczoo.answers.fit import Fit, fit_of
from pczoo.answers.mixtures import fault_of, whole_topics
from pczoo.arrays import Indices, Matrix
from pczoo.data.corpus import Corpus
from pczoo.data.covariates import CovariatesLike, as_frame
from pczoo.data.inputs import (
    CountsLike,
    GroupsLike,
    LabelsLike,
    batched,
    check_order,
    labels_of,
)
from pczoo.data.validation import lengths
from pczoo.estimator.model import TopicModel
from pczoo.inference.runtime.tiles import Dataset
from pczoo.interpret.formulas import Design, design_of
from pczoo.interpret.honest import honest_shares
from pczoo.interpret.least_squares import LeastSquares
from pczoo.interpret.naming import with_words

MOST_KINDS = 5000
"""The most batches, or values of a variant's covariates, that may have topics of their own."""
RIDGE = 1e-6


def unshrunk_shares(fit: Fit, data: Dataset) -> Matrix:
    """Shares whose mean is the true one, however short the document.

    The MAP, like the posterior mean, leans towards the prior, which would shrink every effect.
    Word frequencies are linear in π under either word model, so weighted least squares on them has
    no such bias. Its noise is the uncertainty in the shares, and so enters the residuals of a
    regression.
    """
    doc_topic = fit.predict(data).doc_topic
    traits, shares = fit.program.traits, doc_topic.copy()
    facts = pd.DataFrame(
        data.covariates if traits.topics_vary and traits.reads_covariates else None,
        range(data.n_docs),
    )
    kinds = facts.assign(batch=0 if data.batch is None else data.batch)
    alike = kinds.groupby(list(kinds)).indices.values()  # documents that have the same topics
    if fault_of(fit) or len(alike) > MOST_KINDS:
        warnings.warn("This variant's shares are its MAP, which shrinks effects.", stacklevel=2)
        return doc_topic
    usual = doc_topic.mean(axis=0)
    for rows in alike:
        some, first = data.take(rows), data.take(rows[:1])
        topic_word = whole_topics(fit, first.covariates, first.batch)[0]
        weighted = topic_word / np.maximum(usual @ topic_word, 1e-300)
        frequencies = some.counts @ weighted.T / np.maximum(lengths(some.counts), 1e-300)[:, None]
        gram = weighted @ topic_word.T
        gram += RIDGE * np.diag(np.diag(gram))
        shares[rows] = usual + np.linalg.solve(gram, (frequencies - 1).T).T
    return shares


def _regress(
    model: TopicModel,
    X: CountsLike,
    formula: str,
    frame: pd.DataFrame | None,
    y: LabelsLike,
    covariates: CovariatesLike,
    groups: GroupsLike,
    new_documents: bool,
) -> tuple[Design, LeastSquares, float]:
    fit_of(model)
    schema = model.schema_
    if frame is None:
        if not isinstance(X, Corpus):
            raise ValueError("Pass the frame that has the formula's columns.")
        frame = X.facts()
    check_order(X, y=y, frame=frame)
    if schema.covariates and covariates is None and getattr(X, "covariates", None) is None:
        covariates = frame
    data = schema.dataset(X, labels_of(X, y) if schema.has_labels else None, covariates)
    frame = as_frame(frame, data.n_docs)
    design = design_of(formula, frame[lengths(data.counts) > 0])
    rows = design.frame.index.to_numpy()
    if dropped := data.n_docs - len(rows):
        message = f"Left out {dropped:,} documents that are empty, or have a blank in the formula."
        warnings.warn(message, stacklevel=3)
    groups = frame[groups].to_numpy() if isinstance(groups, str) and groups in frame else groups
    shares = honest_shares(model, X, data, groups, new_documents, unshrunk_shares)
    fit = LeastSquares.of(
        design.matrix, shares.doc_topic[rows], pd.factorize(shares.groups[rows])[0]
    )
    return design, fit, shares.inflation


def _q_values(p_values: pd.Series) -> Matrix:
    return np.asarray(p_values if p_values.isna().any() else false_discovery_control(p_values))


def _nearest(column: pd.Series, points: pd.Series) -> Indices:
    """How many of the column's values are nearest to each point."""
    if column.dtype.kind not in "iufM":
        return np.array([(column == point).sum() for point in points])
    distinct = pd.Index(points).unique().sort_values()
    nearest = distinct.get_indexer(pd.Index(column), method="nearest")
    return np.bincount(nearest, minlength=len(distinct))[distinct.get_indexer(pd.Index(points))]


def prevalence(
    model: TopicModel,
    X: CountsLike,
    formula: str,
    frame: pd.DataFrame | None = None,
    *,
    y: LabelsLike = None,
    covariates: CovariatesLike = None,
    groups: GroupsLike = None,
    new_documents: bool = False,
    batch: GroupsLike = None,
) -> pd.DataFrame:
    """Regress each topic's share on a formula, as ``estimateEffect`` does in R's stm.

    The intervals cover the sampling of the documents and the uncertainty in each one's shares,
    with the topics held fixed.

    Parameters
    ----------
    model : fitted topic model
    X : (documents, words) or Corpus
    formula : str
        In formulaic's syntax, such as ``"treatment + C(site) + bs(year, df=4)"``.
    frame : DataFrame
        A row for each document. By default a corpus's metadata, covariates and labels.
    y : labels, optional
        On a supervised model's own training documents, these cross-fit the shares, which takes
        three more fits. Without them it refuses.
    covariates : DataFrame, optional
        Those that the model needs, if `frame` does not have them.
    groups : (documents,) or str, optional
        Clusters, or the column of `frame` that has them. By default as in `fit`.
    new_documents : bool
        For a loaded supervised model: your word that it was not trained on these documents.
    batch : (documents,) or str, optional
        Each document's batch, for a model that was fitted with batches.

    Returns
    -------
    DataFrame
        A row for each `topic` and `term`: the `estimate`, as a change in the share, and its 95%
        interval from `lower` to `upper`. Also its `standard_error`, its `p_value`, and Benjamini
        and Hochberg's `q_value` across the topics. Where the data cannot give those, `reason` says
        why. The term of a date is the change in a year.
    """
    X = batched(X, batch)
    design, fit, inflation = _regress(
        model, X, formula, frame, y, covariates, groups, new_documents
    )
    table = fit.table(np.eye(len(fit.coef)), inflation)
    table.insert(1, "term", list(design.spec.column_names) * len(model.components_))
    q_values = table.groupby("term")["p_value"].transform(_q_values)
    table.insert(table.shape[1] - 1, "q_value", q_values)
    return with_words(model, table)


def prevalence_trend(
    model: TopicModel,
    X: CountsLike,
    formula: str,
    frame: pd.DataFrame | None = None,
    *,
    along: str,
    values: Sequence[Any] | None = None,
    y: LabelsLike = None,
    covariates: CovariatesLike = None,
    groups: GroupsLike = None,
    new_documents: bool = False,
    batch: GroupsLike = None,
) -> pd.DataFrame:
    """Each topic's expected share along one column, averaged over the formula's others.

    Parameters
    ----------
    model, X, formula, frame, y, covariates, batch, groups, new_documents
        As in `prevalence`.
    along : str
        A column of the formula, such as the year.
    values : list, optional
        Where to evaluate. By default its own values or, if they are many, 40 across their range.

    Returns
    -------
    DataFrame
        A row for each `topic` and value of `along`: the `estimate`, `lower`, `upper` and `reason`.
        `n_documents` counts those that are nearer to that value than to any other.
    """
    X = batched(X, batch)
    design, fit, inflation = _regress(
        model, X, formula, frame, y, covariates, groups, new_documents
    )
    points, n_topics = design.points(along, values), len(model.components_)
    table = fit.table(design.mean_at(along, points), inflation).drop(
        columns=["standard_error", "p_value"]
    )
    table.insert(1, along, pd.concat([points] * n_topics, ignore_index=True))
    table["n_documents"] = np.tile(_nearest(design.frame[along], points), n_topics)
    return with_words(model, table)
