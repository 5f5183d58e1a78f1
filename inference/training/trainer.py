"""The one trainer: Adam on the log density of any objective, with its params averaged."""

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
from pczoo.inference.runtime.batches import MOST_LANES, Minibatches
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.shapes import Params, Scalar, Tensor
from pczoo.inference.training.blocks import evaluate_blocks
from pczoo.inference.training.online import SETTLING_STEPS
from pczoo.inference.training.sweeps import Step, Sweep

ADAM = optax.scale_by_adam(b2=0.99)
FEW_STEPS = Newton(em_steps=2, max_steps=1, cg_steps=4, tolerance=0.01)
"""Training starts each embedding from the last epoch's, so a few steps are enough."""
FEW_STEPS_IN_TRAIN_MODE = Newton(em_steps=0, max_steps=2, cg_steps=4, tolerance=0.01)
SCORING_STEPS = Newton(em_steps=1, max_steps=4, cg_steps=6, tolerance=0.01)
BACK_OFF, LEAST_CAUTION = 8, 1e-3
"""A failed epoch is tried again with steps this many times smaller, down to this part of them."""


class Steps(NamedTuple):
    """Adam's step sizes, how fast the average forgets, and the chance that a token is dropped."""

    topic_step: Scalar
    step: Scalar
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

        def estimate(state: State, blocks: Documents, lane: Scalar, settings: Any) -> Any:
            leaves, steps, key = settings
            key, thinning_key = jax.random.split(
                jax.random.fold_in(key, MOST_LANES * state.adam.count + lane)
            )
            hyper = jax.tree.unflatten(structure, leaves)
            blocks, hyper = _thinned(blocks, hyper, steps.thinning, thinning_key)
            with_gradient = jax.value_and_grad(devices.average(log_density), 1, has_aux=True)
            result, gradient = with_gradient(blocks, state.params, hyper, key)
            return gradient, result

        def update(state: State, gradient: Params, rate: Scalar, settings: Any) -> State:
            _, steps, _ = settings
            directions, adam = ADAM.update(gradient, state.adam)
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
        zeros = jax.tree.map(np.zeros_like, free)
        state = State(free, free, optax.ScaleByAdamState(np.int32(0), zeros, zeros))
        return State(*self.devices.replicate(jax.tree.map(np.array, state)))


class Run:
    """One ascent of an objective from one start, an epoch at a time.

    Its `params` are the average over the run, which takes out the noise of the minibatches.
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
        self._rng, self._key = np.random.default_rng(seed), np.array([0, seed], np.uint32)
        self._state: State | None = None
        self._caution = 1.0

    def _settings(self, batches: Minibatches, solver: Newton, *, training: bool) -> Any:
        """What a step is given. Its solver takes only the steps that these batches need."""
        hyper = replace(self.hyper, training=training)
        if isinstance(hyper.solver, Newton):
            solver = solver if batches.warm else solver._replace(em_steps=SETTLING_STEPS)
            hyper = replace(hyper, solver=solver)
        steps = self.steps if training else self.steps._replace(thinning=0.0)
        return jax.tree.leaves(hyper), steps, self._key

    def epoch(self, rate: float = 1.0, deadline: float = np.inf) -> float:
        """Visit every batch once, and return the objective of an average document.

        An epoch that leaves anything non-finite is undone and tried again with smaller steps.
        One that reaches the deadline stops there.
        """
        settings = self._settings(self.batches, self._solver, training=True)
        while self._caution > LEAST_CAUTION:
            order = self._rng.permutation(len(self.batches))
            rates = np.full(len(order), self._caution * rate)
            state, self._state = self._state or self.trainer.state_at(self.params), None
            state, results = self.trainer.sweep(
                state, self.batches, order, rates, settings, deadline
            )
            value = float(np.mean([value for value, _ in results.values()], dtype=np.float64))
            params = jax.tree.map(np.array, self.trainer.constrained(state.average))
            if np.isfinite(value) and all(
                np.isfinite(array).all() for array in jax.tree.leaves(params)
            ):
                self._state, self.params = state, params
                for index, (_, report) in results.items():
                    self.batches.remember(index, report.doc_topic)
                return value / len(self.batches.rows)
            self._caution /= BACK_OFF
        raise FloatingPointError(
            "Training diverged: the objective or its gradient is not finite, even with small "
            "steps. Lower label_weight or, for an objective of your own, run pczoo.check_model."
        )

    def report(self, batches: Minibatches) -> Report:
        """What the objective says about other documents, in the order of their `rows`.

        This reuses the compiled step at a rate of zero, which saves a compilation.
        """
        order, rates = np.arange(len(batches)), np.zeros(len(batches))
        settings = self._settings(batches, SCORING_STEPS, training=False)
        _, results = self.trainer.sweep(
            self.trainer.state_at(self.params), batches, order, rates, settings
        )
        reports = [results[index][1] for index in range(len(batches))]
        for index, report in enumerate(reports):
            batches.remember(index, report.doc_topic)
        joined: Report = jax.tree.map(lambda *of: batches.collect(dict(enumerate(of))), *reports)
        return joined
