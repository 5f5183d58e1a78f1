"""How words and topics are shown. A topic's number is its row in ``components_``, everywhere."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pczoo.answers.fit import fit_of
from pczoo.arrays import Objects
from pczoo.data.inputs import word_names
from pczoo.data.validation import as_names
from pczoo.estimator.model import TopicModel
from pczoo.interpret.words import relevance, top

Vocabulary: TypeAlias = Iterable[str] | Mapping[str, int] | None
LONGEST_CODE = 12


def shown_words(model: TopicModel, vocabulary: Vocabulary = None, X: object = None) -> Objects:
    """Each word, with its description if it is a code that has one."""
    n_words = fit_of(model).hyper.n_words
    words = model.vocabulary_ if vocabulary is None else as_names(vocabulary, "vocabulary")
    if words is None and (words := word_names(X)) is None:
        words = np.array([f"word_{w}" for w in range(n_words)], dtype=object)
    if len(words) != n_words:
        raise ValueError(f"vocabulary has {len(words)} words, but the model {n_words}.")
    known = model.descriptions_

    def shown(word: str) -> str:
        if word not in known:
            return str(word)
        is_long = len(word) > LONGEST_CODE  # as a DNA sequence is, which would hide what it means
        return f"{known[word]} (…{word[-6:]})" if is_long else f"{word} ({known[word]})"

    return np.array(list(map(shown, words)), dtype=object)


def joined(model: TopicModel, words: Objects) -> str:
    """A list of words as one text."""
    return ("; " if model.descriptions_ else ", ").join(words)


def marked(model: TopicModel, table: pd.DataFrame) -> pd.DataFrame:
    """A table with a column or index ``topic``, and now each topic's `kind` and any `name`."""
    topics = table["topic"] if "topic" in table else table.index.get_level_values("topic")
    kinds = np.where(model.record_.planted, "planted", "theme")
    table = table.assign(kind=kinds[topics])
    if any(model.topic_names_):
        table.insert(int("topic" in table), "name", np.array(model.topic_names_, object)[topics])
    return table


def by_topic(model: TopicModel, columns: dict[str, Any]) -> pd.DataFrame:
    """A marked table with a row for each topic."""
    return marked(model, pd.DataFrame(columns).rename_axis("topic"))


def with_words(model: TopicModel, table: pd.DataFrame) -> pd.DataFrame:
    """A marked table, which also has a few `words` to know each topic by."""
    topic_word = model.components_
    leading = top(relevance(topic_word, model.topic_prevalence_ @ topic_word), 3)
    names = model.vocabulary_ if model.vocabulary_ is not None else shown_words(model)
    words = [", ".join(model.descriptions_.get(w, str(w)) for w in names[row]) for row in leading]
    return marked(model, table).assign(words=np.array(words, object)[table["topic"]])
