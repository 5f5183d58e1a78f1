"""Online EM for the topics' word term alone: the fast way to a good starting point."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from pczoo.inference.batches import BATCHES_PER_EPOCH, Minibatches
from pczoo.inference.newton import em_step, normalise
from pczoo.inference.tiles import Documents, padded_vocabulary

STEP_SIZES = (0.4, 0.4, 0.4, 0.2, 0.1, 0.06)
"""The weight of a batch in the running word counts, by epoch."""
INNER_STEPS = 8
SETTLING_STEPS = 20


@jax.jit
def _update(
    word_topic: Float[Array, "word topic"],
    docs: Documents,
    rate: Float[Array, " topic"],
    alpha: Any,
    pseudo_count: Any,
    inner_steps: Any,
) -> tuple[Array, Array, Array]:
    """Move the expected counts of words by topic towards those of one batch.

    Also returns the batch's embeddings, and its objective W before the move.
    """
    words = docs.words(normalise(word_topic.T))
    doc_topic = jax.lax.fori_loop(
        0, inner_steps, lambda _, at: em_step(words, alpha, at), docs.start
    )
    ratio = words.counts / words.word_probs(doc_topic)
    slope = (
        jnp.zeros_like(word_topic)
        .at[docs.word_ids]
        .add(ratio[..., None] * doc_topic[docs.owner][:, None], mode="promise_in_bounds")
    )
    expected = docs.scale * slope * normalise(word_topic.T).T + pseudo_count
    fit = words.log_prob(doc_topic) + alpha * jnp.log(doc_topic).sum(-1)
    return word_topic + rate * (expected - word_topic), doc_topic, fit @ docs.real


def online_em(
    batches: Minibatches,
    topic_word: NDArray[np.float64],
    free: NDArray[np.bool_],
    alpha: float,
    pseudo_count: float,
    seed: int,
    *,
    nearly_fitted: bool = False,
) -> tuple[NDArray[np.float64], float]:
    """Fit the `free` topics, and return them with Σ W. Their embeddings are left in `batches`."""
    rng = np.random.default_rng(seed)
    tokens = max(float(batches.counts.sum(axis=1)[batches.rows].sum()), 1.0)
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
    for size, inner_steps in schedule:
        rate = (size * free).astype(np.float32)
        total = 0.0
        for index in rng.permutation(len(batches)):
            word_topic, doc_topic, fit = _update(
                word_topic, batches[index], rate, alpha, pseudo_counts, inner_steps
            )
            batches.remember(index, doc_topic)
            total += float(fit)
    fitted = np.asarray(word_topic, np.float64)[:n_words].T
    return fitted / fitted.sum(axis=1, keepdims=True), total
