"""Take a step for each minibatch of an epoch.

One compiled call steps through a whole group of batches, which for most corpora is the epoch. The
batches, their embeddings and the state stay on the device, and only the steps' values come back.

On a CPU, XLA runs such a call on one core. So a large minibatch is cut into lanes instead, which
free cores work on side by side. The lanes follow from the data alone, so a seed gives the same
model on any machine's cores.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pczoo.arrays import Vector
from pczoo.inference.documents import Documents
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import Optimisation, compiler_options, shapes_of
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.threads import stop_if_cancelled, thread_map
from pczoo.inference.shapes import Scalar, Tensor

STEPS_BETWEEN_CLOCKS = 8
"""With a deadline, a call takes at most this many steps."""


class Found(NamedTuple):
    """What a step finds: its value, and the shares and any other details of each document."""

    value: Tensor
    doc_topic: Tensor
    details: Any


class Step(NamedTuple):
    """A step in two halves.

    Attributes
    ----------
    estimate
        (state, blocks, two random keys, settings) ↦ (estimate, `Found`). Both the estimate, such
        as a gradient, and the value are for the whole corpus, so lanes average them.
    update
        (state, estimate, rate, settings) ↦ state.
    level
        How hard the compiler should work on them.
    """

    estimate: Callable[..., tuple[Any, Found]]
    update: Callable[..., Any]
    level: Optimisation = Optimisation.MEDIUM


class Turns(NamedTuple):
    """The steps of one call: for the first `count` batches of `order`, each lane with its keys."""

    order: Tensor
    count: Scalar
    keys: Tensor
    rate: Scalar


class Swept(NamedTuple):
    """The last state, the value of each step, and each group's details from its last call."""

    state: Any
    values: Vector
    details: dict[int, Any]


def _several(step: Step, state: Any, group: Documents, turns: Turns, settings: Any) -> Any:
    """The state after some whole steps, and what was found of each batch of the group."""
    estimate = jax.jit(partial(step.estimate))  # traced once, for its shapes and for the loop

    def estimated(state: Any, batch: Scalar) -> tuple[Any, Found]:
        blocks, keys = jax.tree.map(lambda leaf: leaf[batch], (group, turns.keys))
        found: tuple[Any, Found] = estimate(state, blocks, keys[0], settings)
        return found

    def take(turn: Scalar, carry: tuple[Any, Found]) -> tuple[Any, Found]:
        (state, log), batch = carry, turns.order[turn]
        change, found = estimated(state, batch)
        log = jax.tree.map(lambda rows, new: rows.at[batch].set(new.astype(rows.dtype)), log, found)
        return step.update(state, change, turns.rate, settings), log

    shapes = jax.eval_shape(estimated, state, 0)[1]
    log = jax.tree.map(lambda s: jnp.zeros((len(turns.order), *s.shape), s.dtype), shapes)
    return jax.lax.fori_loop(0, turns.count, take, (state, log._replace(doc_topic=group.start)))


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
                partial(function, self.step),
                out_shardings=self.devices.everywhere,
                donate_argnums=() if function is _one_lane else 0,
            )
            with jax.default_device(self.devices.own):
                return jitted.lower(*arguments).compile(compiler_options(self.step.level))

        key = function, shapes_of(arguments), jax.dtypes.canonicalize_dtype(float)
        return self._programs.get(key, build)

    def _in_one_call(self, *arguments: Any) -> tuple[Any, Found]:
        result: tuple[Any, Found] = self._compiled(_several, *arguments)(*arguments)
        return result

    def _in_lanes(
        self, state: Any, group: Documents, turns: Turns, settings: Any
    ) -> tuple[Any, Found]:
        """The same as `_several`. The device is the host, so NumPy shares its memory."""
        group, settings = jax.tree.map(np.asarray, group), self.devices.replicate(settings)
        n_lanes, programs = turns.keys.shape[1], {}
        in_lane = group.scale.shape[1] // n_lanes

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            if function not in programs:
                programs[function] = self._compiled(function, *arguments)
            return programs[function](*arguments)

        def work(batch: int, lane: int) -> tuple[Any, Found]:
            own = slice(lane * in_lane, (lane + 1) * in_lane)
            blocks = jax.tree.map(lambda leaf: leaf[batch, own], group)
            estimate, found = call(_one_lane, state, blocks, turns.keys[batch, lane], settings)
            return estimate, jax.tree.map(np.asarray, found)

        taken, steps = turns.order[: turns.count], []
        for batch in taken:
            estimates, found = zip(*thread_map(partial(work, batch), range(n_lanes)), strict=True)
            state = call(_join_lanes, state, estimates, turns.rate, settings)
            joined = jax.tree.map(lambda *parts: np.concatenate(np.atleast_1d(*parts)), *found)
            steps.append(jax.tree.leaves(joined._replace(value=joined.value.mean())))
            stop_if_cancelled()
        log = jax.tree.map(lambda a: np.zeros((len(turns.order), *a.shape), a.dtype), joined)
        log = log._replace(value=np.zeros(len(turns.order)), doc_topic=group.start.copy())
        for rows, *new in zip(jax.tree.leaves(log), *steps, strict=True):
            rows[taken] = new
        return state, log

    def __call__(
        self,
        state: Any,
        batches: Minibatches,
        rate: float,
        settings: Any,
        rng: np.random.Generator,
        deadline: float = np.inf,
        *,
        labelled: bool = True,
    ) -> Swept:
        """Visit the batches in a random order until the deadline. They remember their embeddings.

        A step that is not `labelled` is given the words alone, and so is compiled for any labels.
        """
        plan, values, details = batches.plan, [], {}
        take_steps = self._in_lanes if plan.n_lanes > 1 else self._in_one_call
        most = STEPS_BETWEEN_CLOCKS if deadline < np.inf else plan.in_group
        for index in rng.permutation(batches.n_groups).tolist():
            group = batches.group(index, self.devices)
            group = group if labelled else group._replace(labels=None, covariates=None)
            order = rng.permutation(min(plan.in_group, len(batches) - index * plan.in_group))
            keys = rng.integers(2**32, size=(plan.in_group, plan.n_lanes, 2, 2), dtype=np.uint32)
            for some in np.split(order, range(most, len(order), most)):
                turns = Turns(np.resize(some, plan.in_group), len(some), keys, np.float32(rate))
                state, found = take_steps(state, group, turns, settings)
                batches.remember(index, found.doc_topic)
                group = group._replace(start=self.devices.deal(found.doc_topic))
                values += list(jax.device_get(found.value)[some])
                details[index] = found.details
                stop_if_cancelled()
                if time.monotonic() > deadline:
                    return Swept(state, np.array(values, np.float64), details)
        return Swept(state, np.array(values, np.float64), details)
