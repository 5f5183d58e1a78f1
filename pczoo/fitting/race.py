"""Choose the start and the number of epochs, each model by its own objective.

The candidates race on held-out documents, and the one with the highest objective there wins.
Choosing by predictions instead would let a model keep a start that predicts well, and so would
compare the starts and not the objectives.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from pczoo.answers.record import HistoryRow
from pczoo.calibration import HeldOut, regress
from pczoo.fitting.folds import folds_of, held_out_batches, training_batches
from pczoo.fitting.heads import bases_of
from pczoo.fitting.problem import Problem, Solution
from pczoo.fitting.runs import Start, compile_trainer, fit_at, side_by_side, start_run
from pczoo.fitting.starts import Topics, make_start, starting_topics
from pczoo.inference.shapes import Params
from pczoo.inference.training.trainer import Run


class Checkpoint(NamedTuple):
    """A candidate after some epochs: its objective for an average document, and its params."""

    epoch: int
    score: float
    params: list[Params]


class Candidate:
    """One start, trained on every fold in step, or on all the documents if there are no folds."""

    def __init__(self, problem: Problem, name: str, folds: list[int | None]) -> None:
        self.problem, self.name = problem, name
        topics = side_by_side(problem, lambda fold: starting_topics(problem, name, fold), folds)
        self.topics = topics[0]
        self.starts = [make_start(problem, *pair) for pair in zip(topics, folds, strict=True)]
        self.held_out = [held_out_batches(problem, f).fork() for f in folds if f is not None]
        self.runs: list[Run] = []
        self.scores: list[float] = []
        self.history: list[HistoryRow] = []
        self.best = Checkpoint(0, -np.inf, [])
        problem.tick(f"{name} start")

    def advance(self) -> None:
        """Train for an epoch and score the result. The first call scores the start itself."""
        problem, epoch, objective = self.problem, len(self.scores), np.nan
        self.runs = self.runs or [start_run(problem, start) for start in self.starts]
        if epoch or not self.held_out:
            step = partial(Run.epoch, rate=float(epoch > 0), deadline=problem.deadline)
            objective = float(np.mean(side_by_side(problem, step, self.runs)))
        held_out = self._held_out_objective() if self.held_out else np.nan
        self.scores.append(held_out if self.held_out else objective)
        # The start itself is kept only if there is no epoch, since it owes the objective nothing.
        if self.scores[-1] > self.best.score or epoch == 1:
            self.best = Checkpoint(epoch, self.scores[-1], [run.params for run in self.runs])
        self.history.append(("selection", self.name, epoch, objective, held_out))
        problem.tick(f"{self.name} start, epoch {epoch}")

    def _held_out_objective(self) -> float:
        problem, program, data = self.problem, self.problem.program, self.problem.data
        pairs = zip(self.runs, self.held_out, strict=True)
        reports = side_by_side(problem, lambda pair: Run.report(*pair), pairs)
        _, scores, factors = jax.tree.map(lambda *parts: np.concatenate(parts), *reports)
        rows = np.concatenate([batches.rows for batches in self.held_out])
        known = problem.labelled[rows]
        if known.any() and not (program.traits.train_mode or program.margin):
            # Scores grow overconfident long before they stop improving, and will be calibrated.
            bases = zip(bases_of(problem), self.held_out, strict=False)
            origin = np.vstack(
                [base.apply(0.0, data.covariates[held.rows]) for base, held in bases]
            )
            held = HeldOut(origin, scores, data.labels[rows], problem.groups[rows])
            labelled = HeldOut(*(part[known] for part in held))
            found = regress(problem.head, labelled, bases_of(problem)[-1], problem.recipe)
            factors["labels"] = problem.hyper.label_weight * found.log_prob(problem.head, held)
        # A sample may favour labelled documents. Each kind counts as it does in the corpus.
        share = problem.labelled.mean()
        weights = np.where(known, share / max(known.sum(), 1), (1 - share) / max((~known).sum(), 1))
        score = np.average(sum(factors.values(), np.zeros(len(rows))), weights=weights)
        return float(problem.devices.agree(score))  # so that all hosts choose alike

    @property
    def _patience(self) -> int:
        return max(self.problem.recipe.patience, self.problem.effort)

    @property
    def _recent_gain(self) -> float:
        scores = [min(self.scores[:2]), *self.scores[1:]]  # the first steps can lose ground
        span = min(self._patience, len(scores) - 1)
        return (self.best.score - max(scores[:-span])) * self._patience / span

    @property
    def is_gaining(self) -> bool:
        """Whether it still gains enough to go on, or has had too few epochs to tell."""
        recipe, best = self.problem.recipe, self.best.score
        least = recipe.least_gain * (best - min(self.scores[:2])) if self.held_out else 0.0
        enough = self._recent_gain > max(least, recipe.tolerance * abs(best))
        return enough or len(self.scores) <= self._patience

    @property
    def outlook(self) -> float:
        """The score that it may yet reach, at its recent pace."""
        return self.best.score + self.problem.recipe.horizon * self._recent_gain * self.is_gaining


def _race(problem: Problem, candidates: list[Candidate]) -> tuple[Candidate, bool]:
    """The winner, and whether it had stopped improving.

    A candidate is dropped only when it trails the leader, whose best score can only rise. So one
    that was dropped cannot win.
    """
    racing = candidates
    for epoch in range(problem.max_epochs + 1):
        side_by_side(problem, Candidate.advance, racing)
        leader = max(candidates, key=lambda candidate: candidate.best.score)
        if epoch:
            racing = [candidate for candidate in racing if candidate.is_gaining]
        if epoch >= problem.effort:  # before that, a slow start cannot be told from a poor one
            aim = leader.outlook if epoch > 1 else leader.best.score
            racing = [candidate for candidate in racing if candidate.outlook >= aim]
        if not racing or problem.out_of_time:
            break
    return leader, leader not in racing


def _final_start(problem: Problem, winner: Candidate) -> tuple[Start, int, Topics]:
    """Where the run on all the documents starts, its number of epochs, and its first topics.

    A model that can overfit its labels starts again, for as many epochs as the winner took. The
    others go on from where the winner stopped, for long enough to take in the held-out documents.
    """
    if problem.can_overfit:
        topics = starting_topics(problem, winner.name, None, like=winner.topics)
        return make_start(problem, topics, None), winner.best.epoch, topics
    params = fit_at(problem, winner.best.params[0], winner.topics.alpha).params
    start = Start(training_batches(problem, None, False), params, winner.topics.alpha)
    return start, 1 + winner.best.epoch // 3, winner.topics


def _on_all(problem: Problem, winner: Candidate, raced: Solution) -> Solution:
    """The winner, trained on all the documents. If time runs out, it stays as it raced."""
    start, n_epochs, topics = _final_start(problem, winner)
    run, history = start_run(problem, start), list(raced.history)
    for epoch in range(1, n_epochs + 1):
        history.append(("final", winner.name, epoch, run.epoch(1.0, problem.deadline), np.nan))
        problem.tick(f"final run, epoch {epoch} of {n_epochs}")
        if problem.out_of_time:
            return replace(raced, converged=False, history=history)
    fit = fit_at(problem, run.params, start.alpha)
    return replace(raced, fit=fit, history=history, planted=topics.planted)


def _contenders(problem: Problem) -> tuple[str, ...]:
    """The starts that race.

    Where few documents have a label, each held-out label weighs so much that chance would choose.
    The plain start then stays out, since it predicts worse even when it wins.
    """
    predicts = problem.can_overfit and problem.hyper.label_weight > 0
    by_chance = predicts and problem.labelled.mean() < problem.recipe.few_labels
    plain_stays_out = by_chance and "contrast" in problem.starts
    return tuple(name for name in problem.starts if not (plain_stays_out and name == "lda"))


def train(problem: Problem) -> Solution:
    """Race the starts, and then train the winner on all the documents."""
    n_folds = len(folds_of(problem)) if problem.early_stopping and problem.max_epochs else 0
    folds: list[int | None] = [*range(n_folds)] or [None]
    jobs: list[Callable[[], Any]] = [partial(compile_trainer, problem)]
    jobs += [partial(Candidate, problem, name, folds) for name in _contenders(problem)]
    _, *candidates = side_by_side(problem, lambda job: job(), jobs)
    winner, converged = _race(problem, candidates)
    history = [row for candidate in candidates for row in candidate.history]
    pairs = zip(winner.best.params, winner.starts, strict=True)
    fits = tuple(fit_at(problem, params, start.alpha) for params, start in pairs)
    solution = Solution(
        fits[0],
        winner.name,
        fits[:n_folds],
        winner.best.epoch,
        converged,
        history,
        winner.topics.planted,
    )
    if not n_folds or problem.out_of_time:
        return solution
    # Predictions are compiled meanwhile, on a core that the last run leaves free.
    one_document = problem.data.take(np.arange(1))
    jobs = [partial(_on_all, problem, winner, solution), partial(fits[0].answer, one_document)]
    final: Solution = side_by_side(problem, lambda job: job(), jobs)[0]
    return final
