"""Hand per-document log probabilities to ArviZ, the same way under its versions 0.x and 1.x."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def _elpd(values: pd.Series) -> Any:
    from arviz_stats.utils import ELPDData  # ArviZ takes a second to import

    kind: Any = {"kind": "held-out"} if "kind" in inspect.signature(ELPDData).parameters else {}
    return ELPDData(
        elpd=values.sum(),
        se=values.std(ddof=0) * np.sqrt(len(values)),
        p=np.nan,
        n_samples=1,
        n_data_points=len(values),
        scale="log",
        warning=False,
        good_k=np.nan,
        elpd_i=xr.DataArray(values.to_numpy(), dims="document"),
        **kind,
    )


def compare_elpd(pointwise: pd.DataFrame) -> pd.DataFrame:
    """ArviZ's table for documents × models log probabilities. `elpd_diff` is never positive."""
    from arviz_stats import compare

    if pointwise.shape[1] < 2 or not np.isfinite(pointwise.to_numpy()).all():
        raise ValueError("ArviZ needs two or more models, with finite scores for every document.")
    # Stacking exponentiates, which underflows for whole documents. A shift for each document
    # changes neither the weights nor the differences.
    shifted = pointwise.sub(pointwise.max(axis=1), axis=0)
    unrounded = {"round_to": "none"} if "round_to" in inspect.signature(compare).parameters else {}
    table = compare({name: _elpd(shifted[name]) for name in shifted}, **unrounded)
    table["elpd"] = pointwise.sum()
    table["se"] = pointwise.std(ddof=0) * np.sqrt(len(pointwise))
    table["elpd_diff"] = table["elpd"] - table["elpd"].max()
    return table
