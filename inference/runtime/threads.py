"""The one scheduler, which owns every thread that pczoo starts.

XLA runs a program of our size on one core, and releases Python's lock meanwhile. So independent
jobs go side by side in threads. Jobs may start jobs of their own, and there are never more threads
at work than the process has cores: one that has to wait lends its core to the others.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar, copy_context
from threading import Condition, Lock, RLock, Thread
from typing import Any, TypeVar

import jax
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

TRACING = RLock()
"""Held while a NumPyro program runs in Python: all threads share one stack of effect handlers."""

_enclosing: ContextVar[tuple["_Map", ...]] = ContextVar("enclosing", default=())
_alone: ContextVar[bool] = ContextVar("alone", default=False)


class _Cores:
    """The cores that no thread is using. joblib's count respects affinity and container limits."""

    def __init__(self) -> None:
        self.free, self.n_waiting = cpu_count() - 1, 0
        self.maps: list[_Map] = []
        self.changed = Condition()

    def share_out(self, freed: int = 0) -> None:
        """Give free cores to threads that wait for one, and then to the newest maps."""
        with self.changed:
            self.free += freed
            for each in reversed(self.maps):
                while self.free > self.n_waiting and each.wants_help:
                    self.free -= 1
                    each.n_helpers += 1
                    first = each.queue.popleft()
                    Thread(target=each.context.copy().run, args=(each.help, first)).start()
            self.changed.notify_all()

    def take_back(self) -> None:
        """Wait for a core."""
        with self.changed:
            self.n_waiting += 1
            try:
                self.changed.wait_for(lambda: self.free > 0)
            finally:
                self.n_waiting -= 1
                self.free -= 1


_cores = _Cores()


class _Map:
    """One call of `thread_map`. Its caller works through the items, and free cores help."""

    def __init__(self, function: Callable[[Any], Any], items: list[Any], most: int) -> None:
        self.function, self.most = function, most
        self.queue, self.results = deque(enumerate(items)), [None] * len(items)
        self.n_helpers = 0
        self.error: BaseException | None = None
        self.device = jax.config.jax_default_device  # type: ignore[attr-defined]
        self.context = copy_context()
        self.context.run(_enclosing.set, (*_enclosing.get(), self))

    @property
    def wants_help(self) -> bool:
        return bool(self.queue) and self.error is None and self.n_helpers + 1 < self.most

    def work(self, job: tuple[int, Any] | None) -> None:
        try:
            while job is not None:
                stop_if_cancelled()
                self.results[job[0]] = self.function(job[1])
                with _cores.changed:
                    job = self.queue.popleft() if self.queue else None
        except BaseException as error:  # Ctrl-C too, which the other threads must hear of
            self.error = self.error or error

    def help(self, first: tuple[int, Any]) -> None:
        with jax.default_device(self.device):  # which JAX keeps for each thread
            self.work(first)
        with _cores.changed:
            self.n_helpers -= 1
            _cores.share_out(freed=1)

    def run(self) -> None:
        first = self.queue.popleft()
        with _cores.changed:
            _cores.maps.append(self)
            _cores.share_out()
        try:
            self.context.copy().run(self.work, first)
            if self.n_helpers:
                with waiting(), _cores.changed:
                    _cores.changed.wait_for(lambda: not self.n_helpers)
        except BaseException as error:
            self.error = error
        finally:
            with _cores.changed:
                _cores.maps.remove(self)
            # The context refers back to this map, and that cycle would keep its results alive.
            self.context = Context()


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], most: int | None = None
) -> list[Result]:
    """``[function(item) for item in items]``, on the free cores, with at most `most` at once."""
    items = list(items)
    most = len(items) if most is None else min(most, len(items))
    if most < 2 or _alone.get():
        return [function(item) for item in items]
    jobs = _Map(function, items, most)
    jobs.run()
    if jobs.error is not None:
        raise jobs.error
    results: list[Any] = jobs.results
    return results


def stop_if_cancelled() -> None:
    """End this job if one beside it has failed, or the user has pressed Ctrl-C."""
    if any(each.error is not None for each in _enclosing.get()):
        raise CancelledError


@contextmanager
def waiting() -> Iterator[None]:
    """Lend this thread's core to other jobs, while it waits for another thread."""
    _cores.share_out(freed=1)
    try:
        yield
    finally:
        _cores.take_back()


@contextmanager
def one_thread() -> Iterator[None]:
    """Do all the work in the calling thread."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def _in_one_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    with one_thread():
        return function(*arguments)


def run_jobs(
    function: Callable[..., Result], jobs: list[Any], n_jobs: int | None, most: int | None
) -> list[Result]:
    """``[function(*job) for job in jobs]``, by `thread_map` or in `n_jobs` of joblib's workers."""
    if n_jobs is None:
        return thread_map(lambda job: function(*job), jobs, most)
    return list(Parallel(n_jobs)(delayed(_in_one_thread)(function, *job) for job in jobs))


_settings, _lock, _n_users = ExitStack(), Lock(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Its idle ones would spin against ours, and make its rounding vary.

    The setting is the whole process's, so it is put back only when the last fit ends.
    """
    global _n_users
    with _lock:
        if not _n_users:
            _settings.enter_context(threadpool_limits(1, "blas"))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _settings.close()
