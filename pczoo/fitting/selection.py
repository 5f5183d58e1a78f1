"""Choose the start and the number of epochs, each model by its own objective.

The candidates race on held-out documents. The winner is then trained again on all the documents,
for as long as it took to reach its best. Choosing by predictions instead would let a model keep
a start that predicts well, and would compare the starts and not the objectives.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from pczoo.arrays import Vector
from pczoo.calibration import Calibration
from pczoo.fitting.calibrating import calibrate, trained_log_prob
from pczoo.fitting.problem import FIRST_SCORING, SCORING, Problem, Start
from pczoo.fitting.record import HistoryRow
from pczoo.fitting.solution import HeldOut, Solution
from pczoo.fitting.starts import Topics, make_start, starting_topics
from pczoo.inference.objective import Report
from pczoo.inference.runtime.batches import Minibatches
from pczoo.inference.runtime.tiles import has_label
from pczoo.inference.shapes import Params
from pczoo.inference.training.trainer import Run

Rates = tuple[float, float]

TOLERANCE = 1e-4
"""An epoch is worth its time if it gains this part of the objective."""
DIMINISHED, CREEPING = 0.02, 0.04
"""And this part of the gain so far: more in train mode, where it rises for ever as η grows."""
HORIZON = 3
"""A candidate leaves the race if this many times its recent gain would not catch the leader."""
STANDARD_ERRORS = 2.0
"""Candidates this close on the held-out documents are tied."""
PATIENCE_WORK, LEAST_PATIENCE, MOST_PATIENCE = 2e7, 2, 10
"""A candidate waits for a gain for as many epochs as this work allows, within these bounds."""
DECAY_SHARE = 5
"""The last of this many parts of the final run takes twice as long, with falling steps."""


class Checkpoint(NamedTuple):
    """A candidate after some epochs.

    Its score is the objective for an average document: the mean of the held-out `terms`, if any.
    The labels' part of that is `label_term`.
    """

    epoch: int
    score: float
    params: list[Params]
    calibration: Calibration | None = None
    held_out: HeldOut | None = None
    terms: Vector | None = None
    label_term: float = 0.0

    def margin(self, other: "Checkpoint") -> float:
        """The gap between two scores that the choice of held-out documents could explain."""
        if self.terms is None or other.terms is None:
            return 0.0
        return float(STANDARD_ERRORS * np.std(self.terms - other.terms) / np.sqrt(len(self.terms)))


class Candidate:
    """One start, trained on every fold in step, or on all the documents if there are no folds."""

    def __init__(self, problem: Problem, name: str, topics: Topics, runs: list[Run]) -> None:
        self.problem, self.name, self.topics, self.runs = problem, name, topics, runs
        self.held_out = [_held_out(problem, fold).fork() for fold in range(len(problem.folds))]
        self.scores: list[float] = []
        self.history: list[HistoryRow] = []
        self.best = Checkpoint(0, -np.inf, [run.params for run in runs])

    def advance(self) -> None:
        """Train for an epoch and score the result. The first call scores the start itself."""
        epoch = len(self.scores)
        objective = np.nan
        if epoch or not self.held_out:
            rate = float(epoch > 0)
            step = partial(_epoch, self.problem, rates=(rate, rate))
            objective = float(np.mean(self.problem.each(step, self.runs)))
        now = Checkpoint(epoch, objective, [run.params for run in self.runs])
        if self.held_out:
            now = self._score_held_out(now)
        self.scores.append(now.score)
        # The start itself is kept only if there is no epoch: it would not show the objective.
        if now.score > self.best.score or epoch == 1:
            self.best = now
        held_out = now.score if self.held_out else np.nan
        self.history.append(("selection", self.name, epoch, objective, held_out))
        self.problem.tick(f"{self.name} start, epoch {epoch}")

    def _score_held_out(self, now: Checkpoint) -> Checkpoint:
        problem, program = self.problem, self.problem.program

        def report(pair: tuple[Run, Minibatches]) -> Report:
            run, batches = pair
            solver = SCORING if batches.warm else FIRST_SCORING
            hyper = problem.compiled_hyper(solver, run.hyper.alpha, training=False)
            return run.report(batches, hyper)

        reports = problem.each(report, zip(self.runs, self.held_out, strict=True))
        _, scores, factors = jax.tree.map(lambda *parts: np.concatenate(parts), *reports)
        rows = np.concatenate([batches.rows for batches in self.held_out])
        labels, covariates = problem.data.labels[rows], problem.data.covariates[rows]
        if problem.head.n_outputs and not (program.train_mode or program.margin):
            # Scores grow overconfident long before they stop improving. So the objective is also
            # maximised over their scale on these documents, and the final model keeps that.
            calibration = calibrate(problem.head, scores, labels, covariates, problem.base)
            log_prob = trained_log_prob(problem.head, calibration, scores, labels, covariates)
            factors["labels"] = problem.hyper.label_weight * log_prob
            now = now._replace(calibration=calibration, held_out=HeldOut(rows, scores))
        terms, known = sum(factors.values(), np.zeros(len(rows))), has_label(labels)
        # A sample may favour labelled documents. Each kind counts as it does in the corpus.
        share = problem.labelled.mean()
        weights = np.where(known, share / max(known.sum(), 1), (1 - share) / max((~known).sum(), 1))
        terms, label_term = terms * weights / weights.mean(), np.mean(factors.get("labels", 0.0))
        terms, label_term = problem.devices.agree((terms, label_term))  # so that all choose alike
        return now._replace(score=float(terms.mean()), terms=terms, label_term=float(label_term))

    def recent_gain(self, patience: int) -> float:
        """How much the best score rose in the last `patience` epochs, or would at this pace."""
        scores = [min(self.scores[:2]), *self.scores[1:]]  # Adam's first steps can lose ground
        span = min(patience, len(scores) - 1)
        return (max(scores) - max(scores[:-span])) * patience / span


def _held_out(problem: Problem, fold: int) -> Minibatches:
    rows = problem.folds[fold].held
    return problem.shared(("held out", fold), lambda: problem.batches(problem.sample(rows)))


def _epoch(problem: Problem, run: Run, rates: Rates) -> float:
    return run.epoch(*rates, problem.deadline) / len(run.batches.rows)


def _patience(problem: Problem) -> int:
    """Epochs to wait for a gain. Small corpora are noisier, and their epochs cost little."""
    return int(np.clip(PATIENCE_WORK / problem.work, LEAST_PATIENCE, MOST_PATIENCE))


def _goes_on(
    candidate: Candidate, epoch: int, patience: int, worthwhile: float, rival: Candidate
) -> bool:
    """Whether a candidate is still gaining enough, and may yet beat its rival."""
    gain = candidate.recent_gain(patience)
    if epoch >= patience and gain <= max(patience / 2, LEAST_PATIENCE) * worthwhile:
        return False
    margin = rival.best.margin(candidate.best)
    if candidate.problem.program.train_mode:
        if len(rival.scores) == len(candidate.scores):
            gain -= rival.recent_gain(patience)  # all creep up together, as η grows
        if _wins_ties(candidate) and not _wins_ties(rival):
            margin = -margin
    return candidate.best.score + HORIZON * gain >= rival.best.score + margin


def _wins_ties(candidate: Candidate) -> bool:
    """In train mode any start satisfies the label. One of extra weight takes planted topics."""
    return bool(candidate.topics.planted.any() == (candidate.problem.hyper.label_weight > 1))


def _tie_break(candidate: Candidate) -> tuple[float, float]:
    """Noise in the words must not decide. In predict mode, the objective's label term does."""
    train_mode, best = candidate.problem.program.train_mode, candidate.best
    return _wins_ties(candidate) if train_mode else best.label_term, best.score


