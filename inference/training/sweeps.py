"""Take a step for each minibatch of an epoch.

XLA runs a step on one core. So a large minibatch is cut into lanes, which free cores work on side
by side. The lanes follow from the data alone, so a seed gives the same model on any machine's
cores. Small minibatches go several to a compiled call, since XLA allocates its scratch memory anew
in each.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from pczoo.inference.documents import Documents
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import Optimisation, compiler_options, shapes_of
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.threads import stop_if_cancelled, thread_map
from pczoo.inference.runtime.tiles import stack

STEPS_PER_CALL = 8


class Step(NamedTuple):
    """A step in two halves.

    Attributes
    ----------
    estimate
        (state, blocks, lane, settings) ↦ (estimate, (value, what it found of each block)). Both the
        estimate, such as a gradient, and the value are for the whole corpus, so lanes average them.
    update
        (state, estimate, rate, settings) ↦ state.
    """

    estimate: Callable[..., tuple[Any, tuple[Any, Any]]]
    update: Callable[..., Any]


def _several(
    step: Step, state: Any, group: Documents, rates: Any, settings: Any, count: Any
) -> Any:
    """Whole steps for the first `count` batches of a group."""
    estimate = jax.jit(partial(step.estimate))  # traced once, for its shapes and for the loop

    def estimated(state: Any, turn: Any) -> Any:
        return estimate(state, jax.tree.map(lambda leaf: leaf[turn], group), 0, settings)

    def take(turn: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, log = carry
        found, result = estimated(state, turn)
        log = jax.tree.map(lambda rows, new: rows.at[turn].set(new), log, result)
        return step.update(state, found, rates[turn], settings), log

    shapes = jax.eval_shape(estimated, state, 0)[1]
    blank = jax.tree.map(lambda s: jnp.zeros((len(rates), *s.shape), s.dtype), shapes)
    return jax.lax.fori_loop(0, count, take, (state, blank))


def _one_lane(step: Step, *arguments: Any) -> Any:
    return step.estimate(*arguments)


def _join_lanes(step: Step, state: Any, estimates: list[Any], rate: Any, settings: Any) -> Any:
    mean = jax.tree.map(lambda *parts: sum(parts) / len(parts), *estimates)
    return step.update(state, mean, rate, settings)


class Sweep:
    """A compiled step, and the loop that feeds it. A call uses up the state that it is given."""

    def __init__(self, step: Step, devices: Devices) -> None:
        self.step, self.devices, self._programs = step, devices, Memo()

    def _compiled(self, function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
        """Only the machine code is kept. A trace would hold stale copies of the user's arrays."""

        def build() -> Callable[..., Any]:
            jitted = jax.jit(
                partial(function, self.step), donate_argnums=() if function is _one_lane else 0
            )
            return jitted.lower(*arguments).compile(compiler_options(Optimisation.MEDIUM))

        key = function, shapes_of(arguments), jax.dtypes.canonicalize_dtype(float)
        return self._programs.get(key, build)

    def _in_groups(
        self, state: Any, batches: Iterator[Documents], rates: Any, settings: Any
    ) -> Iterator[tuple[Any, list[Any]]]:
        for first in range(0, len(rates), STEPS_PER_CALL):
            group = list(islice(batches, STEPS_PER_CALL))
            docs = self.devices.deal(stack(group + group[:1] * (STEPS_PER_CALL - len(group))))
            given = state, docs, np.resize(rates[first:], STEPS_PER_CALL), settings, len(group)
            state, log = self._compiled(_several, *given)(*given)
            leaves, tree = jax.tree.flatten(jax.device_get(log))
            yield state, [jax.tree.unflatten(tree, turn) for turn in zip(*leaves, strict=True)]

    def _in_lanes(
        self, n_lanes: int, state: Any, batches: Iterator[Documents], rates: Any, settings: Any
    ) -> Iterator[tuple[Any, list[Any]]]:
        settings, programs = jax.device_put(settings), {}

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            if function not in programs:
                programs[function] = self._compiled(function, *arguments)
            return programs[function](*arguments)

        def work(docs: Documents, lane: int) -> Any:
            own = jax.tree.map(
                lambda leaf: leaf.reshape(n_lanes, len(leaf) // n_lanes, *leaf.shape[1:])[lane],
                docs,
            )
            estimate, result = call(_one_lane, state, own, lane, settings)
            return estimate, jax.tree.map(np.asarray, result)

        for docs, rate in zip(batches, rates, strict=True):
            estimates, results = zip(*thread_map(partial(work, docs), range(n_lanes)), strict=True)
            state = call(_join_lanes, state, estimates, rate, settings)
            values, found = zip(*results, strict=True)
            yield (
                state,
                [(np.mean(values), jax.tree.map(lambda *parts: np.concatenate(parts), *found))],
            )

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
        hidden: dict[str, Any] = {} if labelled else {"labels": None, "covariates": None}
        given = (
            state,
            (batches[i]._replace(**hidden) for i in order),
            rates.astype(np.float32),
            settings,
        )
        results: list[Any] = []
        n_lanes = batches.plan.n_lanes
        calls = self._in_lanes(n_lanes, *given) if n_lanes > 1 else self._in_groups(*given)
        for newest, found in calls:
            state, results = newest, results + found
            stop_if_cancelled()
            if time.monotonic() > deadline:
                break
        return state, dict(zip(order.tolist(), results, strict=False))
