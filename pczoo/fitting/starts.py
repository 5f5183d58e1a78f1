"""The candidate starting points. Every supervised model is offered the same ones."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

from pczoo.answers.fit import logits_of
from pczoo.arrays import Indices, Mask, Matrix
from pczoo.data.validation import lengths
from pczoo.fitting.contrast import contrast_topics, fill_blanks
from pczoo.fitting.problem import Problem, Start
from pczoo.fitting.seeds import n_seeded, seeded_topics
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.shapes import Scalar, normalise
from pczoo.inference.training.online import CVB0, EM, Priors, fit_online, learn_alpha
from pczoo.models import Bursty
from pczoo.models.heads.linear import ROUGHLY, fit_head

MAX_GUESSES, GUESSING_WORK = 6, 1e6
"""Small problems have the worst local optima, and get as many tries as this work allows."""
TIMID, BOLD = 100.0, 1.0
"""Shapes of the Gamma noise on the unigram. The first try is timid, to suit many words."""
FLOOR = 1e-4
"""The mass that given topics spread evenly over the words, since a zero has no logit."""
ALPHA_ROUNDS = 3
PRIOR_SCALES = {"linear": (30.0, 3.0), "sqrt": (10.0, 1.0)}
"""Of η: on most topics, and on those beside planted ones, which add little but noise."""
TRAIN_MODE_SCALE = 3.0
"""Under a large η a tiny share would satisfy the label, and the topics would learn nothing."""


class Topics(NamedTuple):
    """The part of a start that every model shares.

    Attributes
    ----------
    batches
        The rows that it was built from, with their shares.
    labels
        Theirs, with blanks guessed if the start needed that.
    """

    topic_word: Matrix
    alpha: Scalar
    planted: Mask
    batches: Minibatches
    labels: Matrix


def priors_of(problem: Problem, alpha: Scalar | None = None) -> Priors:
    """The problem's model of the words."""
    hyper = problem.hyper
    vector = np.full(hyper.n_topics, hyper.alpha if alpha is None else alpha, np.float64)
    pseudo_counts = hyper.topic_prior
    if hyper.seeds is not None:
        pseudo_counts = np.full((hyper.n_words, hyper.n_topics), pseudo_counts)
        pseudo_counts[hyper.seeds.words, hyper.seeds.topics] += hyper.seeds.counts
    return Priors(vector, pseudo_counts, hyper.word_model, problem.mean_tokens)


def _evidence(problem: Problem, rows: Indices) -> csr_array:
    """The counts or, if they are bursty, their effective counts under a unigram."""
    counts, word_model = problem.data.counts[rows].astype(np.float64), problem.hyper.word_model
    if isinstance(word_model, Bursty):
        weights = word_model.concentration * normalise(counts.log1p().sum(axis=0))[counts.indices]
        counts.data = weights * (digamma(counts.data + weights) - digamma(weights))
    return counts


def noisy_unigrams(problem: Problem, rows: Indices) -> list[Matrix]:
    """Topics to begin at."""
    hyper, rng = problem.hyper, np.random.default_rng(problem.seed)
    unigram = _evidence(problem, rows).sum(axis=0) + hyper.topic_prior
    n_guesses = int(np.clip(GUESSING_WORK / problem.work, 1, MAX_GUESSES))
    shapes = [TIMID] + [BOLD] * (n_guesses - 1)
    size = hyper.n_topics, hyper.n_words
    guesses = [normalise(unigram * rng.gamma(shape, size=size)) for shape in shapes]
    if hyper.seeds is not None:
        seeded = seeded_topics(hyper.seeds, _evidence(problem, rows))
        for guess in guesses:
            guess[: len(seeded)] = seeded
    return guesses


def _plant(problem: Problem, rows: Indices) -> tuple[Matrix, Matrix]:
    """Contrast topics, and the labels that they come from, with blanks filled in."""
    head, counts, labels = problem.head, _evidence(problem, rows), problem.data.labels[rows]
    signal = head.signal(labels)
    if np.isnan(signal).any():
        guessed = fill_blanks(counts, signal, problem.seed)
        labels = head.impute(labels, guessed)
        signal = np.where(np.isnan(head.signal(labels)), guessed, head.signal(labels))
    covariates = problem.data.covariates[rows]
    if covariates.shape[1]:  # topics are for what the covariates leave unexplained
        signal = signal - covariates @ np.linalg.lstsq(covariates, signal - signal.mean(axis=0))[0]
    room = problem.hyper.n_topics - n_seeded(problem.hyper.seeds)
    return contrast_topics(counts, signal, room, head.two_sided), labels


