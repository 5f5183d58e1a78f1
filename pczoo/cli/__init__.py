"""The command `pczoo`. Nothing heavy is imported until the arguments have been understood."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from pczoo.cli.arguments import build_parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"pczoo: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            from pczoo.cli import commands

            getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:  # the reader of our output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        print(f"pczoo: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("pczoo: interrupted.", file=sys.stderr)
        return 130
    return 0
