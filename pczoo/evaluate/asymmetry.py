"""The asymmetry between train mode and predict mode, as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pczoo.answers.fit import fit_of
from pczoo.answers.integrated import integrated_log_prob
from pczoo.arguments import draw_seed
from pczoo.arrays import Matrix, Seed
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched, labels_of
from pczoo.estimator.model import TopicModel
from pczoo.evaluate.posteriors import posterior
from pczoo.inference.runtime.tiles import has_label


def asymmetry(
    models: TopicModel | Mapping[str, TopicModel],
    X: CountsLike,
    y: LabelsLike = None,
    *,
    covariates: CovariatesLike = None,
    method: str = "hmc",
    random_state: Seed = 0,
    batch: GroupsLike = None,
    **settings: Any,
) -> pd.DataFrame:
    """How much seeing the label changes each document's posterior, and its label loss.

    Parameters
    ----------
    models : fitted topic model, or a dict of them by name
    X, y, covariates, batch
        As in `fit`.
    method : {"hmc", "nuts", "laplace", "map"}
        What draws from the two posteriors. "map" is instant, and gives only the first four columns.
    random_state : int, RandomState or None
    **settings
        For `posterior`.

    Returns
    -------
    DataFrame, by document, or by model and document for a dict of models
        label_nll, label_nll_train_mode, gap
            −log p(y | π̂) in nats at each mode's MAP, and the first minus the second. The first is
            the stand-in of Hughes et al.'s Equation 5. NaN for a document without a label.
        map_distance
            The total variation distance between the two MAPs, from 0 to 1.
        label_nll_integrated, label_nll_integrated_mcse
            −log p(y | x) = −log ∫ p(y | π) p(π | x) dπ, which their Equation 2 constrains, and its
            Monte Carlo standard error. It has a sampler of its own, whatever the `method`.
        energy_distance
            Between the two posteriors: 2 E‖a − b‖ − E‖a − a′‖ − E‖b − b′‖, estimated from draws.
        r_hat, diverging
            The health of those draws, in the worse of the two modes.
    """
    X = batched(X, batch)
    settings |= {"covariates": covariates, "method": method, "random_state": random_state}
    if isinstance(models, Mapping):
        parts = {name: asymmetry(model, X, y, **settings) for name, model in models.items()}
        return pd.concat(parts, names=["model"])
    y = labels_of(X, y)
    if y is None:
        raise ValueError("asymmetry needs labels: pass y.")
    fit, data = fit_of(models), models.schema_.dataset(X, y, covariates)
    tree, blank = posterior(models, X, y, **settings), ~has_label(data.labels)
    blind, seeing = np.where(blank, np.nan, -tree["map"]["label_log_prob"].to_numpy())
    peaks = tree["map"]["doc_topic"].to_numpy()
    columns = {
        "label_nll": blind,
        "label_nll_train_mode": seeing,
        "gap": blind - seeing,
        "map_distance": abs(peaks[0] - peaks[1]).sum(axis=1) / 2,
    }
    if method != "map":
        log_prob, mcse = integrated_log_prob(fit, data, fit.predict(data), draw_seed(random_state))
        columns["label_nll_integrated"] = np.where(blank, np.nan, -log_prob)
        columns["label_nll_integrated_mcse"] = np.where(blank, np.nan, mcse)
        draws = tree["posterior"]["doc_topic"].to_numpy().reshape(-1, *peaks.shape)
        columns["energy_distance"] = _energy_distance(draws[:, 0], draws[:, 1])
    if "health" in tree:
        columns |= {str(k): v.max("mode").to_numpy() for k, v in tree["health"].data_vars.items()}
    return pd.DataFrame(columns, index=tree["map"].to_dataset().get_index("document"))


def _energy_distance(first: Matrix, second: Matrix) -> Matrix:
    def apart(left: Matrix, right: Matrix) -> Matrix:
        # Draws half a run apart are independent, where neighbours in a chain are not.
        others = np.roll(right, len(right) // 2, axis=0)
        return np.asarray(np.linalg.norm(left - others, axis=-1).mean(axis=0))

    across = apart(first, second) + apart(second, first)
    return np.maximum(across - apart(first, first) - apart(second, second), 0)
