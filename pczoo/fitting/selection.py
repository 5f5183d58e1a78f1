"""Choose the start and the number of epochs, each model by its own objective.

The candidates race on held-out documents. The winner is then trained again on all the documents,
for as long as it took to reach its best. Choosing by predictions instead would let a model keep
a start that predicts well, and would compare the starts and not the objectives.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pczoo.fitting.head_fit import Calibration, base_scores, calibrate
from pczoo.fitting.problem import SCORING, Problem
from pczoo.fitting.starts import Start, make_start
from pczoo.inference.batches import Minibatches
from pczoo.inference.objective import Params
from pczoo.inference.tiles import has_label
from pczoo.inference.trainer import Run

Rates = tuple[float, float]

HISTORY_COLUMNS = ["stage", "start", "epoch", "objective", "held_out_objective"]
TOLERANCE = 1e-4
"""An epoch is worth its time if it gains this part of the objective."""
DIMINISHED = 0.02
"""And this part of the gain so far. Train-mode objectives creep up for ever, as η grows."""
HORIZON = 3
"""A candidate leaves the race if this many times its recent gain would not catch the leader."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A trained model.

    Attributes
    ----------
    coef, calibration
        η as trained, and what turns its scores into honest probabilities.
    residual
        The held-out root mean squared error of the calibrated scores, if it was measured.
    warm_topics
        What a fit at a nearby λ can start from without leaking held-out labels.
    """

    topic_word: NDArray[np.float64]
    coef: NDArray[np.float64]
    prevalence: NDArray[np.float64]
    label_weight: float
    start: str
    n_epochs: int
    converged: bool
    history: list[tuple[Any, ...]]
    calibration: Calibration = field(default_factory=Calibration)
    residual: NDArray[np.float64] | None = None
    warm_topics: tuple[NDArray[np.float64], ...] = ()


class Checkpoint(NamedTuple):
    """A candidate after some epochs. Its score is the objective for an average document."""

    epoch: int
    score: float
    params: list[Params]
    calibration: Calibration
    residual: NDArray[np.float64] | None


class Candidate:
    """One start, trained on every fold in step, or on all the documents if there are no folds."""

    def __init__(self, problem: Problem, name: str, runs: list[Run]) -> None:
        self.problem, self.name, self.runs = problem, name, runs
        self.held_out = [problem.batches(problem.sample(held)) for _, held in problem.folds]
        self.scores: list[float] = []
        self.history: list[tuple[Any, ...]] = []
        self.best = Checkpoint(0, -np.inf, [run.params for run in runs], Calibration(), None)
        self._rescales = problem.head.n_outputs and not (problem.train_mode or problem.margin)
        if self._rescales:
            rows = problem.sample(np.flatnonzero(problem.labelled))
            self._base = base_scores(problem.head, problem.labels[rows])

    def advance(self) -> None:
        """Train for an epoch and score the result. The first call scores the start itself."""
        epoch = len(self.scores)
        objective = np.nan
        if epoch or not self.held_out:
            rate = float(epoch > 0)
            step = partial(_epoch, self.problem, rates=(rate, rate))
            objective = float(np.mean(self.problem.each(step, self.runs)))
        now = Checkpoint(epoch, objective, [run.params for run in self.runs], Calibration(), None)
        if self.held_out:
            now = self._score_held_out(now)
        self.scores.append(now.score)
        if now.score > self.best.score:
            self.best = now
        held_out = now.score if self.held_out else np.nan
        self.history.append(("selection", self.name, epoch, objective, held_out))
        self.problem.tick(f"{self.name} start, epoch {epoch}")

    def _score_held_out(self, now: Checkpoint) -> Checkpoint:
        problem = self.problem
        hyper = problem.compiled_hyper(SCORING)

        def report(pair: tuple[Run, Minibatches]) -> tuple[Any, ...]:
            run, batches = pair
            doc_topic, factors = run.report(batches, hyper)
            label_factor = factors.pop("labels", np.zeros(len(doc_topic)))
            others = sum(factors.values(), np.zeros(len(doc_topic)))
            scores = doc_topic @ run.params["coef"].T
            return others, label_factor, scores, problem.labels[batches.rows]

        reports = problem.each(report, zip(self.runs, self.held_out, strict=True))
        others, label_factor, scores, labels = map(np.concatenate, zip(*reports, strict=True))
        if self._rescales:
            # Scores grow overconfident long before they stop improving. So the objective is also
            # maximised over the scale of η on these documents, and the final model keeps that.
            calibration, log_prob = calibrate(problem.head, scores, labels, self._base)
            label_factor = problem.hyper.label_weight * log_prob
            errors = np.ma.masked_invalid(calibration.factor * scores + calibration.shift - labels)
            residual = np.sqrt((errors**2).mean(axis=0).filled(1.0))
            now = now._replace(calibration=calibration, residual=residual)
        terms, known = others + label_factor, has_label(labels)
        # A sample may favour labelled documents. Each kind counts as it does in the corpus.
        share = problem.labelled.mean()
        weights = np.where(known, share / max(known.sum(), 1), (1 - share) / max((~known).sum(), 1))
        return now._replace(score=float(np.average(terms, weights=weights)))

    def recent_gain(self, patience: int) -> float:
        """How much the best score rose in the last `patience` epochs, or would at this pace."""
        span = min(patience, len(self.scores) - 1)
        return (self.best.score - max(self.scores[:-span])) * patience / span


def _epoch(problem: Problem, run: Run, rates: Rates) -> float:
    return run.epoch(*rates, problem.deadline) / len(run.batches.rows)


def _patience(problem: Problem) -> int:
    """Epochs to wait for a gain. Small corpora are noisier, and their epochs cost little."""
    return int(np.clip(2e7 / problem.work, 2, 10))


def _race(problem: Problem, candidates: list[Candidate]) -> tuple[Candidate, bool]:
    """The winner, and whether it had stopped improving."""
    patience = _patience(problem)
    racing = candidates
    for epoch in range(problem.max_epochs + 1):
        problem.each(Candidate.advance, racing)
        lead = max(candidate.best.score for candidate in candidates)
        if epoch >= patience // 2:
            worthwhile = TOLERANCE * abs(lead)
            if problem.folds:
                so_far = lead - max(candidate.scores[0] for candidate in candidates)
                worthwhile = max(worthwhile, DIMINISHED * so_far)
            racing = [
                candidate
                for candidate in racing
                for gain in [candidate.recent_gain(patience)]
                if (epoch < patience or gain > max(patience / 2, 2) * worthwhile)
                and candidate.best.score + HORIZON * gain >= lead
            ]
        if not racing or problem.out_of_time:
            break
    winner = max(candidates, key=lambda candidate: candidate.best.score)
    return winner, winner not in racing


def _rates(n_epochs: int) -> list[Rates]:
    """Each epoch's first and last rate. They fall to zero, and add up to `n_epochs` full ones."""
    half_decay = -(-n_epochs // 5)
    edges = np.linspace(1, 0, 2 * half_decay + 1).tolist()
    return [(1.0, 1.0)] * (n_epochs - half_decay) + list(pairwise(edges))


def _final_run(problem: Problem, winner: Candidate, start: Start) -> tuple[Run, list[Rates]]:
    """The run on all the documents, and the rates of the epochs that it has to go."""
    rates = _rates(winner.best.epoch)
    settling = [pair for pair in rates if pair[1] < 1]
    if not problem.folds:
        return winner.runs[0], settling
    if problem.train_mode and rates:
        # These runs are long and stop for want of gain, not for overfitting. So they go on from
        # where they are, to take in the held-out documents, and do not start again.
        return problem.run(problem.batches(), *problem.unpack(winner.best.params[0])), settling
    return problem.run(*make_start(problem, winner.name, like=start)), rates


def train(problem: Problem) -> Solution:
    """Race the starts, and finish the winner."""
    folds: list[int | None] = [*range(len(problem.folds))] or [None]
    wanted = [(name, fold) for name in problem.starts for fold in folds]
    jobs: list[Any] = [partial(make_start, problem, name, fold) for name, fold in wanted]
    jobs.insert(0, problem.compile)
    built = problem.each(lambda job: job(), jobs)
    starts = dict(zip(wanted, built[1:], strict=True))
    candidates = [
        Candidate(problem, name, [problem.run(*starts[name, fold]) for fold in folds])
        for name in problem.starts
    ]
    winner, converged = _race(problem, candidates)
    best = winner.best
    history = [row for candidate in candidates for row in candidate.history]

    run, params = winner.runs[0], best.params[0]
    if not problem.out_of_time:
        run, rates = _final_run(problem, winner, starts[winner.name, folds[0]])
        for epoch, rate in enumerate(rates, start=1):
            history.append(("final", winner.name, epoch, _epoch(problem, run, rate), np.nan))
            problem.tick(f"final run, epoch {epoch} of {len(rates)}")
            if problem.out_of_time:
                converged = False
                break
        else:
            params = run.params if problem.folds or rates else params

    topic_word, coef = problem.unpack(params)
    embedded = next(batches for batches in (run.batches, *winner.held_out) if batches.warm)
    return Solution(
        topic_word,
        coef,
        embedded.doc_topic().mean(axis=0),
        problem.hyper.label_weight,
        winner.name,
        best.epoch,
        converged,
        history,
        best.calibration,
        best.residual,
        (*(problem.unpack(fold_params)[0] for fold_params in best.params), topic_word),
    )
