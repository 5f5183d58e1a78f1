"""Compiled work on the movie reviews at K=25: a gradient step, its floor, and prediction."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import LatentDirichletAllocation
from threadpoolctl import threadpool_limits

import pczoo
from benchmarks import corpora
from pczoo.estimator.schema import Training
from pczoo.fitting.runs import start_run
from pczoo.fitting.starts import make_start, starting_topics
from pczoo.inference.runtime.memo import Memo
from pczoo.models import Bernoulli

PASSES = 28
"""Multiply-adds for each non-zero and topic in a step: about 23 in the solver, 5 around it."""


def seconds(function: Callable[[], Any], repeats: int = 5) -> float:
    """The median time of a call, after one to compile."""
    function()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def epoch_seconds(model: pczoo.TopicModel, counts: csr_array, y: Any, repeats: int = 9) -> float:
    """The time of one pass of the trainer over all the documents."""
    problem = model._problem(Training.of(counts, y, None, None, Bernoulli()), Memo())
    start = make_start(problem, starting_topics(problem, problem.starts[-1], None), None)
    return seconds(start_run(problem, start).epoch, repeats)


def main() -> None:
    """Print each time beside its peer's."""
    train, _ = corpora.folder(corpora.parser(__doc__).parse_args().data, "movie_reviews")
    X, y = train.counts, train.labels
    newton, unrolled = (
        epoch_seconds(pczoo.PCSLDA(solver=solver, random_state=0), X, y)
        for solver in ("newton", "unrolled")
    )
    print(f"epoch: {newton:.3f} s, unrolled {unrolled:.3f} s ({unrolled / newton:.0f}×)")

    # The floor: the same multiply-adds as dense matrix-vector products, a minibatch at a time.
    block, vector = np.ones((25, X.nnz // 16), np.float32), np.ones(25, np.float32)
    with threadpool_limits(1):
        floor = 16 * PASSES * seconds(lambda: vector @ block, 200)
    print(f"floor on one core: {floor:.3f} s ({newton / floor:.1f}× below the epoch)")

    model = pczoo.PCSLDA(random_state=0, verbose=False).fit(X, y)
    peer = LatentDirichletAllocation(25, doc_topic_prior=0.1, random_state=0).fit(X)
    ours = seconds(lambda: model.transform(X))
    theirs = min(
        seconds(lambda: peer.transform(X)), seconds(lambda: peer.set_params(n_jobs=-1).transform(X))
    )
    print(
        f"transform: {ours:.3f} s, scikit-learn at its best {theirs:.3f} s ({theirs / ours:.1f}×)"
    )

    rng = np.random.default_rng(0)
    for length in 1, 200, 5_000, 5_000_000:
        document = csr_array(
            rng.multinomial(length, model.topic_prevalence_ @ model.components_, 1)
        )
        latency = seconds(lambda document=document: model.predict_proba(document), 50)  # type: ignore[misc]
        print(f"predict_proba, {length:,} tokens: {1000 * latency:.1f} ms")


if __name__ == "__main__":
    main()
