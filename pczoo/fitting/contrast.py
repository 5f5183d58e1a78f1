"""Starting topics made of the words that go with each label.

Gradient training rarely finds a predictive topic by itself, so one candidate start plants some.
"""

import numpy as np
from scipy.sparse import csr_array

from pczoo.arrays import Matrix

N_SVD_SCORES = 50
POWER = 0.25
"""Word frequencies are compared at this power, so that a few large counts do not decide."""
SIGNIFICANT = 2.5
"""A label gets a topic if some word's correlation with it is this many standard errors."""


def _unit_rows(matrix: csr_array, order: int) -> csr_array:
    norms = np.asarray(matrix.power(order).sum(axis=1)) ** (1 / order)
    return csr_array(matrix.multiply(1 / np.maximum(norms, 1e-300)[:, None]))


def fill_blanks(counts: csr_array, labels: Matrix, seed: int) -> Matrix:
    """Guess blank labels by ridge regression on the leading SVD scores of all the documents.

    With few labels, single words say little, but the directions along which words vary together
    are known from the unlabelled documents.
    """
    from sklearn.utils.extmath import randomized_svd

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
    return np.asarray(np.maximum(z_scores - np.clip(z_scores.max() - 3, 0.5, 2), 0))


def contrast_topics(counts: csr_array, labels: Matrix, n_topics: int, both_signs: bool) -> Matrix:
    """Up to about half of `n_topics`, for labels with no blanks. There may be none."""
    n_docs, n_words = counts.shape
    shares = _unit_rows(counts, order=1)
    usage = shares.mean(axis=0) + 1e-6 / n_words
    roots = shares.power(POWER)
    word_spread = np.sqrt(np.maximum(roots.power(2).mean(axis=0) - roots.mean(axis=0) ** 2, 1e-12))
    centred = (labels - labels.mean(axis=0)) / np.maximum(labels.std(axis=0), 1e-12)
    z_scores = (roots.T @ centred).T / word_spread / np.sqrt(n_docs)

    # Every planted topic is one fewer for the words, so the weaker signs come all or none.
    n_signs = 2 if 4 * labels.shape[1] <= n_topics else 1
    ranked = []
    for z in z_scores:
        sides = [side for side in ((z, -z) if both_signs else (z,)) if side.max() > SIGNIFICANT]
        excesses = sorted(map(_excess, sides), key=lambda e: -e @ e)
        ranked += [
            (rank, -excess @ excess, excess) for rank, excess in enumerate(excesses[:n_signs])
        ]
    ranked.sort(key=lambda entry: entry[:2])

    most = int(max(n_topics / 2, min(labels.shape[1], 0.8 * n_topics)))
    topics = np.array([excess * np.sqrt(usage) for _, _, excess in ranked[:most]])
    topics = topics.reshape(-1, n_words)
    return np.asarray(
        0.98 * topics / topics.sum(axis=1, keepdims=True) + 0.02 * usage / usage.sum()
    )
