"""Label heads. Each owns a kind of label, from its encoding to its metrics: see `Head`."""

from pczoo.models.heads.base import Forecast, Head
from pczoo.models.heads.classes import Bernoulli, Categorical
from pczoo.models.heads.count import Count
from pczoo.models.heads.normal import Normal
from pczoo.models.heads.ordinal import Ordinal
from pczoo.models.heads.survival import Survival

TASKS: dict[str, Head] = {
    "classification": Bernoulli(),
    "regression": Normal(),
    "ordinal": Ordinal(),
    "count": Count(),
    "survival": Survival(),
}
"""The head that each `task` names, before it has seen any labels."""

NO_LABELS = Bernoulli(0)
"""The head of a fit to the words alone."""

__all__ = [
    "NO_LABELS",
    "TASKS",
    "Bernoulli",
    "Categorical",
    "Count",
    "Forecast",
    "Head",
    "Normal",
    "Ordinal",
    "Survival",
]
