"""Plant starting topics that are made of the words that go with each label.

Gradient training rarely finds a predictive topic by itself. A planted topic is

    φ[w] ∝ √unigram[w] × max(z[w] − threshold, 0) × max(β[w], 0)^power

z is the word's own z-score with the label, and β its effect in a ridge regression on all the words.
So a word must both stand out from chance and add to the others. The power grows with the number of
outputs, which compete for the words, as far as there are labels enough to pick out the strongest.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from pczoo.arrays import Matrix, Vector
from pczoo.inference.shapes import normalise
from pczoo.recipe import Recipe


def _ridge(rows: Matrix | csr_array, labels: Matrix, penalty: float) -> Matrix:
    """The weights, (features, labels), of a ridge regression with an intercept."""
    target = rows.T @ (labels - labels.mean(axis=0))

    def normal_equations(flat: Vector) -> Vector:
        fitted = rows @ flat.reshape(target.shape)
        return np.ravel(rows.T @ (fitted - fitted.mean(axis=0))) + penalty * flat

    operator = LinearOperator((target.size, target.size), normal_equations, dtype=float)
    return np.asarray(cg(operator, target.ravel(), rtol=0.01)[0].reshape(target.shape))


def fill_blanks(counts: csr_array, labels: Matrix, recipe: Recipe, seed: int) -> Matrix:
    """Guess the blank labels, by regression on the leading singular vectors of all the documents.

    With few labels, single words say little. The unlabelled documents show which words vary
    together.
    """
    rows = TfidfTransformer().fit_transform(counts.log1p())
    left, values, _ = randomized_svd(rows, min(recipe.svd_rank, *rows.shape), random_state=seed)
    scores = left * values - (left * values).mean(axis=0)
    scores /= max(np.sqrt((scores**2).sum(axis=1).mean()), 1e-12)
    filled = np.where(np.isnan(labels).all(axis=0), 0.0, labels)
    for column in filled.T:
        blank = np.isnan(column)
        effects = _ridge(scores[~blank], column[~blank], 1.0)
        column[blank] = column[~blank].mean() + (scores[blank] - scores[~blank].mean(0)) @ effects
    return filled


def _z_scores(rows: csr_array, labels: Matrix) -> Matrix:
    """Each word's covariance with each standardised label, over its standard error.

    That error is the larger of the null's and the observed one. By the null's alone, a rare word
    that once meets a rare label would be highly significant.
    """
    mean, squares, n_docs = rows.mean(axis=0), rows.power(2), len(labels)
    null = squares.sum(axis=0) - n_docs * mean**2
    observed = (squares.T @ labels**2).T - 2 * mean * (rows.T @ labels**2).T + n_docs * mean**2
    return np.asarray((rows.T @ labels).T / np.sqrt(np.maximum(null, observed) + 1e-12))


def planted_topics(
    counts: csr_array, labels: Matrix, n_labelled: int, room: int, both_signs: bool, recipe: Recipe
) -> Matrix:
    """Topics for labels that have no blanks, given `room` for this many. There may be none.

    Each label gets the words that raise it or, if `both_signs`, that lower it. The stronger sign
    of each label comes first, and the weaker ones follow only if there is ample room for all.
    """
    tfidf = TfidfTransformer()
    rows = csr_array(tfidf.fit_transform(counts.log1p()))
    labels = (labels - labels.mean(axis=0)) / np.maximum(labels.std(axis=0), 1e-12)
    signs = np.array([1, -1] if both_signs else [1])[:, None, None]
    excess = np.maximum(signs * _z_scores(rows, labels) - recipe.threshold, 0)
    effects = np.maximum(signs * _ridge(rows, labels, recipe.ridge).T * tfidf.idf_, 0)
    power = np.clip(np.sqrt(min(n_labelled / recipe.labels_a_power, labels.shape[1])), 1, 3)
    unigram = normalise((1 / np.maximum(counts.sum(axis=1), 1e-300)) @ counts + 1e-9)
    weights = np.sqrt(unigram) * excess * effects**power  # by sign, label and word

    by_strength = np.take_along_axis(weights, np.argsort(-weights.sum(-1), axis=0)[..., None], 0)
    n_signs = 2 if recipe.topics_for_both_signs * labels.shape[1] <= room else 1
    planted = np.empty((0, counts.shape[1]))
    for sides in by_strength[:n_signs]:
        for topic in map(normalise, sorted(sides[sides.any(axis=1)], key=np.sum, reverse=True)):
            is_new = (np.sqrt(planted) @ np.sqrt(topic) < recipe.same_direction).all()
            if is_new and len(planted) + 1 <= recipe.planted_share * room:
                planted = np.vstack([planted, topic])
    return np.asarray((1 - recipe.unigram_share) * planted + recipe.unigram_share * unigram)
