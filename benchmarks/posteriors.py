"""The integrated label loss against prior sampling, and the health of NUTS, on the toy bars."""

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp

import pczoo
from benchmarks.corpora import show
from pczoo.arrays import Indices, Vector

N_DRAWS, N_PARTS = 1_000_000, 10
BY_SHARES = [name for name in pczoo.ZOO if name != "PC-linear"]
"""The models whose label depends on the words through π alone."""


def by_prior_sampling(model: pczoo.TopicModel, counts: Indices, y: Indices) -> Vector:
    """−log p(y | x) = log p(x) − log p(x, y), from ten million draws of the prior."""
    rng, words, both = np.random.default_rng(0), [], []
    for _ in range(N_PARTS):
        shares = rng.dirichlet(np.full(len(model.components_), model.alpha_), N_DRAWS)
        scores = model.head_.features(shares) @ model.calibrated_coef_[0] + model.intercept_
        logs, label = np.log(shares @ model.components_), [log_expit(-scores), log_expit(scores)]
        words.append([logsumexp(logs @ row) for row in counts])
        both.append(
            [logsumexp(logs @ row + label[int(own)]) for row, own in zip(counts, y, strict=True)]
        )
    return np.asarray(logsumexp(words, axis=0) - logsumexp(both, axis=0))


def main() -> None:
    """Each model, under the paper's settings and the defaults. Every third label is flipped."""
    train, (counts, y) = pczoo.datasets.toy_bars(500, 0), pczoo.datasets.toy_bars(24, 1)
    y = np.where(np.arange(len(y)) % 3, y, 1 - y)
    for title, settings in ("PAPER", pczoo.PAPER), ("Defaults", {}):
        how = {"n_topics": 4, "label_weight": 100, "random_state": 0, "verbose": False} | settings
        rows = {}
        for name, model in pczoo.fit_zoo(*train, models=BY_SHARES, **how).items():
            truth, found = by_prior_sampling(model, counts, y), pczoo.asymmetry(model, counts, y)
            error = abs(found["label_nll_integrated"] - truth)
            health = pczoo.posterior(model, counts[:8], y[:8])["health"].sel(mode="train")
            rows[name] = {
                "largest_loss": truth.max(),
                "worst_over_allowed": (error / np.maximum(0.1, 0.1 * truth)).max(),
                "within_3_mcse": (error < 3 * found["label_nll_integrated_mcse"]).mean(),
                "diverging": float(health["diverging"].mean()),
                "worst_diverging": float(health["diverging"].max()),
                "worst_r_hat": float(health["r_hat"].max()),
            }
        show(title, pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
