"""The zoo on the authors' toy bars (training set, K=4), and our embeddings against theirs."""

import json
from typing import Any

import numpy as np
import pandas as pd

import pczoo
from benchmarks import corpora
from pczoo.answers.likelihood import log_coefficient


def main() -> None:
    """Print the range of each figure over the seeds."""
    parser = corpora.parser(__doc__)
    parser.add_argument("--paper", action="store_true", help="use pczoo.PAPER")
    options = parser.parse_args()
    train, _ = corpora.folder(options.data, "toy_bars")
    counts, y = train.counts.toarray(), np.ravel(np.asarray(train.labels))
    rows = []
    for seed in range(options.seeds):
        settings: dict[str, Any] = {
            "n_topics": 4,
            "label_weight": 100,
            "random_state": seed,
            "verbose": False,
        }
        settings |= pczoo.PAPER if options.paper else {}
        models = pczoo.fit_zoo(train, models=list(pczoo.ZOO), **settings)
        table = pczoo.compare(models, train, method=[], integrated=False).table.filter(
            regex="^label_nll(?!.*mcse)"
        )
        for name, model in models.items():
            words = (counts * np.log(model.transform(train) @ model.components_)).sum()
            table.loc[name, "words_at_map"] = (
                -(words + log_coefficient(train.counts).sum()) / counts.sum()
            )
            scores = model.head_.features(model.embed(train, y)) @ model.coef_[0]
            table.loc[name, "train_mode_accuracy"] = np.mean((scores + model.intercept_ > 0) == y)
        rows.append(table)
    corpora.show("Over seeds", pd.concat(rows).groupby("model", sort=False).agg(["min", "max"]))

    for name, known in json.loads(
        (options.data / "toy_bars" / "reference.json").read_text()
    ).items():
        shares = pczoo.map_embedding(known["topic_word"], counts[:10])
        exact = pczoo.heldout_likelihood(known["topic_word"], counts[:10], method="exact").log_prob
        error = abs(shares - known["doc_topic_first_10"]).sum(axis=1).max()
        print(
            f"{name}: embedding L1 error {error:.1e}, "
            f"exact log p error {abs(exact - known['exact_log_prob_first_10']).max():.1e}"
        )


if __name__ == "__main__":
    main()
