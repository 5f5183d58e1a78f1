"""What a program declares about its documents, by the calls that it makes.

`embed`, `docs.words`, `word_term` and `held_fixed` each pass through `declare`. Whoever runs the
program can then see what they were given, and can answer in their place.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

Override = Callable[..., Any]
"""What answers a call instead. It is given the usual function, and then its arguments."""


class Call(NamedTuple):
    """What a declared function was given, and what it returned."""

    arguments: tuple[Any, ...]
    value: Any


Calls = dict[str, list[Call]]
_listener: ContextVar[tuple[Calls, dict[str, Override]]] = ContextVar("listener")


def declare(kind: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``, as a call of this kind that a listener may note or override."""
    calls, overrides = _listener.get((defaultdict(list), {}))
    value = overrides[kind](function, *arguments) if kind in overrides else function(*arguments)
    calls[kind].append(Call(arguments, value))
    return value


@contextmanager
def listening(**overrides: Override) -> Iterator[Calls]:
    """Collect the calls that are made inside, by their kind."""
    calls: Calls = defaultdict(list)
    token = _listener.set((calls, overrides))
    try:
        yield calls
    finally:
        _listener.reset(token)
