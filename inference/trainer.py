"""The one trainer: NumPyro's SVI with Adam, on the log density of any objective."""

from functools import lru_cache
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro.infer import SVI
from numpyro.infer.elbo import ELBO
from numpyro.infer.svi import SVIState

from pczoo.inference.batches import Minibatches
from pczoo.inference.objective import Objective, Params, Report, evaluate_blocks
from pczoo.inference.sharding import Devices
from pczoo.inference.sweeps import Sweep
from pczoo.inference.threads import TRACING
from pczoo.inference.tiles import Documents

RATES = {"topic_logits": 0.05}
DEFAULT_RATE = 0.06


class _NegativeLogDensity(ELBO):
    """The loss of point estimation. It hands the report back as SVI's mutable state."""

    def __init__(self, devices: Devices) -> None:
        super().__init__()
        self.devices = devices

    def loss_with_mutable_state(
        self, key: Array, params: Params, model: Any, guide: Any, docs: Any, head: Any, hyper: Any
    ) -> Any:
        def on_device(blocks: Documents, params: Params, hyper: Any) -> tuple[Array, Report]:
            return evaluate_blocks(model, params, blocks, head, hyper)

        value, report = self.devices.average(on_device)(docs, params, hyper)
        return {"loss": -value, "mutable_state": report}


def _adam(rate: Any) -> optax.GradientTransformation:
    def scale(updates: Any, _: Any) -> Params:
        return {name: -rate * RATES.get(name, DEFAULT_RATE) * u for name, u in updates.items()}

    return optax.chain(optax.scale_by_adam(b2=0.99), optax.stateless(scale))


class Trainer:
    """The compiled steps for one objective and head. Everything numeric is an argument."""

    def __init__(self, objective: Objective, head: Any, devices: Devices) -> None:
        self.devices = devices
        optimiser = optax.inject_hyperparams(_adam)(rate=1.0)
        svi = SVI(objective, lambda *_: None, optimiser, _NegativeLogDensity(devices))

        def init(params: Params, blocks: Documents, hyper: Any) -> Any:
            docs = jax.tree.map(lambda leaf: leaf[0], blocks)
            with TRACING:
                state = svi.init(jax.random.key(0), docs, head, hyper, init_params=params)
            return state.optim_state

        def step(state: Any, blocks: Documents, rate: Any, hyper: Any) -> tuple[Any, Any]:
            state = optax.tree.set(state, rate=rate)
            before = SVIState(state, {"report": 0.0}, jax.random.key(0))
            with TRACING:
                after, loss = svi.update(before, blocks, head, hyper)
            return after.optim_state, (-loss, after.mutable_state)

        self.init = jax.jit(init)
        self.sweep = Sweep(step, devices)
        self._svi = svi

    def params(self, state: Any) -> Params:
        """A copy of the parameters in an optimiser state."""
        values = self._svi.get_params(SVIState(state, None, None))
        return {name: np.array(value) for name, value in values.items()}


get_trainer = lru_cache(maxsize=32)(Trainer)


class Run:
    """One ascent of an objective from one start, an epoch at a time.

    `cold_hyper` takes the place of `hyper` while the batches have no embeddings to start from.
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
        self._rng = np.random.default_rng(seed)
        self._state: Any = None
        self._caution = 1.0

    def _fresh_state(self) -> Any:
        state = self.trainer.init(self.params, self.batches[0], self.hyper)
        return self.trainer.devices.replicate(state)

    def epoch(
        self, first_rate: float = 1.0, last_rate: float = 1.0, deadline: float = np.inf
    ) -> float:
        """Visit every batch once, or stop at the deadline. Return the mean of their objectives.

        An epoch that leaves anything non-finite is undone and tried again with smaller steps.
        """
        hyper = self.hyper if self.batches.warm else self.cold_hyper
        while self._caution > 1e-3:
            order = self._rng.permutation(len(self.batches))
            rates = self._caution * np.linspace(first_rate, last_rate, len(order))
            state, self._state = self._state or self._fresh_state(), None
            state, results = self.trainer.sweep(state, self.batches, order, rates, hyper, deadline)
            value = float(np.mean([value for value, _ in results.values()], dtype=np.float64))
            params = self.trainer.params(state)
            if np.isfinite(value) and all(np.isfinite(array).all() for array in params.values()):
                self._state, self.params = state, params
                for index, (_, report) in results.items():
                    self.batches.remember(index, report.doc_topic)
                return value
            self._caution /= 8
        raise FloatingPointError(
            "Training diverged: the objective or its gradient is not finite, even with small "
            "steps. Lower label_weight or, for an objective of your own, run pczoo.check_model."
        )

    def report(
        self, batches: Minibatches, hyper: Any
    ) -> tuple[NDArray[np.float64], dict[str, NDArray[np.float64]]]:
        """The embeddings and factors of other documents, in the order of their `rows`.

        This reuses the compiled step at a rate of zero, which saves a compilation.
        """
        order, rates = np.arange(len(batches)), np.zeros(len(batches))
        _, results = self.trainer.sweep(self._fresh_state(), batches, order, rates, hyper)
        reports: dict[int, Report] = {index: report for index, (_, report) in results.items()}
        for index, report in reports.items():
            batches.remember(index, report.doc_topic)
        factors = {
            name: batches.collect({index: each.factors[name] for index, each in reports.items()})
            for name in reports[0].factors
        }
        return batches.doc_topic(), factors
