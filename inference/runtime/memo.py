"""Work that several fits or threads can share, such as starts, minibatches and traces."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, TypeVar, cast

from pczoo.inference.runtime.threads import waiting

Result = TypeVar("Result")


class Memo:
    """Results by key. Threads that want the same one wait for it. Other processes get none."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._locks: defaultdict[Hashable, Lock] = defaultdict(Lock)
        self._guard = Lock()

    def __reduce__(self) -> tuple[type["Memo"], tuple[()]]:
        return Memo, ()

    def get(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """The result of `work`, which is done only the first time."""
        if key in self._results:
            return cast(Result, self._results[key])
        with self._guard:
            lock = self._locks[key]
        if not lock.acquire(blocking=False):
            with waiting(), lock:
                pass
            return self.get(key, work)
        try:
            if key not in self._results:
                self._results[key] = work()
        finally:
            lock.release()
        return cast(Result, self._results[key])

    def __contains__(self, key: Hashable) -> bool:
        return key in self._results
