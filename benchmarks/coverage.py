"""How often each interval that pczoo prints covers the truth:  python -m benchmarks.coverage.

Every pair of levels of the factors occurs in some cell. New documents are drawn from a population,
whose own figures under the same model are the truth. Cross-fitted ones have a label that is noise,
so the truth is no effect. Power is how often a real effect's interval excludes no effect.
"""

import warnings
from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binomtest

import pczoo
from benchmarks.corpora import show
from pczoo.arrays import Indices, Matrix
from pczoo.models import Bursty

FACTORS: dict[str, list[Any]] = {
    "documents": [100, 10_000],
    "tokens": [8, 500],
    "groups": [0, 5, 50],
    "rare": [False, True],
    "task": ["classification", "classes", "regression", "ordinal", "count", "survival"],
    "bursty": [False, True],
    "crossed": [False, True],
}
TOPICS = 0.8 * np.repeat(np.eye(4), 10, axis=1) / 10 + 0.2 / 40
MEANS = np.array([[0.3, 0.3, 0.35, 0.05], [0.45, 0.15, 0.35, 0.05]])
"""The mean shares in each arm."""
Found = Iterator[tuple[str, Any, Any, Any, Any]]
"""For each kind of interval: its lower and upper ends, the truth, and the value of no effect."""


class Sample(NamedTuple):
    """Some simulated documents."""

    counts: Indices
    y: Matrix
    frame: pd.DataFrame
    groups: Indices | None


def cells() -> list[dict[str, Any]]:
    """A few combinations of the factors that hold every pair of levels, chosen greedily."""
    every = [tuple(zip(FACTORS, levels, strict=True)) for levels in product(*FACTORS.values())]
    missing, chosen = {pair for cell in every for pair in combinations(cell, 2)}, []
    while missing:
        chosen.append(max(every, key=lambda cell: len(missing.intersection(combinations(cell, 2)))))
        missing -= set(combinations(chosen[-1], 2))
    return list(map(dict, chosen))


def _labels(task: str, scores: Matrix, rare: bool, rng: np.random.Generator) -> Matrix:
    latent = scores + rng.logistic(size=len(scores)) - 3.5 * rare
    if task == "survival":
        time, lost = (
            rng.exponential(np.exp(3.0 * rare - scores / 2)),
            rng.exponential(2, len(scores)),
        )
        return np.column_stack([np.minimum(time, lost), time < lost])
    if task == "regression":
        return np.exp(scores / 2 + rng.normal(size=len(scores)) / 2) if rare else latent
    if task == "count":
        return rng.poisson((0.2 if rare else 6) * expit(scores)).astype(float)
    return np.digitize(latent, [0] if task == "classification" else [-0.5, 0.5]).astype(float)


def draw(cell: dict[str, Any], rng: np.random.Generator, n_docs: int, n_groups: int) -> Sample:
    """Groups of very unequal size, each with its own mix of topics and its own level of outcome."""
    groups = np.arange(n_docs)
    if n_groups:
        sizes = rng.lognormal(size=n_groups) if n_groups <= 50 else np.ones(n_groups)
        groups = np.append(
            groups[:n_groups], rng.choice(n_groups, n_docs - n_groups, p=sizes / sizes.sum())
        )
    frame = pd.DataFrame({"arm": rng.integers(2, size=n_docs), "year": rng.uniform(size=n_docs)})
    own = rng.dirichlet(np.full(4, 1.0) * 4 * MEANS.mean(axis=0), n_docs)[groups]
    weights = rng.gamma(2 * MEANS[frame["arm"]]) + 1e-12
    shares = 0.75 * weights / weights.sum(axis=1, keepdims=True) + 0.25 * own
    probs = shares @ TOPICS
    if cell["bursty"]:
        probs = rng.gamma(50 * probs) + 1e-12
    counts = rng.multinomial(cell["tokens"], probs / probs.sum(axis=1, keepdims=True))
    scores = 0.5 * rng.normal(size=n_docs)[groups] + (not cell["crossed"]) * 4 * (
        shares[:, 0] - 0.37
    )
    y = _labels(cell["task"], scores, cell["rare"], rng)
    frame["outcome"] = y[:, 1] if y.ndim > 1 else y > np.median(y)
    return Sample(counts, y, frame, groups if n_groups else None)


