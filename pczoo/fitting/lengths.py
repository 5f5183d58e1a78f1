"""Calibrate for documents that are far shorter than those of training.

A short document's MAP leans on the prior, so its shares are unlike any that the head has met. Each
range of lengths gets a calibration of its own, from training documents thinned to those lengths.
An empty document gets the base rate.
"""

import numpy as np
from scipy.sparse import csr_array

from pczoo.answers.fit import Fit, Short
from pczoo.arrays import Vector
from pczoo.data.validation import lengths
from pczoo.fitting.calibrating import FAINTEST, SHARPEST, calibrate
from pczoo.fitting.problem import Problem
from pczoo.inference.runtime.tiles import Dataset

SHORTEST_USUAL, FAR_SHORTER = 0.01, 0.8
"""A document is short below this part of that quantile of the training lengths."""
MOST_RANGES, LEAST_RATIO = 8, 2
DOCUMENTS_A_RANGE, FEWEST_DOCUMENTS = 1000, 20
ENTRIES_A_RANGE = 150_000
"""Non-zeros, before thinning. Long documents are costly, and fewer of them are taken."""
SHIFT_SCALE = 1.0


def _thinned(counts: csr_array, targets: Vector, rng: np.random.Generator) -> csr_array:
    """Each token is kept by chance, so that documents have about their target lengths."""
    chances = np.repeat(np.minimum(targets / lengths(counts), 1), np.diff(counts.indptr))
    whole = (counts.data + rng.random(counts.nnz)).astype(np.int64)  # fractions round by chance
    thinned = csr_array(
        (rng.binomial(whole, chances), counts.indices, counts.indptr), counts.shape, copy=True
    )
    thinned.eliminate_zeros()
    return thinned


def calibrate_short(problem: Problem, fit: Fit) -> tuple[Short, ...]:
    """The calibrations by length, from the shortest up."""
    head, base, rng = fit.head, problem.base, np.random.default_rng(problem.seed)
    rungs = [Short(0.0, base)]
    tokens = lengths(problem.data.counts)
    limit = FAR_SHORTER * np.quantile(tokens[tokens > 0], SHORTEST_USUAL)
    usable = np.flatnonzero(problem.labelled & (tokens >= limit))
    if limit <= 1 or not len(usable):
        return tuple(rungs)
    n_ranges = int(np.clip(np.log(limit) / np.log(LEAST_RATIO), 1, MOST_RANGES))
    edges = np.geomspace(0.5, limit, n_ranges + 1)
    affordable = ENTRIES_A_RANGE * problem.data.n_docs // problem.data.counts.nnz
    size = min(
        DOCUMENTS_A_RANGE, max(affordable, 10 * FEWEST_DOCUMENTS), problem.sample_size // n_ranges
    )

    whole = problem.data.take(problem.sample(usable, size))
    rows = np.resize(np.arange(whole.n_docs), size * n_ranges)
    targets = np.exp(rng.uniform(np.log(edges[0]), np.log(limit), len(rows)))
    cut = Dataset(
        _thinned(whole.counts[rows], targets, rng), whole.labels[rows], whole.covariates[rows]
    )
    scores, ranges = fit.answer(cut).scores, np.searchsorted(edges, lengths(cut.counts))

    # The model has seen these labels. Whole documents show by how much that flatters it.
    honest = float(fit.calibration.factor)
    factors = FAINTEST, SHARPEST * max(honest, 1)
    seen = fit.answer(whole).scores, whole.labels, whole.covariates
    flattery = max(calibrate(head, *seen, base, factors=factors, centred=True).factor / honest, 1)
    for index in range(1, n_ranges + 1):
        inside, calibration = ranges == index, base
        if inside.sum() >= FEWEST_DOCUMENTS:
            documents = scores[inside], cut.labels[inside], cut.covariates[inside], base
            best = calibrate(
                head, *documents, factors=factors, shift_scale=SHIFT_SCALE, centred=True
            )
            fair = min(best.factor / flattery, honest)
            calibration = calibrate(
                head, *documents, factors=(fair, fair), shift_scale=SHIFT_SCALE, centred=True
            )
        rungs.append(Short(float(edges[index]), calibration))
    return tuple(rungs)
