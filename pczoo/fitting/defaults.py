"""Settings that follow from the size of the data. Validation data chose their constants."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pczoo.inference.tiles import has_label

SHORT_DOCUMENT_BONUS = 50.0


def default_label_weight(tokens: NDArray[np.float64], labels: NDArray[np.float64]) -> float:
    """λ at which the labels, together, weigh about half as much as all the tokens.

    Very short documents get more, because there the prior on π outweighs the words.
    """
    labelled = np.count_nonzero(has_label(labels))
    return float((SHORT_DOCUMENT_BONUS + tokens.mean() / 2) * len(labels) / max(labelled, 1))


def default_topic_prior(counts: csr_array, n_topics: int) -> float:
    """A pseudo-count that adds about 4% to the tokens, within bounds.

    MAP embeddings fit the training words too well, which leaves topics too sharp without it.
    """
    return float(np.clip(0.04 * counts.sum() / (n_topics * counts.shape[1]), 0.1, 0.3))
