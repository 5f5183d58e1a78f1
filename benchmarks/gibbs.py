"""`LDA`, once compiled, against the time that tomotopy takes to explain the words as well."""

import time

import pandas as pd
import tomotopy

import pczoo
from benchmarks import corpora
from benchmarks.quality import word_nll
from pczoo.data.outside import token_lists, tomotopy_topics

SWEEPS = (10, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000)


def race(train: pczoo.Corpus, test: pczoo.Corpus, n_topics: int) -> pd.DataFrame:
    """Seconds and word NLL at α = 0.1: ours, and tomotopy's on every core until it is as good."""
    model = pczoo.LDA(n_topics=n_topics, alpha=0.1, random_state=0, verbose=False)
    for _ in range(2):  # the first compiles
        model.fit(train.counts)
    rows = {"LDA": (model.fit_time_, word_nll(model.components_, test))}

    began = time.perf_counter()
    sampler = tomotopy.LDAModel(k=n_topics, alpha=0.1, eta=0.1, seed=0)
    sampler.optim_interval = 0
    for tokens in filter(None, token_lists(train.counts)):
        sampler.add_doc(tokens)
    seconds = time.perf_counter() - began
    for sweeps in SWEEPS:
        began = time.perf_counter()
        sampler.train(sweeps - sampler.global_step, workers=0)
        seconds += time.perf_counter() - began
        loss = word_nll(tomotopy_topics(sampler, train.counts.shape[1]), test)
        rows[f"tomotopy, {sweeps} sweeps"] = seconds, loss
        if loss <= rows["LDA"][1]:
            break
    return pd.DataFrame.from_dict(rows, orient="index", columns=["seconds", "word_nll"])


if __name__ == "__main__":
    data = corpora.parser(__doc__).parse_args().data
    for name, n_topics in ("hospital", 25), ("newsgroups", 50):
        corpora.show(name, race(*corpora.TASKS[name].load(data), n_topics))
