"""The calibration both ways: it keeps real signal in grouped data, and it stops noise."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import pczoo
from benchmarks import corpora
from benchmarks.quality import label_scores

PAIR = ["PC-sLDA", "Linear (TF-IDF)"]
N_SETS = 20


def _losses(train: tuple[Any, ...], test: tuple[Any, ...], **settings: Any) -> pd.Series:
    models = pczoo.fit_zoo(*train, models=PAIR, verbose=False, **settings)
    return label_scores(models, *test)["label_nll"]


def real_groups(data: Path, seeds: int) -> None:
    """Label NLL where the groups are few, or nearly decide the label."""
    patients = corpora.counted(data, "glioblastoma_cells", ["label"]).grouped("group")

    def patient(seed: int) -> tuple[pczoo.Corpus, pczoo.Corpus]:
        tested = pd.factorize(np.asarray(patients.groups))[0] == seed % 5
        return patients.take(~tested), patients.take(tested)

    cases: dict[str, tuple[Callable[[int], tuple[pczoo.Corpus, pczoo.Corpus]], int]] = {
        "kang_pbmc, by donor": (partial(corpora.donors, data), seeds),
        "glioblastoma_cells, each patient as the new one": (patient, 5),
        "spanish_fake_news, new outlets": (partial(corpora.outlets, data), max(seeds, 5)),
    }
    for name, (split, n_splits) in cases.items():
        parts = enumerate(map(split, range(n_splits)))
        rows = [_losses((train,), (test,), random_state=seed) for seed, (train, test) in parts]
        corpora.show(name, pd.DataFrame(rows).agg(["mean", "max"]))


def simulated_sites(data: Path, seeds: int) -> None:
    """Each site has a wording and a base rate of its own. The test documents are from new sites."""
    rows = {}
    for n_sites, seed in np.ndindex(7, seeds):
        if n_sites in (2, 3, 6):
            rng = np.random.default_rng(seed)
            sites = np.append(np.arange(600) % n_sites, n_sites + np.arange(2000) % 20)
            shares = rng.dirichlet(np.full(6, 0.3), len(sites))
            probs = shares @ rng.dirichlet(np.full(300, 0.1), 6)
            probs *= rng.gamma(5, size=(sites.max() + 1, 300))[sites]
            X = rng.multinomial(50, probs / probs.sum(axis=1, keepdims=True))
            level = rng.normal(0, 0.3, sites.max() + 1)[sites]
            y = rng.random(len(sites)) < expit(5 * (shares[:, 0] - shares[:, 1]) + level)
            train, test = (X[:600], y[:600]), (X[600:], y[600:])
            rows[n_sites, seed] = _losses(train, test, groups=sites[:600], random_state=seed)
    corpora.show("Label NLL, by the number of sites", pd.DataFrame(rows).T.groupby(level=0).mean())


def _visits(n_patients: int, n_visits: int, rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """Each patient has words of their own, and a label that is a coin flip."""
    patients = np.repeat(np.arange(n_patients), n_visits)
    counts = rng.multinomial(40, rng.dirichlet(np.full(200, 0.1), n_patients)[patients])
    return counts, rng.integers(0, 2, n_patients)[patients], patients


def coin_flips(data: Path, seeds: int) -> None:
    """Label NLL on new patients, less that of a fair coin."""
    rows = []
    for seed in range(N_SETS):
        rng, model = np.random.default_rng(seed), partial(pczoo.PCSLDA, verbose=False)
        (X, y, patients), (X_one, y_one, _) = _visits(60, 5, rng), _visits(300, 1, rng)
        first = model(init="contrast", early_stopping=False, max_epochs=20, random_state=seed)
        models = {
            "repeated patients": model(random_state=seed).fit(X, y, groups=patients),
            "duplicates": model(random_state=seed).fit(np.repeat(X[::5], 5, axis=0), y),
            "supervised start": model(init=first.fit(X_one, y_one), random_state=seed).fit(
                X_one, y_one
            ),
        }
        X, y, _ = _visits(2000, 1, rng)
        rows.append(
            {name: log_loss(y, m.predict_proba(X)) - np.log(2) for name, m in models.items()}
        )
    corpora.show(f"{N_SETS} sets of coin flips", pd.DataFrame(rows).agg(["mean", "max"]))


def noise_covariate(data: Path, seeds: int) -> None:
    """A noise label with a random category: the printed AUC, beside that on new documents."""
    rows = []
    for levels in 30, 150:
        for seed in range(N_SETS // 2):
            rng = np.random.default_rng(seed)
            X, y, _ = _visits(2600, 1, rng)
            frame = pd.DataFrame({"clinic": pd.Categorical(rng.integers(0, levels, len(y)))})
            model = pczoo.PCSLDA(random_state=seed, verbose=False)
            model.fit(X[:600], y[:600], covariates=frame[:600])
            chances = model.predict_proba(X[600:], frame[600:])[:, 1]
            new = roc_auc_score(y[600:], chances), log_loss(y[600:], chances)
            rows.append((levels, model.record_.held_out["auc"], *new))
    table = pd.DataFrame(rows, columns=["levels", "printed_auc", "new_auc", "new_nll"])
    corpora.show("A random category", table.groupby("levels").mean())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = real_groups, simulated_sites, coin_flips, noise_covariate
    corpora.run_parts(__doc__, {part.__name__: part for part in parts})
