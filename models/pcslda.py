"""Prediction-constrained sLDA (Hughes et al., 2017, Equations 2 to 5).

    maximise    Σ_d log p(x_d)    subject to    −Σ_d log p(y_d | x_d) ≤ ε

With a multiplier λ for the constraint, and the MAP in place of each integral over π:

    maximise over φ, η    Σ_d W(π̂_d) + λ L(π̂_d),    where π̂ = argmax W

The embedding never sees the label, in training or after it, so the only way to meet the
constraint is through topics that predict. λ = 0 is LDA.

The generative model is sLDA's. Its λ copies of the label matter only when labels are observed,
which is train mode, and for this model that is a diagnostic.
"""

from numpyro import deterministic, factor

from pczoo.inference.tiles import Documents
from pczoo.models import power_slda
from pczoo.models.heads import Head
from pczoo.models.shared import Hyper, embed, embedding_prior, parameters

model = power_slda.model


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words, and predict the label from them."""
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)
    with docs.plate():
        doc_topic = deterministic("doc_topic", embed(words, hyper))
        factor("embedding", embedding_prior(doc_topic, hyper))
        factor("words", words.log_prob(doc_topic))
        factor("labels", hyper.label_weight * head.log_prob(doc_topic, coef, docs.labels))
