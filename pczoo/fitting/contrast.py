"""Starting topics made of the words that go with each label.

Gradient training rarely finds a predictive topic by itself, so one candidate start plants some.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from pczoo.arrays import Matrix, Vector
from pczoo.inference.shapes import normalise

N_SVD_SCORES = 50
POWER = 0.25
"""Word frequencies are compared at this power, so that a few large counts do not decide."""
SIGNIFICANT = 2.5
"""A label gets a topic if some word's correlation with it is this many standard errors."""
THRESHOLDS, BELOW_BEST = (0.5, 2.0), 3.0
"""Words count by how far they pass a threshold in this range: lower, if even the best is weak."""
TOPICS_FOR_BOTH_SIGNS = 4
"""With this many topics for each label, its weaker sign gets one too."""
USUAL_SHARE, LARGEST_SHARE = 0.5, 0.8
"""Of the topics that may be planted: usually, and if that is needed to give each label one."""
SAME_DIRECTION = 0.7
"""A topic with this Bhattacharyya overlap with one that is planted already would only cancel it."""
SMOOTHING = 0.02


def _unit_rows(matrix: csr_array, order: int) -> csr_array:
    norms = np.asarray(matrix.power(order).sum(axis=1)) ** (1 / order)
    return csr_array(matrix.multiply(1 / np.maximum(norms, 1e-300)[:, None]))


def fill_blanks(counts: csr_array, labels: Matrix, seed: int) -> Matrix:
    """Guess blank labels by ridge regression on the leading SVD scores of all the documents.

    With few labels, single words say little, but the directions along which words vary together
    are known from the unlabelled documents.
    """
    frequency = np.maximum(np.bincount(counts.indices, minlength=counts.shape[1]), 1)
    rows = _unit_rows(csr_array(counts.sqrt().multiply(frequency**-0.25)), order=2)
    left, values, _ = randomized_svd(rows, min(N_SVD_SCORES, *rows.shape), random_state=seed)
    scores = left * values - (left * values).mean(axis=0)
    scores /= max(np.sqrt((scores**2).sum(axis=1).mean()), 1e-12)

    filled = labels.copy()
    for column in filled.T:
        blank = np.isnan(column)
        if blank.all():
            column[:] = 0.0
        elif blank.any():
            centre, mean = scores[~blank].mean(axis=0), column[~blank].mean()
            known = scores[~blank] - centre
            gram = known.T @ known + np.eye(scores.shape[1])
            guess = mean + (scores[blank] - centre) @ np.linalg.solve(
                gram, known.T @ column[~blank]
            )
            column[blank] = guess
    return filled


def _excess(z_scores: Matrix) -> Matrix:
    """Soft-threshold. If even the best word barely stands out, the signal is spread over many."""
    return np.asarray(np.maximum(z_scores - np.clip(z_scores.max() - BELOW_BEST, *THRESHOLDS), 0))


class Side(NamedTuple):
    """The words for a label, or with a negative sign against it."""

    label: int
    sign: int


def _sides(z_scores: Matrix, n_topics: int, both_signs: bool) -> list[Side]:
    """Each label's stronger side, the strongest first, and then any weaker ones.

    Every planted topic is one fewer for the words, so the weaker sides come all or none.
    """
    n_signs = 2 if TOPICS_FOR_BOTH_SIGNS * len(z_scores) <= n_topics else 1
    ranked = []
    for label, z in enumerate(z_scores):
        signs = [
            sign for sign in ((1, -1) if both_signs else (1,)) if (sign * z).max() > SIGNIFICANT
        ]
        by_strength = sorted((-np.linalg.norm(_excess(sign * z)), sign) for sign in signs)
        ranked += [
            (rank, weakness, Side(label, sign))
            for rank, (weakness, sign) in enumerate(by_strength[:n_signs])
        ]
    return [side for _, _, side in sorted(ranked)]


def contrast_topics(counts: csr_array, labels: Matrix, n_topics: int, both_signs: bool) -> Matrix:
    """Up to about half of `n_topics`, for labels with no blanks. There may be none."""
    n_docs, n_words = counts.shape
    shares = _unit_rows(counts, order=1)
    usage = shares.mean(axis=0) + 1e-6 / n_words
    roots = shares.power(POWER)
    word_spread = np.sqrt(np.maximum(roots.power(2).mean(axis=0) - roots.mean(axis=0) ** 2, 1e-12))
    centred = (labels - labels.mean(axis=0)) / np.maximum(labels.std(axis=0), 1e-12)
    z_scores = (roots.T @ centred).T / word_spread / np.sqrt(n_docs)

    correlations = centred.T @ centred / n_docs

    def topic_of(z: Vector) -> Vector:
        return np.asarray(normalise(_excess(z) * np.sqrt(usage)))

    def twin_of(z: Vector) -> Side | None:
        topic = topic_of(z)
        overlaps = [np.sqrt(topic * other).sum() for other in topics]
        return planted[np.argmax(overlaps)] if max(overlaps, default=0) >= SAME_DIRECTION else None

    most = int(max(USUAL_SHARE * n_topics, min(labels.shape[1], LARGEST_SHARE * n_topics)))
    planted: list[Side] = []
    topics: list[Vector] = []
    for side in _sides(z_scores, n_topics, both_signs):
        z = side.sign * z_scores[side.label]
        if (twin := twin_of(z)) is not None:  # keep only what this label says beyond the other
            shared = correlations[side.label, twin.label]
            z = (z - side.sign * shared * z_scores[twin.label]) / np.sqrt(max(1 - shared**2, 1e-6))
        if len(planted) < most and z.max() > SIGNIFICANT and twin_of(z) is None:
            planted.append(side)
            topics.append(topic_of(z))
    return np.asarray(
        (1 - SMOOTHING) * np.reshape(topics, (-1, n_words)) + SMOOTHING * normalise(usage)
    )
