"""Run an estimator over a corpus: pad and batch the documents, and combine the estimates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Matrix, Vector
from pczoo.inference.bag import Bag, Mixture, stacked_bags
from pczoo.inference.heldout import annealed, elbo, exact, importance, laplace, plugin, sequential
from pczoo.inference.heldout.base import Prior, Settings
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.compiled import Optimisation, compiled
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import ladder
from pczoo.inference.shapes import Tensor
from pczoo.inference.tracing import Traced
from pczoo.inference.word_model import WordModel

Estimator = Callable[[Bag, Prior, Tensor, Settings], Tensor]

BATCH_CELLS = 2**18
"""The work in one call."""
FEWEST_FOR_TAIL, NO_TAIL, ENDLESS_TAIL = 50, 1e-6, 100
TAIL_DOUBT = 0.1
"""About the standard error of an estimate of k."""
UNEVENNESS = 0.25
"""Uneven runs betray a tail that few reach, so their error is widened by n / ess to this power."""


class Method(NamedTuple):
    """An estimator, and how to feed it.

    Attributes
    ----------
    n_samples
        The default effort, or 0 if it is deterministic.
    rungs
        The smallest padded length of a document, and the ratio between lengths.
    any_word_model
        False for an estimator that rests on the multinomial's tokens having topics.
    """

    estimate: Estimator
    variants: tuple[str, ...] = ("",)
    n_samples: int = 0
    walks_tokens: bool = False
    rungs: tuple[int, int] = (256, 4)
    any_word_model: bool = True
    level: Optimisation = Optimisation.MEDIUM


METHODS = {
    "plugin": Method(plugin.estimate, variants=("regression", "map")),
    "laplace": Method(laplace.estimate),
    "elbo": Method(elbo.estimate, any_word_model=False),
    "importance": Method(importance.estimate, variants=("dirichlet", "prior"), n_samples=1000),
    "sequential": Method(
        sequential.estimate, n_samples=512, walks_tokens=True, rungs=(32, 8), any_word_model=False
    ),
    "annealed": Method(annealed.estimate, n_samples=32, rungs=(32, 2), level=Optimisation.HIGH),
    "exact": Method(exact.estimate, walks_tokens=True, rungs=(1, 2), any_word_model=False),
}


class Estimates(NamedTuple):
    """One value for each document, and NaN where it does not apply."""

    log_prob: Vector
    mcse: Vector
    ess: Vector
    pareto_k: Vector


def _estimate_batch(
    estimate: Estimator,
    settings: Settings,
    traced_model: Traced,
    model: WordModel,
    gram: Tensor,
    *each: Any,
) -> Tensor:
    def one(parts: tuple[Bag, Tensor, Tensor]) -> Tensor:
        bag, alpha, seed = parts
        return estimate(
            bag._replace(model=model), Prior(alpha, gram), jax.random.key(seed), settings
        )

    # Batched LAPACK calls from two threads can each wait for ever on XLA's thread pool.
    return jax.lax.map(one, each)


def combine(log_estimates: Matrix) -> tuple[Vector, Vector, Vector]:
    """The log of the mean of independent estimates, its standard error, and their effective size.

    The estimates run along the last axis. The error is the jackknife's. Unlike the delta method's,
    it keeps growing when one estimate outweighs all the others. The logarithm of an unbiased
    estimate is low by half its variance, which is added back.
    """
    n, ranked = log_estimates.shape[-1], np.sort(log_estimates)
    largest = ranked[..., -1]
    if n == 1:
        return largest, np.full_like(largest, np.nan), np.full_like(largest, np.nan)
    relative = ranked - largest[..., None]
    weights = np.exp(relative)
    without_largest = np.logaddexp.reduce(relative[..., :-1], axis=-1, keepdims=True)
    without_others = np.log(weights.sum(-1, keepdims=True) - weights[..., :-1])
    without = np.concatenate([without_others, without_largest], axis=-1)
    ess = weights.sum(-1) ** 2 / (weights**2).sum(-1)
    bias = (1 / ess - 1 / n) / 2
    return largest + np.log(weights.mean(-1)) + bias, np.sqrt((n - 1) * without.var(-1)), ess


def combine_smoothed(log_weights: Vector) -> tuple[Vector, Vector, Vector, float]:
    """`combine` for importance weights, after Pareto smoothing, and then their tail's shape k.

    Above k = 0.5 the weights have no variance, and the error falls more slowly than their spread
    says. It is widened to the slower rate. Above 0.7, nothing about the estimate can be trusted.
    """
    from arviz_stats.base import array_stats

    n = len(log_weights)
    if n < FEWEST_FOR_TAIL:
        return *combine(log_weights), np.nan
    n_tail = int(min(n / 5, 3 * n**0.5))
    order = np.argsort(log_weights)
    span = np.ptp(log_weights[order[-n_tail:]])
    if not NO_TAIL < span < ENDLESS_TAIL:  # a perfect proposal, or one whose fit would underflow
        return *combine(log_weights), -np.inf if span <= NO_TAIL else np.inf
    smoothed, k = array_stats.psislw(-log_weights)  # ArviZ negates what it is given
    middle = order[n // 2]  # it also normalises, and leaves all but the tail as they were
    log_prob, _, ess = combine(smoothed + (log_weights[middle] - smoothed[middle]))
    slower = n ** np.clip(k - 0.5 + TAIL_DOUBT, 0, 0.5)
    return log_prob, combine(log_weights)[1] * slower, ess, float(k)


def _shuffled_tokens(counts: csr_array, rng: np.random.Generator) -> csr_array:
    """The same rows with an entry for each token, in a random order."""
    repeats = counts.data.astype(np.int64)
    bounds = np.concatenate([[0], repeats.cumsum()])[counts.indptr]
    owners = np.repeat(np.arange(counts.shape[0]), np.diff(bounds))
    words = np.repeat(counts.indices, repeats)[np.argsort(owners + rng.random(len(owners)) / 2)]
    return csr_array((np.ones(len(words)), words, bounds), counts.shape)


def run(
    name: str, settings: Settings, mixture: Mixture, gram: Matrix | None, seed: int
) -> Estimates:
    """Estimate every document, none of which may be empty or hold a word of probability zero."""
    counts, word_topic, alpha, model = mixture
    method, n_topics = METHODS[name], alpha.shape[1]
    word_topic = np.ascontiguousarray(word_topic)
    static = method.estimate, settings, model.traced()
    estimate_batch = compiled(_estimate_batch, *static, level=method.level)
    sizes = counts.sum(axis=1) if method.walks_tokens else np.diff(counts.indptr)
    padded = np.array([ladder(size, *method.rungs) for size in sizes])
    results = np.full((len(Estimates._fields), len(sizes)), np.nan)

    def batch_size(length: int) -> int:
        cost = length * n_topics * max(settings.n_samples / 8, 1)
        return 1 if name == "exact" else max(1, int(BATCH_CELLS / cost))

    def draw(rows: Indices) -> Vector:
        length, rng = int(padded[rows[0]]), np.random.default_rng([seed, rows[0]])
        some = _shuffled_tokens(counts[rows], rng) if method.walks_tokens else counts[rows]
        bags = stacked_bags(some, word_topic, batch_size(length), length)
        seeds = rng.integers(2**62, size=batch_size(length))
        with on_host(float64=True):
            found = estimate_batch(model, gram, bags, alpha[np.resize(rows, len(seeds))], seeds)
        return np.asarray(found)[: len(rows)]

    def estimate(rows: Indices) -> None:
        if name == "importance":
            results[:, rows] = np.transpose([combine_smoothed(each) for each in draw(rows)])
        else:
            runs = draw(rows)
            log_prob, mcse, ess = combine(runs)
            results[:-1, rows] = log_prob, mcse * (runs.shape[1] / ess) ** UNEVENNESS, ess

    batches = []
    for length in np.unique(padded):
        rows = np.flatnonzero(padded == length)
        batches += np.split(rows, range(batch_size(length), len(rows), batch_size(length)))
    thread_map(estimate, batches)
    return Estimates(*results)
