"""Power-sLDA (Zhang and Kjellström, 2014): sLDA with each label replicated λ times.

    maximise over φ, η    Σ_d words(π̂_d) + λ L(π̂_d),    where π̂ = argmax W + λ L

λ = 1 is sLDA. A large λ bends π towards the label in training, where the label is known. The
topics then need not learn to predict it, and in predict mode they often do not.
"""

from numpyro import deterministic, factor, handlers, plate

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
    """sLDA's documents, each with λ identical copies of its label."""
    topic_word = sample_topics(hyper)
    head, coef = sample_head(head, hyper, covariates)
    with plate("documents", len(lengths)):
        doc_topic, _ = sample_words(lengths, topic_word, hyper, counts)
        with handlers.scale(scale=hyper.label_weight):
            head.sample(doc_topic, coef, labels)


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words and λ copies of the label, with the label in view."""
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)

    def label_term(doc_topic: Shares) -> PerDoc:
        return hyper.label_weight * head.log_prob(doc_topic, coef, docs.labels)

    with docs.plate():
        doc_topic = deterministic("doc_topic", held_fixed("map", embed(words, hyper, label_term)))
        factor("words", word_term(words, doc_topic, hyper))
        factor("labels", label_term(doc_topic))
