"""What the six models have in common once they are trained: π̂ = argmax W.

With blank labels each of their objectives embeds a document just so, and `check_model` holds them
to it. They therefore share one compiled program for prediction. It also serves a saved variant
that predicts the same way, where its class is not at hand.
"""

from numpyro import deterministic

from pczoo.inference.documents import Documents
from pczoo.models.heads import Head
from pczoo.models.shared import Hyper, embed, parameters


def objective(docs: Documents, head: Head, hyper: Hyper) -> None:
    """Embed the words. The scores are then the head's."""
    topic_word, _ = parameters(head, hyper)
    with docs.plate():
        deterministic("doc_topic", embed(docs.words(topic_word), hyper))
