"""Keep the command's compiled programs between runs. The library itself changes no JAX setting."""

import os
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from platformdirs import user_cache_path

MAX_BYTES = 256 * 2**20
SETTINGS = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.05"}
TORN = "Error reading persistent compilation cache entry"
"""How JAX's warning of an entry that was only half written begins. It never replaces such a one."""


def _trim(folder: Path, most: int) -> None:
    """Delete the oldest entries beyond this many bytes.

    JAX's own limit writes two files for an entry, and one without the other stops all later writes.
    """
    entries = sorted(
        ((path.stat(), path) for path in folder.iterdir()), key=lambda e: -e[0].st_mtime
    )
    for total, (_, path) in zip(accumulate(e[0].st_size for e in entries), entries, strict=True):
        if total > most:
            path.unlink(missing_ok=True)


def mend_cache() -> None:
    """Empty the command's own folder, which has a torn entry."""
    with suppress(OSError):
        _trim(user_cache_path("pczoo"), -1)


def keep_compilations() -> None:
    """Point JAX at a folder that only this user can open, unless it has one already.

    A cached program is code that will be run, so a folder that others could write is not used.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError):  # with no home to write in, programs are compiled each time
        folder = user_cache_path("pczoo")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
            _trim(folder, MAX_BYTES)
            os.environ.update(SETTINGS | {"JAX_COMPILATION_CACHE_DIR": str(folder)} | os.environ)
