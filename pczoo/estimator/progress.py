"""Show that a fit is alive, where a person is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm


@contextmanager
def progress(name: str, verbose: bool) -> Iterator[Callable[[str], None]]:
    """A function to call at each step. A log file gets one line, and no redraws."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    live = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if verbose and not live:
        print(f"Fitting {name}", file=sys.stderr)
    layout = "{desc} [{elapsed}, {n} steps{postfix}]"
    with tqdm(desc=name, bar_format=layout, leave=False, disable=not (verbose and live)) as bar:

        def tick(stage: str) -> None:
            bar.set_postfix_str(stage, refresh=False)
            bar.update()

        yield tick
