"""The six estimators. Each names its NumPyro programs."""

from typing import Any

from pczoo.estimator import parameters
from pczoo.estimator.model import TopicModel, WeightedTopicModel
from pczoo.models import bpslda, lda, medlda, pcslda, power_slda, slda


class LDA(TopicModel):
    """Topics that explain the words. Given labels, it then fits a head on the frozen embeddings."""

    model = staticmethod(lda.model)
    objective = staticmethod(lda.objective)
    supervised = False


class SLDA(TopicModel):
    """Supervised LDA: the label is one more observation, among hundreds of words."""

    model = staticmethod(slda.model)
    objective = staticmethod(slda.objective)


class PowerSLDA(WeightedTopicModel):
    """sLDA with the label replicated `label_weight` times, and in view during training."""

    model = staticmethod(power_slda.model)
    objective = staticmethod(power_slda.objective)


class MedLDA(WeightedTopicModel):
    """Replication of a hinge loss. Probabilities come from Platt scaling of the margins."""

    model = staticmethod(medlda.model)
    objective = staticmethod(medlda.objective)
    margin = True


class BPSLDA(TopicModel):
    """Topics trained only to predict the label, with no regard for the words."""

    model = staticmethod(bpslda.model)
    objective = staticmethod(bpslda.objective)


class PCSLDA(WeightedTopicModel):
    """Prediction-constrained sLDA: topics that explain the words, and predict from them alone.

    Examples
    --------
    >>> import pczoo
    >>> X, y = pczoo.datasets.toy_bars(500, random_state=0)
    >>> model = PCSLDA(n_topics=4, random_state=0, verbose=False).fit(X, y)
    >>> model.score(*pczoo.datasets.toy_bars(200, random_state=1))
    1.0
    """

    model = staticmethod(pcslda.model)
    objective = staticmethod(pcslda.objective)


ZOO: dict[str, type[TopicModel]] = {
    "LDA": LDA,
    "sLDA": SLDA,
    "Power-sLDA": PowerSLDA,
    "MedLDA": MedLDA,
    "BP-sLDA": BPSLDA,
    "PC-sLDA": PCSLDA,
}
"""The six models, by their printed names."""

PAPER: dict[str, Any] = {
    "link": "linear",
    "word_term": "map",
    "word_model": "multinomial",
    "alpha": 0.1,
    "thinning": 0.0,
}
"""The settings that give any of the six the equations of Hughes et al.: ``PCSLDA(**PAPER)``."""

for _kind in ZOO.values():
    _own = parameters.WEIGHTED if issubclass(_kind, WeightedTopicModel) else "\n"
    _kind.__doc__ = parameters.described(_kind.__doc__, parameters.SHARED.rstrip() + _own)