def _settings(cell: dict[str, Any]) -> dict[str, Any]:
    return {
        "task": "classification" if cell["task"] == "classes" else cell["task"],
        "word_model": Bursty(50.0) if cell["bursty"] else "multinomial",
        "n_topics": 4,
        "random_state": 0,
        "verbose": False,
    }


def _tables(models: dict[str, Any], sample: Sample) -> dict[str, pd.DataFrame]:
    """Every table that has intervals, with the columns estimate, lower, upper and null."""
    (counts, y, frame, groups), model = sample, models["topics"]
    result = pczoo.compare(models, counts, y, groups=groups, method=[], integrated=False)
    trend = pczoo.prevalence_trend(
        model, counts, "year", frame, along="year", values=[0.1, 0.5], groups=groups
    )
    terms = pczoo.prevalence(model, counts, "arm", frame, groups=groups)
    outcomes = pczoo.topic_outcomes(model, counts, y, groups=groups).set_index(["topic", "label"])
    scores = [score for score in result.differences.index.unique("score") if "recal" not in score]
    gaps = [result.evidence.difference(score, "topics", "linear")[:3] for score in scores]
    ends = {
        "low": "lower",
        "high": "upper",
        "value": "estimate",
        "mean": "estimate",
        "overall": "null",
    }
    return {
        "topic_outcomes": outcomes.rename(columns=ends),
        "prevalence": terms.assign(null=np.where(terms["term"] == "arm", 0, np.nan)),
        "prevalence_trend": trend.assign(null=np.nan),
        "scores": result.intervals.xs("topics", level="model")
        .rename(columns=ends)
        .assign(null=np.nan),
        "differences": pd.DataFrame(gaps, scores, ["estimate", "lower", "upper"]).assign(
            null=np.nan
        ),
    }


def new_documents(cell: dict[str, Any], rng: np.random.Generator, n_runs: int) -> Found:
    """One model, on many samples."""
    train, settings = draw(cell, rng, 2000, 0), _settings(cell)
    models = {
        "topics": pczoo.LDA(init=TOPICS, max_epochs=0, **settings).fit(*train[:2]),
        "linear": pczoo.LinearBaseline(task=settings["task"], random_state=0).fit(*train[:2]),
    }
    population = draw(cell, rng, 200_000, 0)._replace(groups=np.arange(200_000))
    truths = _tables(models, population)
    for _ in range(n_runs):
        for name, table in _tables(
            models, draw(cell, rng, cell["documents"], cell["groups"])
        ).items():
            truth = truths[name].reindex(table.index)
            is_real = abs(truth["estimate"] - truth["null"]) > 3 * (truth["upper"] - truth["lower"])
            yield (
                name,
                table["lower"],
                table["upper"],
                truth["estimate"],
                truth["null"].where(is_real),
            )


def crossed(cell: dict[str, Any], rng: np.random.Generator, n_runs: int) -> Found:
    """A supervised model of each sample, on its own training documents."""
    for _ in range(n_runs):
        counts, y, frame, groups = draw(cell, rng, cell["documents"], cell["groups"])
        frame = frame.astype(float)
        try:
            model = pczoo.PCSLDA(init="contrast", max_epochs=3, **_settings(cell)).fit(
                counts, y, groups=groups
            )
            terms = pczoo.prevalence(model, counts, "arm + outcome", frame, y=y, groups=groups)
        except ValueError:  # a sample with no event, or of one class
            continue
        noise = terms[terms["term"] == "outcome"]
        yield "prevalence", noise["lower"], noise["upper"], 0.0, np.nan
        arm = terms[terms["term"] == "arm"].nlargest(1, "estimate")
        yield "prevalence", arm["lower"], arm["upper"], np.nan, 0.0
        outcomes = pczoo.topic_outcomes(model, counts, y, groups=groups)
        everyone = draw(cell | {"tokens": 1}, rng, 100_000, 0).y
        head = model.head_
        truth = head.outcomes(head.encode(head.without_unknown(everyone, 100_000)[0], 100_000))
        yield (
            "topic_outcomes",
            outcomes["lower"],
            outcomes["upper"],
            np.resize(np.nanmean(truth, 0), len(outcomes)),
            np.nan,
        )


