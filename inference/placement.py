"""Which of JAX's devices does a job.

An accelerator pays only for long work that comes in large pieces, and that is the training of a
large model. All else is quicker on the host, where a program compiles sooner and a step of a loop
needs no launch. A device that the user has chosen with `jax.default_device` does everything.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

LARGE_JOB = 4e7
"""Non-zeros × topics. An H100 slowed fits of 15 million, and sped up those of 100 million."""

Device = Any


def _chosen() -> Device | None:
    """The default device of this thread. JAX also lets a platform's name stand for it."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen


def current_device() -> Device:
    """Where JAX would run a program that was called now."""
    return _chosen() or jax.local_devices()[0]


def device_for(n_cells: float) -> Device:
    """The device for a job on this many non-zeros × topics."""
    if _chosen() or n_cells >= LARGE_JOB:
        return current_device()
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the host out
        return current_device()


@contextmanager
def on_host(*, float64: bool) -> Iterator[None]:
    """A context for work that comes in small pieces, at this precision."""
    with jax.default_device(device_for(0)), jax.enable_x64(float64):
        yield
