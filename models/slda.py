"""Supervised LDA (Blei and McAuliffe, 2007), with the label drawn from π as in Hughes et al.

    π ~ Dirichlet(α)      x ~ Multinomial(N, πφ)      y ~ head(π · η)

    maximise over φ, η    Σ_d words(π̂_d) + L(π̂_d),    where π̂ = argmax W + L

One label counts for little against hundreds of words, so the topics come out much like LDA's.
"""

from numpyro import deterministic, factor, plate

from pczoo.inference.documents import Documents
from pczoo.inference.objective import held_fixed
from pczoo.inference.shapes import PerDoc, Shares, Tensor
from pczoo.models.heads import Head
from pczoo.models.shared import (
    Hyper,
    embed,
    parameters,
    sample_head,
    sample_topics,
    sample_words,
)
from pczoo.models.word_terms import word_term


def model(
    lengths: Tensor,
    head: Head,
    hyper: Hyper,
    counts: Tensor | None = None,
    labels: Tensor | None = None,
    covariates: Tensor | None = None,
) -> None:
    """Documents of the given lengths, and their labels."""
    topic_word = sample_topics(hyper)
    head, coef = sample_head(head, hyper, covariates)
    with plate("documents", len(lengths)):
        doc_topic, _ = sample_words(lengths, topic_word, hyper, counts)
        if head.n_outputs:
            head.sample(doc_topic, coef, labels)


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words and the label together, with the label in view."""
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)

    def label_term(doc_topic: Shares) -> PerDoc:
        return head.log_prob(doc_topic, coef, docs.labels)

    with docs.plate():
        doc_topic = deterministic("doc_topic", held_fixed("map", embed(words, hyper, label_term)))
        factor("words", word_term(words, doc_topic, hyper))
        factor("labels", label_term(doc_topic))
