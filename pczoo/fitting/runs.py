"""Hand a problem to the trainer, run several such runs side by side, and take back a `Fit`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from pczoo.answers.fit import Fit, with_padding
from pczoo.answers.program import blank_documents, starting_params
from pczoo.calibration import Calibration, CalibrationTable
from pczoo.fitting.folds import minibatches, plan_of
from pczoo.fitting.problem import Problem
from pczoo.inference.objective import run, sketch_of_solver
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import shapes_of, stored
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.shapes import Params, Scalar, Tensor
from pczoo.inference.tracing import Traced
from pczoo.inference.training.trainer import Run, Steps, Trainer
from pczoo.models import Documents, Hyper

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADED_CELLS = 50_000_000
"""Topics × words, summed over the runs that go side by side. This bounds their memory."""


class Start(NamedTuple):
    """Params to start from, the α that goes with them, and batches that may hold their shares."""

    batches: Minibatches
    params: Params
    alpha: Scalar


def side_by_side(
    problem: Problem, function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Map over independent runs in threads. With several devices they must go one at a time."""
    most = MAX_THREADED_CELLS // (problem.hyper.n_topics * problem.hyper.n_words)
    return thread_map(function, items, 1 if problem.devices.count > 1 else most)


def _trainer(problem: Problem, given: Params, hyper: Hyper) -> tuple[Trainer, Params]:
    """The trainer that is stored under the objective's trace, and where its other params start."""
    objective, head, devices = problem.program.objective, problem.head, problem.devices
    docs = blank_documents(head, hyper.n_topics, problem.data.covariates.shape[1])
    key = np.array([0, problem.seed], np.uint32)
    begin = Traced.of(partial(starting_params, objective, docs, head, problem.hyper), key)
    others = begin.only(
        lambda found: ({k: v for k, v in found[0].items() if k not in given}, found[1])
    )
    with jax.default_device(devices.own):
        own, constraints = jax.device_get(others(others.inputs(0, key)))
    params = {name: (own | given)[name] for name in constraints}

    def log_density(params: Params, docs: Documents, hyper: Hyper) -> tuple[Tensor, Any]:
        outcome = run(objective, params, docs, head, hyper, embed=sketch_of_solver)
        return outcome.priors + outcome.documents, outcome.report

    traced = Traced.of(jax.value_and_grad(log_density, has_aux=True), params, docs, hyper)
    sizes = plan_of(problem, False), shapes_of((params, docs, hyper.solver, jax.tree.leaves(hyper)))
    identity = (
        traced,
        hyper.word_model.traced(),
        repr(jax.tree.flatten(constraints)),
        sizes,
        devices,
    )
    return stored(identity, lambda: Trainer(objective, head, hyper, constraints, devices)), own


def start_run(problem: Problem, start: Start) -> Run:
    """A run from this start. Params that it leaves out begin where the objective says."""
    program, recipe, hyper = (
        problem.program,
        problem.recipe,
        replace(problem.hyper, alpha=start.alpha),
    )
    params = problem.devices.agree(
        jax.tree.map(lambda value: np.asarray(value, np.float32), start.params)
    )
    if program.traits.may_pad:
        params = with_padding(params)
        hyper = replace(hyper, real_words=np.arange(len(params["topic_logits"])) < hyper.n_words)
    setting = "trainer", problem.head, problem.seed, shapes_of((params, hyper))
    trainer, own = program.traces.get(setting, lambda: _trainer(problem, params, hyper))
    params = {name: (own | params)[name] for name in trainer.transforms}
    thinning = problem.thinning if problem.can_overfit and problem.early_stopping else 0.0
    steps = Steps(recipe.topic_step, recipe.step, recipe.warm_up, recipe.averaging, thinning)
    return Run(
        trainer, start.batches, params, hyper, steps, program.traits.train_mode, problem.seed
    )


def idle_start(problem: Problem) -> Start:
    """A start that has the right shapes, and one document."""
    head, hyper = problem.head, problem.hyper
    params = head.starting_params(problem.data.covariates.shape[1])
    params["topic_logits"] = np.zeros((hyper.n_words, hyper.n_topics))
    params["coef"] = np.zeros((head.n_outputs, hyper.n_topics))
    return Start(minibatches(problem, np.arange(1), online=False), params, hyper.alpha)


def compile_trainer(problem: Problem) -> None:
    """Take one idle step, so that the trainer can compile while the starts are being built."""
    idle = start_run(problem, idle_start(problem))
    idle.report(idle.batches)


def fit_at(problem: Problem, params: Params, alpha: Scalar) -> Fit:
    """The uncalibrated model that has these params."""
    params = jax.tree.map(np.asarray, params)
    if "topic_logits" in params:
        params["topic_logits"] = params["topic_logits"][: problem.hyper.n_words]
    identity = Calibration.identity(problem.head, params, problem.data.covariates.shape[1])
    hyper = replace(problem.hyper, alpha=alpha, seeds=None, effect_scales=1.0)
    return Fit(problem.program, problem.head, hyper, params, CalibrationTable([0.0], [identity]))
