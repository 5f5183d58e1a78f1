"""MAP embeddings under anyone's topics."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from pczoo.corpus import unpack
from pczoo.inference.embedding import Solver, embed_corpus
from pczoo.inference.newton import Newton
from pczoo.inference.unrolled import Unrolled
from pczoo.validation import as_alpha, as_counts, as_topics, check_choice, check_vocabulary_size

SOLVERS: dict[str, Solver] = {"newton": Newton(), "unrolled": Unrolled()}


def embed_and_warn(
    counts: Any, topic_word: Any, alpha: Any, solver: Solver, *train_mode: Any
) -> NDArray[np.float64]:
    """`embed_corpus`, with a warning if a solver that should converge did not."""
    doc_topic, converged = embed_corpus(counts, topic_word, alpha, solver, *train_mode)
    if isinstance(solver, Newton) and not converged.all():
        warnings.warn(
            f"The embedding of {(~converged).sum()} documents (the first is row "
            f"{converged.argmin()}) did not converge in {solver.max_steps} steps.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return doc_topic


def map_embedding(
    topic_word: Any,
    X: Any,
    alpha: Any = 0.1,
    *,
    solver: str = "newton",
    return_converged: bool = False,
) -> Any:
    """The shares π that maximise  Σ x log(πφ) + α Σ log π  for each document.

    This is the mode of p(π | x) in the softmax basis. It equals the MAP on the simplex under
    Dirichlet(α + 1). An empty document gets the prior's mean, and a word that no topic can
    produce is ignored.

    Parameters
    ----------
    topic_word : (topics, words)
        Non-negative. Each row is scaled to sum to one.
    X : (documents, words)
    alpha : float or (topics,)
    solver : {"newton", "unrolled"}
        The latter is the 100 exponentiated-gradient steps of Hughes et al.
    return_converged : bool
        Also return, for each document, whether the solver met its tolerance.

    Examples
    --------
    >>> map_embedding([[1, 0], [0, 1]], [[7, 1]], alpha=1).round(3)
    array([[0.8, 0.2]])
    """
    check_choice("solver", solver, SOLVERS)
    topics, counts = as_topics(topic_word), as_counts(unpack(X)[0])
    check_vocabulary_size(counts, topics)
    embed = embed_corpus if return_converged else embed_and_warn
    return embed(counts, topics, as_alpha(alpha, len(topics)), SOLVERS[solver])
