"""Take a step for each minibatch, several to a compiled call.

XLA allocates its scratch memory anew in every call. With a large vocabulary, merely touching that
memory takes a third of a step.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from pczoo.inference.documents import Documents
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import Optimisation, compiler_options, shapes_of
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.threads import stop_if_cancelled
from pczoo.inference.runtime.tiles import stack

STEPS_PER_CALL = 8

Step = Callable[[Any, Documents, Any, Any], tuple[Any, Any]]
"""(state, batch, rate, settings) ↦ (state, result)."""


class Sweep:
    """A compiled step, and the loop that feeds it. A call uses up the state that it is given."""

    def __init__(self, step: Step, devices: Devices) -> None:
        self.step, self.devices, self._programs = step, devices, Memo()

    def _compile(self, *arguments: Any) -> Callable[..., Any]:
        """Only the machine code is kept. A trace would hold stale copies of the user's arrays."""
        step = jax.jit(partial(self.step))  # traced once, for its shapes and for the loop

        def steps(state: Any, group: Documents, rates: Any, settings: Any, count: Any) -> Any:
            def take(state: Any, turn: Any) -> tuple[Any, Any]:
                batch = jax.tree.map(lambda leaf: leaf[turn], group)
                return step(state, batch, rates[turn], settings)

            def record(turn: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
                state, result = take(carry[0], turn)
                return state, jax.tree.map(lambda log, new: log.at[turn].set(new), carry[1], result)

            shapes = jax.eval_shape(take, state, 0)[1]
            blank = jax.tree.map(lambda s: jnp.zeros((len(rates), *s.shape), s.dtype), shapes)
            return jax.lax.fori_loop(0, count, record, (state, blank))

        options = compiler_options(Optimisation.MEDIUM)
        return jax.jit(steps, donate_argnums=0).lower(*arguments).compile(options)

    def steps(self, *arguments: Any) -> Any:
        """One compiled call, of up to `STEPS_PER_CALL` steps."""
        key = shapes_of(arguments), jax.dtypes.canonicalize_dtype(float)
        program = self._programs.get(key, lambda: self._compile(*arguments))
        return program(*arguments)

    def __call__(
        self,
        state: Any,
        batches: Minibatches,
        order: NDArray[np.intp],
        rates: NDArray[np.floating],
        settings: Any,
        deadline: float = np.inf,
        *,
        labelled: bool = True,
    ) -> tuple[Any, dict[int, Any]]:
        """The last state, and the result of each batch that was reached before the deadline.

        A step that is not `labelled` is given the words alone, and so is compiled for any labels.
        """
        logs: list[Any] = []
        for first in range(0, len(order), STEPS_PER_CALL):
            stop_if_cancelled()
            # The next batches are packed while the last call is still running.
            group = [batches[index] for index in order[first : first + STEPS_PER_CALL]]
            if not labelled:
                group = [docs._replace(labels=None, covariates=None) for docs in group]
            docs = self.devices.deal(stack(group + group[:1] * (STEPS_PER_CALL - len(group))))
            if logs:
                logs[-1] = jax.device_get(logs[-1])
                if time.monotonic() > deadline:
                    break
            own_rates = np.resize(rates[first:], STEPS_PER_CALL).astype(np.float32)
            state, log = self.steps(state, docs, own_rates, settings, len(group))
            logs.append(log)
        logs[-1] = jax.device_get(logs[-1])
        tree = jax.tree.structure(logs[0])
        turns = (turn for log in logs for turn in zip(*jax.tree.leaves(log), strict=True))
        results = (jax.tree.unflatten(tree, turn) for turn in turns)
        return state, dict(zip(order.tolist(), results, strict=False))
