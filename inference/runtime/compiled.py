"""A bounded store of compiled programs.

JAX keeps a program for as long as its function lives, and each one holds memory maps, of which
Linux allows about 65,000. Nearly every program depends on the number of topics. So they are
shelved by that number, and the shelf that was used longest ago is dropped.
"""

import ctypes
import platform
from collections.abc import Callable, Hashable
from enum import Enum
from functools import cache, lru_cache, partial
from threading import Lock
from typing import Any, TypeVar

import jax
from joblib import cpu_count

Built = TypeVar("Built")

N_SHELVES, SHELF_SIZE = 5, 64
FEW_CORES = 4
"""Our own threads fill this many, and sharing each operation out among them would only cost."""
_lock = Lock()


class Care(Enum):
    """How hard XLA works on a program for a CPU, which should suit how long it will run.

    HASTY compiles in a third of the time of USUAL, and runs five times slower. THOROUGH takes half
    as long again as USUAL, and is much quicker on logarithms and on long chains of arithmetic.
    """

    HASTY, USUAL, THOROUGH = range(3)


@cache
def _offered(option: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


@cache
def compiler_options(care: Care) -> dict[str, Any]:
    """These are no stable part of XLA, so each is chosen only where it is still offered."""
    if jax.default_backend() != "cpu":
        return {}
    options: dict[str, Any] = {
        "xla_backend_optimization_level": 0 if care is Care.HASTY else 1,
        "xla_cpu_parallel_codegen_split_count": cpu_count(),  # more parts only add work
    }
    if cpu_count() <= FEW_CORES:
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    if care is not Care.THOROUGH:
        options["xla_cpu_use_fusion_emitters"] = False
    return {option: value for option, value in options.items() if _offered(option, value)}


def hasty(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, for a function that will run only a few times."""
    return jax.jit(function, compiler_options=compiler_options(Care.HASTY))


@lru_cache(N_SHELVES)
def _shelf(n_topics: int) -> Callable[..., Any]:
    if platform.libc_ver()[0] == "glibc":  # which otherwise keeps the memory of dropped shelves
        ctypes.CDLL(None).malloc_trim(0)
    return lru_cache(SHELF_SIZE)(lambda build, *key: build(*key))


def shelved(n_topics: int, build: Callable[..., Built], *key: Hashable) -> Built:
    """``build(*key)``, from the store if it is still there."""
    with _lock:
        built: Built = _shelf(n_topics)(build, *key)
    return built


def _jit(
    function: Callable[..., Any], care: Care, sizes: Hashable, *static: Hashable
) -> Callable[..., Any]:
    return jax.jit(partial(function, *static), compiler_options=compiler_options(care))


def jitted(
    n_topics: int,
    function: Callable[..., Any],
    *static: Hashable,
    sizes: Hashable = (),
    care: Care = Care.USUAL,
) -> Callable[..., Any]:
    """`function`, compiled with these first arguments. Each of `sizes` is stored on its own."""
    return shelved(n_topics, _jit, function, care, sizes, *static)
