"""Tables of topics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Matrix, Objects, Vector
from pczoo.data.corpus import Corpus
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, batched
from pczoo.data.outside import topics_of
from pczoo.data.validation import lengths
from pczoo.estimator.model import TopicModel
from pczoo.interpret import words
from pczoo.interpret.naming import Vocabulary, by_topic, joined, marked, shown_words
from pczoo.interpret.words import top

ANCHOR_FLOOR = 1e-4
"""By default an anchor word makes up at least this part of the training tokens."""
UNUSED = 0.05
"""A topic is unused if it explains less than this part of an even share of the tokens."""
DUPLICATE = 0.9
"""Two topics are duplicates above this Bhattacharyya overlap."""


def overlaps(topic_word: Matrix, other: Matrix) -> Matrix:
    """The Bhattacharyya overlap, from 0 to 1, of each topic with each of the others."""
    if other.shape[1] != topic_word.shape[1]:
        raise ValueError("Each of restarts must have the model's vocabulary.")
    return np.sqrt(topic_word) @ np.sqrt(other).T


def matches(topic_word: Matrix, other: Matrix) -> tuple[Indices, Indices]:
    """The pairing of two sets of topics that overlaps most."""
    mine, theirs = linear_sum_assignment(overlaps(topic_word, other), maximize=True)
    return mine, theirs


def _stability(topic_word: Matrix, other: Matrix) -> Vector:
    """Each topic's overlap with its match, on a scale where that with the other topics is 0."""
    found, (mine, theirs) = overlaps(topic_word, other), matches(topic_word, other)
    matched = found[mine, theirs]
    chance = (found[mine].sum(axis=1) - matched) / max(len(other) - 1, 1)
    scaled = (matched - chance) / np.maximum(1 - chance, 1e-9)
    return np.bincount(mine, scaled, minlength=len(topic_word)).astype(np.float64)


def flags(model: TopicModel, names: Objects, counts: csr_array | None) -> list[str]:
    """What is amiss with each topic: unused, a duplicate, boilerplate, or following the groups."""
    topic_word, record, alpha = model.components_, model.record_, model.fit_.declared.alpha
    found: list[list[str]] = [[] for _ in topic_word]
    prior_share = 0.0  # what the prior alone gives a topic in a document of the usual length
    if record.n_docs and model.concentration_ is None:
        prior_share = alpha / (record.word_counts.sum() / record.n_docs + alpha.sum())
    earned = np.maximum(model.topic_prevalence_ - prior_share, 0)
    for topic in np.flatnonzero((earned < UNUSED * earned.mean()) & ~record.planted).tolist():
        found[topic].append("unused")
    for topic, overlap in enumerate(np.tril(overlaps(topic_word, topic_word), -1)):
        if overlap.max() > DUPLICATE:
            found[topic].append(f"duplicate of {overlap.argmax()}")
    for topic, fixed in enumerate([] if counts is None else words.boilerplate(topic_word, counts)):
        if len(fixed):
            found[topic].append(f"boilerplate? these come together: {joined(model, names[fixed])}")
    for topic, flag in enumerate(record.group_flags):
        found[topic] += [flag] * bool(flag)
    return ["; ".join(notes) for notes in found]


