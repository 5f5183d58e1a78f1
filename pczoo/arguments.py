"""Check users' settings, and quote their values in messages."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from pczoo.arrays import Seed

LARGEST_SEED = 2**31 - 1


def examples(values: Iterable[Any], most: int = 5) -> str:
    """The first few of `values`, for a message."""
    values = list(values)
    shown = ", ".join(repr(str(value)) for value in values[:most])
    return f"{shown}, …" if len(values) > most else shown


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a setting that is none of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0, *, whole: bool = False, strict: bool = False
) -> None:
    """Refuse a setting that is not a finite number of at least `low`, or above it if `strict`."""
    number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not number or not np.isfinite(value) or value < low or (strict and value == low):
        kind = "a whole number" if whole else "a finite number"
        bound = "above" if strict else "of at least"
        raise ValueError(f"{name} must be {kind} {bound} {low}, but is {value!r}.")


def draw_seed(random_state: Seed) -> int:
    """A seed from scikit-learn's kinds of `random_state`."""
    if not isinstance(random_state, np.random.RandomState):
        if random_state is not None:
            check_number("random_state", random_state, whole=True)
        random_state = np.random.RandomState(random_state)
    return int(random_state.randint(LARGEST_SEED))
