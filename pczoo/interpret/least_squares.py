"""Least squares with jackknife (CR3) errors, in which each group is left out in turn."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from pczoo.arrays import Indices, Matrix
from pczoo.intervals import FEWEST_GROUPS, TOO_FEW_GROUPS, effective_number

ONE_GROUP = "it cannot be estimated without one group or document, so nothing shows how it varies"
WHOLE = 1 - 1e-7
"""A group that has this leverage in some direction is all that is known about that direction."""


class LeastSquares(NamedTuple):
    """The fit of several responses to one design, which is `basis` times `triangle`.

    Attributes
    ----------
    coef : (terms, responses)
    residuals : (documents, responses)
        Each as it would be if its group had been left out.
    lone : (directions, terms)
        The directions in the basis that rest on a single group.
    """

    basis: Matrix
    triangle: Matrix
    coef: Matrix
    residuals: Matrix
    lone: Matrix
    groups: Indices

    @classmethod
    def of(cls, design: Matrix, responses: Matrix, groups: Indices) -> "LeastSquares":
        """Fit, and find (I − H_gg)⁻¹ e for each group."""
        basis, triangle = np.linalg.qr(design)
        residuals = responses - basis @ (basis.T @ responses)
        leverage, alone = (basis**2).sum(axis=1), np.bincount(groups)[groups] == 1
        left_out = residuals / (1 - np.minimum(leverage, WHOLE))[:, None]
        lone = [basis[alone & (leverage >= WHOLE)]]
        for rows in pd.Series(groups).groupby(groups).indices.values():
            if len(rows) > 1:
                left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
                whole = values**2 >= WHOLE
                gains = np.where(whole, 0, values**2) / (1 - np.minimum(values**2, WHOLE))
                left_out[rows] = residuals[rows] + (left * gains) @ (left.T @ residuals[rows])
                lone.append(right[whole])
        coef = np.linalg.solve(triangle, basis.T @ responses)
        return cls(basis, triangle, coef, left_out, np.vstack(lone), groups)

    def table(self, contrasts: Matrix, inflation: float) -> pd.DataFrame:
        """Each combination of the terms, by response and then by row, with its 95% interval."""
        directions = np.linalg.solve(self.triangle.T, contrasts.T)
        levers, n_docs = self.basis @ directions, len(self.groups)
        by_group = csr_array((np.ones(n_docs), (self.groups, np.arange(n_docs))))
        squares = (((by_group @ (lever[:, None] * self.residuals)) ** 2) for lever in levers.T)
        variance, carriers = np.array(
            [(s.sum(axis=0), effective_number(s)) for s in squares]
        ).swapaxes(0, 1)

        # Satterthwaite's degrees of freedom: a term that rests on few groups has few. So has one
        # whose variance comes from a few, as that of a rare topic does.
        n_groups = effective_number(by_group @ levers**2)
        if_alike = effective_number((by_group @ abs(levers)) ** 2)  # if each group moved as one
        freedom = np.maximum(np.minimum(np.sqrt(n_groups * if_alike)[:, None] - 1, 3 * carriers), 1)
        rests_on_one = (
            abs(self.lone @ directions) > 1e-4 * np.linalg.norm(directions, axis=0)
        ).any(axis=0)
        reasons = np.select(
            [rests_on_one, n_groups < FEWEST_GROUPS], [ONE_GROUP, TOO_FEW_GROUPS], ""
        )
        errors = np.where(reasons[:, None] == "", np.sqrt(inflation * variance), np.nan)
        estimates, margins = contrasts @ self.coef, stdtrit(freedom, 0.975) * errors
        columns = {
            "topic": np.arange(self.coef.shape[1]),
            "estimate": estimates,
            "lower": estimates - margins,
            "upper": estimates + margins,
            "standard_error": errors,
            "p_value": 2 * stdtr(freedom, -abs(estimates) / np.maximum(errors, 1e-12)),
            "reason": reasons[:, None],
        }
        return pd.DataFrame(
            {
                name: np.broadcast_to(part, estimates.shape).T.ravel()
                for name, part in columns.items()
            }
        )
