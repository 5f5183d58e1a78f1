"""Run compiled work on several cores. XLA leaves programs of our size on one, but frees the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import RLock
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8
TRACING = RLock()
"""Held while a NumPyro program runs in Python: all threads share one stack of effect handlers."""


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """``[function(item) for item in items]``, in threads."""
    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(len(items), cpu_count(), MAX_THREADS)) as pool:
        return list(pool.map(function, items))
