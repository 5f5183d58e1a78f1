"""Each word's view of its document, with one token of that word taken out."""

import jax.numpy as jnp
from jaxtyping import Float

from pczoo.inference.documents import Words
from pczoo.inference.shapes import PerSlot, Scalar, Shares, Tensor, row_sums

ByTopic = Float[Tensor, "tile slot topic"]


def assign(words: Words, doc_topic: Shares) -> tuple[ByTopic, PerSlot]:
    """r[w, k] ∝ π[k] φ[k, w], and the counts to share out by it.

    Those are the effective counts of the word model, which for the multinomial are x itself.
    """
    word_probs = words.word_probs(doc_topic)
    assigned = doc_topic[words.owner][:, None] * words.probs * (1 / word_probs)[..., None]
    return assigned, word_probs * words.model.slope(words.counts, word_probs)


def without_one(
    words: Words, assigned: ByTopic, counts: PerSlot, topic_counts: Shares, alpha: Scalar
) -> ByTopic:
    """π⁻[w] ∝ n − min(x[w], 1) r[w] + α, where n is the document's `topic_counts`."""
    pseudo_counts, own = topic_counts + alpha, jnp.minimum(counts, 1)
    # Summing before the look-up, and multiplying, is far quicker in XLA than the reverse.
    scale = 1 / (row_sums(pseudo_counts)[words.owner] - own)
    return (pseudo_counts[words.owner, None] - own[..., None] * assigned) * scale[..., None]
