"""Default PC-sLDA against LDA with a linear head and against tuned linear models, on test data."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn.model_selection import StratifiedShuffleSplit

import pczoo
from benchmarks import corpora
from pczoo import Corpus

MODELS = ["PC-sLDA", "LDA", "Linear (counts)", "Linear (TF-IDF)"]
WORD_SAMPLE = 1000
"""The word likelihood is measured on at most this many test documents, evenly spaced."""

Task = tuple[Callable[[Path], tuple[Corpus, Corpus]], str, dict[str, Any]]
movies = partial(corpora.folder, name="movie_reviews")
TASKS: dict[str, Task] = {
    "movies": (movies, "auc", {}),
    "rating": (corpora.ratings, "r2", {"task": "regression"}),
    "newsgroups": (partial(corpora.folder, name="newsgroups"), "accuracy", {"n_topics": 50}),
    "reuters": (corpora.reuters, "f1", {}),
    "hospital": (corpora.hospital, "auc", {}),
    "few-labels": (movies, "auc", {"n_topics": 100}),
    "300-reviews": (movies, "auc", {}),
}


def gain_from_rescaling(model: pczoo.TopicModel, test: Corpus) -> float:
    """How far the best rescaling of the logits, chosen on the test labels, lowers their NLL."""
    shares, labels = model.embed(test), model.target.encode(test.labels, len(test))

    def loss(factor: float) -> float:
        return float(
            -model.label_log_prob(factor * shares, labels).sum() / model.head.count(labels).sum()
        )

    return float(loss(1.0) - minimize_scalar(loss, bounds=(0.1, 5)).fun)


def run(name: str, data: Path, seeds: int) -> None:
    """One corpus. On all the labels, the baselines are fitted once."""
    load, score, settings = TASKS[name]
    whole, test = load(data)
    tables = []
    for seed in range(seeds):
        train = corpora.few_labels(whole, 0.05, seed) if name == "few-labels" else whole
        if name == "300-reviews":
            train = whole.take(np.random.default_rng(seed).permutation(len(whole))[:300])
        names = MODELS if seed == 0 or train is not whole else MODELS[:2]
        models = pczoo.fit_zoo(train, models=names, random_state=seed, verbose=False, **settings)
        table = pczoo.compare(models, test, method=[]).table[[score, "label_nll", "fit_seconds"]]
        sample = test.take(slice(None, None, -(-len(test) // WORD_SAMPLE)))
        for model in MODELS[:2]:
            table.loc[model, "word_nll"] = (
                -models[model].heldout_likelihood(sample, n_samples=128).per_token
            )
        if score != "r2":
            table.loc["PC-sLDA", "rescaling_gain"] = gain_from_rescaling(models["PC-sLDA"], test)
        tables.append(table)
    runs = pd.concat(tables).groupby("model", sort=False)
    corpora.show(name, runs.mean().assign(lowest=runs[score].min(), highest=runs[score].max()))


def cirrhosis(data: Path, n_splits: int) -> None:
    """Few documents with deep counts, over random splits of three quarters to one."""
    corpus = pczoo.read_folder(data / "cirrhosis")
    aucs = []
    splitter = StratifiedShuffleSplit(n_splits, test_size=0.25, random_state=1)
    for seed, (kept, held) in enumerate(splitter.split(corpus.counts, corpus.labels)):
        models = pczoo.fit_zoo(
            corpus.take(kept), models=MODELS, n_topics=10, random_state=seed, verbose=False
        )
        aucs.append(pczoo.compare(models, corpus.take(held), method=[]).table["auc"].copy())
        logs = corpus.counts.log1p()
        model = pczoo.PCSLDA(n_topics=10, random_state=seed, verbose=False)
        model.fit(logs[kept], corpus.take(kept).labels)
        row = pczoo.compare({"": model}, logs[held], corpus.take(held).labels, method=[]).table
        aucs[-1]["PC-sLDA on log(1 + counts)"] = row["auc"].iloc[0]
    table = pd.DataFrame(aucs)
    table["PC-sLDA less LDA"] = table["PC-sLDA"] - table["LDA"]
    corpora.show("cirrhosis, AUC", table.agg(["mean", "sem"]).T)


def constraint(data: Path) -> None:
    """The training loss that each ε leads to."""
    train, test = movies(data)
    rows = {}
    for bound in 0.55, 0.4, 0.2, 0.05:
        model = pczoo.PCSLDA(max_label_loss=bound, random_state=0, verbose=False).fit(train)
        seen, unseen = (
            pczoo.compare({"": model}, part, method=[]).table.iloc[0] for part in (train, test)
        )
        rows[bound] = (
            seen["label_nll"] / bound,
            model.label_weight_,
            unseen["auc"],
            model.fit_time_,
        )
    columns = ["loss_over_bound", "label_weight", "test_auc", "seconds"]
    corpora.show("max_label_loss", pd.DataFrame.from_dict(rows, orient="index", columns=columns))


def main() -> None:
    """Run the parts that are asked for."""
    parser = corpora.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=[*TASKS, "cirrhosis", "constraint"])
    options = parser.parse_args()
    for name in options.parts:
        if name == "cirrhosis":
            cirrhosis(options.data, 4 * options.seeds)
        elif name == "constraint":
            constraint(options.data)
        else:
            run(name, options.data, options.seeds)


if __name__ == "__main__":
    main()
