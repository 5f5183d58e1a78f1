"""Latent Dirichlet allocation (Blei, Ng and Jordan, 2003).

    maximise over φ    Σ_d words(π̂_d),    where π̂ = argmax W

The topics never see a label. Given labels, the estimator then fits η on the frozen π̂, so the
generative model includes that head.
"""

from numpyro import deterministic, factor

from pczoo.inference.documents import Documents
from pczoo.models import slda
from pczoo.models.heads import Head
from pczoo.models.shared import Hyper, embed, parameters
from pczoo.models.word_terms import word_term

model = slda.model


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Explain the words."""
    topic_word, _ = parameters(head, hyper)
    words = docs.words(topic_word)
    with docs.plate():
        doc_topic = deterministic("doc_topic", embed(words, hyper))
        factor("words", word_term(words, doc_topic, hyper))
