"""The one trainer: NumPyro's SVI with Adam, on the log density of any objective."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpyro.infer import SVI
from numpyro.infer.elbo import ELBO
from numpyro.infer.svi import SVIState

from pczoo.inference.documents import Documents
from pczoo.inference.embedders.base import Given
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.objective import Objective, Report, complete
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import hasty
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.threads import TRACING
from pczoo.inference.shapes import Params, Scalar, Tensor
from pczoo.inference.training.blocks import evaluate_blocks
from pczoo.inference.training.online import SETTLING_STEPS
from pczoo.inference.training.sweeps import Sweep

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
    """What passes from step to step: Adam's state, the average of its params, and a random key."""

    optimiser: Any
    average: Params
    key: Tensor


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


class _NegativeLogDensity(ELBO):
    """The loss of point estimation. It hands the report back as SVI's mutable state."""

    def __init__(self, objective: Objective, devices: Devices) -> None:
        super().__init__()
        self.objective, self.devices = objective, devices

    def loss_with_mutable_state(
        self, key: Tensor, params: Params, model: Any, guide: Any, docs: Any, head: Any, hyper: Any
    ) -> Any:
        def on_device(blocks: Documents, params: Params, hyper: Any, key: Tensor) -> Any:
            return evaluate_blocks(self.objective, params, blocks, head, hyper, key)

        value, report = self.devices.average(on_device)(docs, params, hyper, key)
        return {"loss": -value, "mutable_state": report}


def _adam(topic_step: Scalar, step: Scalar) -> optax.GradientTransformation:
    def scale(updates: Params, _: Any) -> Params:
        return {
            name: optax.tree.scale(-(topic_step if name == "topic_logits" else step), update)
            for name, update in updates.items()
        }

    return optax.chain(optax.scale_by_adam(b2=0.99), optax.stateless(scale))


class Trainer:
    """The compiled steps for one objective and head. Everything numeric is an argument."""

    def __init__(self, objective: Objective, head: Any, devices: Devices, *sizes: Any) -> None:
        self.devices = devices
        optimiser = optax.inject_hyperparams(_adam)(topic_step=1.0, step=1.0)
        loss = _NegativeLogDensity(objective, devices)
        svi = SVI(partial(complete, objective), lambda *_: None, optimiser, loss)

        def init(params: Params, blocks: Documents, hyper: Any, key: Tensor) -> State:
            docs = jax.tree.map(lambda leaf: leaf[0], blocks)
            hyper = replace(hyper, solver=Given(docs.start))  # only the params are wanted
            with TRACING:
                state = svi.init(key, docs, head, hyper, init_params=params).optim_state
            return State(state, svi.optim.get_params(state), key)

        def step(state: State, blocks: Documents, rate: Scalar, settings: Any) -> tuple[State, Any]:
            hyper, steps = settings
            sizes = {"topic_step": rate * steps.topic_step, "step": rate * steps.step}
            optimiser = optax.tree.set(state.optimiser, **sizes)
            key = jax.random.fold_in(state.key, optimiser[0])  # by the count of steps
            key, thinning_key = jax.random.split(key)
            blocks, hyper = _thinned(blocks, hyper, steps.thinning, thinning_key)
            after, loss = svi.update(SVIState(optimiser, {"report": 0.0}, key), blocks, head, hyper)
            part = steps.averaging / (steps.averaging + optimiser[0])
            average = optax.incremental_update(
                svi.optim.get_params(after.optim_state), state.average, part
            )
            return State(after.optim_state, average, state.key), (-loss, after.mutable_state)

        self.init = hasty(init)
        self.sweep = Sweep(step, devices)
        self._svi = svi

    def params(self, state: State) -> Params:
        """A copy of the averaged params. Averaging takes out the noise of the minibatches."""
        values = self._svi.constrain_fn(state.average)
        return dict(jax.tree.map(np.array, values))


class Run:
    """One ascent of an objective from one start, an epoch at a time.

    Params that the start leaves out begin where the objective says.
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
        self.params = trainer.params(self._fresh_state())

    def _hyper_for(self, batches: Minibatches, solver: Newton, *, training: bool) -> Any:
        """The hyperparameters, with a solver that takes only the steps that these batches need."""
        if not isinstance(self.hyper.solver, Newton):
            return replace(self.hyper, training=training)
        solver = solver if batches.warm else solver._replace(em_steps=SETTLING_STEPS)
        return replace(self.hyper, solver=solver, training=training)

    def _fresh_state(self) -> State:
        state: State = self.trainer.init(self.params, self.batches[0], self.hyper, self._key)
        return self.trainer.devices.replicate(state)

    def epoch(self, rate: float = 1.0, deadline: float = np.inf) -> float:
        """Visit every batch once, and return the objective of an average document.

        An epoch that leaves anything non-finite is undone and tried again with smaller steps.
        One that reaches the deadline stops there.
        """
        settings = self._hyper_for(self.batches, self._solver, training=True), self.steps
        while self._caution > LEAST_CAUTION:
            order = self._rng.permutation(len(self.batches))
            rates = np.full(len(order), self._caution * rate)
            state, self._state = self._state or self._fresh_state(), None
            state, results = self.trainer.sweep(
                state, self.batches, order, rates, settings, deadline
            )
            value = float(np.mean([value for value, _ in results.values()], dtype=np.float64))
            params = self.trainer.params(state)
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
        settings = (
            self._hyper_for(batches, SCORING_STEPS, training=False),
            Steps(0.0, 0.0, 1.0, 0.0),
        )
        _, results = self.trainer.sweep(self._fresh_state(), batches, order, rates, settings)
        reports = [results[index][1] for index in range(len(batches))]
        for index, report in enumerate(reports):
            batches.remember(index, report.doc_topic)
        joined: Report = jax.tree.map(lambda *of: batches.collect(dict(enumerate(of))), *reports)
        return joined
