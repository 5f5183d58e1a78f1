"""The candidate starting points. Every supervised model is offered the same ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pczoo.fitting.contrast import contrast_topics, fill_blanks
from pczoo.fitting.head_fit import fit_coef
from pczoo.fitting.problem import Problem
from pczoo.inference.batches import Minibatches
from pczoo.inference.newton import normalise
from pczoo.inference.online_em import online_em
from pczoo.models import Categorical, Normal
from pczoo.models.shared import COEF_SCALE

Matrix = NDArray[np.float64]

MAX_GUESSES = 6
FLOOR = 1e-4
"""The mass that given topics spread evenly over the words, since a zero has no logit."""


class Start(NamedTuple):
    """Parameters to start from, and batches that hold the embeddings under them, if known."""

    batches: Minibatches
    topic_word: NDArray[np.float64]
    coef: NDArray[np.float64]


def _noisy_unigrams(problem: Problem, rows: NDArray[np.intp]) -> list[Matrix]:
    """Topics for EM to begin at. Small problems have the worst local optima, and get several."""
    hyper, rng = problem.hyper, np.random.default_rng(problem.seed)
    unigram = problem.counts[rows].sum(axis=0, dtype=np.float64)
    n_guesses = int(np.clip(1e6 / problem.work, 1, MAX_GUESSES))
    # The first guess is near the unigram, which suits large vocabularies. Others are bolder.
    shapes = [10.0] + [1.0] * (n_guesses - 1)
    noise = [rng.gamma(shape, size=(hyper.n_topics, hyper.n_words)) for shape in shapes]
    return [normalise((unigram + hyper.topic_prior) * factors) for factors in noise]


def _plant(problem: Problem, rows: NDArray[np.intp]) -> tuple[Matrix, Matrix]:
    """Contrast topics, and the labels that they come from, with blanks filled in."""
    counts, labels = problem.counts[rows].astype(np.float64), problem.labels[rows]
    exclusive = isinstance(problem.head, Categorical)
    if np.isnan(labels).any():
        labels = fill_blanks(counts, labels, not isinstance(problem.head, Normal), problem.seed)
        labels = normalise(labels + 1e-12) if exclusive else labels
    return contrast_topics(counts, labels, problem.hyper.n_topics, not exclusive), labels


def make_start(
    problem: Problem, name: str, fold: int | None = None, like: Start | None = None
) -> Start:
    """Build a start from the rows that a fold keeps, or from all. Too many rows are sampled.

    - "lda": topics fitted to the words by online EM. They have seen no label.
    - "contrast": the same, around frozen contrast topics.
    - "given": the user's topics.
    - "warm": the topics that the same rows led to at the previous λ of a search.

    η is then fitted to the predict-mode embeddings. Free topics begin at those of `like`, the
    same start on fewer rows: that is quicker, and keeps the final run close to the validated one.
    """
    hyper, head = problem.hyper, problem.head
    rows = np.arange(problem.counts.shape[0]) if fold is None else problem.folds[fold][0]
    batches = problem.batches(problem.sample(rows))
    labels = problem.labels[batches.rows]
    planted = np.empty((0, hyper.n_words))
    if name == "contrast":
        planted, labels = _plant(problem, batches.rows)
    free = (np.arange(hyper.n_topics) >= len(planted)) & (name in ("lda", "contrast"))

    if name == "warm":
        guesses = [problem.warm_topics[-1 if fold is None else fold]]
    elif name == "given" and problem.given_topics is not None:
        guesses = [(1 - FLOOR) * problem.given_topics + FLOOR / hyper.n_words]
    else:
        guesses = _noisy_unigrams(problem, batches.rows) if like is None else [like.topic_word]

    def fit(guess: Matrix) -> tuple[Minibatches, Matrix, float]:
        own, topic_word = batches.fork(), np.vstack([planted, guess[len(planted) :]])
        settings = (hyper.alpha, hyper.topic_prior, problem.seed, problem.deadline)
        return own, *online_em(own, topic_word, free, *settings, nearly_fitted=like is not None)

    batches, topic_word, _ = max(map(fit, guesses), key=lambda result: result[2])
    coef = np.zeros((0, hyper.n_topics))
    if head.n_outputs:
        # Beside contrast topics the others have little to add, and on few documents add noise.
        prior_scale = COEF_SCALE * np.where(free & ~free.all(), 0.1, 1.0)
        coef = fit_coef(head, batches.doc_topic(), labels, prior_scale)
    problem.tick(f"{name} start")
    sampled = len(batches.rows) < len(rows)
    return Start(problem.batches(rows) if sampled else batches, topic_word, coef)
