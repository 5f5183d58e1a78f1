"""A table's cells as numbers into a list of its values, so that each value is examined once."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from pczoo.arrays import Mask, Objects


@dataclass(frozen=True, eq=False)
class Cells:
    """Indexing gives the cells themselves, as it would for an array of them."""

    codes: NDArray[np.int32]
    values: NDArray[Any]

    @classmethod
    def listing(cls, cells: Iterable[Any]) -> "Cells":
        """These cells, in a line."""
        places: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(places.__getitem__, cells), np.int32)
        return cls(codes, np.fromiter(places, object))

    @classmethod
    def of(cls, cells: Objects) -> "Cells":
        """An array of cells."""
        line = cls.listing(cells.flat)
        return cls(line.codes.reshape(cells.shape), line.values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, key: Any) -> Any:
        return self.values[self.codes[key]]

    def rows(self, which: Any) -> "Cells":
        """Some of the rows."""
        return Cells(self.codes[which], self.values)

    def columns(self, positions: Any) -> "Cells":
        """Some of the columns."""
        return Cells(self.codes.take(positions, axis=1), self.values)

    def mapped(self, function: Callable[[Any], Any]) -> "Cells":
        """With the function applied to every cell."""
        return Cells(self.codes, np.fromiter(map(function, self.values), object))

    def filled(self) -> Mask:
        """Which cells are neither empty nor the number zero."""
        return self.values.astype(bool)[self.codes]

    def sparse(self) -> csc_array:
        """A table of numbers, without its zeros."""
        found = np.unravel_index(np.flatnonzero(self.filled()), self.codes.shape)
        return csc_array((self[found], found), shape=self.codes.shape)

    def used(self) -> Mask:
        """Which of the values some cell has."""
        used = np.zeros(len(self.values), bool)
        used[self.codes] = True
        return used
