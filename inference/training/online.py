"""Fit topics to the words alone, by online EM or CVB0: the fast way to a good starting point.

Both move running counts of words by topic towards those that a batch is expected to have. EM
shares each word out by the document's MAP, and so climbs W. Collapsed variational Bayes (CVB0;
Asuncion et al., 2009) leaves each token out of its own assignment.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import digamma

from pczoo.arrays import Mask, Matrix, Vector
from pczoo.inference.declarations import listening
from pczoo.inference.documents import Documents, Words, batch_totals
from pczoo.inference.embedders.newton import em_step
from pczoo.inference.left_out import assign, without_one
from pczoo.inference.runtime.batches import BATCHES_PER_EPOCH, Minibatches
from pczoo.inference.runtime.compiled import Optimisation, shapes_of, stored
from pczoo.inference.runtime.tiles import padded_vocabulary
from pczoo.inference.shapes import Scalar, Tensor, normalise, product, row_sums
from pczoo.inference.training.sweeps import Found, Step, Sweep
from pczoo.inference.word_model import WordModel

SETTLING_STEPS = 12
"""EM steps that take an embedding from anywhere to near its MAP."""
N_AVERAGING = 2
"""The last epochs take small steps, to average out the batches' noise."""
CVB0_STEPS, DAMPING = 2, 0.85
"""Iterations within a document, and the part of the way that each moves. Whole steps oscillate."""
ALPHA_STEPS, SMALLEST_ALPHA = 20, 0.005


class Inner(NamedTuple):
    """What a batch's documents are given."""

    free: Tensor
    alpha: Tensor
    pseudo_counts: Tensor
    word_model: WordModel
    batch_factors: Tensor | None
    em_steps: Scalar
    cvb0_steps: Scalar


class Shared(NamedTuple):
    """A block's counts by topic, its shares, and how well its words are explained."""

    by_slot: Tensor
    doc_topic: Tensor
    fit: Tensor


def _settle(words: Words, inner: Inner) -> Tensor:
    def step(_: Tensor, doc_topic: Tensor) -> Tensor:
        return em_step(words, inner.alpha, doc_topic)

    return jax.lax.fori_loop(0, inner.em_steps, step, words.start)


def _em(words: Words, inner: Inner) -> Shared:
    doc_topic = _settle(words, inner)
    assigned, counts = assign(words, doc_topic)
    fit = words.log_kernel(words.word_probs(doc_topic)) + (inner.alpha * jnp.log(doc_topic)).sum(-1)
    return Shared(counts[..., None] * assigned, doc_topic, fit)


