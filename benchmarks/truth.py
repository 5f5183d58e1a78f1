"""Documents whose exact log p(x) is known at any number of topics, in plain NumPy.

Topics come in groups of three, and each group has words of its own. Then p(x) is a
Dirichlet-multinomial over the groups, times an exact three-topic term for each group.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp

Matrix = NDArray[np.float64]


def log_beta(concentration: Matrix) -> Matrix:
    """The log multivariate beta function along the last axis."""
    return np.asarray(gammaln(concentration).sum(-1) - gammaln(concentration.sum(-1)))


def three_topic_log_prob(topic_word: Matrix, counts: NDArray[np.int64], alpha: float) -> float:
    """Expand Π (π · φ[:, w]) as a polynomial in π, and take each monomial's Dirichlet moment."""
    terms = np.zeros((1, 1))
    with np.errstate(divide="ignore"):
        log_topics = np.log(topic_word)
    for word in np.repeat(np.arange(len(counts)), counts):
        shifts = ((1, 0), (0, 1)), ((0, 1), (1, 0)), ((0, 1), (0, 1))
        parts = [np.pad(terms, shift, constant_values=-np.inf) for shift in shifts]
        terms = np.logaddexp.reduce(np.array(parts) + log_topics[:, word, None, None])
    first, second = np.nonzero(np.isfinite(terms))
    powers = np.column_stack([first, second, counts.sum() - first - second])
    moments = log_beta(powers + alpha) - log_beta(np.full(3, alpha))
    return float(logsumexp(terms[first, second] + moments))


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


def dense_map(topic_word: Matrix, counts: Matrix, alpha: float) -> Matrix:
    """argmax Σ x log(πφ) + α Σ log π, by damped Newton steps with dense float64 solves."""
    topic_word, counts = topic_word[:, counts > 0], counts[counts > 0]
    mass = counts.sum() + alpha * len(topic_word)
    shares = np.full(len(topic_word), 1 / len(topic_word))
    # Follow the barrier down from a strong prior, as interior-point methods do.
    for barrier in np.geomspace(max(counts.sum(), alpha), alpha, 25):
        for _ in range(200):
            owed = shares[:, None] * topic_word / (shares @ topic_word)
            gradient = owed @ counts + barrier - mass * shares
            step = np.linalg.solve(
                (owed * counts) @ owed.T + barrier * np.eye(len(shares)), gradient
            )
            shares = shares * (1 + step / max(1, -2 * step.min()))
            if abs(step).max() < 1e-8:
                break
    return np.asarray(shares / shares.sum())
