"""The one trainer: Adam on the log density of any objective, with its params averaged."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpyro.distributions import biject_to

from pczoo.inference.documents import Documents
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.objective import Objective, Report
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import Optimisation, compiled
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.shapes import Params, Scalar, Tensor
from pczoo.inference.training.blocks import evaluate_blocks
from pczoo.inference.training.online import SETTLING_STEPS
from pczoo.inference.training.sweeps import Found, Step, Sweep

ADAM = optax.scale_by_adam(b2=0.99)
FEW_STEPS = Newton(em_steps=2, max_steps=1, cg_steps=4, tolerance=0.01)
"""Training starts each embedding from the last epoch's, so a few steps are enough."""
FEW_STEPS_IN_TRAIN_MODE = Newton(em_steps=0, max_steps=2, cg_steps=4, tolerance=0.01)
SCORING_STEPS = Newton(em_steps=1, max_steps=2, cg_steps=6, tolerance=0.01)
BACK_OFF, LEAST_CAUTION = 8, 1e-3
"""A failed epoch is tried again with steps this many times smaller, down to this part of them."""


class Steps(NamedTuple):
    """Adam's step sizes and their warm-up, how fast the average forgets, and how much to thin."""

    topic_step: Scalar
    step: Scalar
    warm_up: Scalar
    averaging: Scalar
    thinning: Scalar


class State(NamedTuple):
    """What passes from step to step: the unconstrained params, their average, and Adam's state."""

    params: Params
    average: Params
    adam: Any


def _thinned(blocks: Documents, hyper: Any, chance: Scalar, key: Tensor) -> tuple[Documents, Any]:
    """Drop each word's first token by chance, and the same fraction of any others.

    The words that are left stand for them all, so their balance with the priors and the labels
    stays as it was.
    """
    first, kept = jnp.minimum(blocks.counts, 1), 1 - chance
    is_kept = jax.random.uniform(key, first.shape, first.dtype) >= chance
    counts = is_kept * first + kept * (blocks.counts - first)
    blocks = blocks._replace(counts=counts, scale=blocks.scale / kept)
    return blocks, replace(hyper, label_weight=kept * hyper.label_weight)


def _at_rest(free: Params) -> State:
    return State(free, free, ADAM.init(free))


def _snapshot(params: Params) -> tuple[Params, Tensor]:
    """A copy that outlives the state, and whether it is all finite."""
    is_finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)]).all()
    return jax.tree.map(jnp.copy, params), is_finite


class Trainer:
    """The compiled steps of one objective. Everything numeric is an argument.

    Of `hyper`, only the structure is kept. Steps are given its leaves, so that programs with the
    same trace can share a trainer even if their vocabularies differ.
    """

    def __init__(
        self, objective: Objective, head: Any, hyper: Any, constraints: Params, devices: Devices
    ) -> None:
        self.devices, structure = devices, jax.tree.structure(hyper)
        self.transforms = {name: biject_to(each) for name, each in constraints.items()}

        def log_density(blocks: Documents, params: Params, hyper: Any, key: Tensor) -> Any:
            return evaluate_blocks(objective, self.constrained(params), blocks, head, hyper, key)

        def estimate(state: State, blocks: Documents, keys: Tensor, settings: Any) -> Any:
            leaves, steps = settings
            hyper = jax.tree.unflatten(structure, leaves)
            blocks, hyper = _thinned(blocks, hyper, steps.thinning, keys[0])
            with_gradient = jax.value_and_grad(devices.average(log_density), 1, has_aux=True)
            (value, report), gradient = with_gradient(blocks, state.params, hyper, keys[1])
            return gradient, Found(value, report.doc_topic, report._replace(doc_topic=None))

        def update(state: State, gradient: Params, rate: Scalar, settings: Any) -> State:
            _, steps = settings
            directions, adam = ADAM.update(gradient, state.adam)
            rate *= jnp.minimum(adam.count / steps.warm_up, 1)
            params = {
                name: optax.tree.add_scale(
                    state.params[name],
                    rate * (steps.topic_step if name == "topic_logits" else steps.step),
                    direction,
                )
                for name, direction in directions.items()
            }
            newest = steps.averaging / (steps.averaging + state.adam.count)
            return State(params, optax.incremental_update(params, state.average, newest), adam)

        self.sweep = Sweep(Step(estimate, update), devices)

    def constrained(self, params: Params) -> Params:
        """Unconstrained params, as the objective takes them."""
        return {name: self.transforms[name](value) for name, value in params.items()}

    def state_at(self, params: Params) -> State:
        """The state in which a run begins."""
        free = {name: self.transforms[name].inv(value) for name, value in params.items()}
        state: State = self._briefly(_at_rest, free)
        return state

    def snapshot(self, state: State) -> tuple[Params, bool]:
        """The average params of a state, and whether they are all finite."""
        params, is_finite = self._briefly(_snapshot, self.constrained(state.average))
        return params, bool(jax.device_get(is_finite))

    def _briefly(self, function: Callable[[Params], Any], params: Params) -> Any:
        run = compiled(function, level=Optimisation.LOW, device=self.devices.own)
        return run(self.devices.replicate(params))


