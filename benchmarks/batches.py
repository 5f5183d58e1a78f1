"""What batches absorb and cost, and how well a model grows with new documents."""

import resource
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import pczoo
from benchmarks import corpora
from benchmarks.quality import label_scores
from pczoo.data.batches import between_groups


def cost(data: Path, seeds: int) -> None:
    """200 batches of 50 simulated documents, over 20,000 words at K = 50. Run it on its own."""
    rng, n_docs, n_words = np.random.default_rng(0), 10_000, 20_000
    topics = rng.dirichlet(np.full(n_words, 0.05), 50).cumsum(axis=1)
    own = rng.integers(50, size=(n_docs, 3))
    words = [np.searchsorted(topics[k], rng.random(60) * topics[k, -1]) for k in own.flat]
    places = np.repeat(np.arange(n_docs), 180), np.concatenate(words)
    counts, y = csr_array((np.ones(180 * n_docs), places), (n_docs, n_words)), own[:, 0] < 25
    rows = {}
    for name, batch in ("no batches", None), ("200 batches", np.arange(n_docs) % 200):
        model = pczoo.PCSLDA(n_topics=50, random_state=0, verbose=False).fit(counts, y, batch=batch)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows[name] = {"seconds": model.fit_time_, "epochs": len(model.history_), "peak GiB": peak}
    corpora.show("The cost of batches", pd.DataFrame(rows).T)


def patients(data: Path, seeds: int) -> None:
    """The part of the variance of √π that the patients explain, and the drug's AUC."""
    cells, rows = corpora.counted(data, "glioblastoma_cells", ["label"]), []
    for seed in range(seeds):
        train, test = cells.split(0.3, random_state=seed)
        for batch in None, "group":
            model = pczoo.PCSLDA(n_topics=10, random_state=seed, verbose=False)
            roots = np.sqrt(model.fit(train, batch=batch).transform(test))
            parts = between_groups(roots, pd.factorize(test.metadata["group"])[0])
            auc = label_scores({"": model}, test)["auc"].item()
            rows.append((bool(batch), np.average(parts, weights=roots.var(axis=0)), auc))
    table = pd.DataFrame(rows, columns=["batches", "patients' part", "auc"])
    corpora.show("Glioblastoma cells", table.groupby("batches").mean())


def growth(data: Path, seeds: int) -> None:
    """The speeches before 2019, and then the rest: how far the old documents' shares stay."""
    warnings.simplefilter("ignore")
    table, rows = pd.read_csv(data / "fed_speeches" / "data.csv.gz"), []
    early = table["year"] < 2019
    before, after = (pczoo.read_texts(table[part], "text", min_docs=3) for part in (early, ~early))
    for seed in range(seeds):
        old = pczoo.LDA(random_state=seed, verbose=False).fit(before)
        grown = pczoo.LDA(init=old, random_state=seed, verbose=False).fit(after)
        kept = pd.DataFrame(old.transform(before)).corrwith(pd.DataFrame(grown.transform(before)))
        home = grown.components_[:, list(np.asarray(grown.vocabulary_)).index("covid")].argmax()
        rows.append(((kept > 0.9).sum(), kept.min(), pczoo.topic_table(grown)["frex_words"][home]))
    corpora.show(
        "Growth", pd.DataFrame(rows, columns=["topics over 0.9", "lowest", "covid's topic"])
    )


if __name__ == "__main__":
    corpora.run_parts(__doc__, {part.__name__: part for part in (cost, patients, growth)})
