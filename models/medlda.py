"""MedLDA (Zhu, Ahmed and Xing, 2012), read as label replication as in Hughes et al. (2017).

    maximise over φ, η    Σ_d max_π W(π) − λ hinge(y, π · η)

This has point estimates and a smoothed hinge, not Zhu's variational method or Gibbs sampler.
A margin is no probability. The estimator calibrates it afterwards, by Platt scaling of the
predict-mode margins, and draws labels from that calibrated head.
"""

from typing import Any

from numpyro import deterministic, factor, plate

from pczoo.inference.tiles import Documents
from pczoo.models.heads import Head, Shares
from pczoo.models.shared import (
    Hyper,
    embed,
    embedding_prior,
    parameters,
    sample_coef,
    sample_topics,
    sample_words,
)


def model(lengths: Any, head: Head, hyper: Hyper, counts: Any = None, labels: Any = None) -> None:
    """Known labels enter by the hinge's pseudo-likelihood. Unknown ones are drawn from the head."""
    topic_word, coef = sample_topics(hyper), sample_coef(head, hyper)
    with plate("documents", len(lengths)):
        doc_topic = sample_words(lengths, topic_word, hyper, counts)
        if labels is None:
            head.sample(doc_topic, coef, None)
        else:
            factor("margin", -hyper.label_weight * head.hinge(doc_topic, coef, labels))


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words and keep a margin, with the label in view."""
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)

    def label_term(doc_topic: Shares) -> Any:
        return -hyper.label_weight * head.hinge(doc_topic, coef, docs.labels)

    with docs.plate():
        doc_topic = deterministic("doc_topic", embed(words, hyper, label_term))
        factor("embedding", embedding_prior(doc_topic, hyper))
        factor("words", words.log_prob(doc_topic))
        factor("labels", label_term(doc_topic))
