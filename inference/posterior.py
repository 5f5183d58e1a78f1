"""Draws from one document's posterior over π: Laplace's approximation, and NUTS.

Both work in log π, where the posterior has an interior mode and no edges.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from numpyro.infer import NUTS

from pczoo.inference.embedding import LabelTerm
from pczoo.inference.heldout.document import Document, Vector
from pczoo.inference.threads import TRACING

TARGET_ACCEPTANCE = 0.9


@jax.jit
def laplace_root(
    document: Document, alpha: Vector, mode: Vector, term: LabelTerm | None, labels: Array
) -> Float[Array, "topic topic"]:
    """R, such that softmax(log π̂ + R z) is Laplace's approximation for standard normal z."""
    precision = document.curvature(mode, alpha)
    if term is not None:
        jacobian = jnp.diag(mode) - jnp.outer(mode, mode)
        bend = jax.hessian(lambda shares: term(shares[None], labels[None])[0])(mode)
        precision -= jacobian @ bend @ jacobian
    return jnp.linalg.inv(jnp.linalg.cholesky(precision)).T


@partial(jax.jit, static_argnames=("log_density", "n_chains", "n_warmup", "n_draws"))
def nuts(
    log_density: Callable[[Vector, Any], Array],
    arguments: Any,
    mode: Vector,
    root: Array,
    seed: Array,
    *,
    n_chains: int,
    n_warmup: int,
    n_draws: int,
) -> tuple[Float[Array, "chain draw topic"], Bool[Array, "chain draw"]]:
    """Draws from a density on the simplex, and which of them diverged.

    The sampler moves in Laplace's whitened coordinates. NumPyro's own stick-breaking transform
    saturates on the tiny shares that a sparse prior allows.
    """
    free = jnp.linalg.solve(root, jnp.ones_like(mode))  # the direction that softmax ignores
    free /= jnp.linalg.norm(free)

    def log_shares(z: Vector) -> Vector:
        return jax.nn.log_softmax(jnp.log(mode) + root @ z)

    def potential(z: Vector) -> Array:
        with TRACING:
            density = log_density(jnp.exp(log_shares(z)), arguments)
        return (free @ z) ** 2 / 2 - density - log_shares(z).sum()

    def chain(key: Array) -> tuple[Array, Array]:
        kernel = NUTS(potential_fn=potential, target_accept_prob=TARGET_ACCEPTANCE)
        start_key, key = jax.random.split(key)
        start = 0.5 * jax.random.normal(start_key, mode.shape)

        def step(state: Any, _: None) -> tuple[Any, tuple[Array, Array]]:
            state = kernel.sample(state, (), {})
            return state, (jnp.exp(log_shares(state.z)), state.diverging)

        state = kernel.init(key, n_warmup, start)
        _, (draws, diverging) = jax.lax.scan(step, state, length=n_warmup + n_draws)
        return draws[n_warmup:], diverging[n_warmup:]

    return jax.lax.map(chain, jax.random.split(jax.random.key(seed), n_chains))
