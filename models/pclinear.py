"""PC-linear: topics that explain the words, and predict from each word on its own.

This model is pczoo's own, and is in none of the papers. PC-sLDA's MAP gives most of a short
document to one topic. PC-linear instead assigns each token to the topics by itself:

    r[w] = p(topic | w) ∝ φ[:, w]        t = 1 + log x, scaled to unit length
    z = Σ_w t[w] r[w]                    scores = z · η + b

The effect of a word is then β[w] = r[w] · η, and it gets the prior of a ridge regression:

    maximise over φ, η    Σ_d words(π̂_d) + λ [ Σ_d log p(y_d | scores_d) − Σ_w β[w]² / (2 σ[w]²) ]

where σ[w] = √C idf[w]. The label never meets π, so there is no asymmetry: train mode, predict mode
and the integral over π all give the same prediction.
"""

import jax.numpy as jnp
from numpyro import deterministic, factor, plate

from pczoo.inference.documents import Documents
from pczoo.inference.shapes import Tensor, normalise, product
from pczoo.models.heads import Head
from pczoo.models.shared import Hyper, embed, parameters, sample_head, sample_topics, sample_words
from pczoo.models.word_terms import word_term

TINY = 1e-15
"""Added to what may be zero before it divides: an empty document's length, or a probability."""


def damped(counts: Tensor) -> Tensor:
    """1 + log x, or x itself where it is below 1."""
    return jnp.minimum(counts, 1) + jnp.log(jnp.maximum(counts, 1))


def model(
    lengths: Tensor,
    head: Head,
    hyper: Hyper,
    counts: Tensor | None = None,
    labels: Tensor | None = None,
    covariates: Tensor | None = None,
) -> None:
    """LDA's documents, each with a label that is drawn from its words."""
    topic_word = sample_topics(hyper)
    head, coef = sample_head(head, hyper, covariates)
    assigned = normalise(jnp.swapaxes(topic_word, -1, -2) + TINY)
    with plate("documents", len(lengths)):
        _, counts = sample_words(lengths, topic_word, hyper, counts)
        weights = damped(1.0 * counts)
        weights /= jnp.linalg.norm(weights, axis=1, keepdims=True) + TINY
        features = product(weights[:, None], assigned)[:, 0]
        head.sample_at(product(features, coef.T) + head.offset, labels)


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words, and predict the label from the topics of each word."""
    topic_word, coef = parameters(head, hyper)
    effects = product(normalise(topic_word.T + TINY), coef.T)
    factor("effect_prior", -hyper.label_weight * jnp.sum((effects / hyper.effect_scales) ** 2) / 2)

    words = docs.words(topic_word)
    weights = damped(words.counts)
    weights /= jnp.sqrt(words.total((weights**2).sum(-1)))[words.owner, None] + TINY
    by_word = deterministic("word_features", weights[..., None] * normalise(words.probs + TINY))
    with docs.plate():
        doc_topic = deterministic("doc_topic", embed(words, hyper))
        scores = deterministic("scores", product(words.total(by_word.sum(1)), coef.T) + head.offset)
        factor("words", word_term(words, doc_topic, hyper))
        factor("labels", hyper.label_weight * head.log_prob_of_scores(scores, docs.labels))
