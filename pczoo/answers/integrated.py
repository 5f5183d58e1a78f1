"""Predictions with the shares integrated out:  p(y | x) = ∫ p(y | π) p(π | x) dπ.

For most documents this is an average over predict-mode draws. For a surprising label it is decided
by shares that such draws never reach. The chains are then annealed into train mode, which turns up
the label's power from 0 to 1, and the integral is the mean of their importance weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from pczoo.answers.chains import N_CHAINS, ChainGroup, chain_groups, raw_scores
from pczoo.answers.fit import Fit
from pczoo.answers.prediction import Prediction
from pczoo.arrays import Indices, Mask, Matrix, Vector
from pczoo.data.validation import lengths
from pczoo.inference.heldout.driver import combine
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import Dataset
from pczoo.models import Head

TOLERANCE = 0.025
"""The Monte Carlo error to aim for: in nats or, where the loss is above one, as a part of it."""
FEWEST_STEPS, MOST_STEPS, MOST_SETTLING = 8, 4096, 256
PILOT_STEPS = 32
"""At that tolerance. A shorter pilot would miss rare draws, and so understate the error."""
ENOUGH = 1.5
"""A variance within this factor of the aim is not worth another run."""
LEAST_EFFECTIVE = 0.15
"""An average is trusted if this part of its draws is effective."""
MOST_VARIANCE = 0.5
"""Of annealing's log weights. With more, their error would be understated."""
MEAN_STEPS = 32


class Integrated(NamedTuple):
    """log p(y | x) of each document, and its Monte Carlo standard error."""

    log_prob: Vector
    mcse: Vector


def _schedule(n_steps: int) -> Vector:
    """A steep label term does most of its work at small powers."""
    return np.linspace(0, 1, n_steps + 1) ** 3


def _settle(group: ChainGroup, which: Indices, n_steps: int) -> None:
    """Documents that need a long run mix slowly, and so need longer to forget where they began."""
    group.warm_up(which, int(np.clip(n_steps // 2, FEWEST_STEPS, MOST_SETTLING)))


def _average(group: ChainGroup, which: Indices, n_steps: int) -> tuple[Matrix, Vector]:
    """Each chain's log mean of p(y | π), and the effective part of each document's draws."""
    terms = group.walk(which, n_steps).terms
    weights = np.exp(terms - terms.max(axis=(1, 2), keepdims=True))
    effective = weights.mean(axis=(1, 2)) ** 2 / (weights**2).mean(axis=(1, 2))
    return logsumexp(terms, axis=1) - np.log(n_steps), effective


def _anneal(group: ChainGroup, which: Indices, n_steps: int) -> Matrix:
    """Each chain's log weight. The chains are then put back in predict mode."""
    before, betas = group.noise.copy(), _schedule(n_steps)
    terms = group.walk(which, betas[:-1]).terms
    group.noise[:] = before
    return np.asarray(np.einsum("dsc,s->dc", terms, np.diff(betas)))


def _rounded_up(steps: Vector | float) -> Indices:
    return np.asarray(2 ** np.ceil(np.log2(np.clip(steps, FEWEST_STEPS, MOST_STEPS))), np.intp)


def _integrate(group: ChainGroup, tolerance: float) -> Matrix:
    """(documents, 2): the estimate and its error. A pilot run says how much work each needs."""
    everyone, pilot = group.everyone, int(_rounded_up(PILOT_STEPS * (TOLERANCE / tolerance) ** 2))
    _settle(group, everyone, pilot)
    chains, effective = _average(group, everyone, pilot)
    run_lengths = np.full(len(everyone), pilot)

    def summary() -> tuple[Matrix, Vector]:
        """The estimates, and how many times too large their variance is."""
        log_prob, error, _ = combine(chains)
        unseen = 1 / (
            N_CHAINS * run_lengths
        )  # the part of the posterior that no draw may have reached
        found = np.column_stack([log_prob, np.hypot(error, unseen)])
        return found, (found[:, 1] / (tolerance * np.maximum(1, -found[:, 0]))) ** 2

    def refine(run: Callable[[Indices, int], Vector], pending: Mask, steps: Indices) -> None:
        """Run again and longer, until `run` finds each document's variance small enough."""
        while pending.any():
            n_steps = steps[pending].min()
            which = np.flatnonzero(pending & (steps == n_steps))
            _settle(group, which, n_steps)
            run_lengths[which] = n_steps
            excess = run(which, n_steps)
            pending[which] = (excess > ENOUGH) & (n_steps < MOST_STEPS)
            steps[which] = _rounded_up(n_steps * np.minimum(excess, 8))

    def average(which: Indices, n_steps: int) -> Vector:
        chains[which], effective[which] = _average(group, which, n_steps)
        return np.where(effective[which] < LEAST_EFFECTIVE, 0, summary()[1][which])

    def anneal(which: Indices, n_steps: int) -> Vector:
        chains[which] = _anneal(group, which, n_steps)
        allowed = MOST_VARIANCE * tolerance / TOLERANCE
        return np.asarray(np.maximum(summary()[1], chains.var(axis=1) / allowed)[which])

    steps = _rounded_up(pilot * summary()[1])
    refine(average, (effective >= LEAST_EFFECTIVE) & (steps > pilot), steps)
    steps = np.full(len(everyone), max(pilot, 2 * FEWEST_STEPS))
    refine(anneal, effective < LEAST_EFFECTIVE, steps)
    return summary()[0]


def integrated_log_prob(
    fit: Fit, data: Dataset, prediction: Prediction, seed: int, tolerance: float = TOLERANCE
) -> Integrated:
    """log p(y | x), in the user's units, given the model's prediction at the MAP."""
    found = np.zeros((data.n_docs, 2))

    def integrate(group: ChainGroup) -> None:
        found[group.rows] = _integrate(group, tolerance)

    thread_map(integrate, chain_groups(fit, data, prediction.doc_topic, seed))
    in_units = prediction.log_prob(data.labels)
    units = in_units - prediction.by_head(Head.encoded_log_prob, data.labels)
    return Integrated(found[:, 0] + units, found[:, 1])


def integrated_mean(fit: Fit, data: Dataset, function: Callable[[Any, Matrix], Matrix]) -> Matrix:
    """The posterior mean of a function of the head and its calibrated scores."""
    n_tokens, means = lengths(data.counts), {}

    def average(group: ChainGroup) -> None:
        _settle(group, group.everyone, MEAN_STEPS)
        shares = group.walk(group.everyone, MEAN_STEPS, every=1).shares
        for row, draws in zip(group.rows, shares, strict=True):
            raw = raw_scores(fit, data, row, draws.reshape(-1, draws.shape[-1]).astype(np.float64))
            calibration = fit.calibrations.at(n_tokens[row])
            scores = calibration.apply(raw, data.covariates[[row]])
            means[row] = function(calibration.head_for(fit.head), scores).mean(axis=0)

    thread_map(average, chain_groups(fit, data, fit.predict(data).doc_topic, seed=0))
    return np.array([means[row] for row in range(data.n_docs)])
