"""Run compiled work on several cores. XLA leaves programs of our size on one, but frees the GIL."""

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
    n_rounds = max(len(items) // cpu_count(), 1)
    with ThreadPoolExecutor(min(-(-len(items) // n_rounds), most, MAX_THREADS)) as pool:
        return list(pool.map(function, items))


_blas_limit, _blas_lock, _blas_users = ExitStack(), Lock(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's idle threads from spinning against ours, and its rounding the same everywhere.

    The limit is the whole process's, so it is lifted when the last of several fits ends.
    """
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(threadpool_limits(1, "blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()
