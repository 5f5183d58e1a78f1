"""The solver of Hughes et al. (2017, Equation 6): unrolled exponentiated gradient."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from pczoo.inference.documents import Words
from pczoo.inference.embedders.base import Embedding, Term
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

        def objective(doc_topic: Shares) -> tuple[Tensor, Tensor]:
            value = words.log_kernel(words.word_probs(doc_topic))
            value += (alpha * jnp.log(doc_topic)).sum(-1)
            value += 0.0 if term is None else term(doc_topic)
            return value.sum(), value

        evaluate = jax.grad(objective, has_aux=True)

        def step(state: tuple[Tensor, ...], _: None) -> tuple[tuple[Tensor, ...], None]:
            doc_topic, slope, value, step_size = state
            exponent = step_size[:, None] * (slope - (doc_topic * slope).sum(-1, keepdims=True))
            moved = jax.nn.softmax(jnp.log(doc_topic) + exponent.clip(-MAX_EXPONENT, MAX_EXPONENT))
            new_slope, new_value = evaluate(moved)
            rises = new_value >= value - 8 * jnp.finfo(value.dtype).eps * abs(value)
            return (
                jnp.where(rises[:, None], moved, doc_topic),
                jnp.where(rises[:, None], new_slope, slope),
                jnp.where(rises, new_value, value),
                jnp.where(rises, step_size, step_size / 2),
            ), None

        uniform = jnp.full_like(words.start, 1 / words.start.shape[1])
        state = (uniform, *evaluate(uniform), jnp.full_like(uniform[:, 0], self.step_size))
        (doc_topic, slope, _, _), _ = jax.lax.scan(step, state, length=self.n_steps)
        mean_slope = (doc_topic * slope).sum(-1, keepdims=True)
        imbalance = (doc_topic * abs(slope - mean_slope)).sum(-1) / (1 + words.lengths())
        return Embedding(doc_topic, imbalance < 1e-4)
