"""The one trainer: NumPyro's SVI with Adam, on the log density of any objective."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from numpyro.infer import SVI
from numpyro.infer.elbo import ELBO
from numpyro.infer.svi import SVIState

from pczoo.inference.documents import Documents
from pczoo.inference.embedders.base import Given
from pczoo.inference.objective import Objective, Report, complete
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import hasty
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.threads import TRACING
from pczoo.inference.shapes import Params, Scalar, Tensor
from pczoo.inference.training.blocks import evaluate_blocks
from pczoo.inference.training.sweeps import Sweep

RATES = {"topic_logits": 0.08}
DEFAULT_RATE = 0.06
BACK_OFF, LEAST_CAUTION = 8, 1e-3
"""A failed epoch is tried again with steps this many times smaller, down to this part of them."""


class State(NamedTuple):
    """What passes from step to step: the optimiser's state, and a raw random key."""

    optimiser: Any
    key: Tensor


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


def _adam(rate: Scalar) -> optax.GradientTransformation:
    def scale(updates: Params, _: Any) -> Params:
        return {
            name: optax.tree.scale(-rate * RATES.get(name, DEFAULT_RATE), update)
            for name, update in updates.items()
        }

    return optax.chain(optax.scale_by_adam(b2=0.99), optax.stateless(scale))


class Trainer:
    """The compiled steps for one objective and head. Everything numeric is an argument."""

    def __init__(self, objective: Objective, head: Any, devices: Devices, *sizes: Any) -> None:
        self.devices = devices
        optimiser = optax.inject_hyperparams(_adam)(rate=1.0)
        loss = _NegativeLogDensity(objective, devices)
        svi = SVI(partial(complete, objective), lambda *_: None, optimiser, loss)

        def init(params: Params, blocks: Documents, hyper: Any, key: Tensor) -> State:
            docs = jax.tree.map(lambda leaf: leaf[0], blocks)
            hyper = replace(hyper, solver=Given(docs.start))  # only the params are wanted
            with TRACING:
                return State(svi.init(key, docs, head, hyper, init_params=params).optim_state, key)

        def step(state: State, blocks: Documents, rate: Scalar, hyper: Any) -> tuple[State, Any]:
            optimiser = optax.tree.set(state.optimiser, rate=rate)
            key = jax.random.fold_in(state.key, optimiser[0])  # by the count of steps
            after, loss = svi.update(SVIState(optimiser, {"report": 0.0}, key), blocks, head, hyper)
            return State(after.optim_state, state.key), (-loss, after.mutable_state)

        self.init = hasty(init)
        self.sweep = Sweep(step, devices)
        self._svi = svi

    def params(self, state: State) -> Params:
        """A copy of the parameters in a state."""
        values = self._svi.get_params(SVIState(state.optimiser, None, None))
        return dict(jax.tree.map(np.array, values))


class Run:
    """One ascent of an objective from one start, an epoch at a time.

    Params that the start leaves out begin where the objective says. `cold_hyper` takes the place
    of `hyper` while the batches have no embeddings to start from.
    """

    def __init__(
        self,
        trainer: Trainer,
        batches: Minibatches,
        params: Params,
        hyper: Any,
        cold_hyper: Any,
        seed: int,
    ) -> None:
        self.trainer, self.batches, self.params = trainer, batches.fork(), params
        self.hyper, self.cold_hyper = hyper, cold_hyper
        self._rng, self._key = np.random.default_rng(seed), np.array([0, seed], np.uint32)
        self._state: State | None = None
        self._caution = 1.0
        self.params = trainer.params(self._fresh_state())

    def _fresh_state(self) -> State:
        state: State = self.trainer.init(self.params, self.batches[0], self.hyper, self._key)
        return self.trainer.devices.replicate(state)

    def epoch(
        self, first_rate: float = 1.0, last_rate: float = 1.0, deadline: float = np.inf
    ) -> float:
        """Visit every batch once, or stop at the deadline. Return the mean of their objectives.

        An epoch that leaves anything non-finite is undone and tried again with smaller steps.
        """
        hyper = self.hyper if self.batches.warm else self.cold_hyper
        while self._caution > LEAST_CAUTION:
            order = self._rng.permutation(len(self.batches))
            rates = self._caution * np.linspace(first_rate, last_rate, len(order))
            state, self._state = self._state or self._fresh_state(), None
            state, results = self.trainer.sweep(state, self.batches, order, rates, hyper, deadline)
            value = float(np.mean([value for value, _ in results.values()], dtype=np.float64))
            params = self.trainer.params(state)
            if np.isfinite(value) and all(
                np.isfinite(array).all() for array in jax.tree.leaves(params)
            ):
                self._state, self.params = state, params
                for index, (_, report) in results.items():
                    self.batches.remember(index, report.doc_topic)
                return value
            self._caution /= BACK_OFF
        raise FloatingPointError(
            "Training diverged: the objective or its gradient is not finite, even with small "
            "steps. Lower label_weight or, for an objective of your own, run pczoo.check_model."
        )

    def report(self, batches: Minibatches, hyper: Any) -> Report:
        """What the objective says about other documents, in the order of their `rows`.

        This reuses the compiled step at a rate of zero, which saves a compilation.
        """
        order, rates = np.arange(len(batches)), np.zeros(len(batches))
        _, results = self.trainer.sweep(self._fresh_state(), batches, order, rates, hyper)
        reports = [results[index][1] for index in range(len(batches))]
        for index, report in enumerate(reports):
            batches.remember(index, report.doc_topic)
        joined: Report = jax.tree.map(lambda *of: batches.collect(dict(enumerate(of))), *reports)
        return joined
