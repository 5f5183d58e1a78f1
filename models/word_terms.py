"""What an objective gains for explaining the words: a stand-in for log p(x), given the MAP π̂.

The paper's is W(π̂) = log p(x | π̂) + α Σ log π̂. On short documents each token pulls π̂ towards its
own topic, and then confirms it. The default takes the token out first:

    r[w, k] ∝ π̂[k] φ[k, w]        n = Σ_w x[w] r[w]        π⁻[w] ∝ n − min(x[w], 1) r[w] + α

    words = Σ_w x[w] log(π⁻[w] · φ[:, w]),    with no gradient through π⁻

That is a pseudo-likelihood, whose gradient in log φ is one step of collapsed variational Bayes.
"""

from pczoo.inference.declarations import declare
from pczoo.inference.documents import Words
from pczoo.inference.left_out import assign, without_one
from pczoo.inference.objective import held_fixed
from pczoo.inference.shapes import PerDoc, Shares
from pczoo.models.shared import Hyper, embedding_prior


def topic_counts(words: Words, doc_topic: Shares) -> Shares:
    """n: how many of each document's tokens are expected to come from each topic.

    Parameters
    ----------
    words : Words
    doc_topic : (documents, topics)

    Returns
    -------
    (documents, topics)
    """
    return doc_topic * words.unmix(words.model.slope(words.counts, words.word_probs(doc_topic)))


def left_out(words: Words, doc_topic: Shares, hyper: Hyper) -> PerDoc:
    """The log probability of each word, given the rest of its document.

    Parameters
    ----------
    words : Words
    doc_topic : (documents, topics)
        The MAP, of either mode.
    hyper : Hyper

    Returns
    -------
    (documents,)
    """
    assigned, counts = assign(words, doc_topic)
    others = without_one(words, assigned, counts, topic_counts(words, doc_topic), hyper.alpha)
    word_probs = (held_fixed("left_out", others) * words.probs).sum(-1)
    return words.log_kernel(words.padded(word_probs))


def at_the_map(words: Words, doc_topic: Shares, hyper: Hyper) -> PerDoc:
    """W(π̂), less a constant that the multinomial does not have."""
    return words.log_kernel(words.word_probs(doc_topic)) + embedding_prior(doc_topic, hyper)


WORD_TERMS = {"left_out": left_out, "map": at_the_map}


def word_term(words: Words, doc_topic: Shares, hyper: Hyper) -> PerDoc:
    """The term that the estimator's `word_term` names: "left_out", or the paper's "map".

    Parameters
    ----------
    words : Words
    doc_topic : (documents, topics)
    hyper : Hyper

    Returns
    -------
    (documents,)
    """
    return declare("word_term", WORD_TERMS[hyper.word_term], words, doc_topic, hyper)
