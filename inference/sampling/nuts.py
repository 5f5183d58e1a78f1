"""NumPyro's NUTS, in a document's `Frame`.

NumPyro's own stick-breaking transform saturates on the tiny shares that a sparse prior allows.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numpyro.infer import NUTS

from pczoo.inference.sampling.frame import Frame
from pczoo.inference.shapes import Params, Scalar, Tensor

START_SPREAD = 0.5


def nuts(
    frame: Frame,
    label_term: Callable[[Tensor], Tensor] | None,
    seed: Scalar,
    acceptance: Scalar,
    n_chains: int,
    n_warmup: int,
    n_draws: int,
) -> Params:
    """The draws of ``doc_topic`` and the sampler's statistics, each by chain and draw."""

    def potential(noise: Tensor) -> Tensor:
        shares, log_ratio = frame.place(noise)
        return noise @ noise / 2 - log_ratio - (0.0 if label_term is None else label_term(shares))

    def chain(key: Tensor) -> Params:
        kernel = NUTS(
            potential_fn=potential,
            target_accept_prob=acceptance,
            adapt_mass_matrix=label_term is not None,  # without a label, the frame has done that
        )
        start_key, key = jax.random.split(key)
        start = START_SPREAD * jax.random.normal(start_key, frame.mode.shape, frame.mode.dtype)

        def step(state: Any, _: None) -> tuple[Any, Params]:
            state = kernel.sample(state, (), {})
            return state, {
                "doc_topic": state.z,
                "diverging": state.diverging,
                "energy": state.energy,
                "lp": -state.potential_energy,
                "acceptance_rate": state.accept_prob,
                "n_steps": state.num_steps,
                "step_size": jnp.asarray(state.adapt_state.step_size),
            }

        _, trace = jax.lax.scan(step, kernel.init(key, n_warmup, start), length=n_warmup + n_draws)
        kept = {name: values[n_warmup:] for name, values in trace.items()}
        return kept | {"doc_topic": frame.place(kept["doc_topic"])[0]}

    return dict(jax.lax.map(chain, jax.random.split(jax.random.key(seed), n_chains)))
