"""A curve from normal noise z to about log(q / shape), where q is Gamma(shape)'s quantile at Φ(z).

Any rising curve would leave the samplers exact, and a close one makes them quick. This one needs
no logarithm, so it is also cheap to run and to differentiate twice:

    θ = level + rise · z − b (c₁ + c₂ b + c₃ b²),    b = a smooth max(0, corner − z)

Its coefficients are fitted to the true quantiles, once, for a table of shapes.
"""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.optimize import lsq_linear
from scipy.stats import loggamma, norm

from pczoo.arrays import Matrix
from pczoo.inference.shapes import Tensor, square_root

SHAPES = np.geomspace(1e-4, 1e6, 51)
NODES = np.linspace(-4, 4, 33)
ROUNDING = 3.0
"""Of the corner."""


def _below(z: Tensor, corner: Tensor) -> tuple[Tensor, Tensor]:
    """b, and minus its slope."""
    radius = square_root((z - corner) ** 2 + ROUNDING)
    below = (radius - (z - corner)) / 2
    return below, below / radius


@cache
def _table() -> Matrix:
    """For each shape, the corner and then the coefficients, in units of 1 / √shape."""
    exact = loggamma.ppf(norm.cdf(NODES), SHAPES[:, None]) - np.log(SHAPES)[:, None]
    corners = np.clip(-0.5 * np.log(SHAPES) - 0.8, 0, 2.5)  # a sparse share is rarely large
    rising = [-np.inf, 0, 0, 0, 0], np.inf
    rows = []
    for theta, corner in zip(exact * np.sqrt(SHAPES)[:, None], corners, strict=True):
        below = _below(NODES, corner)[0]
        basis = np.column_stack([np.ones(len(NODES)), NODES, -below, -(below**2), -(below**3)])
        weights = np.exp(-(NODES**2) / 6) / np.gradient(theta)  # errors count as they would in z
        found = lsq_linear(basis * weights[:, None], theta * weights, rising, method="bvls")
        rows.append([corner, *found.x])
    return np.array(rows)


class LogGammaQuantile(NamedTuple):
    """The curve of each of some shapes."""

    corner: Tensor
    level: Tensor
    rise: Tensor
    linear: Tensor
    square: Tensor
    cube: Tensor

    @classmethod
    def of(cls, shape: Tensor) -> "LogGammaQuantile":
        """Interpolate in the table."""
        place = jnp.log(shape / SHAPES[0]) / np.log(SHAPES[1] / SHAPES[0])
        distances = abs(place.clip(0, len(SHAPES) - 1)[:, None] - np.arange(len(SHAPES)))
        corner, *coefficients = (jnp.maximum(1 - distances, 0) @ _table()).T
        return cls(corner, *(each / jnp.sqrt(shape) for each in coefficients))

    def __call__(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """θ, and its slope in z."""
        b, falling = _below(z, self.corner)
        tail = b * (self.linear + b * (self.square + b * self.cube))
        tail_slope = self.linear + b * (2 * self.square + 3 * b * self.cube)
        return self.level + self.rise * z - tail, self.rise + falling * tail_slope
