"""Run compiled work on several cores. XLA leaves programs of our size on one, but frees the GIL."""

import gc
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Lock, RLock
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8
COLLECT_EVERY = 100_000
"""New objects. Tracing makes many, and little garbage."""
TRACING = RLock()
"""Held while a NumPyro program runs in Python: all threads share one stack of effect handlers."""


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], most: int = MAX_THREADS
) -> list[Result]:
    """``[function(item) for item in items]``, in at most `most` threads."""
    items = list(items)
    if min(len(items), most) < 2:
        return [function(item) for item in items]
    # Three jobs on two cores end sooner all at once than with the last one on its own.
    n_threads = len(items) if len(items) < 2 * cpu_count() else cpu_count()
    with ThreadPoolExecutor(min(n_threads, most, MAX_THREADS)) as pool:
        return list(pool.map(function, items))


_settings, _lock, _n_users = ExitStack(), Lock(), 0


@contextmanager
def undisturbed() -> Iterator[None]:
    """Hold BLAS to one thread, and collect garbage seldom.

    BLAS's idle threads would spin against ours, and make its rounding vary. A collection stops
    every thread. Both settings are the whole process's, and are put back when the last fit ends.
    """
    global _n_users
    with _lock:
        if not _n_users:
            _settings.enter_context(threadpool_limits(1, "blas"))
            before = gc.get_threshold()
            _settings.callback(gc.set_threshold, *before)
            gc.set_threshold(before[0] and max(before[0], COLLECT_EVERY))  # 0 means never
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _settings.close()