def topic_table(
    model: TopicModel,
    X: CountsLike | None = None,
    *,
    n_words: int = 10,
    vocabulary: Vocabulary = None,
    min_count: float | None = None,
    relevance: float = words.RELEVANCE,
    restarts: Sequence[Any] = (),
) -> pd.DataFrame:
    """A row for each topic.

    Parameters
    ----------
    model : fitted topic model
    X : (documents, words) or Corpus, optional
        Documents on which to measure coherence, and to look for boilerplate.
    n_words : int
    vocabulary : list of str, or mapping from each word to its column, optional
        The words, if the model was fitted to a bare matrix.
    min_count : float, optional
        The least training count of an anchor word. By default 1 in 10,000 tokens.
    relevance : float
        From 0, which ranks `relevant_words` by their lift, to 1, which ranks them by probability.
    restarts : list of models or topic matrices
        Other fits, against which to measure stability.

    Returns
    -------
    DataFrame
        top_words, anchor_words, relevant_words, frex_words
            By p(word | topic), by p(topic | word), by relevance and by FREX.
        prevalence
            The topic's mean share in training.
        effect[label]
            The predicted outcome of the training documents that hold the topic, each weighted by
            its share, less that of them all. It is in the outcome's own units, such as a
            probability. `topic_outcomes` gives the observed one, with an interval.
        prediction_share
            The part of the variance of the scores that the topic carries.
        exclusivity, coherence
            How far the top words are this topic's alone, and their NPMI in `X`.
        stability
            The mean Bhattacharyya overlap with the matched topic of each restart, on a scale where
            1 is the same topic and 0 is the overlap with the restart's other topics.
        flags
            Whether the topic is unused, a duplicate, led by words that look like boilerplate, or
            tied to the `groups` of the training documents.
        kind, name
            "planted" for a topic that began as the words of a label, and otherwise "theme".
    """
    if not 0 <= relevance <= 1:
        raise ValueError(f"relevance must lie between 0 and 1, but is {relevance!r}.")
    names, topic_word = shown_words(model, vocabulary, X), model.components_
    counts = None if X is None else model.schema_.words_only(X).counts
    joint = model.topic_prevalence_[:, None] * topic_word
    floor = ANCHOR_FLOOR * model.word_counts_.sum() if min_count is None else min_count
    common = np.flatnonzero(model.word_counts_ >= floor)
    ranked = {
        "top_words": top(topic_word, n_words),
        "anchor_words": common[top((joint / joint.sum(axis=0))[:, common], n_words)],
        "relevant_words": top(words.relevance(topic_word, joint.sum(axis=0), relevance), n_words),
        "frex_words": top(words.frex(topic_word), n_words),
    }
    columns: dict[str, Any] = {
        name: [joined(model, names[row]) for row in rows] for name, rows in ranked.items()
    }
    columns["prevalence"], averages = model.topic_prevalence_, model.record_.averages
    if model.schema_.has_labels:
        outputs = [f"effect[{name}]" for name in model.head_.outcome_names]
        columns |= dict(zip(outputs, averages.effects, strict=True))
        columns["prediction_share"] = averages.carried
    columns["exclusivity"] = words.exclusivity(topic_word, n_words)
    if counts is not None:
        columns["coherence"] = words.coherence(topic_word, counts, n_words)
    if len(restarts):
        others = [topics_of(other, model.vocabulary_) for other in restarts]
        columns["stability"] = np.mean([_stability(topic_word, other) for other in others], axis=0)
    return by_topic(model, columns | {"flags": flags(model, names, counts)})


def typical_documents(
    model: TopicModel,
    X: CountsLike,
    n: int = 5,
    *,
    covariates: CovariatesLike = None,
    batch: GroupsLike = None,
) -> pd.DataFrame:
    """For each topic, the documents with the largest share of it. Empty ones never count.

    Parameters
    ----------
    model : fitted topic model
    X : (documents, words) or Corpus
    n : int
    covariates : DataFrame, optional
        As in `transform`.
    batch : (documents,) or str, optional
        Each document's batch, for a model that was fitted with batches.

    Returns
    -------
    DataFrame
        By topic and rank: the `document`'s id or position, and its `share`.
    """
    X = batched(X, batch)
    doc_topic = model.embed(X, covariates=covariates)
    rows = np.flatnonzero(lengths(model.schema_.words_only(X).counts))
    ids = X.ids if isinstance(X, Corpus) else np.arange(len(doc_topic))
    found = [
        (topic, rank, ids[row], doc_topic[row, topic])
        for topic, best in enumerate(rows[top(doc_topic[rows].T, n)])
        for rank, row in enumerate(best, start=1)
    ]
    table = pd.DataFrame(found, columns=["topic", "rank", "document", "share"]).astype(
        {"topic": int}
    )
    return marked(model, table.set_index(["topic", "rank"]))


def topic_changes(
    before: Any, after: TopicModel, *, n_words: int = 10, vocabulary: Vocabulary = None
) -> pd.DataFrame:
    """Each topic before and after supervision, for a model fitted with ``init=before``.

    Parameters
    ----------
    before : fitted model, or (topics, words)
    after : fitted topic model
    n_words, vocabulary
        As in `topic_table`.

    Returns
    -------
    DataFrame
        `gained` and `lost` are the words whose probability moved most, and `distance` is the total
        variation distance.
    """
    names, new = shown_words(after, vocabulary), after.components_
    old = topics_of(before, after.vocabulary_)
    if old.shape != new.shape:
        raise ValueError(
            f"The topics have shapes {old.shape} and {new.shape}, which must be equal."
        )
    views = {"before": old, "after": new, "gained": new - old, "lost": old - new}
    columns: dict[str, Any] = {
        name: [joined(after, names[row]) for row in top(weights, n_words)]
        for name, weights in views.items()
    }
    return by_topic(after, columns | {"distance": abs(new - old).sum(axis=1) / 2})
