"""BP-sLDA (Chen et al., 2015): back-propagate the label loss through the embedding.

    maximise over φ, η    Σ_d L(π̂_d),    where π̂ = argmax W

It predicts from words alone, but nothing asks the topics to explain those words, and a document
without a label teaches it nothing. The generative model is sLDA's.
"""

from numpyro import deterministic, factor

from pczoo.inference.documents import Documents
from pczoo.models import slda
from pczoo.models.heads import Head
from pczoo.models.shared import Hyper, embed, parameters

model = slda.model


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Predict the label from the words."""
    topic_word, coef = parameters(head, hyper)
    words = docs.words(topic_word)
    with docs.plate():
        doc_topic = deterministic("doc_topic", embed(words, hyper))
        factor("labels", head.log_prob(doc_topic, coef, docs.labels))