def _leader(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.best.score)


def _winner(candidates: list[Candidate]) -> Candidate:
    lead = _leader(candidates).best
    tied = [c for c in candidates if c.best.score >= lead.score - lead.margin(c.best)]
    return max(tied, key=_tie_break)


def _race(problem: Problem, candidates: list[Candidate]) -> tuple[Candidate, bool]:
    """The winner, and whether it had stopped improving."""
    patience, train_mode = _patience(problem), problem.program.train_mode
    racing = candidates
    for epoch in range(problem.max_epochs + 1):
        problem.each(Candidate.advance, racing)
        if epoch >= patience // 2:
            # In train mode a tie goes by a fixed rule, so it is known already who must be passed.
            rival = (_winner if train_mode else _leader)(candidates)
            worthwhile = TOLERANCE * abs(rival.best.score)
            if problem.folds:
                so_far = rival.best.score - max(candidate.scores[0] for candidate in candidates)
                worthwhile = max(worthwhile, (CREEPING if train_mode else DIMINISHED) * so_far)
            racing = [c for c in racing if _goes_on(c, epoch, patience, worthwhile, rival)]
        if not racing or problem.out_of_time:
            break
    winner = _winner(candidates)
    return winner, winner not in racing


def _rates(n_epochs: int) -> list[Rates]:
    """Each epoch's first and last rate. They fall to zero, and add up to `n_epochs` full ones."""
    half_decay = -(-n_epochs // DECAY_SHARE)
    edges = np.linspace(1, 0, 2 * half_decay + 1).tolist()
    return [(1.0, 1.0)] * (n_epochs - half_decay) + list(pairwise(edges))


def _final_run(problem: Problem, winner: Candidate) -> tuple[Run, list[Rates], Topics]:
    """The run on all the documents, the rates of the epochs that it has to go, and its start."""
    rates = _rates(winner.best.epoch)
    settling = [pair for pair in rates if pair[1] < 1]
    if not problem.folds:
        return winner.runs[0], settling, winner.topics
    large_and_blind = not problem.head.n_outputs and len(problem.folds) == 1
    if (problem.program.train_mode or large_and_blind) and rates:
        # These runs are long and stop for want of gain, not for overfitting. So they go on from
        # where they are, to take in the held-out documents, and do not start again.
        batches = problem.shared(("batches", None), lambda: problem.batches(problem.everyone))
        start = Start(batches, problem.unpadded(winner.best.params[0]), winner.topics.alpha)
        return problem.run(start), settling, winner.topics
    topics = starting_topics(problem, winner.name, like=winner.topics)
    return problem.run(make_start(problem, topics)), rates, topics


def _candidates(problem: Problem) -> list[Candidate]:
    folds: list[int | None] = [*range(len(problem.folds))] or [None]
    wanted = [(name, fold) for name in problem.starts for fold in folds]

    def build(job: tuple[str, int | None] | None) -> tuple[Topics, Start] | None:
        if job is None:
            problem.compile()
            return None
        topics = starting_topics(problem, *job)
        problem.tick(f"{job[0]} start")
        return topics, make_start(problem, topics, job[1])

    results = problem.each(build, [None, *wanted], brief=False)
    built = dict(zip(wanted, filter(None, results), strict=True))
    return [
        Candidate(
            problem, name, built[name, folds[0]][0], [problem.run(built[name, f][1]) for f in folds]
        )
        for name in problem.starts
    ]


def train(problem: Problem) -> Solution:
    """Race the starts, and finish the winner."""
    candidates = _candidates(problem)
    winner, converged = _race(problem, candidates)
    best, topics = winner.best, winner.topics
    history = [row for candidate in candidates for row in candidate.history]
    pairs = zip(best.params, winner.runs, strict=True)
    fold_fits = tuple(problem.fit(params, run.hyper.alpha) for params, run in pairs)

    fit = fold_fits[0]
    if not problem.out_of_time:
        run, rates, final_topics = _final_run(problem, winner)
        for epoch, rate in enumerate(rates, start=1):
            history.append(("final", winner.name, epoch, _epoch(problem, run, rate), np.nan))
            problem.tick(f"final run, epoch {epoch} of {len(rates)}")
            if problem.out_of_time:
                converged = False
                break
        else:
            if problem.folds or rates:
                fit, topics = problem.fit(run.params, run.hyper.alpha), final_topics
    if best.calibration is not None:
        fit = fit.recalibrated(best.calibration)
    story = winner.name, best.epoch, converged, history, topics.planted
    return Solution(fit, *story, fold_fits, best.held_out)
