"""One fit to the movie reviews, in a process of its own:  NAME DATA SEED OUT.

Each contestant imports its own library, so that the import is timed. A sampler saves its topics
and predictions as it goes, with the clock stopped.
"""

import pickle
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BEGAN = time.perf_counter()
AGAIN = "PC-sLDA, with the command's cache"
N_TOPICS = 25
SWEEPS = (50, 100, 200, 500, 1000)
PASSES = (5, 10, 20, 40, 80)

Snapshots = Iterator[tuple[str, Any]]
"""A name for each stage, and a function that gives its topics and its scores of test documents."""


def _read(data: Path, split: str) -> tuple[Any, Any]:
    import numpy as np
    from scipy.sparse import csr_array

    arrays = np.load(data / "movie_reviews" / f"X_csr_{split}.npz")
    counts = csr_array(
        (arrays["data"], arrays["indices"], arrays["indptr"]), tuple(arrays["shape"])
    )
    return counts, np.load(data / "movie_reviews" / f"Y_{split}.npy").ravel()


def _tokens(counts: Any) -> list[list[str]]:
    rows = zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
    return [list(map(str, counts.indices[a:b].repeat(counts.data[a:b]).tolist())) for a, b in rows]


def _pczoo(X: Any, y: Any, seed: int, solver: str) -> Snapshots:
    import pczoo

    model = pczoo.PCSLDA(n_topics=N_TOPICS, solver=solver, random_state=seed, verbose=False).fit(
        X, y
    )
    yield "", lambda test: (model.components_, model.predict_proba(test)[:, 1])


def _pczoo_again(X: Any, y: Any, seed: int) -> Snapshots:
    from pczoo.cli import own_the_process

    own_the_process()
    return _pczoo(X, y, seed, "newton")


def _scikit_learn(X: Any, seed: int) -> Snapshots:
    from sklearn.decomposition import LatentDirichletAllocation

    # With the whole corpus as its batch and no decay, partial_fit is one pass of the default fit.
    whole = {"batch_size": X.shape[0], "total_samples": X.shape[0], "learning_decay": 0}
    model = LatentDirichletAllocation(
        N_TOPICS, doc_topic_prior=0.1, n_jobs=-1, random_state=seed, **whole
    )
    for passes in range(1, PASSES[-1] + 1):
        model.partial_fit(X)
        if passes in PASSES:
            yield f"{passes} passes", lambda test: (model.components_.copy(), None)


def _tomotopy(X: Any, y: Any, seed: int, supervised: bool, eta: float) -> Snapshots:
    import tomotopy

    settings: dict[str, Any] = {"k": N_TOPICS, "alpha": 0.1, "eta": eta, "seed": seed}
    sampler: Any = (
        tomotopy.SLDAModel(vars=["b"], **settings) if supervised else tomotopy.LDAModel(**settings)
    )
    for words, label in zip(_tokens(X), y, strict=True):
        sampler.add_doc(words, [float(label)]) if supervised else sampler.add_doc(words)

    def result(test: Any) -> tuple[Any, Any]:
        from pczoo.data.outside import tomotopy_topics

        scores = None
        if supervised:
            documents = [sampler.make_doc(words) for words in _tokens(test)]
            sampler.infer(documents)
            scores = [sampler.estimate(document)[0] for document in documents]
        return tomotopy_topics(sampler, X.shape[1]), scores

    for sweeps in SWEEPS:
        sampler.train(sweeps - sampler.global_step, workers=0)
        yield f"{sweeps} sweeps", result


def _topica(X: Any, y: Any, seed: int) -> Snapshots:
    import numpy as np
    import topica

    model = topica.SupervisedLDA(N_TOPICS, alpha=0.1, seed=seed)
    model.fit(_tokens(X), y.tolist())

    def result(test: Any) -> tuple[Any, Any]:
        topic_word = np.full((N_TOPICS, X.shape[1]), 1e-12)
        topic_word[:, list(map(int, model.vocabulary))] += model.topic_word
        return topic_word, model.predict(_tokens(test))

    yield "25 passes", result


CONTESTANTS = {
    "PC-sLDA": lambda X, y, seed: _pczoo(X, y, seed, "newton"),
    AGAIN: _pczoo_again,
    "PC-sLDA, unrolled": lambda X, y, seed: _pczoo(X, y, seed, "unrolled"),
    "tomotopy sLDA": lambda X, y, seed: _tomotopy(X, y, seed, supervised=True, eta=0.01),
    "tomotopy LDA": lambda X, y, seed: _tomotopy(X, y, seed, supervised=False, eta=0.01),
    "tomotopy LDA, eta 0.1": lambda X, y, seed: _tomotopy(X, y, seed, supervised=False, eta=0.1),
    "topica sLDA": _topica,
    "scikit-learn LDA": lambda X, y, seed: _scikit_learn(X, seed),
}


def main(name: str, data: str, seed: str, out: str) -> None:
    """Save (stage, seconds, GiB, topics, test scores) by stage. Memory is the first stage's."""
    records, paused, peak = [], 0.0, 0.0
    for stage, result in CONTESTANTS[name](*_read(Path(data), "train"), int(seed)):
        stopped = time.perf_counter()
        peak = peak or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        records.append(
            (stage, stopped - BEGAN - paused, peak, *result(_read(Path(data), "test")[0]))
        )
        paused += time.perf_counter() - stopped
    Path(out).write_bytes(pickle.dumps(records))


if __name__ == "__main__":
    main(*sys.argv[1:])
