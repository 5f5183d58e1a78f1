"""Settings that follow from the size of the data. Validation data chose their constants."""

import numpy as np

from pczoo.arrays import Matrix
from pczoo.inference.runtime.tiles import has_label

SHORT_DOCUMENT_BONUS, WEIGHT_A_TOKEN = 50.0, 0.5
SMOOTHING_SHARE, TOPIC_PRIORS = 0.04, (0.1, 0.3)
ALPHAS, TOKENS_AN_ALPHA = (0.1, 0.25), 150


def default_alpha(mean_tokens: float) -> float:
    """A firmer prior predicts a little better. Short documents' words need the sparser one."""
    return float(np.clip(mean_tokens / TOKENS_AN_ALPHA, *ALPHAS))


def default_label_weight(mean_tokens: float, labels: Matrix) -> float:
    """λ at which the labels, together, weigh about half as much as all the effective tokens.

    Very short documents get more, because there the prior on π outweighs the words.
    """
    labelled = int(has_label(labels).sum())
    a_document = SHORT_DOCUMENT_BONUS + WEIGHT_A_TOKEN * mean_tokens
    return float(a_document * len(labels) / max(labelled, 1))


def default_topic_prior(tokens: float, n_cells: int) -> float:
    """A pseudo-count for each of topics × words that adds about 4% to the tokens, within bounds."""
    return float(np.clip(SMOOTHING_SHARE * tokens / n_cells, *TOPIC_PRIORS))
