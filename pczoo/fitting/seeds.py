"""Steer topics by the user's seed words: start them there, and hold them with a prior."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pczoo.arguments import examples
from pczoo.arrays import Matrix, Objects
from pczoo.data.tokens import fold
from pczoo.inference.shapes import normalise
from pczoo.models.shared import Seeds


def seeds_of(
    seed_words: Mapping[str, Iterable[str]],
    vocabulary: Objects | None,
    counts: csr_array,
    n_topics: int,
    weight: float,
) -> Seeds:
    """Check `seed_words`, and find their columns."""
    if not isinstance(seed_words, Mapping) or not all(isinstance(name, str) for name in seed_words):
        raise ValueError("seed_words must be a dict from a topic's name to a list of its words.")
    if not 0 < len(seed_words) <= n_topics:
        raise ValueError(f"seed_words has {len(seed_words)} topics, but there are {n_topics}.")
    if vocabulary is None:
        raise ValueError("seed_words needs the words' names. Fit to a Corpus or a DataFrame.")
    index, words, topics = pd.Index(vocabulary), [], []
    for topic, (name, listed) in enumerate(seed_words.items()):
        given = [listed] if isinstance(listed, str) else list(listed)
        spelled = [word if word in index else fold(str(word)) for word in given]
        if missing := [word for word in spelled if word not in index]:
            raise ValueError(
                f"The seed words {examples(missing)} of {name!r} are not in the vocabulary."
            )
        if not given:
            raise ValueError(f"The topic {name!r} has no seed words.")
        columns = np.unique(index.get_indexer(pd.Index(spelled)))
        words += list(columns)
        topics += [topic] * len(columns)
    totals = np.minimum(counts[:, words].sum(axis=0), 10 * (counts[:, words] > 0).sum(axis=0))
    return Seeds(np.array(words), np.array(topics), 1 + weight * totals)


def n_seeded(seeds: Seeds | None) -> int:
    """How many topics have seeds. They come first."""
    return 0 if seeds is None else int(seeds.topics.max(initial=-1)) + 1


def seeded_topics(seeds: Seeds, counts: csr_array) -> Matrix:
    """Half of each topic is its seeds, and half the words of the documents that hold them."""
    own = np.zeros((n_seeded(seeds), counts.shape[1]))
    own[seeds.topics, seeds.words] = seeds.counts
    holding = (counts @ (own > 0).T.astype(float)) / np.maximum(counts.sum(axis=1), 1)[:, None]
    neighbours = normalise((counts.T @ holding).T + 1e-3 / counts.shape[1])
    return np.asarray((normalise(own) + neighbours) / 2)
