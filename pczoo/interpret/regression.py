"""How the topics' shares vary with other facts about the documents."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from pczoo.answers.fit import Fit, fit_of
from pczoo.answers.mixtures import fault_of, whole_topics
from pczoo.arrays import Indices, Matrix
from pczoo.data.corpus import Corpus
from pczoo.data.covariates import CovariatesLike, as_frame
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched, groups_of, labels_of
from pczoo.data.validation import lengths
from pczoo.estimator.model import TopicModel
from pczoo.inference.runtime.tiles import Dataset
from pczoo.interpret.honest import honest_shares
from pczoo.interpret.naming import marked
from pczoo.models import Multinomial

N_POINTS, AVERAGED_ROWS = 40, 500
RIDGE = 1e-6


def unshrunk_shares(fit: Fit, data: Dataset) -> Matrix:
    """Shares whose mean is the true one, however short the document.

    The MAP, like the posterior mean, leans towards the prior, which would shrink every effect.
    Word frequencies are linear in π, so weighted least squares on them has no such bias. Its noise
    is the uncertainty in the shares, and so enters the residuals of a regression.
    """
    doc_topic = fit.predict(data).doc_topic
    if (
        fault_of(fit)
        or fit.program.traits.topics_vary
        or not isinstance(fit.declared.word_model, Multinomial)
    ):
        return doc_topic  # deep counts leave the prior little say
    topic_word, usual = whole_topics(fit, data.covariates)[0], doc_topic.mean(axis=0)
    weighted = topic_word / np.maximum(usual @ topic_word, 1e-300)
    frequencies = data.counts @ weighted.T / np.maximum(lengths(data.counts), 1e-300)[:, None]
    gram = weighted @ topic_word.T
    gram += RIDGE * np.diag(np.diag(gram))
    return np.asarray(usual + np.linalg.solve(gram, (frequencies - 1).T).T)


class Regression(NamedTuple):
    """Least squares of every topic's share on one design.

    Attributes
    ----------
    coef : (terms, topics)
    residuals : (documents, topics)
        Each as it would be if its group had been left out.
    """

    spec: Any
    frame: pd.DataFrame
    design: Matrix
    coef: Matrix
    residuals: Matrix
    groups: Indices
    inflation: float

    def table(self, contrasts: Matrix) -> pd.DataFrame:
        """Estimates and 95% intervals of combinations of the terms, by topic and then row."""
        levers = self.design @ np.linalg.solve(self.design.T @ self.design, contrasts.T)
        n_docs, n_groups = len(self.groups), self.groups.max() + 1
        by_group = csr_array((np.ones(n_docs), (self.groups, np.arange(n_docs))))
        variance = np.array(
            [((by_group @ (lever[:, None] * self.residuals)) ** 2).sum(0) for lever in levers.T]
        )
        # Satterthwaite's degrees of freedom: a term that rests on few groups has few.
        loads = by_group @ levers**2
        freedom = np.clip(loads.sum(axis=0) ** 2 / (loads**2).sum(axis=0), 1, n_groups - 1)
        margins = stdtrit(freedom, 0.975)[:, None] * np.sqrt(self.inflation * variance)
        estimates = contrasts @ self.coef
        columns = {
            "estimate": estimates,
            "lower": estimates - margins,
            "upper": estimates + margins,
        }
        topics = np.repeat(np.arange(self.coef.shape[1]), len(contrasts))
        return pd.DataFrame(
            {"topic": topics} | {k: values.T.ravel() for k, values in columns.items()}
        )


def _left_out_residuals(design: Matrix, residuals: Matrix, groups: Indices) -> Matrix:
    """(I − H_gg)⁻¹ e for each group, which makes the sandwich the jackknife's (CR3)."""
    basis = np.linalg.qr(design)[0]
    leverage = np.minimum((basis**2).sum(axis=1, keepdims=True), 1 - 1e-9)
    found = residuals / (1 - leverage)
    for rows in pd.Series(groups).groupby(groups).indices.values():
        if len(rows) > 1:
            own = basis[rows]
            others = np.linalg.pinv(
                np.eye(design.shape[1]) - own.T @ own, rtol=1e-9, hermitian=True
            )
            found[rows] = residuals[rows] + own @ (others @ (own.T @ residuals[rows]))
    return np.asarray(found)


