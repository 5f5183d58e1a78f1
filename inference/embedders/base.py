"""The protocol of an embedder, which finds the topic shares of a block of documents."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp

from pczoo.inference.documents import Words
from pczoo.inference.shapes import PerDoc, Scalar, Shares, Tensor

Term = Callable[[Tensor], Tensor]
"""A smooth, concave function from the shares, (documents, topics), to a value for each document."""


class Embedding(NamedTuple):
    """Topic shares, (documents, topics), and whether each document's met the tolerance."""

    doc_topic: Tensor
    converged: Tensor


@runtime_checkable
class Embedder(Protocol):
    """What finds π. It is a JAX function, or a tree of arrays that can be called as one."""

    def __call__(self, words: Words, alpha: Scalar, term: Term | None = None) -> Embedding:
        """The shares of each document, under a Dirichlet prior and with `term` in view.

        α is a number, or has the shape (topics,) or (documents, topics).
        """


def gain_of(words: Words, alpha: Scalar, word_probs: Tensor, start: Shares, end: Shares) -> PerDoc:
    """W(end) − W(start), added up from small changes. A difference of totals would be rounding."""
    of_words = words.model.gain(words.counts, word_probs, words.mix(end - start))
    total = words.total(jnp.where(words.counts > 0, of_words, 0.0).sum(-1))
    return total + (alpha * jnp.log(end / start)).sum(-1)


def rounding(words: Words, label_term: PerDoc) -> PerDoc:
    """A loss that is smaller than this may be no more than rounding."""
    return 4 * jnp.finfo(words.probs.dtype).eps * (1 + words.lengths() + abs(label_term))
