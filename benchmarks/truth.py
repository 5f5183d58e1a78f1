"""Documents whose exact log p(x) is known at any number of topics, in plain NumPy.

Topics come in groups of three, and each group has words of its own. Then p(x) is a
Dirichlet-multinomial over the groups, times an exact three-topic term for each group.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp, roots_jacobi

Matrix = NDArray[np.float64]


def log_beta(concentration: Matrix) -> Matrix:
    """The log multivariate beta function along the last axis."""
    return np.asarray(gammaln(concentration).sum(-1) - gammaln(concentration.sum(-1)))


def three_topic_log_prob(topic_word: Matrix, counts: NDArray[np.int64], alpha: float) -> float:
    """p(x | π) is a polynomial of degree N, which Gauss-Jacobi quadrature integrates exactly."""

    def beta_rule(first: float, second: float) -> tuple[Matrix, Matrix]:
        nodes, weights = roots_jacobi(counts.sum() // 2 + 1, second - 1, first - 1)
        return (nodes + 1) / 2, np.log(weights / weights.sum())

    # Stick-breaking: π = (s, (1 − s) t, (1 − s) (1 − t)), with s and t independent Betas.
    (s, log_s), (t, log_t) = beta_rule(alpha, 2 * alpha), beta_rule(alpha, alpha)
    rest = np.outer(t, topic_word[1]) + np.outer(1 - t, topic_word[2])
    probs = s[:, None, None] * topic_word[0] + (1 - s)[:, None, None] * rest
    return float(logsumexp(np.log(probs) @ counts + log_s[:, None] + log_t))


def block_corpus(
    n_topics: int, alpha: float, n_tokens: int, n_docs: int, seed: int = 0, group_words: int = 30
) -> tuple[Matrix, NDArray[np.int64], Matrix]:
    """Topics, documents drawn from them, and the exact log p(x) of each."""
    rng = np.random.default_rng(seed)
    n_groups = n_topics // 3
    blocks = rng.dirichlet(np.full(group_words, 0.5), (n_groups, 3))
    topic_word = np.einsum("gkw,gh->gkhw", blocks, np.eye(n_groups)).reshape(n_topics, -1)
    counts = rng.multinomial(n_tokens, rng.dirichlet(np.full(n_topics, alpha), n_docs) @ topic_word)
    grouped = counts.reshape(n_docs, n_groups, group_words)
    exact = log_beta(grouped.sum(-1) + 3 * alpha) - log_beta(np.full(n_groups, 3 * alpha))
    for index, document in enumerate(grouped):
        pairs = zip(blocks, document, strict=True)
        exact[index] += sum(three_topic_log_prob(*pair, alpha) for pair in pairs)
    return topic_word, counts, exact


def dense_map(topic_word: Matrix, counts: Matrix, alpha: float | Matrix) -> Matrix:
    """argmax Σ x log(πφ) + α Σ log π, by damped Newton steps with dense float64 solves."""
    topic_word, counts = topic_word[:, counts > 0], counts[counts > 0]
    alpha = np.full(len(topic_word), alpha)
    mass = counts.sum() + alpha.sum()
    shares = np.full(len(topic_word), 1 / len(topic_word))
    # Follow the barrier down from a strong prior, as interior-point methods do.
    for barrier in np.geomspace(np.maximum(counts.sum(), alpha), alpha, 25):
        for _ in range(200):
            owed = shares[:, None] * topic_word / (shares @ topic_word)
            gradient = owed @ counts + barrier - mass * shares
            step = np.linalg.solve((owed * counts) @ owed.T + np.diag(barrier), gradient)
            shares = shares * (1 + step / max(1, -2 * step.min()))
            if abs(step).max() < 1e-8:
                break
    return np.asarray(shares / shares.sum())