def _design(formula: str, frame: pd.DataFrame) -> pd.DataFrame:
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    if not isinstance(formula, str) or "~" in formula.strip().removeprefix("~"):
        raise ValueError("formula must be a right-hand side, such as 'treatment + bs(year, df=4)'.")
    try:
        design = model_matrix(formula.strip().removeprefix("~"), frame, context={})
    except FormulaicError as error:
        raise ValueError(f"Cannot use the formula {formula!r} on {list(frame)}: {error}") from None
    if len(design) <= design.shape[1] or np.linalg.matrix_rank(design) < design.shape[1]:
        raise ValueError(
            f"The formula's {design.shape[1]} terms cannot be told apart in {len(design)} "
            "documents. Drop one that is constant or repeats others, and check that numbers are "
            "not text."
        )
    return design


def _regress(
    model: TopicModel,
    X: CountsLike,
    formula: str,
    frame: pd.DataFrame | None,
    y: LabelsLike,
    covariates: CovariatesLike,
    groups: GroupsLike,
    new_documents: bool,
) -> Regression:
    fit_of(model)
    schema = model.schema_
    if frame is None:
        if not isinstance(X, Corpus):
            raise ValueError("Pass the frame that has the formula's columns.")
        frame = X.facts()
    if schema.covariates and covariates is None and getattr(X, "covariates", None) is None:
        covariates = frame
    data = schema.dataset(X, labels_of(X, y) if schema.has_labels else None, covariates)
    frame = as_frame(frame, data.n_docs)
    found = groups_of(
        X, data.counts, frame[groups] if isinstance(groups, str) and groups in frame else groups
    )
    design = _design(formula, frame[lengths(data.counts) > 0])
    rows = design.index.to_numpy()
    if dropped := data.n_docs - len(rows):
        message = f"Left out {dropped:,} documents that are empty, or have a blank in the formula."
        warnings.warn(message, stacklevel=3)
    clusters = pd.factorize(found[rows])[0]
    if clusters.max() < 1:
        raise ValueError("Intervals need two groups of documents or more.")

    shares = honest_shares(model, data, found, new_documents, unshrunk_shares)
    values, doc_topic = design.to_numpy(np.float64), shares.doc_topic[rows]
    coef = np.linalg.lstsq(values, doc_topic)[0]
    residuals = _left_out_residuals(values, doc_topic - values @ coef, clusters)
    return Regression(
        design.model_spec, frame.loc[rows], values, coef, residuals, clusters, shares.inflation
    )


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
        interval from `lower` to `upper`.
    """
    X = batched(X, batch)
    found = _regress(model, X, formula, frame, y, covariates, groups, new_documents)
    table, terms = found.table(np.eye(len(found.coef))), list(found.spec.column_names)
    table.insert(1, "term", terms * len(model.components_))
    return marked(model, table)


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
        A row for each `topic` and value of `along`: the `estimate`, `lower` and `upper`.
    """
    X = batched(X, batch)
    found = _regress(model, X, formula, frame, y, covariates, groups, new_documents)
    if along not in found.spec.required_variables:
        raise ValueError(f"along must be a column that the formula uses, but is {along!r}.")
    column = found.frame[along]
    if values is None:
        values = list(np.sort(column.unique()))
        if len(values) > N_POINTS and pd.api.types.is_numeric_dtype(column):
            values = list(np.linspace(values[0], values[-1], N_POINTS))
    some = found.frame.sample(min(AVERAGED_ROWS, len(column)), random_state=0)
    means = [found.spec.get_model_matrix(some.assign(**{along: value})).mean() for value in values]
    table = found.table(np.array(means, np.float64))
    table.insert(1, along, list(values) * len(model.components_))
    return marked(model, table)
