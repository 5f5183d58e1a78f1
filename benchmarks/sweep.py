"""Memory and memory maps of one process, as it fits and compares at many numbers of topics."""

import sys
import warnings
from pathlib import Path

import pczoo


def main(n_values: str = "30", *models: str) -> None:
    """sweep.py [N [MODEL …]]: N values of K, for the zoo or these models. Linux only."""
    warnings.simplefilter("ignore")
    train, test = (pczoo.datasets.toy_bars(200, random_state=seed) for seed in (0, 1))
    for n_topics in range(2, 2 + int(n_values)):
        settings = {"n_topics": n_topics, "max_epochs": 2, "random_state": 0, "verbose": False}
        pczoo.compare(pczoo.fit_zoo(*train, models=models or list(pczoo.ZOO), **settings), *test)
        maps = len(Path("/proc/self/maps").read_text().splitlines())
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**30
        print(f"K={n_topics}: {maps:,} maps, {resident:.2f} GiB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
