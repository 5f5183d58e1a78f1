"""Check where a command will write, before it does any work."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryFile

INPUTS = ("data", "outcomes", "descriptions", "model", "stop_words")


def check_output(path: Path, options: Namespace) -> None:
    """Fail now, and not after the fit, if `path` cannot be written or would destroy an input."""
    for source in (getattr(options, name, None) for name in INPUTS):
        if isinstance(source, Path) and source.exists() and path.exists() and path.samefile(source):
            raise ValueError(f"{path} is one of the inputs. Choose another --out.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder, but a file is to be written there. Change --out.")
    if path.is_file() or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
