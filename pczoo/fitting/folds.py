"""Which documents each part of a fit works on. A fold of None stands for all of them."""

import numpy as np

from pczoo.arrays import Indices
from pczoo.data.splitting import Fold, tuning_folds
from pczoo.fitting.problem import Problem, shared
from pczoo.inference.runtime.batches import Minibatches, Plan, choose_plan


@shared
def folds_of(problem: Problem) -> list[Fold]:
    """The rows to train on and to hold out. A tiny corpus has no folds."""
    return tuning_folds(problem.data.labels, problem.groups, problem.seed)


def kept_rows(problem: Problem, fold: int | None) -> Indices:
    """The rows that a fold trains on."""
    return problem.everyone if fold is None else folds_of(problem)[fold].kept


def sample(problem: Problem, rows: Indices, size: int | None = None) -> Indices:
    """`rows`, or a bounded sample of them. Labelled documents come first, up to half of it."""
    size = min(size or len(rows), problem.recipe.sample_size)
    if len(rows) <= size:
        return rows
    rows = np.random.default_rng(problem.seed).permutation(rows)
    known, blank = rows[problem.labelled[rows]], rows[~problem.labelled[rows]]
    known = known[: max(size // 2, size - len(blank))]
    return np.sort(np.concatenate([known, blank[: size - len(known)]]))


def labelled_sample(problem: Problem, rows: Indices, size: int | None = None) -> Indices:
    """The same, of those rows that have a label."""
    return sample(problem, rows[problem.labelled[rows]], size)


@shared
def plan_of(problem: Problem, online: bool) -> Plan:
    """The shape of the minibatches of online EM or CVB0, or else of the trainer."""
    return choose_plan(problem.data.counts, problem.hyper.n_topics, problem.devices, online)


def minibatches(problem: Problem, rows: Indices, *, online: bool) -> Minibatches:
    """These rows, cut into minibatches."""
    plan = plan_of(problem, online)
    return Minibatches(problem.data, rows, problem.hyper.n_topics, plan, problem.seed)


@shared
def training_batches(problem: Problem, fold: int | None, for_start: bool) -> Minibatches:
    """The documents that a fold trains on or, for building a start, a sample of them."""
    rows = kept_rows(problem, fold)
    return minibatches(problem, sample(problem, rows) if for_start else rows, online=for_start)


@shared
def held_out_batches(problem: Problem, fold: int) -> Minibatches:
    """The documents on which a fold is scored."""
    return minibatches(problem, sample(problem, folds_of(problem)[fold].held), online=False)
