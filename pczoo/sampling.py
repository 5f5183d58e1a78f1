"""Draw a corpus from a fitted model's own generative program."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from numpyro import handlers
from sklearn.utils import check_random_state

from pczoo.fitted import FittedTopics
from pczoo.limits import MAX_DENSE_CELLS, check_size


def sample_corpus(
    model: FittedTopics, lengths: Any, random_state: Any
) -> tuple[NDArray[np.int64], Any]:
    """Dense counts, and labels in the form that `fit` saw (None if it saw none)."""
    model._check_fitted()
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.min(initial=0) < 0:
        raise ValueError("lengths must be a list of whole numbers, one for each document.")
    cells = len(lengths) * max(model.n_features_in_, lengths.max())
    check_size("Documents × words or tokens", cells, MAX_DENSE_CELLS, "Sample in parts.")
    rng = check_random_state(random_state)
    target = model.target_
    coef = model.coef_ if target is None else model.standard_coef(calibrated=True)
    program = handlers.condition(model.model, {"topic_word": model.components_, "coef": coef})
    program = handlers.seed(program, jax.random.key(rng.randint(2**31 - 1)))
    hyper = replace(model.hyper_, label_weight=1.0)
    trace = handlers.trace(program).get_trace(lengths, model.head, hyper)
    counts = np.asarray(trace["counts"]["value"], np.int64)
    if target is None:
        return counts, None
    labels = np.asarray(trace["labels"]["value"], np.float64)
    if target.kind == "regression":  # the head's noise has unit scale, and the fitted one does not
        means = model.label_scores(np.asarray(trace["doc_topic"]["value"]))
        labels = means + (labels - means) * model.noise_scale_ / target.scale
    return counts, target.decode(labels)
