"""The topic browser: one offline page, which also shows inside Jupyter."""

from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from pczoo.arguments import check_number
from pczoo.arrays import Matrix, Vector
from pczoo.data.corpus import Corpus
from pczoo.data.covariates import CovariatesLike
from pczoo.data.files import write_text
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched, labels_of
from pczoo.data.validation import lengths
from pczoo.estimator.model import TopicModel
from pczoo.interpret import words
from pczoo.interpret.naming import Vocabulary, joined, shown_words
from pczoo.interpret.outcomes import head_for, topic_outcomes
from pczoo.interpret.topics import flags, overlaps
from pczoo.models import Bernoulli, Head
from pczoo.report.page import render

N_BARS, SLIDER_STEPS, TOPICS_A_WORD = 20, 10, 3
LONGEST_TEXT = 50_000
DIGITS = 4


@dataclass(frozen=True, repr=False)
class Browser:
    """A page. In a notebook, it shows itself.

    Attributes
    ----------
    html : str
    """

    html: str

    def _repr_html_(self) -> str:
        return (
            '<iframe title="Topic browser" sandbox="allow-scripts" '
            f'style="width:100%;height:860px;border:0" srcdoc="{escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"Topic browser of {len(self.html) / 1e6:.1f} MB"


def _plain(values: Any, digits: int = DIGITS) -> Any:
    """Numbers as short JSON, with null for NaN."""
    if np.ndim(values):
        return [_plain(value, digits) for value in values]
    return float(f"{values:.{digits}g}") if np.isfinite(values) else None


def _places(topic_word: Matrix) -> Matrix:
    """Classical scaling of the Hellinger distances, so that like topics lie together."""
    centring = np.eye(len(topic_word)) - 1 / len(topic_word)
    values, vectors = np.linalg.eigh(centring @ overlaps(topic_word, topic_word) @ centring)
    places = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :2]
    return np.pad(places, ((0, 0), (0, 2 - places.shape[1])))


def _bars(topic: Matrix, word_probs: Matrix) -> list[list[float]]:
    """The words that lead the topic at some setting of the slider: number, p(w | topic), p(w)."""
    weights = np.linspace(0, 1, SLIDER_STEPS + 1)[:, None]
    found = np.unique(words.top(words.relevance(topic, word_probs, weights), N_BARS))
    found = found[topic[found] > 0]
    return [[int(w), *_plain([topic[w], word_probs[w]])] for w in found]


def _documents(
    model: TopicModel, X: CountsLike, covariates: CovariatesLike, names: Any, n: int
) -> list[Any]:
    counts = model.schema_.words_only(X).counts
    doc_topic = model.embed(X, covariates=covariates if model.schema_.covariates else None)
    rows, texts = np.flatnonzero(lengths(counts)), getattr(X, "texts", None)

    def shown(row: int, topic: int) -> dict[str, Any]:
        own = counts[[row]]
        if texts is None:
            text = joined(model, names[own.indices[words.top(own.data * 1.0, N_BARS)]])
        else:
            text = texts[row] if isinstance(texts[row], str) else " ".join(texts[row])
        name = str(X.ids[row]) if isinstance(X, Corpus) else str(row)
        excerpt = text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
        return {"id": name, "share": _plain(doc_topic[row, topic]), "text": excerpt}

    best = rows[words.top(doc_topic[rows].T, n)]
    return [[shown(row, topic) for row in found] for topic, found in enumerate(best)]


def _outcomes(model: TopicModel, observed: pd.DataFrame | None) -> list[dict[str, Any]]:
    """What was observed or, without documents, the model's effects."""
    if observed is None:
        effects = zip(model.head_.outcome_names, model.record_.averages.effects, strict=False)
        return [{"label": name, "overall": 0, "mean": _plain(values)} for name, values in effects]
    return [
        {
            "label": name,
            "overall": _plain(rows["overall"].iloc[0], 12),
            "reason": list(rows["reason"]),
        }
        | {column: _plain(rows[column], 12) for column in ("mean", "lower", "upper")}
        for name, rows in observed.groupby("label", sort=False)
    ]


def _planted_for(model: TopicModel) -> list[str]:
    """For each planted topic, the class or label that it now bears on most. A theme has ""."""
    head, record = model.head_, model.record_
    if not record.averages.effects.size:
        return ["for an earlier model's label" * bool(planted) for planted in record.planted]

    def purpose(effects: Vector) -> str:
        column = int(np.argmax(abs(effects) if head.two_sided else effects))
        name, raises = head.outcome_names[column], bool(effects[column] > 0)
        if isinstance(head, Bernoulli) and head.n_outputs == 1:
            return f"for {name} = {head.coding.classes[int(raises)]}"
        if head.in_probabilities:
            return f"{'for' if raises else 'against'} {name}"
        return f"for {'high' if raises else 'low'} {name}"

    pairs = zip(record.planted, record.averages.effects.T, strict=True)
    return [purpose(effects) if planted else "" for planted, effects in pairs]


