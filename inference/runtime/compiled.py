"""A bounded store of compiled programs.

JAX keeps a program for as long as its function lives, and each one holds about a hundred memory
maps, of which Linux allows about 65,000. So the store drops the program that was used longest ago.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from enum import Enum
from functools import cache, partial
from threading import Lock
from typing import Any, TypeVar, cast

import jax
import numpy as np
from joblib import cpu_count

from pczoo.inference.placement import Device, current_device, device_for

Built = TypeVar("Built")

MOST_PROGRAMS = 200
_store: OrderedDict[Hashable, Any] = OrderedDict()
_lock = Lock()


class Optimisation(Enum):
    """How hard XLA works on a program for a CPU, which should suit how long it will run.

    LOW compiles in a third of the time of MEDIUM, and runs five times slower. HIGH takes half as
    long again as MEDIUM, and is much quicker on logarithms and on long chains of arithmetic.
    """

    LOW, MEDIUM, HIGH = range(3)


@cache
def _offered(option: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compiler_options(level: Optimisation) -> dict[str, Any]:
    """The options for the current device."""
    return _cpu_options(level) if current_device().platform == "cpu" else {}


@cache
def _cpu_options(level: Optimisation) -> dict[str, Any]:
    """These are no stable part of XLA, so each is chosen only where it is still offered."""
    options: dict[str, Any] = {
        "xla_backend_optimization_level": 0 if level is Optimisation.LOW else 1,
        "xla_cpu_parallel_codegen_split_count": cpu_count(),  # more parts only add work
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # our own threads fill the cores
    }
    if level is not Optimisation.HIGH:
        options["xla_cpu_use_fusion_emitters"] = False
    return {option: value for option, value in options.items() if _offered(option, value)}


def quick_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` at low optimisation, for a function that will run only a few times."""
    return jax.jit(function, compiler_options=compiler_options(Optimisation.LOW))


def shapes_of(tree: Any) -> tuple[Any, ...]:
    """The structure of a tree, with the shape and type of each array."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)


def stored(key: Hashable, build: Callable[[], Built]) -> Built:
    """What is stored under the key, or else the result of `build`, which is then stored."""
    with _lock:
        _store[key] = _store.pop(key) if key in _store else build()
        if len(_store) > MOST_PROGRAMS:
            _store.popitem(last=False)
        return cast(Built, _store[key])


def compiled(
    function: Callable[..., Any],
    *static: Hashable,
    level: Optimisation = Optimisation.MEDIUM,
    device: Device | None = None,
) -> Callable[..., Any]:
    """One of pczoo's own functions, compiled with these first arguments, by default for the host.

    A user's code may change under the same name, so it must come as a `Traced` among them.
    """

    def call(*arguments: Any) -> Any:
        def build() -> Callable[..., Any]:
            return jax.jit(partial(function, *static), compiler_options=compiler_options(level))

        where = device or device_for(0)
        with jax.default_device(where):
            return stored((function, static, level, where, shapes_of(arguments)), build)(*arguments)

    return call
