"""Names for the NumPy arrays that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import sparray, spmatrix

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Objects: TypeAlias = NDArray[Any]
"""Users' own values, such as words, ids and classes."""

MatrixLike: TypeAlias = ArrayLike | sparray | spmatrix
Seed: TypeAlias = int | np.random.RandomState | None