def _units(head: Head) -> str:
    is_binary = isinstance(head, Bernoulli) and head.n_outputs > 0
    return f"probability of {str(head.coding.classes[1])!r}" if is_binary else head.units


def browser_data(
    model: TopicModel,
    X: CountsLike | None,
    observed: pd.DataFrame | None,
    vocabulary: Vocabulary = None,
    covariates: CovariatesLike = None,
    n_documents: int = 0,
    head: Head | None = None,
) -> dict[str, Any]:
    """All that the page shows, given any table of `topic_outcomes` and the head of those."""
    names, topic_word, record = shown_words(model, vocabulary, X), model.components_, model.record_
    counts = None if X is None else model.schema_.words_only(X).counts
    joint = model.topic_prevalence_[:, None] * topic_word
    word_probs = np.maximum(joint.sum(axis=0), 1e-300)
    homes = words.top(joint.T, TOPICS_A_WORD)
    percents = np.rint(100 * np.take_along_axis(joint.T, homes, 1) / word_probs[:, None])
    documents: list[Any] = [[]] * len(topic_word)
    if n_documents and X is not None:
        documents = _documents(model, X, covariates, names, n_documents)
    columns = {
        "name": model.topic_names_,
        "planted": _planted_for(model),
        "prevalence": _plain(model.topic_prevalence_),
        "carried": _plain(record.averages.carried),
        "flags": flags(model, names, counts),
        "place": _plain(_places(topic_word)),
        "bars": [_bars(topic, word_probs) for topic in topic_word],
        "documents": documents,
    }
    return {
        "words": names.tolist(),
        "homes": np.dstack([homes, percents]).reshape(len(names), -1).astype(int).tolist(),
        "topics": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        "outcomes": _outcomes(model, observed),
        "observed": observed is not None,
        "units": _units(head or model.head_),
        "codes": {
            number: f" {word}"
            for number, word in enumerate([] if model.vocabulary_ is None else model.vocabulary_)
            if str(word) not in names[number]
        },
        "rules": {
            "lowercase": model.reader_settings_.get("lowercase", True),
            "stop_words": list(model.reader_settings_.get("stop_words") or ()),
        },
        "bars": N_BARS,
    }


def browse(
    model: TopicModel,
    X: CountsLike | None = None,
    path: str | PathLike[str] | None = None,
    *,
    y: LabelsLike = None,
    covariates: CovariatesLike = None,
    groups: GroupsLike = None,
    new_documents: bool = False,
    documents: int = 0,
    vocabulary: Vocabulary = None,
    title: str = "Topics",
    batch: GroupsLike = None,
) -> Browser:
    """A page on which to explore the topics. It works offline.

    Parameters
    ----------
    model : fitted topic model
    X : (documents, words) or Corpus, optional
        With labels, the page shows each topic's observed outcomes, with intervals. Without them it
        shows the model's effects.
    path : path, optional
        Where to write the page.
    y, covariates, batch, groups, new_documents
        As in `topic_outcomes`. The outcomes are not adjusted.
    documents : int
        How many typical documents to show for each topic, with their ids and text. By default
        none, since documents may be about people.
    vocabulary : optional
        As in `topic_table`.
    title : str

    Returns
    -------
    Browser
        It shows itself in a notebook, and has the page as `html`.
    """
    X = None if X is None else batched(X, batch)
    shown_words(model, vocabulary)
    n_documents = 5 if documents is True else documents or 0
    check_number("documents", n_documents, whole=True)
    if n_documents and X is None:
        raise ValueError("To show documents, pass them as X.")
    observed, y = None, None if X is None else labels_of(X, y)
    if X is not None and y is not None and model.schema_.has_labels and np.any(pd.notna(y)):
        observed = topic_outcomes(
            model,
            X,
            y,
            covariates=covariates,
            adjust=False,
            groups=groups,
            new_documents=new_documents,
        )
    head = None if observed is None else head_for(model.head_, y, len(np.asarray(y)))[0]
    data = browser_data(model, X, observed, vocabulary, covariates, n_documents, head)
    page = Browser(render("topics.html", title=title, browser=data, about=model.record_.labels))
    if path is not None:
        write_text(page.html, path)
    return page
