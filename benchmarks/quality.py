"""What the defaults predict and how they explain words, on test data and beside their peers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

import pczoo
from benchmarks import corpora
from benchmarks.corpora import TASKS, Task, show
from pczoo import Corpus

MODELS = ["PC-sLDA", "PC-linear", "LDA", "Linear (TF-IDF)"]
SMALL = {
    "few-labels": Task(TASKS["movies"].load, "auc", {"n_topics": 100}),
    "300-reviews": Task(TASKS["movies"].load, "auc", {}),
}
WORD_SAMPLE = 100_000
"""The word likelihood is measured on evenly spaced test documents, with about this many tokens."""
MICROBIOMES = ("cirrhosis", "tumours", "crohns")
GIBBS = ("movies", "hospital", "snippets")


def label_scores(models: dict[str, Any], *test: Any) -> pd.DataFrame:
    """The table of a comparison, with nothing sampled."""
    return pczoo.compare(models, *test, method=[], integrated=False).table


def word_nll(topics: Any, test: Corpus) -> float:
    """Nats a token, under a model or, at α = 0.1, a matrix."""
    sample = test.take(slice(None, None, -(-int(test.counts.sum()) // WORD_SAMPLE)))
    return -pczoo.heldout_likelihood(topics, sample, n_samples=64).per_token


def gain_from_rescaling(model: pczoo.TopicModel, test: Corpus) -> float:
    """How far the best rescaling of the logits, chosen on the test labels, lowers their NLL."""
    head, scores = model.head_, model.decision_function(test).reshape(len(test), -1)
    labels = head.encode(test.labels, len(test))

    def loss(factor: float) -> float:
        return float(
            -head.reported_log_prob(factor * scores, labels).sum() / head.count(labels).sum()
        )

    return float(loss(1.0) - minimize_scalar(loss, bounds=(0.01, 5)).fun)


def corpus(name: str, data: Path, seeds: int) -> None:
    """One corpus. On all the labels, the peers are fitted once."""
    load, score, settings = (TASKS | SMALL)[name]
    whole, test = load(data)
    tables = []
    for seed in range(seeds):
        train = corpora.few_labels(whole, 0.05, seed) if name == "few-labels" else whole
        if name == "300-reviews":
            train = whole.take(np.random.default_rng(seed).permutation(len(whole))[:300])
        names = MODELS if seed == 0 or name in SMALL else MODELS[:2]
        names = [*names, "Linear (counts)"] if name in SMALL else names
        models = pczoo.fit_zoo(train, models=names, random_state=seed, verbose=False, **settings)
        result = pczoo.compare(models, test, method=[], integrated=False)
        table = result.table[[score, "label_nll"]]
        if seed == 0 and score != "average_precision":
            gap = result.evidence.difference(score, "PC-linear", MODELS[-1])
            table.loc["PC-linear", "paired_margin"] = gap.high - gap.size
        for model in set(models) & set(pczoo.ZOO):
            table.loc[model, "word_nll"] = word_nll(models[model], test)
        if score not in ("r2", "concordance"):
            table.loc["PC-sLDA", "rescaling"] = gain_from_rescaling(models["PC-sLDA"], test)
        if name in GIBBS and seed == 0:
            gibbs = pczoo.gibbs_topics(train, 25, random_state=seed)
            table.loc["Gibbs LDA", "word_nll"] = word_nll(gibbs, test)
        tables.append(table)
    runs = pd.concat(tables).groupby("model", sort=False)
    show(name, runs.mean().assign(lowest=runs[score].min(), highest=runs[score].max()))


def microbiomes(data: Path, seeds: int) -> None:
    """Few documents with deep counts, over random splits of three quarters to one."""
    for name in MICROBIOMES:
        whole, rows = corpora.microbiome(data, name), []
        for seed in range(4 * seeds):
            train, test = whole.split(0.25, random_state=seed)
            models = pczoo.fit_zoo(
                train,
                models=[*MODELS[:2], MODELS[-1]],
                n_topics=10,
                random_state=seed,
                verbose=False,
            )
            rows.append(label_scores(models, test)["auc"])
        table = pd.DataFrame(rows)
        show(
            f"{name}, AUC",
            table.assign(gap=table["PC-sLDA"] - table[MODELS[-1]]).agg(["mean", "sem"]),
        )


def short(data: Path, seeds: int) -> None:
    """Test documents cut to a few tokens: the label NLL above the base rate's."""
    for name, n_topics in ("movie_reviews", 25), ("toy_bars", 4):
        (train, test), rows = corpora.folder(data, name), []
        for seed in range(seeds):
            model = pczoo.PCSLDA(n_topics=n_topics, random_state=seed, verbose=False).fit(train)
            rng = np.random.default_rng(seed)
            for length in 1, 3, 10, 25:
                whole = test.counts.toarray().astype(int)
                cut = csr_array(
                    [rng.multivariate_hypergeometric(x, min(length, x.sum())) for x in whole]
                )
                result = pczoo.compare({"": model}, cut, test.labels, method=[], integrated=False)
                rows.append(
                    (length, result.table["label_nll"].item() - result.base_rate["label_nll"])
                )
        show(
            name,
            pd.DataFrame(rows, columns=["tokens", "excess"]).groupby("tokens").agg(["mean", "max"]),
        )


