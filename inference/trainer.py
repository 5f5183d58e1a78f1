"""The one trainer: NumPyro's SVI with Adam, on the log density of any objective."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import NDArray
from numpyro.infer import SVI
from numpyro.infer.elbo import ELBO
from numpyro.infer.svi import SVIState
from numpyro.infer.util import compute_log_probs

from pczoo.inference.batches import Minibatches
from pczoo.inference.sharding import Devices
from pczoo.inference.threads import TRACING
from pczoo.inference.tiles import Documents

Objective = Callable[..., None]
"""A NumPyro program of (documents, label head, hyperparameters) with factors and no latents."""
Params = dict[str, Any]

RATES = {"topic_logits": 0.05}
DEFAULT_RATE = 0.06


class Report(NamedTuple):
    """What one pass through an objective says about each document."""

    doc_topic: Any
    factors: dict[str, Any]


def evaluate(
    objective: Objective, params: Params, docs: Documents, head: Any, hyper: Any
) -> tuple[Array, Report]:
    """The objective's log density, and its terms for each document before scaling."""
    terms, trace = compute_log_probs(objective, (docs, head, hyper), {}, params, sum_log_prob=False)
    if "doc_topic" not in trace:
        raise ValueError(
            "An objective must record its embedding: write "
            "numpyro.deterministic('doc_topic', embed(words, hyper))."
        )
    factors = {
        name: value / docs.scale for name, value in terms.items() if trace[name]["cond_indep_stack"]
    }
    return jnp.asarray(sum(map(jnp.sum, terms.values()))), Report(
        trace["doc_topic"]["value"], factors
    )


class _NegativeLogDensity(ELBO):
    """The loss of point estimation. It hands the report back as SVI's mutable state."""

    def __init__(self, devices: Devices) -> None:
        super().__init__()
        self.devices = devices

    def loss_with_mutable_state(
        self, key: Array, params: Params, model: Any, guide: Any, docs: Any, head: Any, hyper: Any
    ) -> Any:
        def one_batch(docs: Documents, params: Params, hyper: Any) -> tuple[Array, Report]:
            return evaluate(model, params, docs, head, hyper)

        value, report = self.devices.average(one_batch)(docs, params, hyper)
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

        def init(params: Params, docs: Documents, hyper: Any) -> Any:
            with TRACING:
                state = svi.init(jax.random.key(0), docs, head, hyper, init_params=params)
            return state.optim_state

        def step(state: Any, docs: Any, hyper: Any, rate: Any) -> tuple[Any, Array, Report]:
            state = optax.tree.set(state, rate=jnp.asarray(rate, jnp.float32))
            before = SVIState(state, {"report": 0.0}, jax.random.key(0))
            with TRACING:
                after, loss = svi.update(before, docs, head, hyper)
            return after.optim_state, -loss, after.mutable_state

        self.init = jax.jit(init)
        self.step = jax.jit(step, donate_argnums=0)
        self._svi = svi

    def params(self, state: Any) -> Params:
        """A copy of the parameters in an optimiser state."""
        values = self._svi.get_params(SVIState(state, None, None))
        return {name: np.array(value) for name, value in values.items()}


get_trainer = lru_cache(maxsize=32)(Trainer)


class Run:
    """One ascent of an objective from one start, an epoch at a time."""

    def __init__(
        self, trainer: Trainer, batches: Minibatches, params: Params, hyper: Any, seed: int
    ) -> None:
        self.trainer, self.batches, self.hyper = trainer, batches.fork(), hyper
        self.params = params
        self._rng = np.random.default_rng(seed)
        self._state = self._fresh_state()
        self._caution = 1.0

    def _fresh_state(self) -> Any:
        state = self.trainer.init(self.params, self.batches[0], self.hyper)
        return self.trainer.devices.replicate(state)

    def _sweep(
        self, state: Any, batches: Minibatches, order: Any, hyper: Any, rates: Any
    ) -> tuple[Any, float, list[Report]]:
        devices = self.trainer.devices
        groups = np.reshape(order, (-1, devices.count))
        reports: dict[int, Report] = {}
        values = []
        for group, rate in zip(groups, np.linspace(rates[0], rates[1], len(groups)), strict=True):
            docs = devices.deal([batches[index] for index in group])
            state, value, report = self.trainer.step(state, docs, hyper, np.float32(rate))
            values.append(float(value))
            reports.update(zip(group, devices.split(report), strict=True))
        return state, float(np.mean(values)), [reports[index] for index in range(len(batches))]

    def epoch(self, first_rate: float = 1.0, last_rate: float = 1.0) -> float:
        """Visit every batch once, and return the mean of their objectives.

        An epoch that leaves anything non-finite is undone and tried again with smaller steps.
        """
        while self._caution > 1e-3:
            order = self._rng.permutation(len(self.batches))
            rates = self._caution * first_rate, self._caution * last_rate
            self._state, value, reports = self._sweep(
                self._state, self.batches, order, self.hyper, rates
            )
            params = self.trainer.params(self._state)
            if np.isfinite(value) and all(np.isfinite(array).all() for array in params.values()):
                self.params = params
                for index, report in enumerate(reports):
                    self.batches.remember(index, report.doc_topic)
                return value
            self._caution /= 8
            self._state = self._fresh_state()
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
        order = np.arange(len(batches))
        _, _, reports = self._sweep(self._fresh_state(), batches, order, hyper, (0.0, 0.0))
        for index, report in enumerate(reports):
            batches.remember(index, report.doc_topic)
        factors = {
            name: batches.collect([report.factors[name] for report in reports])
            for name in reports[0].factors
        }
        return batches.doc_topic(), factors
