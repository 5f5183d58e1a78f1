"""Run an estimator over a corpus: pad and batch the documents, and combine the estimates."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import logsumexp

from pczoo.inference.heldout import annealed, elbo, exact, importance, laplace, plugin, sequential
from pczoo.inference.heldout.document import Document, Prior, Settings
from pczoo.inference.threads import thread_map
from pczoo.inference.tiles import ladder

Estimator = Callable[[Document, Prior, Array, Settings], Array]
Vector = NDArray[np.float64]

BATCH_CELLS = (2**17, 2**26)
"""The work in one call, on a CPU and on an accelerator."""


class Method(NamedTuple):
    """An estimator, and how to feed it.

    Attributes
    ----------
    n_samples
        The default effort, or 0 if it is deterministic.
    rungs
        The smallest padded length of a document, and the ratio between lengths.
    """

    estimate: Estimator
    variants: tuple[str, ...] = ("",)
    n_samples: int = 0
    walks_tokens: bool = False
    rungs: tuple[int, int] = (256, 4)


METHODS = {
    "plugin": Method(plugin.estimate, variants=("regression", "map")),
    "laplace": Method(laplace.estimate),
    "elbo": Method(elbo.estimate),
    "importance": Method(importance.estimate, variants=("dirichlet", "prior"), n_samples=1000),
    "sequential": Method(sequential.estimate, n_samples=512, walks_tokens=True, rungs=(32, 8)),
    "annealed": Method(annealed.estimate, n_samples=32, rungs=(256, 2)),
    "exact": Method(exact.estimate, walks_tokens=True, rungs=(1, 2)),
}


class Estimates(NamedTuple):
    """One value for each document, and NaN where it does not apply."""

    log_prob: Vector
    mcse: Vector
    ess: Vector
    pareto_k: Vector


@partial(jax.jit, static_argnums=(0, 1))
def _estimate_batch(
    estimate: Estimator, settings: Settings, documents: Document, prior: Prior, seeds: Array
) -> Array:
    def one(pair: tuple[Document, Array]) -> Array:
        return estimate(pair[0], prior, jax.random.key(pair[1]), settings)

    # On a CPU the batch is a loop. That is as fast, and batched LAPACK calls from two threads
    # can each wait for ever on XLA's thread pool.
    side_by_side = None if jax.default_backend() == "cpu" else len(seeds)
    return jax.lax.map(one, (documents, seeds), batch_size=side_by_side)


def combine(log_estimates: Vector) -> tuple[float, float, float]:
    """The log of the mean of independent estimates, its standard error, and their effective size.

    The error is the jackknife's. Unlike the delta method's, it keeps growing when one estimate
    outweighs all the others.
    """
    n = len(log_estimates)
    if n == 1:
        return float(log_estimates[0]), np.nan, np.nan
    ranked = np.sort(log_estimates)
    weights = np.exp(ranked - ranked[-1])
    without = np.append(np.log(weights.sum() - weights[:-1]), logsumexp(ranked[:-1]) - ranked[-1])
    ess = weights.sum() ** 2 / (weights @ weights)
    return ranked[-1] + np.log(weights.mean()), np.sqrt((n - 1) * without.var()), ess


def pareto_k(log_weights: Vector) -> float:
    """The shape of the weights' tail. Above 0.7, the estimate and its error are unreliable."""
    from arviz_stats.base import array_stats

    if len(log_weights) < 50:
        return np.nan
    tail = np.sort(log_weights)[-int(min(len(log_weights) / 5, 3 * len(log_weights) ** 0.5)) :]
    if np.ptp(tail) < 1e-6:
        return -np.inf  # a perfect proposal: there is no tail to fit
    if np.ptp(tail) > 100:
        return np.inf  # the fit would underflow, and then report a healthy k
    return float(array_stats.psislw(-log_weights)[1])  # ArviZ negates what it is given


def _entries(
    counts: csr_array, row: int, walk: bool, rng: np.random.Generator
) -> tuple[NDArray[np.integer], Vector]:
    span = slice(counts.indptr[row], counts.indptr[row + 1])
    words, values = counts.indices[span], counts.data[span]
    if walk:
        words = rng.permutation(np.repeat(words, values.astype(np.int64)))
        values = np.ones(len(words))
    return words, values


def run(
    name: str, settings: Settings, counts: csr_array, topic_word: Vector, alpha: Vector, seed: int
) -> Estimates:
    """Estimate every row, none of which may be empty or hold a word of probability zero."""
    method, n_topics = METHODS[name], len(topic_word)
    word_topic = np.ascontiguousarray(topic_word.T)
    prior = Prior(alpha, topic_word @ word_topic)
    sizes = counts.sum(axis=1) if method.walks_tokens else np.diff(counts.indptr)
    padded = np.array([ladder(size, *method.rungs) for size in sizes])
    results = np.full((len(Estimates._fields), len(sizes)), np.nan)

    def batch_size(length: int) -> int:
        cost = length * n_topics * max(settings.n_samples / 8, 1)
        return (
            1
            if name == "exact"
            else max(1, int(BATCH_CELLS[jax.default_backend() != "cpu"] / cost))
        )

    def draw(rows: NDArray[np.intp]) -> Vector:
        length = int(padded[rows[0]])
        documents = Document(
            np.ones((batch_size(length), length, n_topics)), np.zeros((batch_size(length), length))
        )
        documents.counts[:, 0] = 1  # unused slots hold one harmless token
        seeds = np.zeros(batch_size(length), np.int64)
        for slot, row in enumerate(rows):
            rng = np.random.default_rng([seed, row])
            words, values = _entries(counts, row, method.walks_tokens, rng)
            documents.probs[slot, : len(words)] = word_topic[words]
            documents.counts[slot, : len(words)] = values
            seeds[slot] = rng.integers(2**62)
        with jax.enable_x64(True):
            found = _estimate_batch(method.estimate, settings, documents, prior, seeds)
        return np.asarray(found)[: len(rows)]

    def estimate(rows: NDArray[np.intp]) -> None:
        for row, values in zip(rows, draw(rows), strict=True):
            results[:, row] = *combine(values), pareto_k(values) if name == "importance" else np.nan

    batches = []
    for length in np.unique(padded):
        rows = np.flatnonzero(padded == length)
        batches += np.split(rows, range(batch_size(length), len(rows), batch_size(length)))
    thread_map(estimate, batches)
    return Estimates(*results)
