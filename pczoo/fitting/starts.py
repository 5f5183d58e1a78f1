"""The candidate starting points. Every supervised model is offered the same ones."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from pczoo.answers.fit import logits_of
from pczoo.arrays import Indices, Mask, Matrix
from pczoo.data.validation import lengths
from pczoo.fitting.folds import kept_rows, plan_of, training_batches
from pczoo.fitting.heads import head_scale
from pczoo.fitting.planting import fill_blanks, planted_topics
from pczoo.fitting.problem import Problem, shared
from pczoo.fitting.runs import Start, fit_at, idle_start
from pczoo.fitting.seeds import n_seeded, seeded_topics
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.shapes import Params, Scalar, normalise
from pczoo.inference.training.online import CVB0, EM, Priors, fit_online, learn_alpha
from pczoo.models import Bursty
from pczoo.models.heads.linear import fit_head

ALPHA_ROUNDS = 5
"""With alpha="auto", the topics and α are fitted in turn this many times."""


@dataclass(frozen=True, eq=False)
class Topics:
    """The part of a start that every model shares.

    Attributes
    ----------
    batches
        The documents that it was built from, with their shares.
    labels
        Their labels, with the blanks guessed if the start needed that.
    """

    topic_word: Matrix
    alpha: Scalar
    planted: Mask
    batches: Minibatches
    labels: Matrix


def priors_of(problem: Problem, alpha: Scalar | None = None) -> Priors:
    """The problem's model of the words, as online EM and CVB0 take it."""
    hyper = problem.hyper
    vector = np.full(hyper.n_topics, hyper.alpha if alpha is None else alpha, np.float64)
    pseudo_counts = hyper.topic_prior
    if hyper.seeds is not None:
        pseudo_counts = np.full((hyper.n_words, hyper.n_topics), pseudo_counts)
        pseudo_counts[hyper.seeds.words, hyper.seeds.topics] += hyper.seeds.counts
    return Priors(vector, pseudo_counts, hyper.word_model, problem.mean_tokens, hyper.batch_factors)


def effective_counts(problem: Problem, rows: Indices) -> csr_array:
    """The counts or, if they are bursty, their effective counts under a unigram."""
    counts, word_model = problem.data.counts[rows].astype(np.float64), problem.hyper.word_model
    if isinstance(word_model, Bursty):
        unigram = normalise(counts.log1p().sum(axis=0))
        counts.data = word_model.effective(counts.data, unigram[counts.indices])
    return counts


def noisy_unigrams(problem: Problem, rows: Indices) -> list[Matrix]:
    """One or more guesses at the topics, from which to begin."""
    hyper, recipe, counts = problem.hyper, problem.recipe, effective_counts(problem, rows)
    shapes = np.geomspace(recipe.guess_shape, 1, problem.effort)
    size = problem.effort, hyper.n_topics, hyper.n_words
    noise = np.random.default_rng(problem.seed).gamma(shapes[:, None, None], size=size)
    guesses = normalise((counts.sum(axis=0) + hyper.topic_prior) * noise)
    if hyper.seeds is not None:
        guesses[:, : n_seeded(hyper.seeds)] = seeded_topics(hyper.seeds, counts)
    return list(guesses)


def _plant(problem: Problem, rows: Indices) -> tuple[Matrix, Matrix]:
    """The planted topics, and the labels that they come from, with the blanks guessed."""
    head, counts, labels = problem.head, effective_counts(problem, rows), problem.data.labels[rows]
    signal = head.signal(labels)
    if np.isnan(signal).any():
        guessed = fill_blanks(counts, signal, problem.recipe, problem.seed)
        labels = head.impute(labels, guessed)
        signal = np.where(np.isnan(head.signal(labels)), guessed, head.signal(labels))
    covariates = problem.data.covariates[rows]
    if covariates.shape[1]:  # topics are for what the covariates leave unexplained
        signal = signal - covariates @ np.linalg.lstsq(covariates, signal - signal.mean(axis=0))[0]
    room = problem.hyper.n_topics - n_seeded(problem.hyper.seeds)
    n_labelled = problem.labelled[rows].sum()
    return planted_topics(counts, signal, n_labelled, room, head.two_sided, problem.recipe), labels


