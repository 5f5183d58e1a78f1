"""Topics fitted elsewhere: any matrix or fitted model, and Gibbs LDA through tomotopy."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

from pczoo.arguments import check_number, draw_seed
from pczoo.arrays import Matrix, Objects, Seed
from pczoo.data.inputs import CountsLike, matrix_of, word_names
from pczoo.data.validation import as_counts, as_topics, check_vocabulary_size, check_whole
from pczoo.limits import check_size

MAX_GIBBS_TOKENS = 200_000_000


def topics_of(source: Any, names: Objects | None = None) -> Matrix:
    """The topics of a fitted model that has ``components_``, or the matrix itself.

    If both it and `names` name the words, they must agree.
    """
    known = getattr(source, "feature_names_in_", word_names(source))
    known = getattr(source, "vocabulary_", known) if isinstance(source, BaseEstimator) else known
    if names is not None and known is not None and not np.array_equal(names, known):
        raise ValueError(
            "The topics are over other words than the documents or the model, or in another "
            "order. Use one vocabulary."
        )
    if isinstance(source, BaseEstimator) and not hasattr(source, "components_"):
        raise ValueError(
            f"This {type(source).__name__} is not fitted yet, or has no topics in components_. "
            "Fit it first, or pass a (topics, words) matrix."
        )
    return as_topics(getattr(source, "components_", source))


def outside_topics(
    source: Any, n_topics: int | None, counts: csr_array, names: Objects | None
) -> Matrix:
    """The topics to start from, checked against the corpus and against `n_topics`."""
    topic_word = topics_of(source, names)
    check_vocabulary_size(counts, topic_word)
    if n_topics not in (None, len(topic_word)):
        raise ValueError(
            f"n_topics is {n_topics}, but init has {len(topic_word)} topics. Leave n_topics out."
        )
    # A word that no topic can produce would make every score of its documents infinite.
    return np.where(topic_word.any(axis=0), topic_word, 1e-12)


def gibbs_topics(
    X: CountsLike,
    n_topics: int,
    *,
    alpha: float = 0.1,
    topic_prior: float = 0.1,
    n_sweeps: int = 1000,
    workers: int = 1,
    random_state: Seed = None,
) -> Matrix:
    """The topics of collapsed Gibbs LDA, by tomotopy, over the columns of `X`.

    Parameters
    ----------
    X : (documents, words) or Corpus
        Whole counts.
    n_topics : int
    alpha, topic_prior : float
        The Dirichlet concentrations, which stay fixed.
    n_sweeps : int
    workers : int
        With more than one (0 uses every core), the result varies from run to run.
    random_state : int, RandomState or None

    Returns
    -------
    (topics, words)
    """
    check_number("n_topics", n_topics, 1, whole=True)
    check_number("alpha", alpha, strict=True)
    counts = as_counts(matrix_of(X))
    sampler = gibbs_sampler(counts, n_topics, alpha, topic_prior, draw_seed(random_state))
    sampler.train(n_sweeps, workers=workers)
    return tomotopy_topics(sampler, counts.shape[1])


def gibbs_sampler(
    counts: csr_array, n_topics: int, alpha: float, topic_prior: float, seed: int
) -> Any:
    """tomotopy's LDA of these counts, with fixed priors, before its first sweep."""
    try:
        import tomotopy
    except ImportError:
        raise ImportError(
            'Gibbs LDA needs tomotopy. In a clone of pczoo, run: pip install ".[tomotopy]"'
        ) from None
    check_whole(counts, "Gibbs sampling")
    check_size("The number of tokens", counts.sum(), MAX_GIBBS_TOKENS, "Use init='lda'.")
    sampler = tomotopy.LDAModel(k=n_topics, alpha=alpha, eta=topic_prior, seed=seed)
    sampler.optim_interval = 0
    for tokens in filter(None, _token_lists(counts)):
        sampler.add_doc(tokens)
    return sampler


def _token_lists(counts: csr_array) -> list[list[str]]:
    """Each document as tomotopy takes it, with column numbers for words."""
    words = np.arange(counts.shape[1]).astype(str).astype(object)
    return [
        words[counts.indices[first:last]].repeat(counts.data[first:last].astype(int)).tolist()
        for first, last in zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
    ]


def tomotopy_topics(sampler: Any, n_words: int) -> Matrix:
    """The topics of a tomotopy model of column numbers. Words that it never saw get its prior."""
    pseudo_counts = np.full((sampler.k, n_words), sampler.eta)
    pseudo_counts[:, list(map(int, sampler.used_vocabs))] = [
        sampler.get_topic_word_dist(k, normalize=False) for k in range(sampler.k)
    ]
    return as_topics(pseudo_counts)