def _build(problem: Problem, name: str, fold: int | None, like: Topics | None) -> Topics:
    hyper = problem.hyper
    rows = problem.everyone if fold is None else problem.tuning_folds[fold].kept
    batches = problem.shared(("sample", fold), lambda: problem.batches(problem.sample(rows)))
    labels, fixed = problem.data.labels[batches.rows], np.empty((0, hyper.n_words))
    if name == "contrast":
        fixed, labels = _plant(problem, batches.rows)
    planted = np.isin(np.arange(hyper.n_topics) - n_seeded(hyper.seeds), range(len(fixed)))
    free = ~planted & (name in ("lda", "contrast"))

    if name == "warm" and problem.warm is not None:
        guesses = [problem.warm.topics[-1 if fold is None else fold]]
        planted[np.flatnonzero(problem.warm.planted)] = True
        fixed = guesses[0][planted]
    elif name == "given" and problem.given_topics is not None:
        guesses = [(1 - FLOOR) * problem.given_topics + FLOOR / hyper.n_words]
    else:
        guesses = noisy_unigrams(problem, batches.rows) if like is None else [like.topic_word]
    method = CVB0 if hyper.word_term == "left_out" else EM

    def fit(guess: Matrix) -> tuple[float, Topics]:
        own, topic_word = batches.fork(), guess.copy()
        topic_word[planted] = fixed
        alpha = hyper.alpha if like is None else like.alpha
        n_rounds = ALPHA_ROUNDS if problem.learns_alpha and like is None else 0
        for done in range(n_rounds + 1):
            priors = priors_of(problem, alpha)
            topic_word, value = fit_online(
                method,
                own,
                topic_word,
                free,
                priors,
                problem.seed,
                problem.deadline,
                nearly_fitted=like is not None or done > 0,
                settle=done == n_rounds,
            )
            if done < n_rounds:
                tokens = lengths(_evidence(problem, own.rows))
                alpha = learn_alpha(own.doc_topic(), tokens, priors.alpha)
        return value, Topics(topic_word, alpha, planted, own, labels)

    return max(map(fit, guesses), key=lambda result: result[0])[1]


def starting_topics(
    problem: Problem, name: str, fold: int | None = None, like: Topics | None = None
) -> Topics:
    """Topics from the rows that a fold keeps, or from all. Too many rows are sampled.

    - "lda": fitted to the words alone. They have seen no label.
    - "contrast": the same, around frozen contrast topics.
    - "given": the user's.
    - "warm": those that the same rows led to at the previous λ of a search.

    Free topics begin at those of `like`, the same start on fewer rows: that is quicker, and keeps
    the final run close to the validated one.
    """
    if name == "warm":
        return _build(problem, name, fold, like)
    key = "topics", name, fold, like is None
    return problem.shared(key, lambda: _build(problem, name, fold, like))


def make_start(problem: Problem, topics: Topics, fold: int | None = None) -> Start:
    """These topics, with the head fitted to their predict-mode embeddings."""
    head, batches = problem.head, topics.batches
    params = {"coef": np.zeros((0, problem.hyper.n_topics))}
    if head.n_outputs:
        usual, beside_planted = PRIOR_SCALES[head.link]
        scales = np.where(topics.planted | ~topics.planted.any(), usual, beside_planted)
        if problem.program.train_mode:
            scales = np.minimum(scales, TRAIN_MODE_SCALE)
        data = problem.data._replace(
            labels=topics.labels, covariates=problem.data.covariates[batches.rows]
        )
        params = problem.shared(  # models with the same link and prior share even this
            ("head", batches, head.link, scales.tobytes()),
            lambda: fit_head(head, batches.doc_topic(), data, scales, ROUGHLY),
        )
    rows = problem.everyone if fold is None else problem.tuning_folds[fold].kept
    if len(batches.rows) < len(rows):
        batches = problem.shared(("batches", fold), lambda: problem.batches(rows))
    return Start(batches, params | {"topic_logits": logits_of(topics.topic_word)}, topics.alpha)
