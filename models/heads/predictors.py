"""Read class scores out of scikit-learn's classifiers, which give them in several shapes."""

from copy import deepcopy
from typing import Any

import numpy as np

from pczoo.arrays import Matrix, Objects


def class_scores(predictor: Any, X: Any) -> tuple[Any, bool]:
    """Its probabilities, or else its margins, or else None; and whether they are probabilities."""
    if hasattr(predictor, "predict_proba"):
        return predictor.predict_proba(X), True
    if not hasattr(predictor, "decision_function"):
        return None, False
    return _one_against_rest(predictor).decision_function(X), False


def _one_against_rest(predictor: Any) -> Any:
    """A support vector machine can give a margin for each pair of classes. Ask for each class's."""
    if hasattr(predictor, "best_estimator_"):
        return _one_against_rest(predictor.best_estimator_)
    settings = predictor.get_params() if hasattr(predictor, "get_params") else {}
    by_pair = [
        name
        for name, value in settings.items()
        if name.endswith("decision_function_shape") and value == "ovo"
    ]
    return deepcopy(predictor).set_params(**dict.fromkeys(by_pair, "ovr")) if by_pair else predictor


def class_columns(values: Matrix, classes: Objects, wanted: Objects, missing: float) -> Matrix:
    """The columns of the `wanted` classes. One that the predictor never saw gets `missing`."""
    if values.ndim != 2 or values.shape[1] != len(classes):
        raise ValueError(
            f"A predictor gave scores of shape {values.shape} for its {len(classes)} classes. It "
            "needs one column for each."
        )
    columns = dict(zip(np.asarray(classes).tolist(), values.T, strict=True))
    absent = np.full(len(values), missing)
    return np.column_stack([columns.get(name, absent) for name in wanted.tolist()])