def rivals(data: Path, seeds: int) -> None:
    """The whole zoo on the authors' test reviews, and whether integrating the shares out helps."""
    train, test = corpora.folder(data, "movie_reviews")
    tables = []
    for seed in range(max(seeds, 5)):
        models = pczoo.fit_zoo(train, models=list(pczoo.ZOO), random_state=seed, verbose=False)
        table = pczoo.compare(models, test).table if seed == 0 else label_scores(models, test)
        tables.append(table.assign(epochs=[model.n_epochs_ for model in models.values()]))
    runs = pd.concat(tables).groupby("model", sort=False)
    show("AUC and epochs", runs[["auc", "epochs"]].agg(["mean", "min"]))
    show("The first seed", tables[0].filter(like="_nll"))


def departures(data: Path, seeds: int) -> None:
    """PC-sLDA with each of the paper's settings put back, and with its integrated label loss."""
    variants: dict[str, dict[str, Any]] = {
        name: {name: value} for name, value in pczoo.PAPER.items()
    }
    del variants["word_model"]
    variants |= {"default": {}, "PAPER": pczoo.PAPER, "alpha='auto'": {"alpha": "auto"}}
    for name in "movies", "hospital", "snippets":
        (train, test), rows = TASKS[name].load(data), {}
        for label, settings in variants.items():
            model = pczoo.PCSLDA(random_state=0, verbose=False, **settings).fit(train)
            table = pczoo.compare({"": model}, test, method=[], integrated=not settings).table
            wanted = [TASKS[name].score, "label_nll", "label_nll_integrated"]
            rows[label] = {**table.iloc[0].filter(wanted), "word_nll": word_nll(model, test)}
        show(name, pd.DataFrame(rows).T)


def constraint(data: Path, seeds: int) -> None:
    """The training loss that each ε leads to."""
    (train, test), rows = corpora.folder(data, "movie_reviews"), {}
    for bound in 0.5, 0.4, 0.2, 0.05:
        model = pczoo.PCSLDA(max_label_loss=bound, random_state=0, verbose=False).fit(train)
        seen, unseen = (label_scores({"": model}, part).iloc[0] for part in (train, test))
        rows[bound] = seen["label_nll"] / bound, model.label_weight_, unseen["auc"], model.fit_time_
    columns = ["loss_over_bound", "label_weight", "test_auc", "seconds"]
    show("max_label_loss", pd.DataFrame.from_dict(rows, orient="index", columns=columns))


PARTS: dict[str, Callable[[Path, int], None]] = {
    name: partial(corpus, name) for name in TASKS | SMALL if name not in MICROBIOMES
}
PARTS |= {part.__name__: part for part in (microbiomes, short, rivals, departures, constraint)}

if __name__ == "__main__":
    corpora.run_parts(__doc__, PARTS)
