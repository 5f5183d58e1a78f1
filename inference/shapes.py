"""The arrays that programs work on, by their axes. The tests check these shapes as code runs."""

from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Num

from pczoo.inference.placement import current_device

if TYPE_CHECKING:  # the same code takes NumPy's arrays and JAX's, whose static types do not mix
    Tensor: TypeAlias = Any
    Scalar: TypeAlias = Any
else:
    Tensor = jax.Array | np.ndarray
    Scalar = jax.Array | np.ndarray | np.generic | float | int

Shares: TypeAlias = Float[Tensor, "doc topic"]
Topics: TypeAlias = Float[Tensor, "topic word"]
Coef: TypeAlias = Float[Tensor, "output topic"]
Scores: TypeAlias = Float[Tensor, "doc output"]
Labels: TypeAlias = Num[Tensor, "doc column"]
Covariates: TypeAlias = Float[Tensor, "doc covariate"]
PerDoc: TypeAlias = Float[Tensor, " doc"]
PerSlot: TypeAlias = Float[Tensor, "tile slot"]
PerTopic: TypeAlias = Float[Tensor, " topic"]
Params: TypeAlias = dict[str, Any]
"""Values by the name of their site. A value may be a tree of arrays, as a neural network's is."""


def full_precision() -> str:
    """The `precision` of true float32 products, which accelerators do not give by default.

    A CPU does, and there JAX 0.12 answers "highest" with a kernel that is five times slower.
    """
    return "default" if current_device().platform == "cpu" else "highest"


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right`` at full precision. NumPy's arrays stay NumPy's, and compile nothing."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left @ right
    return jnp.matmul(left, right, precision=full_precision())


def square_root(values: Tensor) -> Tensor:
    """NumPy's arrays stay NumPy's here too. In JAX, a power of one half is far slower."""
    return np.sqrt(values) if isinstance(values, np.ndarray) else jnp.sqrt(values)


def row_sums(values: Tensor) -> Tensor:
    """Sums along the last axis, which stays as a column. XLA is quicker at this as a product."""
    if isinstance(values, np.ndarray):
        return values.sum(-1, keepdims=True)
    return product(values, jnp.ones(values.shape[-1], values.dtype))[..., None]


def normalise(weights: Tensor) -> Tensor:
    """Scale the last axis to sum to one."""
    return weights / row_sums(weights)
