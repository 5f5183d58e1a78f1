"""MedLDA (Zhu, Ahmed and Xing, 2012), read as label replication as in Hughes et al. (2017).

    maximise over φ, η    Σ_d words(π̂_d) − λ hinge(π̂_d),    where π̂ = argmax W − λ hinge

This has point estimates and a smoothed hinge, not Zhu's variational method or Gibbs sampler.
A margin is no probability. The estimator calibrates the predict-mode margins afterwards, and
draws labels from that calibrated head.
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
    """Known labels enter by the hinge's pseudo-likelihood. Unknown ones are drawn from the head."""
    topic_word = sample_topics(hyper)
    head, coef = sample_head(head, hyper, covariates)
    with plate("documents", len(lengths)):
        doc_topic, _ = sample_words(lengths, topic_word, hyper, counts)
        if labels is None:
            head.sample(doc_topic, coef, None)
        else:
            factor("margin", -hyper.label_weight * head.hinge(doc_topic, coef, labels))


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words and keep a margin, with the label in view."""
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)

    def label_term(doc_topic: Shares) -> PerDoc:
        return -hyper.label_weight * head.hinge(doc_topic, coef, docs.labels)

    with docs.plate():
        doc_topic = deterministic("doc_topic", held_fixed("map", embed(words, hyper, label_term)))
        factor("words", word_term(words, doc_topic, hyper))
        factor("labels", label_term(doc_topic))
