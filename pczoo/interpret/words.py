"""Which words describe a topic, and how good a description they make."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from pczoo.arguments import check_number
from pczoo.arrays import Indices, Matrix, Vector

N_TOP = 10
RELEVANCE, FREX_WEIGHT = 0.6, 0.5
"""The weights that Sievert and Shirley (2014), and R's stm, use by default."""
TOGETHER, BOILERPLATE_WORDS, BOILERPLATE_DOCUMENTS = 0.8, 3, 5
"""Boilerplate is several words, in several documents, that nearly always come together."""
EVERYWHERE = 0.5


def top(weights: Matrix, n: int) -> Indices:
    """The positions of the `n` largest weights along the last axis, the largest first."""
    check_number("The number to show", n, 1, whole=True)
    if n >= weights.shape[-1]:
        return np.argsort(-weights, axis=-1, kind="stable")
    chosen = np.sort(np.argpartition(-weights, n, axis=-1)[..., :n], axis=-1)
    order = np.argsort(-np.take_along_axis(weights, chosen, -1), axis=-1, kind="stable")
    return np.take_along_axis(chosen, order, -1)


def relevance(topic_word: Matrix, word_probs: Vector, weight: float | Matrix = RELEVANCE) -> Matrix:
    """weight × log p(word | topic) + (1 − weight) × the log of its lift over the corpus."""
    with np.errstate(divide="ignore"):
        return np.asarray(
            np.log(topic_word) - (1 - weight) * np.log(np.maximum(word_probs, 1e-300))
        )


def frex(topic_word: Matrix) -> Matrix:
    """The harmonic mean of a word's rank by frequency and by exclusivity (Bischof and Airoldi)."""
    own = topic_word / np.maximum(topic_word.sum(axis=0), 1e-300)
    by_frequency, by_exclusivity = (
        rankdata(each, axis=1) / own.shape[1] for each in (topic_word, own)
    )
    return np.asarray(1 / (FREX_WEIGHT / by_exclusivity + (1 - FREX_WEIGHT) / by_frequency))


def exclusivity(topic_word: Matrix, n_words: int = N_TOP) -> Vector:
    """How far each topic's top words are its own: their mean of φ[k, w] / Σ_j φ[j, w]."""
    words = top(topic_word, n_words)
    totals = np.maximum(topic_word.sum(axis=0), 1e-300)[words]
    return np.asarray((np.take_along_axis(topic_word, words, 1) / totals).mean(axis=1))


def _shared_documents(
    topic_word: Matrix, counts: csr_array, n_words: int
) -> tuple[Indices, Matrix]:
    """Each topic's top words, and for each pair of them the number of documents with both."""
    words = top(topic_word, n_words)
    used, places = np.unique(words, return_inverse=True)
    present = (counts[:, used] > 0).astype(np.float64).tocsc()
    columns = (present[:, own] for own in places.reshape(words.shape))
    return words, np.array([(own.T @ own).toarray() for own in columns])


def coherence(topic_word: Matrix, counts: csr_array, n_words: int = N_TOP) -> Vector:
    """The mean NPMI of the pairs of top words, by the documents that hold them: from −1 to 1."""
    joint = _shared_documents(topic_word, counts, n_words)[1] / counts.shape[0]
    first, second = np.triu_indices(joint.shape[1], k=1)
    if not len(first):
        return np.zeros(len(joint))
    both = joint[:, first, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        npmi = np.log(both / (joint[:, first, first] * joint[:, second, second])) / -np.log(both)
    # Words that are in every document are independent, and tell nothing about each other.
    return np.asarray(np.select([both == 0, both == 1], [-1.0, 0.0], npmi).mean(axis=1))


def boilerplate(topic_word: Matrix, counts: csr_array, n_words: int = N_TOP) -> list[Indices]:
    """For each topic, those of its top words that come as a fixed set, like a footer's."""
    found, word_probs = [], topic_word.mean(axis=0)
    # Its commonest words may occur everywhere, so those that are its own are examined too.
    for weights in topic_word, relevance(topic_word, word_probs, 0.3):
        for words, both in zip(*_shared_documents(weights, counts, n_words), strict=True):
            each = np.diag(both)
            usable = (each >= BOILERPLATE_DOCUMENTS) & (each < EVERYWHERE * counts.shape[0])
            linked = (both > TOGETHER * (each[:, None] + each - both)) & usable[:, None] & usable
            sets = connected_components(linked)[1]
            largest = sets == np.bincount(sets).argmax()
            found.append(words[largest] if largest.sum() >= BOILERPLATE_WORDS else words[:0])
    return [max(pair, key=len) for pair in zip(found, found[len(topic_word) :], strict=False)]
