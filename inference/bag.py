"""One document on its own, for the work that is done a document at a time."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Matrix
from pczoo.inference.documents import Words
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.shapes import PerTopic, Tensor, normalise
from pczoo.inference.word_model import MULTINOMIAL, Multinomial, WordModel


class Bag(NamedTuple):
    """A bag of words under fixed topics. Padding has probability one and count zero.

    Attributes
    ----------
    probs : (entries, topics)
        φ[:, w] of each distinct word or, for estimators that walk tokens, of each token.
    counts : (entries,)
    """

    probs: Tensor
    counts: Tensor
    model: WordModel = MULTINOMIAL

    def log_prob(self, doc_topic: Tensor) -> Tensor:
        """log p(x | π, φ), for shares along the last axis."""
        model, length = self.model, self.counts.sum()
        terms = model.word_terms(self.counts, doc_topic @ self.probs.T).sum(-1)
        constant = model.count_constant(self.counts).sum() - model.count_constant(length)
        return terms + model.length_term(length) + constant

    def responsibilities(self, weights: Tensor) -> Tensor:
        """p(topic | word) for each entry, under these weights on the topics."""
        return normalise(self.probs * weights)

    def effective_counts(self, doc_topic: PerTopic) -> Tensor:
        """The counts that would give a multinomial the same slope here."""
        word_probs = self.probs @ doc_topic
        return word_probs * self.model.slope(self.counts, word_probs)

    def mass(self, mode: PerTopic, alpha: PerTopic) -> Tensor:
        """N + Σα, in effective tokens."""
        return self.effective_counts(mode).sum() + alpha.sum()

    def mode(self, alpha: PerTopic) -> PerTopic:
        """The MAP of π in the softmax basis."""
        probs = self.probs
        if isinstance(self.model, Multinomial):  # scaling a word leaves its MAP as it is
            probs = probs / probs.max(-1, keepdims=True)
        start = jnp.full((1, len(alpha)), 1 / len(alpha))
        words = Words(probs[None], self.counts[None], jnp.zeros(1, int), start, self.model)
        return Newton(tolerance=1e-7)(words, alpha).doc_topic[0]

    def curvature(self, mode: PerTopic, alpha: PerTopic) -> Tensor:
        """M: the negative Hessian at a mode, in log π.

        Scaling all the shares alike changes nothing, so that direction is given the curvature
        `mass`. For the multinomial, M = AᵀA + diag(α), with A the responsibilities times √x.
        """
        word_probs = self.probs @ mode
        weights = self.model.curvature(self.counts, word_probs) * word_probs**2
        excess, centring = self.responsibilities(mode) - mode, jnp.eye(len(mode)) - mode
        within = (excess.T * weights) @ excess + (centring.T * alpha) @ centring
        return within + self.mass(mode, alpha) * jnp.outer(mode, mode)


class Mixture(NamedTuple):
    """Some documents, each with its own model:  π ~ Dirichlet(α),  x ~ word_model at πφ.

    Attributes
    ----------
    counts : (documents, columns)
        A column is a word or, where documents differ in their topics, one document's word.
    word_topic : (columns, topics)
    alpha : (documents, topics)
    """

    counts: csr_array
    word_topic: Matrix
    alpha: Matrix
    word_model: WordModel

    def take(self, rows: Indices) -> "Mixture":
        """Some of the documents."""
        return self._replace(counts=self.counts[rows], alpha=self.alpha[rows])


def stacked_bags(counts: csr_array, word_topic: Matrix, n_bags: int, length: int) -> Bag:
    """The rows' bags, of `length` entries, along a first axis. Spare ones hold a harmless token."""
    sizes = np.diff(counts.indptr)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    slots = owners, np.arange(len(owners)) - counts.indptr[owners]
    bags = Bag(np.ones((n_bags, length, word_topic.shape[1])), np.zeros((n_bags, length)))
    bags.probs[slots], bags.counts[slots] = word_topic[counts.indices], counts.data
    bags.counts[len(sizes) :, 0] = 1
    return bags
