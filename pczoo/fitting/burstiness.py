"""Choose the word model, and its concentration, from the counts alone.

Counts are bursty if, under the Dirichlet-multinomial that fits them best, they are worth less than
a third as many tokens as they have. The word probabilities come from label-free topics, since a
unigram would mistake topics for bursts, and are tried on documents that those topics never saw.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import digamma, gammaln

from pczoo.arrays import Matrix, Vector
from pczoo.data.validation import lengths
from pczoo.fitting.problem import Problem
from pczoo.fitting.starts import noisy_unigrams, priors_of
from pczoo.inference.training.online import CVB0, fit_online
from pczoo.inference.word_model import MULTINOMIAL
from pczoo.models import Bursty, WordModel

BURSTY_BELOW = 1 / 3
CONCENTRATIONS = 0.1, 1e8
PILOT_DOCUMENTS, PILOT_ENTRIES = 4000, 100_000
ENOUGH_TOPICS = 10
"""Fewer topics than this may leave real ones unexplained, which then look like bursts."""


class Bursts(NamedTuple):
    """The likeliest concentration s, and the part of the tokens that is effective under it."""

    concentration: float
    effective: float


def fit_concentration(counts: csr_array, probs: Vector) -> Bursts:
    """Maximise the likelihood in s, given the probability of each stored count's word."""
    x, totals = counts.data.astype(np.float64), lengths(counts)

    def loss(log_s: float) -> float:
        s = np.exp(log_s)
        words = gammaln(x + s * probs) - gammaln(s * probs)
        return float((gammaln(totals + s) - gammaln(s)).sum() - words.sum())

    s = float(
        np.exp(minimize_scalar(loss, bounds=np.log(CONCENTRATIONS), options={"xatol": 0.01}).x)
    )
    effective = s * probs * (digamma(x + s * probs) - digamma(s * probs))
    return Bursts(s, float(effective.sum() / max(x.sum(), 1e-300)))


def _pilot(problem: Problem) -> Bursts:
    """Fit topics to half of the groups, and measure the bursts of the other half."""
    rows = problem.sample(problem.everyone, PILOT_DOCUMENTS)
    held = problem.groups[rows] % 2 == 1
    halves = (rows[~held], rows[held]) if held.any() and not held.all() else (rows, rows)
    kept, tried = map(problem.batches, halves)
    priors, free = priors_of(problem), np.ones(problem.hyper.n_topics, bool)
    guess = noisy_unigrams(problem, kept.rows)[0]
    topic_word, _ = fit_online(CVB0, kept, guess, free, priors, problem.seed, problem.deadline)
    fit_online(CVB0, tried, topic_word, ~free, priors, problem.seed)

    counts = problem.data.counts[tried.rows]
    counts = counts[: max(1, np.searchsorted(counts.indptr, PILOT_ENTRIES))]
    doc_topic: Matrix = tried.doc_topic()[np.repeat(range(counts.shape[0]), np.diff(counts.indptr))]
    return fit_concentration(
        counts, np.einsum("ek,ke->e", doc_topic, topic_word[:, counts.indices])
    )


def _under(problem: Problem, bursts: Bursts, tokens: float) -> Problem:
    hyper = replace(problem.hyper, word_model=Bursty(bursts.concentration))
    return replace(problem, hyper=hyper, mean_tokens=tokens * bursts.effective)


def choose_word_model(problem: Problem, setting: str) -> tuple[WordModel, float]:
    """The word model for "auto" or "bursty", and the effective tokens of an average document."""
    counts, tokens = problem.data.counts, problem.mean_tokens
    # Each word that occurs is worth a token at least, which settles most text at once.
    if setting == "auto" and counts.nnz >= BURSTY_BELOW * tokens * counts.shape[0]:
        return MULTINOMIAL, tokens
    problem = replace(problem.without_labels(), hyper=replace(problem.hyper, seeds=None))
    bursts = _pilot(problem)
    if setting == "auto":
        effective = bursts.effective
        if effective < BURSTY_BELOW and problem.hyper.n_topics < ENOUGH_TOPICS:
            hyper = replace(
                problem.hyper, n_topics=ENOUGH_TOPICS, alpha=np.mean(problem.hyper.alpha)
            )
            effective = _pilot(replace(problem, hyper=hyper)).effective
        if effective >= BURSTY_BELOW:
            return MULTINOMIAL, tokens
    problem = _under(problem, _pilot(_under(problem, bursts, tokens)), tokens)
    return problem.hyper.word_model, problem.mean_tokens