def _cvb0(words: Words, inner: Inner) -> Shared:
    settled = _settle(words, inner)
    assigned, counts = assign(words, settled)

    def topic_counts(assigned: Tensor) -> Tensor:
        return words._replace(probs=assigned).unmix(counts)

    def step(_: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        assigned, _ = state
        joint = words.probs * without_one(
            words, assigned, counts, topic_counts(assigned), inner.alpha
        )
        word_probs = words.padded(row_sums(joint)[..., 0])
        return (1 - DAMPING) * assigned + (DAMPING / word_probs)[..., None] * joint, word_probs

    state = assigned, words.word_probs(settled)
    assigned, word_probs = jax.lax.fori_loop(0, inner.cvb0_steps, step, state)
    doc_topic = normalise(topic_counts(assigned) + inner.alpha)
    return Shared(counts[..., None] * assigned, doc_topic, words.log_kernel(word_probs))


class Method(NamedTuple):
    """How documents share out their words, in how many steps, and each epoch's step size."""

    share_out: Callable[[Words, Inner], Shared]
    em_steps: int
    cvb0_steps: int
    step_sizes: tuple[float, ...]


EM = Method(_em, 8, 0, (0.4, 0.4, 0.4, 0.2, 0.1, 0.06))
CVB0 = Method(_cvb0, 0, CVB0_STEPS, (0.8, 0.8, 0.8, 0.8, 0.4, 0.1))


def _expected(
    method: Method, word_topic: Tensor, blocks: Documents, keys: Tensor, inner: Inner
) -> tuple[Tensor, Found]:
    """The counts of words by topic if all blocks were like these, and their fit and shares."""
    probs = word_topic / word_topic.sum(axis=0)

    factors = inner.batch_factors
    totals = None if factors is None else batch_totals(factors, probs.T)

    def add(total: Tensor, docs: Documents) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
        with listening(batch_totals=lambda *_: totals):
            words = docs._replace(word_model=inner.word_model, batch_factors=factors).words(probs.T)
        shared = method.share_out(words, inner)
        total = total.at[docs.word_ids].add(shared.by_slot, mode="promise_in_bounds")
        by_topic = words.total(shared.by_slot.sum(axis=1))
        return total, (shared.doc_topic, shared.fit.sum(where=docs.real), by_topic)

    total, results = jax.lax.scan(add, jnp.zeros_like(probs), blocks)
    doc_topic, fit, by_topic = results
    if factors is not None and totals is not None:
        # A count says less about φ where its batches' factors have made the word common.
        tokens = jnp.full_like(totals, 1e-6).at[blocks.batch].add(by_topic)
        exposure = product(factors.T, tokens / tokens.sum(axis=0) / totals)
        total = total.at[: len(exposure)].divide(exposure)
    expected = blocks.scale[0] / len(blocks.scale) * total + inner.pseudo_counts
    return expected, Found(fit.mean(), doc_topic, None)


def _update(word_topic: Tensor, expected: Tensor, rate: Scalar, inner: Inner) -> Tensor:
    return word_topic + rate * inner.free * (expected - word_topic)


def learn_alpha(doc_topic: Matrix, lengths: Vector, alpha: Vector) -> Vector:
    """Minka's fixed point for α, given shares that are (n + α) / (N + Σα).

    A count n below one is the chance of a single token, and has that share of its slope.
    """
    counts = np.maximum(doc_topic * (lengths + alpha.sum())[:, None] - alpha, 0)
    whole, part = np.floor(counts), counts % 1
    for _ in range(ALPHA_STEPS):
        used = (digamma(whole + alpha) - digamma(alpha) + part / (whole + alpha)).sum(axis=0)
        offered = (digamma(lengths + alpha.sum()) - digamma(alpha.sum())).sum()
        alpha = np.maximum(alpha * used / offered, SMALLEST_ALPHA)
    return alpha


class Priors(NamedTuple):
    """The model of the words, and about how many effective tokens a document has under it."""

    alpha: Vector
    pseudo_counts: float | Matrix
    word_model: WordModel
    mean_tokens: float
    batch_factors: Matrix | None


def fit_online(
    method: Method,
    batches: Minibatches,
    topic_word: Matrix,
    free: Mask,
    priors: Priors,
    seed: int,
    deadline: float = np.inf,
    *,
    nearly_fitted: bool = False,
    settle: bool = True,
) -> tuple[Matrix, float]:
    """Fit the `free` topics, and return them with how well they explain the words.

    The documents' shares are left in `batches`: near their MAP, if `settle`. Past the deadline,
    only the first epoch is taken.
    """
    rng = np.random.default_rng(seed)
    tokens = priors.mean_tokens * len(batches.rows)
    n_topics, n_words = topic_word.shape
    word_topic = np.zeros((padded_vocabulary(n_words), n_topics), np.float32)
    word_topic[:n_words] = topic_word.T * max(tokens, 1.0) / n_topics
    pseudo_counts = np.zeros(
        (len(word_topic), n_topics if np.ndim(priors.pseudo_counts) else 1), np.float32
    )
    pseudo_counts[:n_words] = priors.pseudo_counts
    devices = batches.plan.devices.alone
    state, pseudo_counts, factors = devices.replicate(
        (word_topic, pseudo_counts, priors.batch_factors)
    )
    key = (
        method,
        batches.plan,
        word_topic.shape,
        priors.word_model.traced(),
        shapes_of(priors.batch_factors),
    )
    sweep = stored(
        key, lambda: Sweep(Step(partial(_expected, method), _update, Optimisation.HIGH), devices)
    )
    alpha = priors.alpha.astype(np.float32)

    def epoch(size: float, em_steps: int, cvb0_steps: int) -> float:
        nonlocal state
        inner = Inner(free, alpha, pseudo_counts, priors.word_model, factors, em_steps, cvb0_steps)
        state, fits, _ = sweep(state, batches, size, inner, rng, labelled=False)
        return float(fits.sum())

    # The averaging spans the same part of the corpus, however many its batches.
    finer = min(1.0, BATCHES_PER_EPOCH / len(batches))
    sizes = [] if nearly_fitted else list(method.step_sizes[:-N_AVERAGING])
    sizes += [finer * size for size in method.step_sizes[-N_AVERAGING:]]
    fit = -np.inf
    for index, size in enumerate(sizes if free.any() or not settle else []):
        if index == 0 or time.monotonic() < deadline:
            cold = nearly_fitted and not batches.warm  # which must not drag good topics back
            fit = epoch(size, SETTLING_STEPS if cold else method.em_steps, method.cvb0_steps)
    if settle:
        epoch(0.0, SETTLING_STEPS, 0)
    fitted: Matrix = normalise(np.asarray(state, np.float64)[:n_words].T)
    return fitted, fit
