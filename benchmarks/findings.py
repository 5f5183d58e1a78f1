"""Covariates, the other heads, groups, and whether the findings' intervals can be believed."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pczoo
from benchmarks import corpora
from benchmarks.corpora import show
from benchmarks.quality import gain_from_rescaling, label_scores

PAIR = ["PC-sLDA", "Linear (TF-IDF)"]
CARE = "to_long_term_care"


def covariates(data: Path, seeds: int) -> None:
    """Long-term care with age and sex: the AUC, and the calibration in four bands of age."""
    train, test = (
        replace(part, labels=part.facts()[[CARE]])
        for part in corpora.hospital(data, ["age", "sex"])
    )
    facts, tables, errors = test.facts().dropna(), [], []
    bands = pd.cut(facts["age"], [0, 45, 65, 80, 200], right=False)
    for seed in range(seeds):
        models = pczoo.fit_zoo(train, models=PAIR, random_state=seed, verbose=False)
        tables.append(label_scores(models, test)[["auc", "label_nll"]])
        chances = models["PC-sLDA"].predict_proba(test)[facts.index, 1]
        errors.append((chances - facts[CARE]).groupby(bands).mean())
    show("Long-term care", pd.concat(tables).groupby("model").mean())
    show("Predicted less observed, by seed", pd.DataFrame(errors))


def effects(data: Path, seeds: int) -> None:
    """Whether each `effect` has the sign that is seen on the test stays."""
    (train, test), rows = corpora.hospital(data), []
    for seed in range(seeds):
        model = pczoo.PCSLDA(n_topics=20, random_state=seed, verbose=False).fit(train)
        table, seen = pczoo.topic_table(model), pczoo.topic_outcomes(model, test)
        clear = seen[(seen["lower"] > seen["overall"]) | (seen["upper"] < seen["overall"])]
        stated = [table.at[row.topic, f"effect[{row.label}]"] for row in clear.itertuples()]
        rows.append(
            (len(clear), (np.sign(stated) == np.sign(clear["mean"] - clear["overall"])).sum())
        )
    show("Effects", pd.DataFrame(rows, columns=["clear", "same_sign"]))


def _ridge_cox(train: pczoo.Corpus, test: pczoo.Corpus) -> float:
    """scikit-survival's concordance on log(1 + counts), with the penalty chosen on a quarter."""
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    # A ridge penalty is the same after a rotation, which leaves no more columns than documents.
    axes = np.linalg.svd(train.counts.log1p().toarray(), full_matrices=False).Vh.T

    def inputs(part: pczoo.Corpus) -> tuple[np.ndarray, np.ndarray]:
        facts = part.facts()
        others = [facts["age"] / 15, facts["sex"] == "MALE"] if "sex" in facts else []
        outcomes = np.rec.fromarrays([facts["event"] == 1, facts["time"]])
        return np.column_stack([part.counts.log1p() @ axes, *others]), outcomes

    def score(fitted: pczoo.Corpus, tried: pczoo.Corpus, penalty: float) -> float:
        rows, outcomes = inputs(fitted)
        penalties = np.where(np.arange(rows.shape[1]) < axes.shape[1], penalty, 0.1)
        cox = CoxPHSurvivalAnalysis(alpha=penalties, n_iter=20, tol=1e-4).fit(rows, outcomes)
        return float(cox.score(*inputs(tried)))

    kept, held = train.split(0.25, min_docs=0)
    return score(train, test, max([1.0, 10.0, 100.0], key=partial(score, kept, held)))


def survival(data: Path, seeds: int) -> None:
    """Concordance beside ridge Cox regression on the same inputs, and the covariates alone."""
    for name in "support_arf", "tcga_glioma":
        tables = []
        for seed in range(seeds):
            train, test = corpora.survivors(data, name, seed)
            models = pczoo.fit_zoo(
                train, models=PAIR, task="survival", n_topics=10, random_state=seed, verbose=False
            )
            result = pczoo.compare(models, test, method=[], integrated=False)
            scores = result.table["concordance"].copy()
            scores["Covariates alone"] = result.base_rate["concordance"]
            scores["Ridge Cox"] = _ridge_cox(train, test)
            tables.append(scores)
        show(name, pd.DataFrame(tables).agg(["mean", "min"]))


def ordinal(data: Path, seeds: int) -> None:
    """The stars as ordered classes, and as unordered ones, from few reviews and from many."""
    train, test = corpora.TASKS["clothing"].load(data)
    for size in 500, len(train):
        some, tables = train.take(slice(size)), []
        for seed in range(seeds):
            models = {
                task: pczoo.PCSLDA(task=task, random_state=seed, verbose=False).fit(some)
                for task in ("ordinal", "classification")
            }
            tables.append(label_scores(models, test)[["label_nll", "accuracy"]])
        show(f"Stars, {size:,} reviews", pd.concat(tables).groupby("model").mean())


def shuffled(data: Path, seeds: int) -> None:
    """A survey's treatment, on the training documents: as it is, and shuffled 100 times."""
    corpus = pczoo.read_texts(
        data / "gadarian" / "data.csv.gz", "text", "treatment", min_docs=2, min_tokens=1
    )
    rng, excluded = np.random.default_rng(0), []
    for turn in range(101):
        frame = corpus.facts().apply(rng.permutation) if turn else corpus.facts()
        y = frame["treatment"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = pczoo.PCSLDA(n_topics=5, random_state=turn, verbose=False).fit(corpus, y)
            found = pczoo.prevalence(model, corpus, "treatment", frame, y=y).query(
                "term == 'treatment'"
            )
        excluded.append(((found["lower"] > 0) | (found["upper"] < 0)).mean())
    show(
        "Intervals that exclude zero",
        pd.DataFrame({"real": excluded[:1], "shuffled": np.mean(excluded[1:])}),
    )


def senators(data: Path, seeds: int) -> None:
    """Party, which is constant within each senator, for senators that the model has not met."""
    whole, rows = corpora.counted(data, "senate_speeches", ["party"]), []
    for seed in range(seeds):
        train, test = whole.split(0.3, group="senator", random_state=seed)
        model = pczoo.PCSLDA(random_state=seed, verbose=False).fit(train)
        row = label_scores({"": model}, test).iloc[0][["accuracy", "label_nll"]]
        rows.append(
            {**row, "rescaling": gain_from_rescaling(model, test), "seconds": model.fit_time_}
        )
    show("New senators", pd.DataFrame(rows))


if __name__ == "__main__":
    parts = covariates, effects, survival, ordinal, shuffled, senators
    corpora.run_parts(__doc__, {part.__name__: part for part in parts})
