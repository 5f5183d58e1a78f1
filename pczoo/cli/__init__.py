"""The command `pczoo`. Nothing heavy is imported until the arguments have been understood."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pczoo.cli.arguments import build_parser
from pczoo.cli.cache import TORN, keep_compilations, mend_cache
from pczoo.cli.messages import say


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    if str(message).startswith(TORN):
        mend_cache()
    else:
        say(f"pczoo: warning: {message}")


def own_the_process() -> None:
    """Settings for speed that a command may choose, and a library may not."""
    keep_compilations()
    gc.set_threshold(100_000)  # imports make many objects, and little garbage


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # on Windows its encoding may lack the user's script
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    if argv is None:
        own_the_process()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            import_module(f"pczoo.cli.{arguments.command}").run(arguments)
    except BrokenPipeError:  # the reader of our output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        say(f"pczoo: error: {message}")
        return 1
    except KeyboardInterrupt:
        say("pczoo: interrupted.")
        return 130
    return 0
