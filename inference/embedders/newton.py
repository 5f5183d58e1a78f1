"""The default solver for the MAP embedding: Newton steps, with implicit gradients.

It maximises  log p(x | π) + α Σ log π + g(π)  over the simplex, for every document of a batch at
once. The optional term g is smooth and concave. Steps are taken in u = δπ / π, where the curvature
is well scaled however close π lies to an edge, and are solved by conjugate gradients, so that the
cost is linear in the number of topics. A document stops moving when it has converged, whatever
the others do.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float

from pczoo.inference.documents import Words
from pczoo.inference.embedders.base import Embedding, Term, gain_of, rounding
from pczoo.inference.shapes import Scalar, Shares, Tensor, normalise, row_sums

MAX_SHRINK = 0.2  # one step keeps at least this part of a share
MAX_CUTS = 10
ARMIJO = 0.25  # an exact step on a quadratic gains half of the promise
CG_TOLERANCE = 0.01  # or the root of the solver's own tolerance, if that is smaller


class Curvature(NamedTuple):
    """The quadratic model of the objective around π, in u = δπ / π."""

    gradient: Shares
    times: Callable[[Shares], Shares]
    diagonal: Shares
    word_probs: Tensor


def _dot(left: Shares, right: Shares) -> Float[Tensor, "doc 1"]:
    return row_sums(left * right)


def em_step(words: Words, alpha: Scalar, doc_topic: Shares) -> Shares:
    """One EM step towards the predict-mode MAP. It never lowers the objective."""
    slope = words.model.slope(words.counts, words.word_probs(doc_topic))
    return normalise(doc_topic * words.unmix(slope) + alpha)


def curvature(words: Words, alpha: Scalar, term: Term | None, doc_topic: Shares) -> Curvature:
    """Expand the objective around `doc_topic`, with a matrix that is positive definite."""
    word_probs = words.word_probs(doc_topic)
    pull = words.unmix(words.model.slope(words.counts, word_probs))
    mass = row_sums(doc_topic * pull + alpha)  # N + Σα, for the multinomial
    slope = pull - mass
    if term is not None:
        term_slope, term_bend = jax.linearize(jax.grad(lambda at: term(at).sum()), doc_topic)
        slope += term_slope - _dot(doc_topic, term_slope)
    ridge = jnp.maximum(-doc_topic * slope, alpha)
    weight = words.model.curvature(words.counts, word_probs)

    def times(u: Shares) -> Shares:
        # Scaling all the shares alike changes nothing, so that part of u gets a bend of its own.
        alike = _dot(doc_topic, u)
        change = doc_topic * (u - alike)
        bend = words.unmix(weight * words.mix(change))
        bend = bend if term is None else bend - term_bend(change)
        within = doc_topic * bend + ridge * (u - alike)
        return within + doc_topic * (mass * alike - row_sums(within))

    diagonal = doc_topic**2 * words._replace(probs=words.probs**2).unmix(weight) + ridge
    return Curvature(doc_topic * slope + alpha, times, diagonal, word_probs)


def _conjugate_gradients(local: Curvature, target: Shares, solver: "Newton") -> Shares:
    """Solve ``local.times(u) = target`` for each document, with a diagonal preconditioner."""
    size = jnp.maximum(abs(target).max(-1, keepdims=True), 1e-30)  # squares must not underflow
    target = target / size
    direction = target / local.diagonal
    initial = _dot(target, direction)
    goal = jnp.minimum(CG_TOLERANCE**2, solver.tolerance) * initial

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        count, u, residual, direction, error = state
        active = error > goal
        product = local.times(direction)
        bend = _dot(direction, product)
        length = jnp.where(active & (bend > 0), error / bend, 0.0)
        residual -= length * product
        new_error = _dot(residual, residual / local.diagonal)
        turned = residual / local.diagonal + jnp.where(active, new_error / error, 0.0) * direction
        return count + 1, u + length * direction, residual, turned, new_error

    state = (0, jnp.zeros_like(target), target, direction, initial)
    state = lax.while_loop(lambda s: (s[0] < solver.cg_steps) & (s[4] > goal).any(), step, state)
    return state[1] * size


def _move(doc_topic: Shares, u: Shares) -> Shares:
    return normalise(doc_topic * jnp.maximum(1 + u, MAX_SHRINK))


def _backtrack(
    words: Words, alpha: Scalar, term: Term, doc_topic: Shares, local: Curvature, u: Shares
) -> Shares:
    """Cut each document's step until it gains a fair part of what the gradient promised."""
    before = term(doc_topic)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        count, u, _ = state
        moved = _move(doc_topic, u)
        gain = gain_of(words, alpha, local.word_probs, doc_topic, moved) + term(moved) - before
        promised = _dot(local.gradient, moved / doc_topic - 1)[:, 0]
        rises = gain > ARMIJO * jnp.maximum(promised, 0) - rounding(words, before)
        return count + 1, jnp.where(rises[:, None], u, u / 3), rises.all()

    return lax.while_loop(lambda s: (s[0] < MAX_CUTS) & ~s[2], step, (0, u, False))[1]


