"""The protocol of a word model, log p(x | p) with p = πφ, and the default one."""

from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pczoo.inference.shapes import Tensor
from pczoo.inference.tracing import Traced


class WordModel(ABC):
    """How a document's counts depend on its word probabilities.

        log p(word sequence | p) = Σ_w word_terms(x[w], p[w]) + length_term(N) + a constant

    A new one implements `word_terms`, which must be concave in p and zero where x is zero, and
    `distribution`. The slope and curvature then follow by differentiation. Its attributes must be
    numbers or arrays: they are traced, so changing them compiles nothing.
    """

    def __init_subclass__(cls) -> None:
        def rebuild(names: tuple[str, ...], values: Any) -> "WordModel":
            model = object.__new__(cls)
            vars(model).update(zip(names, values, strict=True))
            return model

        jax.tree_util.register_pytree_node(
            cls, lambda model: (tuple(vars(model).values()), tuple(vars(model))), rebuild
        )

    @abstractmethod
    def word_terms(self, counts: Tensor, probs: Tensor) -> Tensor:
        """Each word's term."""

    @abstractmethod
    def distribution(self, probs: Tensor, lengths: Tensor) -> dist.Distribution:
        """The distribution of the counts, for sampling."""

    def length_term(self, lengths: Tensor) -> Tensor:
        """The term of a document's length."""
        return jnp.zeros_like(lengths)

    def count_constant(self, counts: Tensor) -> Tensor:
        """c, where the constant is Σ_w c(x[w]) − c(N). Training leaves it out, for precision."""
        return jnp.zeros_like(counts)

    def slope(self, counts: Tensor, probs: Tensor) -> Tensor:
        """The derivative of each word's term in p. Times p, it is the word's effective count."""
        return jax.grad(lambda at: self.word_terms(counts, at).sum())(probs)

    def curvature(self, counts: Tensor, probs: Tensor) -> Tensor:
        """Minus the second derivative."""
        return -jax.grad(lambda at: self.slope(counts, at).sum())(probs)

    def gain(self, counts: Tensor, probs: Tensor, change: Tensor) -> Tensor:
        """How much each word's term rises when p moves by `change`."""
        return self.word_terms(counts, probs + change) - self.word_terms(counts, probs)

    def traced(self) -> Traced:
        """What the model computes, by which programs that use it are stored."""
        return Traced.of(type(self).word_terms, self, *np.ones((2, 2), np.float32))


class Multinomial(WordModel):
    """Every token is an independent draw:  x ~ Multinomial(N, πφ)."""

    def word_terms(self, counts: Tensor, probs: Tensor) -> Tensor:
        return counts * jnp.log(probs)

    def distribution(self, probs: Tensor, lengths: Tensor) -> dist.Distribution:
        # Thousands of float32 probabilities miss NumPyro's simplex check by rounding alone.
        return dist.MultinomialProbs(probs, lengths, validate_args=False)

    def slope(self, counts: Tensor, probs: Tensor) -> Tensor:
        return counts / probs

    def curvature(self, counts: Tensor, probs: Tensor) -> Tensor:
        return counts / probs / probs

    def gain(self, counts: Tensor, probs: Tensor, change: Tensor) -> Tensor:
        return counts * jnp.log1p(change / probs)


MULTINOMIAL = Multinomial()
