"""The protocol of an embedder, and two small ones that let pczoo question a program."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp

from pczoo.inference.documents import Words
from pczoo.inference.shapes import Scalar, Tensor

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
        """The shares of each document, under a Dirichlet prior and with `term` in view."""


class Given(NamedTuple):
    """An embedder whose answer is known already."""

    doc_topic: Tensor

    def __call__(self, words: Words, alpha: Scalar, term: Term | None = None) -> Embedding:
        return Embedding(self.doc_topic, jnp.ones(len(self.doc_topic), bool))


class Call(NamedTuple):
    """What an embedder was asked, and what it answered."""

    words: Words
    alpha: Scalar
    term: Term | None
    answer: Embedding


@dataclass
class Watched:
    """An embedder that notes its calls, while a program is being traced."""

    embedder: Embedder
    calls: list[Call] = field(default_factory=list)

    def __call__(self, words: Words, alpha: Scalar, term: Term | None = None) -> Embedding:
        answer = self.embedder(words, alpha, term)
        self.calls.append(Call(words, alpha, term, answer))
        return answer
