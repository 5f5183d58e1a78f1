"""Error against time for each estimator of the held-out likelihood."""

import resource
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import pczoo
from benchmarks import corpora
from benchmarks.truth import block_corpus

METHODS = ["auto", "annealed", "importance", "elbo", "laplace", "plugin"]
N_EXACT = {8: 400, 100: 40, 900: 40}
"""Documents of each length, unless K is small. A ratio of errors from 40 is uncertain by 0.11."""


def against_exact(lengths: list[int]) -> None:
    """The samplers on the block construction, without the documents that they flag."""
    rows = []
    settings = product(["sequential", "annealed", "importance"], [3, 24, 99], [0.1, 1.0], lengths)
    for method, n_topics, alpha, length in settings:
        n_docs = N_EXACT[length] if n_topics > 3 else max(N_EXACT.values())
        topic_word, counts, exact = block_corpus(n_topics, alpha, length, n_docs)
        score = pczoo.heldout_likelihood(topic_word, counts, alpha, method)
        kept = ~score.unreliable
        error, stated = (score.log_prob - exact)[kept], np.linalg.norm(score.mcse[kept])
        figures = (
            1000 * error.sum() / max(counts[kept].sum(), 1),
            np.linalg.norm(error) / (stated or np.nan),
        )
        rows.append((method, n_topics, alpha, length, 1 - kept.mean(), *figures))
    columns = [
        "method",
        "K",
        "alpha",
        "tokens",
        "flagged",
        "millinats_a_token",
        "actual_over_stated",
    ]
    corpora.show("Against exact values", pd.DataFrame(rows, columns=columns))


def on_reviews(data: Path) -> None:
    """Every method on the test reviews, against the sequential sampler at 4 times the effort."""
    train, test = corpora.folder(data, "movie_reviews")
    model = pczoo.LDA(random_state=0, verbose=False).fit(train.counts)
    scores, seconds = {}, {}
    for method in METHODS:
        began = time.perf_counter()
        scores[method] = model.heldout_likelihood(test, method)
        seconds[method] = time.perf_counter() - began
    truth = model.heldout_likelihood(test, "sequential", n_samples=2048, random_state=1).per_token
    errors = {method: 1000 * (score.per_token - truth) for method, score in scores.items()}
    table = pd.DataFrame({"millinats_a_token": errors, "seconds_with_compilation": seconds})
    corpora.show("Movie reviews, K=25", table)


def on_deep_counts(data: Path) -> None:
    """All of cirrhosis, twice: the spread between runs should match the stated error."""
    corpus = pczoo.read_folder(data / "cirrhosis")
    model = pczoo.LDA(random_state=0, verbose=False).fit(corpus.counts[:83])
    began = time.perf_counter()
    first = model.heldout_likelihood(corpus)
    seconds = time.perf_counter() - began
    second = model.heldout_likelihood(corpus, random_state=1)
    gap, stated = first.log_prob - second.log_prob, np.hypot(first.mcse, second.mcse)
    figures = {
        "seconds": seconds,
        "peak GiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "median MCSE, nats a document": np.median(first.mcse),
        "actual / stated spread": np.linalg.norm(gap) / np.linalg.norm(stated),
        "within 3 MCSE": np.mean(abs(gap) < 3 * stated),
    }
    corpora.show("cirrhosis, K=25", pd.Series(figures).to_frame("auto"))


def main() -> None:
    """Run the parts that are asked for."""
    parser = corpora.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=["deep", "reviews", "exact"])
    parser.add_argument("--lengths", nargs="+", type=int, choices=N_EXACT, default=list(N_EXACT))
    options = parser.parse_args()
    if "deep" in options.parts:
        on_deep_counts(options.data)
    if "reviews" in options.parts:
        on_reviews(options.data)
    if "exact" in options.parts:
        against_exact(options.lengths)


if __name__ == "__main__":
    main()
