"""scikit-learn's scorers, for models that need covariates or batches to predict."""

from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any

from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest

PREDICTING = ("predict", "predict_proba", "decision_function")


class _WithArguments:
    """A fitted model whose predictions are all given these further arguments."""

    def __init__(self, model: Any, given: dict[str, Any]) -> None:
        self.model, self.given = model, given

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.model, name)
        return update_wrapper(partial(found, **self.given), found) if name in PREDICTING else found


@dataclass(frozen=True)
class _Scorer:
    scoring: Any

    def __call__(self, model: Any, X: Any, y: Any, **given: Any) -> float:
        return float(get_scorer(self.scoring)(_WithArguments(model, given), X, y))

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="pczoo.scorer")
        for name in "covariates", "batch":
            request.score.add_request(param=name, alias=True)
        return request


def scorer(scoring: Any) -> _Scorer:
    """A scorer that hands `covariates` and `batch` to the model, which scikit-learn's own do not.

    It needs ``sklearn.set_config(enable_metadata_routing=True)``.

    Parameters
    ----------
    scoring : str or scorer
        Any of scikit-learn's, such as "roc_auc".

    Returns
    -------
    A scorer, for ``scoring=`` in ``GridSearchCV`` or ``cross_validate``.
    """
    get_scorer(scoring)
    return _Scorer(scoring)
