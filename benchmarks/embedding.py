"""The worst L1 error of `map_embedding` against a dense float64 solver."""

import numpy as np
import pandas as pd

import pczoo
from benchmarks.truth import dense_map

LENGTHS = np.repeat([0, 1, 8, 200, 9_000, 100_000, 5_000_000], 3)


def main() -> None:
    """Print it by K and α, over sparse and dense topics and documents of every length."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(0.0, index=[1, 2, 5, 25, 100], columns=[0.01, 0.1, 1.0, 2.5])
    for n_topics, alpha in table.stack().index:
        for sparsity in 0.05, 5.0:
            topic_word = rng.dirichlet(np.full(500, sparsity), n_topics) + 1e-12
            topic_word /= topic_word.sum(axis=1, keepdims=True)
            shares = rng.dirichlet(np.full(n_topics, 0.1), len(LENGTHS))
            counts = rng.multinomial(LENGTHS, shares @ topic_word)
            expected = [dense_map(topic_word, row, alpha) for row in counts]
            error = abs(pczoo.map_embedding(topic_word, counts, alpha) - expected).sum(axis=1).max()
            table.loc[n_topics, alpha] = max(table.loc[n_topics, alpha], error)
    print(table.rename_axis(index="K", columns="α").to_string(float_format="{:.1e}".format))


if __name__ == "__main__":
    main()
