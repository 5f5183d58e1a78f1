"""The asymmetry between train mode and predict mode, as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pczoo.corpus import unpack
from pczoo.fitted import FittedTopics, Matrix
from pczoo.inference.tiles import has_label
from pczoo.posteriors import posterior


def asymmetry(
    models: FittedTopics | Mapping[str, FittedTopics],
    X: Any,
    y: Any = None,
    *,
    method: str = "nuts",
    **settings: Any,
) -> pd.DataFrame:
    """How much seeing the label changes each document's posterior, and its label loss.

    `method` and `settings` go to `posterior`. NUTS takes up to a second a document; "map" is
    instant, and leaves out the last two columns.

    Returns
    -------
    DataFrame, by document, or by model and document for a dict of models
        label_nll, label_nll_train_mode, gap
            −log p(y | π̂) in nats at each mode's MAP, and the first minus the second. The first is
            the stand-in of Hughes et al.'s Equation 5. NaN for a document without a label.
        map_distance
            The total variation distance between the two MAPs, from 0 to 1.
        label_nll_integrated
            −log p(y | x) = −log ∫ p(y | π) p(π | x) dπ, which their Equation 2 constrains.
        energy_distance
            Between the two posteriors: 2 E‖a − b‖ − E‖a − a′‖ − E‖b − b′‖, estimated from draws.
    """
    if isinstance(models, Mapping):
        parts = {name: asymmetry(m, X, y, method=method, **settings) for name, m in models.items()}
        return pd.concat(parts, names=["model"])
    y = unpack(X, y)[1]
    if y is None:
        raise ValueError("asymmetry needs labels: pass y.")
    tree = posterior(models, X, y, method=method, **settings)
    blank = ~has_label(tree["observed_data"]["labels"].to_numpy())
    blind, seeing = np.where(blank, np.nan, -tree["map"]["label_log_prob"].to_numpy())
    peaks = tree["map"]["doc_topic"].to_numpy()
    columns = {
        "label_nll": blind,
        "label_nll_train_mode": seeing,
        "gap": blind - seeing,
        "map_distance": abs(peaks[0] - peaks[1]).sum(axis=1) / 2,
    }
    if method != "map":
        log_prob = tree["posterior"]["label_log_prob"].to_numpy()[:, :, 0].reshape(-1, len(blank))
        integrated = np.log(len(log_prob)) - logsumexp(log_prob, axis=0)
        columns["label_nll_integrated"] = np.where(blank, np.nan, integrated)
        draws = tree["posterior"]["doc_topic"].to_numpy().reshape(-1, *peaks.shape)
        columns["energy_distance"] = _energy_distance(draws[:, 0], draws[:, 1])
    return pd.DataFrame(columns, index=tree["map"].to_dataset().get_index("document"))


def _energy_distance(first: Matrix, second: Matrix) -> Matrix:
    def apart(left: Matrix, right: Matrix) -> Matrix:
        # Draws half a run apart are independent, where neighbours in a chain are not.
        return np.asarray(
            np.linalg.norm(left - np.roll(right, len(right) // 2, 0), axis=-1).mean(0)
        )

    across = apart(first, second) + apart(second, first)
    return np.maximum(across - apart(first, first) - apart(second, second), 0)