@jax.custom_jvp
def derivative_only(value: Tensor) -> Tensor:
    """Zero, with the derivative of `value`. The compiler then drops the work behind `value`."""
    return jnp.zeros_like(value)


derivative_only.defjvp(lambda values, tangents: (jnp.zeros_like(values[0]), tangents[0]))


class Newton(NamedTuple):
    """EM steps, then Newton steps until π moves less than `tolerance` in L1 distance.

    The gradient of the result is that of the exact maximiser, by the implicit function theorem:
    one more linear solve, with nothing unrolled. Only first derivatives are supplied.
    The settings are traced, so changing them compiles nothing.
    """

    em_steps: Scalar = 8
    max_steps: Scalar = 500
    cg_steps: Scalar = 40
    tolerance: Scalar = 2e-4

    def __call__(self, words: Words, alpha: Scalar, term: Term | None = None) -> Embedding:
        """Embed a batch, from ``words.start``."""
        frozen, frozen_alpha = lax.stop_gradient((words, alpha))
        frozen_term = None if term is None else _freeze(term, words.start)
        doc_topic, converged = self._maximise(frozen, frozen_alpha, frozen_term)

        local = curvature(frozen, frozen_alpha, frozen_term, doc_topic)
        u = lax.custom_linear_solve(
            local.times,
            curvature(words, alpha, term, doc_topic).gradient,
            lambda _, target: _conjugate_gradients(local, target, self),
            symmetric=True,
        )
        return Embedding(normalise(doc_topic * (1 + derivative_only(u))), converged)

    def _maximise(self, words: Words, alpha: Scalar, term: Term | None) -> Embedding:
        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            count, doc_topic, converged = state
            local = curvature(words, alpha, term, doc_topic)
            gradient = jnp.where(converged[:, None], 0.0, local.gradient)
            u = _conjugate_gradients(local, gradient, self)
            # A tiny share that is still growing fast moves little, but has not converged.
            distance = jnp.maximum(_dot(doc_topic, abs(u))[:, 0], 1e-3 * u.max(-1))
            if term is not None:
                u = _backtrack(words, alpha, term, doc_topic, local, u)
            moved = jnp.where(converged[:, None], doc_topic, _move(doc_topic, u))
            return count + 1, moved, distance < self.tolerance

        start = lax.fori_loop(
            0, self.em_steps, lambda _, at: em_step(words, alpha, at), words.start
        )
        state = (0, start, jnp.zeros(len(start), bool))
        state = lax.while_loop(lambda s: (s[0] < self.max_steps) & ~s[2].all(), step, state)
        return Embedding(*state[1:])


def _freeze(term: Term, example: Shares) -> Term:
    """`term`, with no gradient to the parameters that it closes over."""
    explicit, parameters = jax.closure_convert(term, jnp.asarray(example))
    parameters = lax.stop_gradient(parameters)
    return lambda doc_topic: explicit(doc_topic, *parameters)
