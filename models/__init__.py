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

The equations abbreviate  W(π) = log p(x | π) + α Σ log π  and  L(π) = log p(y | π, η). What they
call words(π̂) is W(π̂) in the papers, and by default leaves each token out: see `word_terms`.
"""

from pczoo.inference.documents import Documents, Words
from pczoo.inference.embedders.base import Embedder, Embedding
from pczoo.inference.objective import held_fixed
from pczoo.inference.word_model import Multinomial, WordModel
from pczoo.models import bpslda, lda, medlda, pclinear, pcslda, power_slda, slda
from pczoo.models.bursty import Bursty
from pczoo.models.heads import Bernoulli, Categorical, Count, Head, Normal, Ordinal, Survival
from pczoo.models.shared import Hyper, embed, embedding_prior, parameters
from pczoo.models.word_terms import left_out, topic_counts, word_term

__all__ = [
    "Bernoulli",
    "Bursty",
    "Categorical",
    "Count",
    "Documents",
    "Embedder",
    "Embedding",
    "Head",
    "Hyper",
    "Multinomial",
    "Normal",
    "Ordinal",
    "Survival",
    "WordModel",
    "Words",
    "bpslda",
    "embed",
    "embedding_prior",
    "held_fixed",
    "lda",
    "left_out",
    "medlda",
    "parameters",
    "pclinear",
    "pcslda",
    "power_slda",
    "slda",
    "topic_counts",
    "word_term",
]
