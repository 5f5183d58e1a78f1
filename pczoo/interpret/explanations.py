"""One prediction, by topic or by word."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pczoo.answers.fit import fit_of
from pczoo.answers.questions import word_features
from pczoo.arguments import check_choice
from pczoo.arrays import Matrix
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, batched
from pczoo.estimator.model import TopicModel
from pczoo.inference.runtime.tiles import DEFAULT_WIDTH, Dataset, Layout, ladder, pack
from pczoo.interpret.naming import Vocabulary, by_topic, joined, shown_words
from pczoo.interpret.words import top

MOST_REMOVED = 2000
"""Of a document with more distinct words, only the commonest are explained."""


def _columns(model: TopicModel, contributions: Matrix) -> dict[str, Any]:
    names = [f"contribution[{name}]" for name in model.head_.outputs]
    return dict(zip(names, model.head_.coding.scale[:, None] * contributions, strict=True))


def _weights(model: TopicModel, data: Dataset) -> Matrix:
    """η, calibrated for this document's length."""
    fit, prevalence = model.fit_, model.record_.averages.prevalence
    coef, factor = fit.params["coef"], fit.calibrations.at(data.counts.sum()).factor
    return factor * (
        coef if fit.program.traits.own_features else fit.head.contrasts(coef, prevalence)
    )


def _by_topic(model: TopicModel, data: Dataset, names: Any, n_words: int) -> pd.DataFrame:
    fit, counts, averages = model.fit_, data.counts, model.record_.averages
    if not fit.program.traits.sums_topics:
        raise ValueError("This variant's scores are no sum over topics. Use by='word'.")
    doc_topic = fit.predict(data).doc_topic
    shares, features = doc_topic[0], fit.features(data, doc_topic)[0]
    if fit.head.link != "linear" and not fit.program.traits.own_features:
        features = features - averages.features  # a linear head's η is centred instead
    joint = shares[:, None] * model.components_[:, counts.indices]
    accounted = top(counts.data * joint / joint.sum(axis=0), n_words)
    columns = {"share": shares} | _columns(model, features * _weights(model, data))
    return by_topic(
        model, columns | {"words": [joined(model, names[counts.indices[w]]) for w in accounted]}
    )


def _by_own_word(model: TopicModel, data: Dataset, names: Any) -> pd.DataFrame:
    """For a model whose scores are a sum over the words, the terms of that sum."""
    fit, counts = model.fit_, data.counts
    layout = Layout(1, ladder(counts.nnz / DEFAULT_WIDTH, 8), DEFAULT_WIDTH)
    docs = pack(data, fit.hyper.n_topics, layout=layout)
    docs.start[:] = fit.predict(data).doc_topic
    features = np.asarray(fit.ask(word_features, docs), np.float64)[docs.counts > 0]
    columns = {"count": counts.data} | _columns(model, _weights(model, data) @ features.T)
    return pd.DataFrame(columns, pd.Index(names[counts.indices], name="word"))


def _by_word(model: TopicModel, data: Dataset, names: Any) -> pd.DataFrame:
    fit, counts = model.fit_, data.counts
    entries = top(counts.data.astype(float), MOST_REMOVED) if counts.nnz else np.zeros(0, int)
    # The document itself, and then a copy without each word in turn.
    values = np.tile(counts.data, (1 + len(entries), 1))
    values[1 + np.arange(len(entries)), entries] = 0
    own = csr_array(values)
    copies = csr_array(
        (own.data, counts.indices[own.indices], own.indptr), (len(values), counts.shape[1])
    )
    same = np.zeros(len(values), np.intp)
    raw = fit.predict(data.take(same)._replace(counts=copies)).raw_scores
    change = fit.calibrations.at(counts.sum()).factor * (raw[0] - raw[1:])
    columns = {"count": counts.data[entries]} | _columns(model, fit.head.centred(change.T))
    return pd.DataFrame(columns, pd.Index(names[counts.indices[entries]], name="word"))


def explain(
    model: TopicModel,
    X: CountsLike,
    row: int = 0,
    *,
    by: str = "topic",
    covariates: CovariatesLike = None,
    n_words: int = 5,
    vocabulary: Vocabulary = None,
    batch: GroupsLike = None,
) -> pd.DataFrame:
    """What moves one document's scores, with the largest contribution first.

    Parameters
    ----------
    model : fitted topic model
    X : (documents, words) or Corpus
    row : int
        The document's position.
    by : {"topic", "word"}
        By topic, the contributions add up to the document's score less that of the average
        document with the same covariates. By word, each is how much the score would fall without
        that word, with the shares found again. Words that repeat one message then share no credit.
        For `PCLinear` both kinds add up exactly to the score, less the intercept and what the
        covariates add.
    covariates : DataFrame, optional
    n_words : int
        For each topic, how many of the words that it accounts for to list.
    vocabulary : optional
        As in `topic_table`.
    batch : (documents,) or str, optional
        Each document's batch, for a model that was fitted with batches.

    Returns
    -------
    DataFrame
        ``contribution[label]`` is in logits, or in the units of a real label.
    """
    X = batched(X, batch)
    check_choice("by", by, ("topic", "word"))
    fit_of(model)
    model.schema_.require_labels()
    names, data = shown_words(model, vocabulary, X), model.schema_.dataset(X, None, covariates)
    if row not in range(-data.n_docs, data.n_docs):
        raise ValueError(
            f"row must be a position among the {data.n_docs} documents, but is {row!r}."
        )
    data = data.take(np.array([row % data.n_docs]))
    by_word = _by_own_word if model.fit_.program.traits.own_features else _by_word
    table = by_word(model, data, names) if by == "word" else _by_topic(model, data, names, n_words)
    sizes = table.filter(like="contribution[").abs().max(axis=1).to_numpy()
    return table.iloc[np.argsort(-sizes, kind="stable")]
