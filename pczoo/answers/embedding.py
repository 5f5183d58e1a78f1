"""MAP embeddings under anyone's topics."""

from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from pczoo.answers.fit import warn_unless_converged
from pczoo.arguments import check_choice
from pczoo.arrays import Mask, Matrix
from pczoo.data.inputs import CountsLike, matrix_of, word_names
from pczoo.data.outside import topics_of
from pczoo.data.validation import as_alpha, as_counts, check_vocabulary_size
from pczoo.inference.runtime.chunks import FAINT, map_corpus, padded_table
from pczoo.inference.runtime.compiled import compiled
from pczoo.inference.runtime.tiles import Dataset
from pczoo.inference.shapes import Tensor, normalise
from pczoo.models import Documents, Embedder, Embedding
from pczoo.models.parts import SOLVERS, word_model_at


def _embed(solver: Embedder, word_topic: Tensor, alpha: Tensor, docs: Documents) -> Embedding:
    return solver(docs.words(word_topic.T), alpha)


@overload
def map_embedding(
    topic_word: ArrayLike,
    X: CountsLike,
    alpha: ArrayLike = ...,
    *,
    concentration: float | None = ...,
    solver: str = ...,
    return_converged: Literal[False] = ...,
) -> Matrix: ...
@overload
def map_embedding(
    topic_word: ArrayLike,
    X: CountsLike,
    alpha: ArrayLike = ...,
    *,
    concentration: float | None = ...,
    solver: str = ...,
    return_converged: Literal[True],
) -> tuple[Matrix, Mask]: ...
def map_embedding(
    topic_word: ArrayLike,
    X: CountsLike,
    alpha: ArrayLike = 0.1,
    *,
    concentration: float | None = None,
    solver: str = "newton",
    return_converged: bool = False,
) -> Matrix | tuple[Matrix, Mask]:
    """The shares π that maximise  log p(x | π) + α Σ log π  for each document.

    This is the mode of p(π | x) in the softmax basis. It equals the MAP on the simplex under
    Dirichlet(α + 1). An empty document gets the prior's mean, and a word that no topic can
    produce is ignored.

    Parameters
    ----------
    topic_word : (topics, words)
        Non-negative. Each row is scaled to sum to one.
    X : (documents, words) or Corpus
    alpha : float or (topics,)
    concentration : float, optional
        s, for the bursty word model. By default the words are multinomial.
    solver : {"newton", "unrolled"}
        The latter is the 100 exponentiated-gradient steps of Hughes et al.
    return_converged : bool
        Also return, for each document, whether the solver met its tolerance.

    Returns
    -------
    doc_topic : (documents, topics)
    converged : (documents,), if it was asked for

    Examples
    --------
    >>> map_embedding([[1, 0], [0, 1]], [[7, 1]], alpha=1).round(3)
    array([[0.8, 0.2]])
    """
    check_choice("solver", solver, SOLVERS)
    topics, counts = topics_of(topic_word, word_names(X)), as_counts(matrix_of(X))
    check_vocabulary_size(counts, topics)
    peak = topics.max(axis=0)
    if not peak.all():
        counts, topics = csr_array(counts[:, peak > 0]), topics[:, peak > 0]
    if concentration is None:
        # Scaling a word's probabilities leaves the multinomial's MAP as it is.
        topics = topics / peak[peak > 0]
    word_topic, word_model = padded_table(topics), word_model_at(concentration)
    tables = {dtype: word_topic.astype(dtype) for dtype in map(np.dtype, ("f4", "f8"))}
    alphas = as_alpha(alpha, len(topics))

    def on_chunk(docs: Documents) -> Embedding:
        dtype, docs = docs.counts.dtype, docs._replace(word_model=word_model)
        return Embedding(
            *compiled(_embed)(SOLVERS[solver], tables[dtype], alphas.astype(dtype), docs)
        )

    precise = counts @ (topics.max(axis=0) < FAINT) > 0
    doc_topic, converged = map_corpus(on_chunk, Dataset.of(counts), len(topics), precise)
    doc_topic = normalise(doc_topic.astype(np.float64))
    if return_converged:
        return doc_topic, converged
    warn_unless_converged(SOLVERS[solver], converged)
    return doc_topic
