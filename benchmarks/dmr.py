"""The DMR variant of docs/extending.md beside LDA and tomotopy's:  python -m benchmarks.dmr."""

import re
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomotopy

import pczoo
from benchmarks.corpora import show
from pczoo.data.outside import tomotopy_topics
from pczoo.interpret.topics import matches

N_TOPICS, N_WORDS, N_TOKENS, N_DOCS = 10, 500, 10, 6000


def documented_variant() -> Any:
    """The class as the manual writes it."""
    page = (Path(__file__).parent.parent / "docs" / "extending.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.S)
    names: dict[str, Any] = {"__name__": __name__}
    exec("\n".join([blocks[0], *(block for block in blocks if "class DMR" in block)]), names)
    return names["DMR"]


def one_seed(kind: Any, seed: int) -> pd.DataFrame:
    """Short simulated documents in two arms: the recovered weights, and the test words' NLL."""
    rng = np.random.default_rng(seed)
    topics, weights = rng.dirichlet(np.full(N_WORDS, 0.05), N_TOPICS), rng.normal(size=N_TOPICS)
    arm = np.arange(N_DOCS + 2000) % 2
    shares = np.array([rng.dirichlet(0.2 * np.exp((own - 0.5) * weights)) for own in arm])
    counts, frame = rng.multinomial(N_TOKENS, shares @ topics), pd.DataFrame({"arm": arm})
    train, test = counts[:N_DOCS], counts[N_DOCS:]

    def row(topic_word: Any, alphas: Any, seconds: float) -> dict[str, float]:
        scores = [
            pczoo.heldout_likelihood(topic_word, test[j::2], alphas[j]).per_token for j in (0, 1)
        ]
        found = np.log(alphas[1] / alphas[0])[matches(topics, topic_word)[1]]
        error = np.sqrt(np.mean((found - weights) ** 2))
        return {"word_nll": -np.mean(scores), "error in the weights": error, "seconds": seconds}

    settings: dict[str, Any] = {"n_topics": N_TOPICS, "random_state": seed, "verbose": False}
    ours, lda = (
        kind(**settings).fit(train, covariates=frame[:N_DOCS]),
        pczoo.LDA(alpha="auto", **settings).fit(train),
    )
    alphas = np.exp(
        ours.params_["level"] + ours.encode_covariates(frame[:2]) @ ours.params_["weights"]
    )
    began, theirs = time.perf_counter(), tomotopy.DMRModel(k=N_TOPICS, eta=0.1, seed=seed)
    for document, own in zip(train, arm, strict=False):
        theirs.add_doc(list(map(str, np.repeat(range(N_WORDS), document))), metadata=str(own))
    theirs.train(1000, workers=1)
    seconds, their_alphas = (
        time.perf_counter() - began,
        [theirs.get_topic_prior(j, raw=False) for j in "01"],
    )
    rows = {
        "DMR": row(ours.components_, alphas, ours.fit_time_),
        "LDA": row(lda.components_, [np.full(N_TOPICS, lda.alpha_)] * 2, lda.fit_time_),
        "tomotopy DMR": row(tomotopy_topics(theirs, N_WORDS), their_alphas, seconds),
        "the truth": row(topics, 0.2 * np.exp(np.outer([-0.5, 0.5], weights)), np.nan),
    }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    variant = documented_variant()
    show(
        "The mean of 3 seeds",
        pd.concat(one_seed(variant, seed) for seed in range(3)).groupby(level=0).mean(),
    )
