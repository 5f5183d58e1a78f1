"""What an objective is given: a block of documents, and their words under some topics."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro

from pczoo.inference.declarations import declare
from pczoo.inference.shapes import PerDoc, PerSlot, Shares, Tensor, Topics, full_precision, product
from pczoo.inference.word_model import MULTINOMIAL, WordModel

PLATE = "documents"


class Words(NamedTuple):
    """The word likelihood of a block under fixed topics, as a function of the topic shares.

    Attributes
    ----------
    probs : (tiles, width, topics)
        φ[k, w] of the word in each slot.
    counts, owner, start, model
        As in `Documents`.
    """

    probs: Tensor
    counts: Tensor
    owner: Tensor
    start: Tensor
    model: WordModel = MULTINOMIAL

    def total(self, per_tile: Tensor) -> Tensor:
        """Add up each document's tiles."""
        return jax.ops.segment_sum(per_tile, self.owner, len(self.start), indices_are_sorted=True)

    def mix(self, weights: Shares) -> PerSlot:
        """Σ_k weights[d, k] φ[k, w] for each word w of each document d."""
        by_tile = weights[self.owner]
        return jnp.einsum("tsk,tk->ts", self.probs, by_tile, precision=full_precision())

    def unmix(self, weights: PerSlot) -> Shares:
        """Σ_w weights[d, w] φ[k, w]: the transpose of `mix`."""
        return self.total(jnp.einsum("tsk,ts->tk", self.probs, weights, precision=full_precision()))

    def padded(self, probs: PerSlot) -> PerSlot:
        """`probs`, with 1 in the padding, so that logs, ratios and their gradients stay finite."""
        return jnp.where(self.counts > 0, probs, 1.0)

    def word_probs(self, doc_topic: Shares) -> PerSlot:
        """p(word | π)."""
        return self.padded(self.mix(doc_topic))

    def lengths(self) -> PerDoc:
        """The number of tokens in each document."""
        return self.total(self.counts.sum(-1))

    def log_kernel(self, word_probs: PerSlot) -> PerDoc:
        """log p(word sequence) at these probabilities, less a constant of the counts alone."""
        terms = self.model.word_terms(self.counts, word_probs)
        return self.total(terms.sum(-1)) + self.model.length_term(self.lengths())

    def log_prob(self, doc_topic: Shares) -> PerDoc:
        """log p(word sequence | π, φ) of each document, with no multinomial coefficient."""
        of_words = self.total(self.model.count_constant(self.counts).sum(-1))
        constant = of_words - self.model.count_constant(self.lengths())
        return self.log_kernel(self.word_probs(doc_topic)) + constant


class Documents(NamedTuple):
    """A block of documents, whose distinct words are cut into tiles of equal width.

    Attributes
    ----------
    word_ids, counts : (tiles, width)
        Padding has a count of zero.
    owner : (tiles,)
        The document slot of each tile, in ascending order.
    real : (documents,)
        False for slots that are padding.
    labels : (documents, columns)
        As the head encodes them, with NaN where blank.
    covariates : (documents, covariates)
        Coded as numbers, and centred. There may be none.
    batch : (documents,)
        Each one's row of `batch_factors`. Row 0 is for no batch, and holds ones.
    start : (documents, topics)
        Where the embedder starts.
    scale : float
        The number of such blocks that the corpus was cut into. A minibatch stacks one or more.
    word_model
        How counts depend on word probabilities.
    batch_factors : (batches, words), optional
        B, by which batch g has the topics  φ[k, w] B[g, w] / Z[g, k].
    """

    word_ids: Tensor
    counts: Tensor
    owner: Tensor
    real: Tensor
    labels: Tensor
    covariates: Tensor
    batch: Tensor
    start: Tensor
    scale: Tensor
    word_model: WordModel = MULTINOMIAL
    batch_factors: Tensor | None = None

    @contextmanager
    def plate(self) -> Iterator[None]:
        """The plate of documents: it masks the padding, and scales the batch up to the corpus."""
        with (
            numpyro.plate(PLATE, len(self.real)),
            numpyro.handlers.scale(scale=self.scale),
            numpyro.handlers.mask(mask=self.real),
        ):
            yield

    def words(self, topic_word: Topics) -> Words:
        """Look up these documents' words in the topics."""
        words: Words = declare("words", self._look_up, topic_word)
        return words

    def _look_up(self, topic_word: Topics) -> Words:
        probs = jnp.asarray(topic_word).T.at[self.word_ids].get(mode="promise_in_bounds")
        if self.batch_factors is not None:
            totals = declare("batch_totals", batch_totals, self.batch_factors, topic_word)
            batch = jnp.asarray(self.batch)[self.owner]
            factors = jnp.asarray(self.batch_factors)[batch[:, None], self.word_ids]
            probs *= factors[..., None] * (1 / jnp.asarray(totals))[batch, None]
        return Words(probs, self.counts, self.owner, self.start, self.word_model)


def batch_totals(batch_factors: Tensor, topic_word: Tensor) -> Tensor:
    """Z[g, k] = Σ_w φ[k, w] B[g, w], which makes each batch's topics sum to one."""
    return product(batch_factors, topic_word.T[: batch_factors.shape[1]])
