"""Keep the command's compiled programs between runs. The library itself changes no JAX setting."""

import os
from contextlib import suppress

from platformdirs import user_cache_path

MAX_BYTES = 256 * 2**20
SETTINGS = {
    "JAX_COMPILATION_CACHE_MAX_SIZE": str(MAX_BYTES),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.05",
}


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
            os.environ.update(SETTINGS | {"JAX_COMPILATION_CACHE_DIR": str(folder)} | os.environ)
