"""What each rule of the default fit gains, on validation documents of every labelled corpus.

Each rule is taken out in turn. No test document is used: a quarter of each training set validates.
A rule's gain must also carry over, so it is measured again with each corpus left out.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pczoo
from benchmarks import corpora
from pczoo.evaluate import scoring

MOST_DOCUMENTS, MOST_ENTRIES = 10_000, 500_000
"""Larger corpora are sampled down to this many documents, and this many non-zeros."""
WITHOUT: dict[str, dict[str, Any]] = {
    "default": {},
    "K follows the outputs": {"spare_topics": 0},
    "α follows the length": {"alphas": (0.1, 0.1)},
    "λ follows the length": {"weight_a_token": 0.0},
    "more effort for small problems": {"small_work": 0.0},
    "the plain start": {"init": "contrast"},
    "the planted start": {"init": "lda"},
    "the threshold on z": {"threshold": 0.0},
    "the power on β": {"labels_a_power": np.inf},
    "both signs": {"topics_for_both_signs": np.inf},
    "no twin topics": {"same_direction": np.inf},
    "mixing with the unigram": {"unigram_share": 1e-3},
    "the tight starting prior": {"head_scale": 30.0},
    "thinning": {"thinning": 0.0},
    "the warm-up": {"warm_up": 1.0},
    "averaging": {"averaging": 1e9},
    "stopping at small gains": {"least_gain": 0.0},
    "dropping candidates": {"horizon": 1e9},
    "the prior on shifts": {"shift_scale": 10.0},
}
"""For each rule, the fields of the recipe or the settings of the model that take it out."""


def _splits(name: str, data: Path, seeds: int) -> Iterator[tuple[int, pczoo.Corpus, pczoo.Corpus]]:
    whole = corpora.TASKS[name].load(data)[0]
    most = min(MOST_DOCUMENTS, MOST_ENTRIES * len(whole) // whole.counts.nnz)
    for seed in range(seeds):
        some = whole.take(np.random.default_rng(seed).permutation(len(whole))[:most])
        yield seed, *some.split(0.25, min_docs=0, random_state=seed)


def _measure(name: str, data: Path, seeds: int, rules: list[str]) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    task, rows = corpora.TASKS[name], []
    for seed, train, valid in _splits(name, data, seeds):
        for rule in rules:
            model = pczoo.PCSLDA(random_state=seed, verbose=False, **task.settings)
            changes = dict(WITHOUT[rule])
            model.set_params(**{k: changes.pop(k) for k in changes.keys() & model.get_params()})
            model.__dict__.update(recipe=replace(model.recipe, **changes))
            card, documents = (
                scoring.Scorecard(),
                model.fit(train).schema_.dataset(valid, valid.labels),
            )
            scoring.score_prediction(card, model.fit_.predict(documents), documents.labels)
            found = {"score": card.row[task.score], "label_nll": card.row["label_nll"]}
            if model.concentration_ is None:
                some = valid.take(slice(None, None, -(-int(valid.counts.sum()) // 20_000)))
                found["word_nll"] = -model.heldout_likelihood(some, n_samples=32).per_token
            rows.append({"corpus": name, "rule": rule, "seconds": model.fit_time_} | found)
    return rows


def main() -> None:
    """Print each rule's mean gain, and how far that depends on any one corpus."""
    parser = corpora.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=list(corpora.TASKS))
    parser.add_argument("--rules", nargs="+", default=list(WITHOUT)[1:])
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    how = options.data, options.seeds, ["default", *options.rules]
    parts = Parallel(options.jobs)(delayed(_measure)(name, *how) for name in options.corpora)
    means = pd.DataFrame([row for part in parts for row in part]).groupby(["rule", "corpus"]).mean()
    gains = (means.loc["default"] - means).drop("default", level="rule")

    scores = gains["score"].unstack("corpus")
    corpora.show("Gain in each corpus's own score", scores.T)
    others = (scores.sum(axis=1).to_numpy()[:, None] - scores) / (scores.shape[1] - 1)
    summary = gains.groupby("rule").mean()
    summary["least score, with a corpus left out"] = others.min(axis=1)
    summary["corpora helped"] = (scores > 0).sum(axis=1)
    print(summary.to_string(float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
