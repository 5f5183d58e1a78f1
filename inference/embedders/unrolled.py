"""The solver of Hughes et al. (2017, Equation 6): unrolled exponentiated gradient."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from pczoo.inference.documents import Words
from pczoo.inference.embedders.base import Embedding, Term, gain_of, rounding
from pczoo.inference.shapes import Scalar, Shares, Tensor

MAX_EXPONENT = 10.0


@jax.tree_util.register_static
@dataclass(frozen=True)
class Unrolled:
    """`n_steps` of π ← π exp(ν ∇), normalised, from the uniform distribution.

    The paper's fixed step overflows on long documents. Here a document whose objective would fall
    stays where it is and halves its own ν. Short documents are still far from their MAP after the
    paper's 100 steps, and are reported as not converged.
    """

    n_steps: int = 100
    step_size: float = 0.005

    def __call__(self, words: Words, alpha: Scalar, term: Term | None = None) -> Embedding:
        """Embed a batch."""

        label_term = term or (lambda doc_topic: jnp.zeros(len(doc_topic)))

        @jax.grad
        def gradient(doc_topic: Shares) -> Tensor:
            value = words.log_kernel(words.word_probs(doc_topic)) + label_term(doc_topic)
            return value.sum() + (alpha * jnp.log(doc_topic)).sum()

        def step(state: tuple[Tensor, ...], _: None) -> tuple[tuple[Tensor, ...], None]:
            doc_topic, step_size = state
            slope = gradient(doc_topic)
            exponent = step_size[:, None] * (slope - (doc_topic * slope).sum(-1, keepdims=True))
            moved = jax.nn.softmax(jnp.log(doc_topic) + exponent.clip(-MAX_EXPONENT, MAX_EXPONENT))
            before = label_term(doc_topic)
            gain = gain_of(words, alpha, words.word_probs(doc_topic), doc_topic, moved)
            rises = gain + label_term(moved) - before >= -rounding(words, before)
            doc_topic = jnp.where(rises[:, None], moved, doc_topic)
            return (doc_topic, jnp.where(rises, step_size, step_size / 2)), None

        uniform = jnp.full_like(words.start, 1 / words.start.shape[1])
        state = uniform, jnp.full_like(uniform[:, 0], self.step_size)
        (doc_topic, _), _ = jax.lax.scan(step, state, length=self.n_steps)
        slope = gradient(doc_topic)
        mean_slope = (doc_topic * slope).sum(-1, keepdims=True)
        imbalance = (doc_topic * abs(slope - mean_slope)).sum(-1) / (1 + words.lengths())
        return Embedding(doc_topic, imbalance < 1e-4)
