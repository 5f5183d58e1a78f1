"""Topics fitted elsewhere: any matrix or fitted model, and Gibbs LDA through tomotopy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from pczoo.corpus import unpack
from pczoo.limits import check_size
from pczoo.validation import as_counts, as_topics, check_vocabulary_size, check_whole

MAX_GIBBS_TOKENS = 200_000_000


def topics_of(source: Any) -> NDArray[np.float64]:
    """The topic matrix of a fitted model that has ``components_``, or the matrix itself."""
    if isinstance(source, BaseEstimator) and not hasattr(source, "components_"):
        raise ValueError(
            f"This {type(source).__name__} is not fitted yet, or has no topics in components_. "
            "Fit it first, or pass a (topics, words) matrix."
        )
    return as_topics(getattr(source, "components_", source))


def outside_topics(
    source: Any, n_topics: int | None, counts: csr_array, names: NDArray[Any] | None
) -> NDArray[np.float64]:
    """The topics to start from, checked against the corpus and against `n_topics`."""
    topic_word = topics_of(source)
    check_vocabulary_size(counts, topic_word)
    known = getattr(source, "vocabulary_", None)
    if names is not None and known is not None and not np.array_equal(names, known):
        raise ValueError("init was fitted to other words than those of X. Use one vocabulary.")
    if n_topics not in (None, len(topic_word)):
        raise ValueError(
            f"n_topics is {n_topics}, but init has {len(topic_word)} topics. Leave n_topics out."
        )
    # A word that no topic can produce would make every score of its documents infinite.
    return np.where(topic_word.any(axis=0), topic_word, 1e-12)


def gibbs_topics(
    X: Any,
    n_topics: int,
    *,
    alpha: float = 0.1,
    topic_prior: float = 0.1,
    n_sweeps: int = 1000,
    workers: int = 1,
    random_state: Any = None,
) -> NDArray[np.float64]:
    """The topics of collapsed Gibbs LDA, by tomotopy, over the columns of `X`.

    With more than one worker (0 uses every core), tomotopy's result varies from run to run.
    """
    try:
        import tomotopy
    except ImportError:
        raise ImportError(
            'Gibbs LDA needs tomotopy. In a clone of pczoo, run: pip install ".[tomotopy]"'
        ) from None
    counts = as_counts(unpack(X)[0])
    check_whole(counts, "Gibbs sampling")
    check_size("The number of tokens", counts.sum(), MAX_GIBBS_TOKENS, "Use init='lda'.")
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    sampler = tomotopy.LDAModel(k=n_topics, alpha=alpha, eta=topic_prior, seed=seed)
    sampler.optim_interval = 0
    for tokens in token_lists(counts):
        if tokens:
            sampler.add_doc(tokens)
    sampler.train(n_sweeps, workers=workers)
    return tomotopy_topics(sampler, counts.shape[1])


def token_lists(counts: csr_array) -> list[list[str]]:
    """Each document as tomotopy takes it, with column numbers for words."""
    words = np.arange(counts.shape[1]).astype(str).astype(object)
    return [
        words[counts.indices[first:last]].repeat(counts.data[first:last].astype(int)).tolist()
        for first, last in zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
    ]


def tomotopy_topics(sampler: Any, n_words: int) -> NDArray[np.float64]:
    """The topics of a tomotopy model of `token_lists`. Words that it never saw get its prior."""
    pseudo_counts = np.full((sampler.k, n_words), sampler.eta)
    pseudo_counts[:, list(map(int, sampler.used_vocabs))] = [
        sampler.get_topic_word_dist(k, normalize=False) for k in range(sampler.k)
    ]
    return as_topics(pseudo_counts)
