"""MAP embeddings under anyone's topics."""

from typing import Literal, overload

from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from pczoo.answers.fit import Fit
from pczoo.arguments import check_choice
from pczoo.arrays import Mask, Matrix
from pczoo.data.inputs import CountsLike, matrix_of, word_names
from pczoo.data.outside import topics_of
from pczoo.data.validation import as_alpha, as_counts, check_vocabulary_size
from pczoo.inference.runtime.tiles import Dataset
from pczoo.models import Hyper
from pczoo.models.parts import SOLVERS, word_model_at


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
    hyper = Hyper(
        n_topics=len(topics),
        n_words=topics.shape[1],
        alpha=as_alpha(alpha, len(topics)),
        solver=SOLVERS[solver],
        word_model=word_model_at(concentration),
    )
    fit, data = Fit.of_topics(topics, hyper), Dataset.of(counts)
    if return_converged:
        doc_topic, _, converged = fit.answer(data)
        return doc_topic, converged
    return fit.predict(data).doc_topic
