"""Prediction-constrained sLDA (Hughes et al., 2017, Equations 2 to 5).

    maximise    Σ_d log p(x_d)    subject to    −Σ_d log p(y_d | x_d) ≤ ε

With a multiplier λ for the constraint, and the MAP in place of each integral over π:

    maximise over φ, η    Σ_d words(π̂_d) + λ L(π̂_d),    where π̂ = argmax W

The embedding never sees the label, in training or after it, so the only way to meet the
constraint is through topics that predict. λ = 0 is LDA.

The generative model is sLDA's, with one copy of the label: λ belongs to the training, and not to
the model.
"""

from numpyro import deterministic, factor

from pczoo.inference.documents import Documents
from pczoo.models import slda
from pczoo.models.heads import Head
from pczoo.models.shared import Hyper, embed, parameters
from pczoo.models.word_terms import word_term

model = slda.model


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words, and predict the label from them."""
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)
    with docs.plate():
        doc_topic = deterministic("doc_topic", embed(words, hyper))
        factor("words", word_term(words, doc_topic, hyper))
        factor("labels", hyper.label_weight * head.log_prob(doc_topic, coef, docs.labels))
