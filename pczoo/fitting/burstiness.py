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
from scipy.special import gammaln

from pczoo.arrays import Matrix, Vector
from pczoo.data.validation import lengths
from pczoo.fitting.folds import minibatches, sample
from pczoo.fitting.problem import Problem
from pczoo.fitting.starts import noisy_unigrams, priors_of
from pczoo.inference.training.online import CVB0, fit_online
from pczoo.inference.word_model import MULTINOMIAL
from pczoo.models import Bursty, WordModel

FEWEST_TOPICS = 10
"""Fewer topics than this may leave real ones unexplained, which would then look like bursts."""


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

    s = float(np.exp(minimize_scalar(loss, bounds=np.log([0.1, 1e8]), options={"xatol": 0.01}).x))
    effective = Bursty(s).effective(x, probs)
    return Bursts(s, float(effective.sum() / max(x.sum(), 1e-300)))


def _pilot(problem: Problem) -> Bursts:
    """Fit topics to half of the groups, and measure the bursts of the other half."""
    rows = sample(problem, problem.everyone, problem.recipe.sample_size // 10)
    held = problem.groups[rows] % 2 == 1
    halves = (rows[~held], rows[held]) if held.any() and not held.all() else (rows, rows)
    kept, tried = (minibatches(problem, half, online=True) for half in halves)
    priors, free = priors_of(problem), np.ones(problem.hyper.n_topics, bool)
    guess = noisy_unigrams(problem, kept.rows)[0]
    topic_word, _ = fit_online(CVB0, kept, guess, free, priors, problem.seed, problem.deadline)
    fit_online(CVB0, tried, topic_word, ~free, priors, problem.seed)

    counts = problem.data.counts[tried.rows]
    counts = counts[: max(1, np.searchsorted(counts.indptr, problem.recipe.sample_size))]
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
    if setting == "auto" and counts.nnz >= problem.recipe.bursty_below * tokens * counts.shape[0]:
        return MULTINOMIAL, tokens
    hyper = replace(
        problem.hyper, seeds=None, batch_factors=None, alpha=np.mean(problem.hyper.alpha)
    )
    problem = replace(problem.without_labels(), hyper=hyper)
    ample = replace(hyper, n_topics=max(hyper.n_topics, FEWEST_TOPICS))
    bursts = _pilot(replace(problem, hyper=ample))
    if setting == "auto" and bursts.effective >= problem.recipe.bursty_below:
        return MULTINOMIAL, tokens
    problem = _under(problem, _pilot(_under(problem, bursts, tokens)), tokens)
    return problem.hyper.word_model, problem.mean_tokens