def _build(problem: Problem, name: str, fold: int | None, like: Topics | None) -> Topics:
    hyper, batches = problem.hyper, training_batches(problem, fold, True)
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
        guesses = [normalise(problem.given_topics + 1e-4 / hyper.n_words)]  # a zero has no logit
    else:
        guesses = noisy_unigrams(problem, batches.rows) if like is None else [like.topic_word]
    method = CVB0 if hyper.word_term == "left_out" else EM

    def fitted(guess: Matrix, own: Minibatches, alpha: Scalar, **how: bool) -> tuple[float, Topics]:
        guess[planted], priors = fixed, priors_of(problem, alpha)
        found, value = fit_online(
            method, own, guess, free, priors, problem.seed, problem.deadline, **how
        )
        return value, Topics(found, alpha, planted, own, labels)

    if like is not None:
        return fitted(guesses[0].copy(), batches.fork(), like.alpha, nearly_fitted=True)[1]
    n_rounds = ALPHA_ROUNDS if problem.learns_alpha else 0
    results = (fitted(g.copy(), batches.fork(), hyper.alpha, settle=not n_rounds) for g in guesses)
    _, topics = max(results, key=lambda result: result[0])
    for done in range(1, n_rounds + 1):
        tokens = lengths(effective_counts(problem, batches.rows))
        alpha = learn_alpha(
            topics.batches.doc_topic(), tokens, np.full(hyper.n_topics, topics.alpha)
        )
        how = {"nearly_fitted": True, "settle": done == n_rounds}
        _, topics = fitted(topics.topic_word, topics.batches, alpha, **how)
    return topics


def starting_topics(
    problem: Problem, name: str, fold: int | None, like: Topics | None = None
) -> Topics:
    """The topics of a start, from the documents that a fold trains on.

    - "lda": fitted to the words alone. They have seen no label.
    - "contrast": the same, around planted topics.
    - "given": the user's.
    - "warm": those that the same documents led to at the previous λ of a search.

    Free topics begin at those of `like`, which is the same start on fewer documents. That is
    quicker, and keeps the final run close to the one that was validated.
    """
    return (_build if name == "warm" else shared(_build))(problem, name, fold, like)


@shared
def _starting_head(problem: Problem, topics: Topics, link: str, scale: float) -> Params:
    covariates = problem.data.covariates[topics.batches.rows]
    return fit_head(
        problem.head,
        problem.head.features(topics.batches.doc_topic()),
        covariates,
        topics.labels,
        scale,
    )


def _head_on_own_features(problem: Problem, topics: Topics) -> Params:
    data = problem.data.take(topics.batches.rows)
    params = idle_start(problem).params | {"topic_logits": logits_of(topics.topic_word)}
    features = fit_at(problem, params, topics.alpha).features(data, topics.batches.doc_topic())
    return fit_head(problem.head, features, data.covariates, topics.labels, head_scale(problem))


def make_start(problem: Problem, topics: Topics, fold: int | None) -> Start:
    """These topics, with the head fitted to their predict-mode shares."""
    params, batches = {"coef": np.zeros((0, problem.hyper.n_topics))}, topics.batches
    if problem.program.traits.own_features:
        params = _head_on_own_features(problem, topics)
    elif problem.head.n_outputs:
        params = _starting_head(problem, topics, problem.head.link, head_scale(problem))
    is_sample = len(batches.rows) < len(kept_rows(problem, fold))
    if is_sample or batches.plan != plan_of(problem, False):
        batches = training_batches(problem, fold, False)
    return Start(batches, params | {"topic_logits": logits_of(topics.topic_word)}, topics.alpha)
