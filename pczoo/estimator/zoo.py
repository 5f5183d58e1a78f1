"""The estimators of the zoo. Each names its NumPyro programs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pczoo.arrays import Matrix
from pczoo.estimator import parameters
from pczoo.estimator.model import TopicModel, WeightedTopicModel, check_weight
from pczoo.fitting.problem import Problem, Solution
from pczoo.fitting.ridge import effect_scales
from pczoo.inference.objective import Objective
from pczoo.models import bpslda, lda, medlda, pclinear, pcslda, power_slda, slda
from pczoo.recipe import Recipe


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


@dataclass(kw_only=True, eq=False, repr=False)
class PCLinear(TopicModel):
    """PC-linear: topics that explain the words, and predict from each word as a ridge model does.

    It is pczoo's own model, and is in none of the papers.
    """

    model: ClassVar[Callable[..., None]] = staticmethod(pclinear.model)
    objective: ClassVar[Objective] = staticmethod(pclinear.objective)
    recipe: ClassVar[Recipe] = Recipe(weight_a_token=1.0, step=0.2)
    """All the words of a document share one unit of its features, so λ and η's step are larger."""

    label_weight: float | str = "auto"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_weight(self.label_weight, strict=True)  # at zero nothing would train η

    @property
    def _link(self) -> str:
        return "auto"  # its scores take no root of π, and always have an intercept

    def _weight(self, mean_tokens: float, labels: Matrix) -> float:
        if not isinstance(self.label_weight, str):
            return float(self.label_weight)
        return self.recipe.label_weight(mean_tokens, labels)

    def _solve(self, problem: Problem, suspect: bool) -> Solution:
        hyper = replace(problem.hyper, effect_scales=effect_scales(problem))
        return super()._solve(replace(problem, hyper=hyper), suspect)


ZOO: dict[str, type[TopicModel]] = {
    "LDA": LDA,
    "sLDA": SLDA,
    "Power-sLDA": PowerSLDA,
    "MedLDA": MedLDA,
    "BP-sLDA": BPSLDA,
    "PC-sLDA": PCSLDA,
    "PC-linear": PCLinear,
}
"""The seven models, by their printed names."""

PAPER: dict[str, Any] = {
    "link": "linear",
    "word_term": "map",
    "word_model": "multinomial",
    "alpha": 0.1,
    "thinning": 0.0,
}
"""The settings that give the first six the equations of Hughes et al.: ``PCSLDA(**PAPER)``."""

for _kind in ZOO.values():
    _own = "".join(text for name, text in parameters.OPTIONAL.items() if hasattr(_kind, name))
    _kind.__doc__ = parameters.described(_kind.__doc__, parameters.SHARED + _own)
