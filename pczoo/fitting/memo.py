"""Work that fits to the same documents can share, such as their starts and minibatches."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import wraps
from threading import Lock
from typing import Any, TypeVar, cast

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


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
        with self._guard:
            lock = self._locks[key]
        with lock:
            if key not in self._results:
                self._results[key] = work()
        result: Result = self._results[key]
        return result


def shared(function: Function) -> Function:
    """Remember a function of a problem that depends neither on its objective, its link nor λ."""

    @wraps(function)
    def remembered(problem: Any, *arguments: Hashable) -> Any:
        setting = problem.head.n_outputs, problem.hyper.n_topics, problem.seed, problem.recipe
        key = function, setting, arguments
        return problem.memo.get(key, lambda: function(problem, *arguments))

    return cast(Function, remembered)
