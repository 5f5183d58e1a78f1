"""Whole fits to the movie reviews at K=25, by pczoo and its peers, one after another."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.contestants import AGAIN, CONTESTANTS

AUC_NOISE, WORD_NOISE = 0.01, 0.005


def plateau(stages: pd.DataFrame) -> pd.Series:
    """The time of the first stage that comes within noise of the fit's best, for each score."""
    near = {
        "auc": stages["auc"] >= stages["auc"].max() - AUC_NOISE,
        "word_nll": stages["word_nll"] <= stages["word_nll"].min() + WORD_NOISE,
    }
    return pd.Series({score: stages["seconds"][rows].min() for score, rows in near.items()})


def main() -> None:
    """Run every fit first, from a small process, and only then score them all alike."""
    from argparse import ArgumentParser

    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--seeds", type=int, default=3, help="for default PC-sLDA")
    parser.add_argument("--only", nargs="+", default=list(CONTESTANTS))
    options = parser.parse_args()
    records = []
    with TemporaryDirectory() as folder:
        out = Path(folder) / "records"
        for name in options.only:
            seeds = [*range(options.seeds if name in ("PC-sLDA", AGAIN) else 1)]
            for turn, seed in enumerate([0, *seeds] if name == AGAIN else seeds):
                command = [
                    "-W",
                    "ignore",
                    "-m",
                    "benchmarks.contestants",
                    name,
                    options.data,
                    str(seed),
                    out,
                ]
                environment = os.environ | {"XDG_CACHE_HOME": folder}
                subprocess.run([sys.executable, *command], check=True, env=environment)
                if turn or name != AGAIN:  # the first only fills the cache
                    records += [(name, *record) for record in pickle.loads(out.read_bytes())]

    from sklearn.metrics import roc_auc_score

    import pczoo
    from benchmarks import corpora

    train, test = corpora.folder(options.data, "movie_reviews")
    rows = []
    for name, stage, seconds, peak, topic_word, scores in records:
        if scores is None:  # topics alone get a tuned linear head
            head = pczoo.LDA(init=topic_word, max_epochs=0, random_state=0, verbose=False)
            scores = head.fit(train).predict_proba(test)[:, 1]
        words = -pczoo.heldout_likelihood(topic_word, test, alpha=0.1, n_samples=64).per_token
        rows.append((name, stage, seconds, peak, roc_auc_score(test.labels, scores), words))
    table = pd.DataFrame(rows, columns=["fit", "stage", "seconds", "GiB", "auc", "word_nll"])
    means = table.groupby(["fit", "stage"], sort=False).mean()
    corpora.show("Whole fits, with import and compilation", means)
    corpora.show("Seconds until each score stops improving", means.groupby("fit").apply(plateau))


if __name__ == "__main__":
    main()
