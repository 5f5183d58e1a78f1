from . import datasets as datasets
from . import models as models
from .corpus import Corpus as Corpus
from .embedding import map_embedding as map_embedding
from .estimator import TopicModel as TopicModel
from .estimator import WeightedTopicModel as WeightedTopicModel
from .outside import gibbs_topics as gibbs_topics
from .zoo import BPSLDA as BPSLDA
from .zoo import LDA as LDA
from .zoo import PCSLDA as PCSLDA
from .zoo import SLDA as SLDA
from .zoo import ZOO as ZOO
from .zoo import MedLDA as MedLDA
from .zoo import PowerSLDA as PowerSLDA

__version__: str
from .heldout import HeldoutScore as HeldoutScore
from .heldout import heldout_likelihood as heldout_likelihood
