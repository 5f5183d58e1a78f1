import gc
import os
from pathlib import Path

# Most of the suite's time is compilation. Workers, notebooks and commands share one cache of it.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parent.parent / ".jax_cache")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

# Every array that enters or leaves these packages is checked against its annotated shape.
install_import_hook(["pczoo.inference", "pczoo.models"], "shapes.checked")

import pczoo  # noqa: E402

gc.set_threshold(100_000)  # tracing makes many objects, and little garbage
mpl.use("Agg")
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def toy():
    return pczoo.datasets.toy_bars(500, random_state=0)


@pytest.fixture(scope="session")
def toy_test():
    return pczoo.datasets.toy_bars(120, random_state=1)


@pytest.fixture(scope="session")
def zoo(toy):
    return pczoo.fit_zoo(*toy, n_topics=4, label_weight=100, random_state=0, verbose=False)


@pytest.fixture(scope="session")
def paper_zoo(toy):
    settings = {"n_topics": 4, "label_weight": 100, "random_state": 0, "verbose": False}
    return pczoo.fit_zoo(*toy, models=list(pczoo.ZOO), **settings, **pczoo.PAPER)


@pytest.fixture(scope="session")
def comparison(zoo, toy_test):
    return pczoo.compare(zoo, *toy_test)


@pytest.fixture(scope="session")
def reviews():
    """Texts in which a few words of praise or blame, among two subjects, give the label."""
    rng = np.random.default_rng(0)
    subjects = [["plot", "actor", "scene", "café"], ["engine", "wheel", "brake", "road"]]
    verdicts = {"yes": ["superb", "lovely"], "no": ["awful", "dull"]}
    liked = rng.choice(["yes", "no"], 160)
    body = [
        " ".join([*rng.choice(subjects[row % 2], 12), *rng.choice(verdicts[answer], 3)])
        for row, answer in enumerate(liked)
    ]
    ids = [f"{row:04d}" for row in range(len(body))]
    return pd.DataFrame({"id": ids, "body": body, "liked": liked})
