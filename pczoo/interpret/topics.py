"""Topics to present. A topic's number is its row in ``components_``, everywhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from pczoo.data.corpus import Corpus
from pczoo.fitted import FittedTopics, Matrix
from pczoo.data.outside import topics_of
from pczoo.data.validation import check_number, lengths

ANCHOR_FLOOR = 1e-4
"""By default an anchor word makes up at least this part of the training tokens."""


def _names(model: FittedTopics, vocabulary: Any) -> NDArray[Any]:
    model._check_fitted()
    words = model.vocabulary_ if vocabulary is None else vocabulary
    words = [f"word_{w}" for w in range(model.n_features_in_)] if words is None else words
    if len(words) != model.n_features_in_:
        raise ValueError(
            f"vocabulary has {len(words)} words, but the model {model.n_features_in_}."
        )
    known = model.descriptions_
    return np.array([f"{w} ({known[w]})" if w in known else str(w) for w in words], dtype=object)


def _top(weights: Matrix, n: int) -> NDArray[np.intp]:
    check_number("The number to show", n, 1, whole=True)
    return np.argsort(-weights, axis=-1, kind="stable")[..., :n]


def _join(model: FittedTopics, words: NDArray[Any]) -> str:
    return ("; " if model.descriptions_ else ", ").join(words)


def _by_topic(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns).rename_axis("topic")


def _effects(model: FittedTopics) -> Matrix:
    """(outputs, topics): the score of a document all about one topic, less the average one's."""
    coef = model.calibrated_coef_
    if model.target.kind == "multiclass":
        coef = coef - coef.mean(axis=0)
    return coef - (coef @ model.topic_prevalence_)[:, None]


def coherence(counts: csr_array, words: NDArray[np.intp]) -> float:
    """The mean NPMI of the pairs of `words`, by the documents that hold them: from −1 to 1."""
    present = (counts[:, words] > 0).astype(np.float64)
    joint = (present.T @ present).toarray() / counts.shape[0]
    first, second = np.triu_indices(len(words), k=1)
    both, either = joint[first, second], np.diag(joint)
    with np.errstate(divide="ignore", invalid="ignore"):
        npmi = np.log(both / (either[first] * either[second])) / -np.log(both)
    # Words that are in every document are independent, and tell nothing about each other.
    npmi = np.select([both == 0, both == 1], [-1.0, 0.0], npmi)
    return float(npmi.mean()) if len(npmi) else 0.0


def _stability(topic_word: Matrix, other: Matrix) -> Matrix:
    if other.shape[1] != topic_word.shape[1]:
        raise ValueError("Each of restarts must have the model's vocabulary.")
    overlap = np.sqrt(topic_word) @ np.sqrt(other).T
    mine, theirs = linear_sum_assignment(overlap, maximize=True)
    return np.bincount(mine, overlap[mine, theirs], minlength=len(topic_word)).astype(np.float64)


def topic_table(
    model: FittedTopics,
    X: Any = None,
    *,
    n_words: int = 10,
    vocabulary: Any = None,
    min_count: float | None = None,
    restarts: Sequence[Any] = (),
) -> pd.DataFrame:
    """A row for each topic.

    Parameters
    ----------
    X : optional
        Documents on which to measure coherence.
    vocabulary : optional
        The words, if the model was fitted to a bare matrix.
    min_count : float, optional
        The least training count of an anchor word. By default 1 in 10,000 tokens.
    restarts : list of models or topic matrices
        Other fits, against which to measure stability.

    Returns
    -------
    DataFrame
        top_words, anchor_words
            By p(word | topic), and by p(topic | word), with the descriptions of codes.
        prevalence
            The topic's mean share in training.
        effect[label]
            The score of a document all about this topic, less the average document's: in logits,
            or in the units of a real label.
        coherence
            The NPMI of the top words.
        stability
            The mean Bhattacharyya overlap, from 0 to 1, with the matched topic of each restart.
    """
    names, topic_word = _names(model, vocabulary), model.components_
    joint = model.topic_prevalence_[:, None] * topic_word
    floor = ANCHOR_FLOOR * model.word_counts_.sum() if min_count is None else min_count
    common = np.flatnonzero(model.word_counts_ >= floor)
    top = _top(topic_word, n_words)
    anchors = common[_top((joint / joint.sum(axis=0))[:, common], n_words)]
    columns: dict[str, Any] = {
        "top_words": [_join(model, names[words]) for words in top],
        "anchor_words": [_join(model, names[words]) for words in anchors],
        "prevalence": model.topic_prevalence_,
    }
    if model.target_ is not None:
        outputs = [f"effect[{name}]" for name in model.target.outputs]
        columns |= dict(zip(outputs, _effects(model), strict=True))
    if X is not None:
        counts = model.checked_counts(X).tocsc()
        columns["coherence"] = [coherence(counts, words) for words in top]
    if len(restarts):
        columns["stability"] = np.mean([_stability(topic_word, topics_of(m)) for m in restarts], 0)
    return _by_topic(columns)


def typical_documents(model: FittedTopics, X: Any, n: int = 5) -> pd.DataFrame:
    """For each topic, the `n` documents with the largest share of it. Empty ones never count."""
    doc_topic = model.embed(X)
    rows = np.flatnonzero(lengths(model.checked_counts(X)))
    ids = X.ids if isinstance(X, Corpus) else np.arange(len(doc_topic))
    found = [
        (topic, rank, ids[row], doc_topic[row, topic])
        for topic, best in enumerate(rows[_top(doc_topic[rows].T, n)])
        for rank, row in enumerate(best, start=1)
    ]
    table = pd.DataFrame(found, columns=["topic", "rank", "document", "share"])
    return table.set_index(["topic", "rank"])


def explain(
    model: FittedTopics, X: Any, row: int = 0, *, n_words: int = 5, vocabulary: Any = None
) -> pd.DataFrame:
    """One prediction by topic, with the largest contribution first.

    ``contribution[label]`` is share × effect. Over topics it sums to the document's score less
    the average document's. `words` are those of the document that the topic accounts for most.
    """
    names, counts = _names(model, vocabulary), model.checked_counts(X)[[row]]
    shares = model.embed(X.take([row]) if isinstance(X, Corpus) else counts)[0]
    joint = shares[:, None] * model.components_[:, counts.indices]
    accounted = counts.data * joint / joint.sum(axis=0)
    contributions = shares * _effects(model)
    columns: dict[str, Any] = {"share": shares}
    for name, values in zip(model.target.outputs, contributions, strict=True):
        columns[f"contribution[{name}]"] = values
    columns["words"] = [_join(model, names[counts.indices[w]]) for w in _top(accounted, n_words)]
    return _by_topic(columns).iloc[np.argsort(-abs(contributions).max(axis=0), kind="stable")]


def topic_changes(
    before: Any, after: FittedTopics, *, n_words: int = 10, vocabulary: Any = None
) -> pd.DataFrame:
    """Each topic before and after supervision, for a model fitted with ``init=before``.

    `gained` and `lost` are the words whose probability moved most, and `distance` is the total
    variation distance.
    """
    names, old, new = _names(after, vocabulary), topics_of(before), after.components_
    if old.shape != new.shape:
        raise ValueError(
            f"The topics have shapes {old.shape} and {new.shape}, which must be equal."
        )
    views = {"before": old, "after": new, "gained": new - old, "lost": old - new}
    columns: dict[str, Any] = {
        name: [_join(after, names[words]) for words in _top(weights, n_words)]
        for name, weights in views.items()
    }
    return _by_topic(columns | {"distance": abs(new - old).sum(axis=1) / 2})
