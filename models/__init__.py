"""The zoo. Each model is a generative NumPyro program, `model`, and an `objective` of factors.

============  =========================  ==========================
name          symbol                     shape
============  =========================  ==========================
counts        x                          (documents, words)
labels        y                          (documents, outputs)
topic_word    φ                          (topics, words)
doc_topic     π                          (documents, topics)
coef          η                          (outputs, topics)
label_weight  λ                          scalar
============  =========================  ==========================

The equations abbreviate  W(π) = Σ x log(πφ) + α Σ log π  and  L(π) = log p(y | π, η).
"""

from pczoo.inference.tiles import Documents
from pczoo.models import bpslda, lda, medlda, pcslda, power_slda, slda
from pczoo.models.heads import Bernoulli, Categorical, Head, Normal
from pczoo.models.shared import Hyper, embed, embedding_prior, parameters

__all__ = [
    "Bernoulli",
    "Categorical",
    "Documents",
    "Head",
    "Hyper",
    "Normal",
    "bpslda",
    "embed",
    "embedding_prior",
    "lda",
    "medlda",
    "parameters",
    "pcslda",
    "power_slda",
    "slda",
]
