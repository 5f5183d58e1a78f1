"""Online EM for the topics' word term alone: the fast way to a good starting point."""

import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from pczoo.inference.batches import BATCHES_PER_EPOCH, Minibatches
from pczoo.inference.newton import em_step
from pczoo.inference.sharding import Devices
from pczoo.inference.sweeps import Sweep
from pczoo.inference.tiles import Documents, padded_vocabulary

STEP_SIZES = (0.4, 0.4, 0.4, 0.2, 0.1, 0.06)
"""The weight of a batch in the running word counts, by epoch."""
INNER_STEPS = 8
SETTLING_STEPS = 20


class Settings(NamedTuple):
    """What stays the same through an epoch."""

    free: Any
    alpha: Any
    pseudo_counts: Any
    inner_steps: Any


def _update(
    word_topic: Float[Array, "word topic"], blocks: Documents, rate: Any, settings: Settings
) -> tuple[Array, tuple[Array, Array]]:
    """Move the expected counts of words by topic towards those of one batch.

    Also returns the batch's embeddings, and its objective W before the move.
    """
    free, alpha, pseudo_counts, inner_steps = settings
    probs = word_topic / word_topic.sum(axis=0)

    def add(slope: Array, docs: Documents) -> tuple[Array, Any]:
        words = docs.words(probs.T)
        doc_topic = jax.lax.fori_loop(
            0, inner_steps, lambda _, at: em_step(words, alpha, at), docs.start
        )
        ratio = words.counts / words.word_probs(doc_topic)
        terms = ratio[..., None] * doc_topic[docs.owner][:, None]
        fit = words.log_prob(doc_topic) + alpha * jnp.log(doc_topic).sum(-1)
        slope = slope.at[docs.word_ids].add(terms, mode="promise_in_bounds")
        return slope, (doc_topic, fit.sum(where=docs.real))

    slope, results = jax.lax.scan(add, jnp.zeros_like(probs), blocks)
    doc_topic, fit = results
    expected = blocks.scale[0] / len(blocks.scale) * slope * probs + pseudo_counts
    return word_topic + rate * free * (expected - word_topic), (doc_topic, fit.sum())


_sweep = Sweep(_update, Devices())


def online_em(
    batches: Minibatches,
    topic_word: NDArray[np.float64],
    free: NDArray[np.bool_],
    alpha: float,
    pseudo_count: float,
    seed: int,
    deadline: float = np.inf,
    *,
    nearly_fitted: bool = False,
) -> tuple[NDArray[np.float64], float]:
    """Fit the `free` topics, and return them with Σ W. Their embeddings are left in `batches`.

    Past the deadline, it takes only the first epoch and the last, which settles the embeddings.
    """
    rng = np.random.default_rng(seed)
    tokens = max(float(batches.counts[batches.rows].sum(dtype=np.float64)), 1.0)
    n_topics, n_words = topic_word.shape
    word_topic = np.zeros((padded_vocabulary(n_words), n_topics), np.float32)
    word_topic[:n_words] = topic_word.T * tokens / n_topics
    pseudo_counts = np.zeros((len(word_topic), 1), np.float32)
    pseudo_counts[:n_words] = pseudo_count
    sizes: tuple[float, ...] = STEP_SIZES[-2:] if nearly_fitted else STEP_SIZES
    # The last steps are for averaging, over the same part of the corpus however many its batches.
    finer = min(1.0, BATCHES_PER_EPOCH / len(batches))
    sizes = (*sizes[:-2], *(finer * size for size in sizes[-2:]))
    schedule = [(size, INNER_STEPS) for size in sizes if free.any()] + [(0.0, SETTLING_STEPS)]
    if nearly_fitted:  # the embeddings start cold, and must not drag good topics back
        schedule[0] = (schedule[0][0], SETTLING_STEPS)
    state = jax.device_put(word_topic)
    for epoch, (size, inner_steps) in enumerate(schedule):
        if epoch and size and time.monotonic() > deadline:
            continue
        order, rates = rng.permutation(len(batches)), np.full(len(batches), size)
        settings = Settings(free, np.float32(alpha), pseudo_counts, inner_steps)
        state, results = _sweep(state, batches, order, rates, settings)
        for index, (doc_topic, _) in results.items():
            batches.remember(index, doc_topic)
    total = sum(float(fit) for _, fit in results.values())
    fitted = np.asarray(state, np.float64)[:n_words].T
    return fitted / fitted.sum(axis=1, keepdims=True), total