class Run:
    """One ascent of an objective from one start, an epoch at a time.

    Its `params` are the average over the run, which takes out the noise of the minibatches.
    They stay on the device.
    """

    def __init__(
        self,
        trainer: Trainer,
        batches: Minibatches,
        params: Params,
        hyper: Any,
        steps: Steps,
        train_mode: bool,
        seed: int,
    ) -> None:
        self.trainer, self.batches, self.params = trainer, batches.fork(), params
        self.hyper, self.steps = hyper, steps
        self._solver = FEW_STEPS_IN_TRAIN_MODE if train_mode else FEW_STEPS
        self._rng = np.random.default_rng(seed)
        self._state: State | None = None
        self._caution = 1.0

    def _settings(self, batches: Minibatches, solver: Newton, *, training: bool) -> Any:
        """What a step is given. Its solver takes only the steps that these batches need."""
        hyper = replace(self.hyper, training=training)
        if isinstance(hyper.solver, Newton):
            solver = solver if batches.warm else solver._replace(em_steps=SETTLING_STEPS)
            hyper = replace(hyper, solver=solver)
        steps = self.steps if training else self.steps._replace(thinning=0.0)
        return jax.tree.leaves(hyper), steps

    def epoch(self, rate: float = 1.0, deadline: float = np.inf) -> float:
        """Visit every batch once, and return the objective of an average document.

        An epoch that leaves anything non-finite is undone and tried again with smaller steps.
        One that reaches the deadline stops there.
        """
        settings = self._settings(self.batches, self._solver, training=True)
        while self._caution > LEAST_CAUTION:
            state, self._state = self._state or self.trainer.state_at(self.params), None
            batches = self.batches.fork()
            state, values, _ = self.trainer.sweep(
                state, batches, self._caution * rate, settings, self._rng, deadline
            )
            params, is_finite = self.trainer.snapshot(state)
            if is_finite and np.isfinite(values).all():
                self._state, self.params, self.batches = state, params, batches
                return float(values.mean()) / len(batches.rows)
            self._caution /= BACK_OFF
        raise FloatingPointError(
            "Training diverged: the objective or its gradient is not finite, even with small "
            "steps. Lower label_weight or, for an objective of your own, run pczoo.check_model."
        )

    def report(self, batches: Minibatches) -> Report:
        """What the objective says about other documents, in the order of their `rows`.

        This reuses the compiled step at a rate of zero, which saves a compilation.
        """
        settings = self._settings(batches, SCORING_STEPS, training=False)
        state, rng = self.trainer.state_at(self.params), np.random.default_rng(0)
        details = self.trainer.sweep(state, batches, 0.0, settings, rng).details
        joined: Report = jax.tree.map(
            lambda *parts: batches.collect(dict(zip(details, parts, strict=True))),
            *details.values(),
        )
        return joined._replace(doc_topic=batches.doc_topic())
