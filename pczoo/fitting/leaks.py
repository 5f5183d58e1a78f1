"""Notice when the user's starting topics were trained on the very labels of this fit.

To such topics no held-out document is new, so a calibration by them would be far too confident.
It shows: untrained, they predict the held-out labels much better than pczoo's own starts do. The
better of those starts then stands in for the model, and the calibration is made by it.
"""

import warnings
from dataclasses import replace

import numpy as np

from pczoo.answers.fit import Fit
from pczoo.answers.program import read_program
from pczoo.arrays import Vector
from pczoo.calibration import regress
from pczoo.data.groups import total_by_group
from pczoo.fitting.folds import folds_of
from pczoo.fitting.heads import bases_of
from pczoo.fitting.problem import Problem
from pczoo.fitting.runs import fit_at, side_by_side
from pczoo.fitting.starts import make_start, starting_topics
from pczoo.fitting.validation import held_out
from pczoo.models import pcslda


def stand_ins(problem: Problem) -> tuple[Fit, ...]:
    """An honest model for each fold, if the given topics seem to have seen the labels."""
    n_folds = len(folds_of(problem))
    if not n_folds:
        return ()
    n_covariates = problem.data.covariates.shape[1]
    program, head = read_program(pcslda, problem.head, problem.hyper, n_covariates, "sqrt")
    plain = replace(problem, program=program, head=head, hyper=replace(problem.hyper, seeds=None))

    def trial(name: str) -> tuple[tuple[Fit, ...], Vector]:
        """A start's model for each fold, and each group's total held-out log probability."""
        starts = [make_start(plain, starting_topics(plain, name, f), f) for f in range(n_folds)]
        fits = tuple(fit_at(plain, start.params, start.alpha) for start in starts)
        held = held_out(plain, fits)
        found = regress(plain.head, held, bases_of(plain)[-1], plain.recipe)
        groups = np.unique(held.groups, return_inverse=True)[1]
        return fits, total_by_group(found.log_prob(plain.head, held), groups)

    (_, given), *own = side_by_side(problem, trial, ["given", "lda", "contrast"])
    fits, honest = max(own, key=lambda each: each[1].sum())
    gains = given - honest
    if gains.mean() <= problem.recipe.leak_errors * gains.std() / np.sqrt(len(gains)):
        return ()
    warnings.warn(
        "The topics of init predict these labels suspiciously well, as if they had been trained "
        "on them. The model is made only as confident as a start without them is. If they come "
        "from a model of other documents, pass that model itself, and not its matrix or file.",
        stacklevel=2,
    )
    return fits
