"""`LDA`, once compiled, against the time that tomotopy takes to explain the words as well."""

import time
import warnings

import pandas as pd

import pczoo
from benchmarks import corpora
from benchmarks.quality import word_nll
from pczoo.data.outside import gibbs_sampler, tomotopy_topics

SWEEPS = (10, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200)


def race(train: pczoo.Corpus, test: pczoo.Corpus, n_topics: int, seed: int) -> dict[str, float]:
    """Seconds and word NLL at α = 0.1: ours, and tomotopy's on every core until it is as good."""
    model = pczoo.LDA(n_topics=n_topics, alpha=0.1, random_state=seed, verbose=False)
    for _ in range(1 if seed else 2):  # the first compiles
        model.fit(train.counts)
    ours = {"seconds": model.fit_time_, "word_nll": word_nll(model.components_, test)}

    began = time.perf_counter()
    sampler = gibbs_sampler(train.counts, n_topics, alpha=0.1, topic_prior=0.1, seed=seed)
    seconds = time.perf_counter() - began
    for sweeps in SWEEPS:
        began = time.perf_counter()
        sampler.train(sweeps - sampler.global_step, workers=0)
        seconds += time.perf_counter() - began
        loss = word_nll(tomotopy_topics(sampler, train.counts.shape[1]), test)
        if loss <= ours["word_nll"]:
            break
    return ours | {"tomotopy's seconds": seconds, "its word_nll": loss, "its sweeps": sweeps}


if __name__ == "__main__":
    data = corpora.parser(__doc__).parse_args().data
    warnings.filterwarnings("ignore", "The training result may differ")
    for name, n_topics in ("hospital", 25), ("newsgroups", 50):
        train, test = corpora.TASKS[name].load(data)
        corpora.show(name, pd.DataFrame([race(train, test, n_topics, seed) for seed in range(3)]))
