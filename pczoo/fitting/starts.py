"""The candidate starting points. Every supervised model is offered the same ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pczoo.fitting.contrast import contrast_topics, fill_blanks
from pczoo.fitting.head_fit import fit_coef
from pczoo.fitting.problem import Problem
from pczoo.inference.batches import Minibatches
from pczoo.inference.online_em import online_em
from pczoo.models import Categorical, Normal
from pczoo.models.shared import COEF_SCALE

MAX_SAMPLE = 50_000
"""Contrast topics and first label weights are estimated from at most this many documents."""
FLOOR = 1e-4
"""The mass that given topics spread evenly over the words, since a zero has no logit."""


class Start(NamedTuple):
    """Parameters to start from, and batches that hold the embeddings under them."""

    batches: Minibatches
    topic_word: NDArray[np.float64]
    coef: NDArray[np.float64]


def _sample(problem: Problem, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Positions in the shuffled `rows`, with labelled documents first."""
    return np.argsort(~problem.labelled[rows], kind="stable")[:MAX_SAMPLE]


def make_start(
    problem: Problem, name: str, fold: int | None = None, like: Start | None = None
) -> Start:
    """Build a start from the rows that a fold keeps, or from all.

    - "lda": topics fitted to the words by online EM. They have seen no label.
    - "contrast": the same, around frozen contrast topics.
    - "given": the user's topics.
    - "warm": the topics that the same rows led to at the previous λ of a search.

    η is then fitted to the predict-mode embeddings. Free topics begin at those of `like`, the
    same start on fewer rows: that is quicker, and keeps the final run close to the validated one.
    """
    hyper, head = problem.hyper, problem.head
    batches = problem.batches(None if fold is None else problem.folds[fold][0])
    sample = _sample(problem, batches.rows)
    labels = problem.labels[batches.rows[sample]]
    free = np.full(hyper.n_topics, name in ("lda", "contrast"))

    if name == "warm":
        topic_word = problem.warm_topics[-1 if fold is None else fold]
    elif name == "given" and problem.given_topics is not None:
        topic_word = (1 - FLOOR) * problem.given_topics + FLOOR / hyper.n_words
    elif like is not None:
        topic_word = like.topic_word.copy()
    else:
        included = np.zeros(problem.counts.shape[0])
        included[batches.rows] = 1
        unigram = included @ problem.counts + hyper.topic_prior
        noise = np.random.default_rng(problem.seed).gamma(10, size=(hyper.n_topics, hyper.n_words))
        topic_word = unigram * noise / (unigram * noise).sum(axis=1, keepdims=True)

    if name == "contrast":
        counts = problem.counts[batches.rows[sample]].astype(np.float64)
        exclusive = isinstance(head, Categorical)
        if np.isnan(labels).any():
            labels = fill_blanks(counts, labels, not isinstance(head, Normal), problem.seed)
            labels /= np.maximum(labels.sum(axis=1, keepdims=True), 1e-12) if exclusive else 1
        planted = contrast_topics(counts, labels, hyper.n_topics, both_signs=not exclusive)
        topic_word[: len(planted)], free[: len(planted)] = planted, False

    topic_word = online_em(
        batches,
        topic_word,
        free,
        hyper.alpha,
        hyper.topic_prior,
        problem.seed,
        nearly_fitted=like is not None,
    )
    coef = np.zeros((0, hyper.n_topics))
    if head.n_outputs:
        # Beside contrast topics the others have little to add, and on few documents add noise.
        prior_scale = COEF_SCALE * np.where(free & ~free.all(), 0.1, 1.0)
        coef = fit_coef(head, batches.doc_topic()[sample], labels, prior_scale)
    problem.tick(f"{name} start")
    return Start(batches, topic_word, coef)
