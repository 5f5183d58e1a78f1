"""Grow a fitted model with documents that have other words.

The vocabulary becomes that of both. The old topics are the start, and they are also a prior: what
the old documents said about a word counts as far as the new ones have fewer of it. So documents
that are passed again are not counted twice, and a word that has gone out of use is not forgotten.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Matrix
from pczoo.estimator.fitted import FittedTopics
from pczoo.estimator.schema import Training
from pczoo.inference.shapes import normalise
from pczoo.models.shared import Seeds

SMALLEST_COUNT = 0.05
"""Pseudo-counts below this are left out, which keeps the prior sparse."""


def grows(init: Any, training: Training) -> bool:
    """Whether `init` is a fitted model whose words are named, and differ from the documents'."""
    old, new = getattr(init, "vocabulary_", None), training.schema.columns.names
    is_named = isinstance(init, FittedTopics) and old is not None and new is not None
    return is_named and not np.array_equal(np.asarray(old), np.asarray(new))


def _places(old: FittedTopics, training: Training) -> Indices:
    return np.asarray(pd.Index(training.schema.columns.names).get_indexer(old.vocabulary_))


def widened(training: Training, old: FittedTopics) -> Training:
    """The documents, with an empty column for each word that only the old model has."""
    columns, counts, lacking = (
        training.schema.columns,
        training.data.counts,
        _places(old, training) < 0,
    )
    if lacking.all():
        raise ValueError("The topics are over other words than the documents: they share none.")
    if not lacking.any():
        return training
    names = np.append(np.asarray(columns.names), np.asarray(old.vocabulary_)[lacking])
    descriptions = {**old.descriptions_, **columns.descriptions}
    columns = replace(
        columns, size=len(names), names=names, descriptions=descriptions, from_frame=False
    )
    counts = csr_array((counts.data, counts.indices, counts.indptr), (counts.shape[0], len(names)))
    return training._replace(
        schema=replace(training.schema, columns=columns), data=training.data._replace(counts=counts)
    )


def grown_topics(old: FittedTopics, training: Training) -> tuple[Matrix, Seeds]:
    """The starting topics over the `widened` words, and the old documents' pseudo-counts."""
    places, new_counts = _places(old, training), training.data.counts.sum(axis=0)
    remembered = np.maximum(old.word_counts_ - new_counts[places], 0)
    # A new word begins equally likely under every topic, and its documents then place it.
    topic_word = np.tile(
        (new_counts + 1e-3) / (new_counts.sum() + remembered.sum()), (len(old.components_), 1)
    )
    topic_word[:, places] = old.components_
    counts = remembered[:, None] * normalise(old.components_.T * old.topic_prevalence_ + 1e-300)
    words, topics = np.nonzero(counts > SMALLEST_COUNT)
    return normalise(topic_word), Seeds(places[words], topics, counts[words, topics])