def summary(found: Found) -> pd.DataFrame:
    """For each kind of interval: how often it covers, is withheld, and finds a real effect."""
    columns = ["kind", "lower", "upper", "truth", "null"]
    parts = [
        pd.DataFrame(dict(zip(columns, each, strict=True))).assign(run=run)
        for run, each in enumerate(found)
    ]
    rows = pd.concat(parts, ignore_index=True)
    given = rows["lower"].notna()
    rows["covered"] = (
        rows["truth"].between(rows["lower"], rows["upper"]).where(given & rows["truth"].notna())
    )
    rows["power"] = (given & ~rows["null"].between(rows["lower"], rows["upper"])).where(
        rows["null"].notna()
    )
    table = (
        rows.assign(withheld=~given)
        .groupby("kind")[["covered", "withheld", "power"]]
        .mean()
        .astype(float)
    )
    n_runs = rows[rows["covered"].notna()].groupby("kind")["run"].nunique()
    # The intervals of one run are not independent, so each run counts once.
    tests = {
        k: binomtest(round(n * table.at[k, "covered"]), n, 0.9, "less").pvalue
        for k, n in n_runs.items()
    }
    return table.assign(p_under_90=pd.Series(tests))


def few_people(rng: np.random.Generator, n_runs: int) -> Found:
    """`cross_compare` on 24 people with 20 samples each, against new people."""

    def people(n_people: int, n_each: int) -> tuple[Indices, Indices, Indices]:
        who = np.repeat(np.arange(n_people), n_each)
        own = rng.dirichlet([2, 2, 2, 2], n_people) + 0.25 * np.outer(
            np.arange(n_people) % 2, [1, 0, 0, 0]
        )
        probs = (own @ TOPICS * rng.gamma(4, size=(n_people, 40)))[who]
        return rng.multinomial(60, probs / probs.sum(axis=1, keepdims=True)), who % 2, who

    settings: dict[str, Any] = {
        "models": ["PC-sLDA", "Linear (TF-IDF)"],
        "n_topics": 4,
        "verbose": False,
    }
    quick: dict[str, Any] = {"method": [], "integrated": False}
    new = people(4000, 1)
    for seed in range(n_runs):
        counts, y, who = people(24, 20)
        result = pczoo.cross_compare(counts, y, groups=who, random_state=seed, **settings, **quick)
        truth = pczoo.compare(result.models, *new[:2], **quick).table
        for score in "auc", "label_nll", "accuracy":
            own = result.intervals.loc[score].loc[truth.index]
            yield score, own["low"], own["high"], truth[score], 0.5 if score == "auc" else np.nan
            gap = result.evidence.difference(score, *truth.index)
            yield (
                f"difference in {score}",
                [gap.low],
                [gap.high],
                -truth[score].diff().iloc[1],
                np.nan,
            )


def main() -> None:
    """Print each cell as it is ready, and then the worst and the mean of each kind of interval."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--parts", nargs="+", default=["new", "crossed", "people"])
    options, tables = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for number, cell in enumerate(cells()):
        if ("crossed" if cell["crossed"] else "new") in options.parts:
            simulate = crossed if cell["crossed"] else new_documents
            n_runs = options.runs // (4 if cell["crossed"] and cell["documents"] > 100 else 1)
            tables[number] = summary(simulate(cell, np.random.default_rng(number), n_runs))
            show(str(cell), tables[number])
    if tables:
        show("All cells", pd.concat(tables).groupby("kind").agg(["mean", "min"]))
    if "people" in options.parts:
        show("24 people", summary(few_people(np.random.default_rng(0), options.runs)))


if __name__ == "__main__":
    main()
