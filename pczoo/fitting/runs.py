"""Hand a problem to the trainer, run several such runs side by side, and take back a `Fit`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from pczoo.answers.fit import NO_CHANCE, Fit
from pczoo.calibration import Calibration, CalibrationTable
from pczoo.fitting.folds import minibatches, plan_of
from pczoo.fitting.problem import Problem
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.compiled import shelved
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import padded_vocabulary
from pczoo.inference.shapes import Params, Scalar
from pczoo.inference.training.trainer import Run, Steps, Trainer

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


def start_run(problem: Problem, start: Start) -> Run:
    """A run of the trainer from this start."""
    program, recipe, n_words = problem.program, problem.recipe, problem.hyper.n_words
    n_slots = padded_vocabulary(n_words) if program.standard else n_words
    hyper = replace(
        problem.hyper, n_words=n_slots, alpha=start.alpha, real_words=np.arange(n_slots) < n_words
    )
    params = jax.tree.map(lambda value: np.asarray(value, np.float32), start.params)
    params = problem.devices.agree(params)
    if "topic_logits" in params:  # padding gets a probability of zero, and so no gradient
        padding = (0, n_slots - n_words), (0, 0)
        params["topic_logits"] = np.pad(params["topic_logits"], padding, constant_values=NO_CHANCE)
    what = program.training(hyper), problem.head, problem.devices, plan_of(problem), n_slots
    trainer = shelved(hyper.n_topics, Trainer, *what, jax.tree.structure((params, hyper)))
    thinning = problem.thinning if problem.can_overfit and problem.early_stopping else 0.0
    steps = Steps(recipe.topic_step, recipe.step, recipe.averaging, thinning)
    return Run(trainer, start.batches, params, hyper, steps, program.train_mode, problem.seed)


def idle_start(problem: Problem) -> Start:
    """A start that has the right shapes, and one document."""
    head, hyper = problem.head, problem.hyper
    params = head.starting_params(problem.data.covariates.shape[1])
    params["topic_logits"] = np.zeros((hyper.n_words, hyper.n_topics))
    params["coef"] = np.zeros((head.n_outputs, hyper.n_topics))
    return Start(minibatches(problem, np.arange(1)), params, hyper.alpha)


def compile_trainer(problem: Problem) -> None:
    """Take one idle step, so that the trainer can compile while the starts are being built."""
    run = start_run(problem, idle_start(problem))
    run.report(run.batches)


def fit_at(problem: Problem, params: Params, alpha: Scalar) -> Fit:
    """The uncalibrated model that has these params."""
    params = jax.tree.map(np.asarray, params)
    if "topic_logits" in params:
        params["topic_logits"] = params["topic_logits"][: problem.hyper.n_words]
    identity = Calibration.identity(problem.head, params, problem.data.covariates.shape[1])
    hyper = replace(problem.hyper, alpha=alpha, seeds=None)
    return Fit(problem.program, problem.head, hyper, params, CalibrationTable([0.0], [identity]))
