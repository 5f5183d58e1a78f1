"""Draw a corpus from a fitted model."""

from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray
from numpyro import handlers
from scipy.sparse import csr_array

from pczoo.answers.fit import Fit
from pczoo.answers.questions import scores_at
from pczoo.arrays import Matrix, Objects
from pczoo.inference.runtime.threads import TRACING
from pczoo.inference.runtime.tiles import Dataset, pack
from pczoo.limits import MAX_DENSE_CELLS, check_size
from pczoo.models import Bernoulli


def sample_corpus(
    fit: Fit, lengths: ArrayLike, covariates: Matrix, seed: int
) -> tuple[NDArray[np.int64], Objects | None]:
    """Dense counts from the generative program, and labels from the objective's scores."""
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.min(initial=0) < 0:
        raise ValueError("lengths must be a list of whole numbers, one for each document.")
    cells = len(lengths) * max(fit.hyper.n_words, lengths.max())
    check_size("Documents × words or tokens", cells, MAX_DENSE_CELLS, "Sample in parts.")
    mixture = fit.mixture
    hyper = replace(fit.hyper, label_weight=1.0, alpha=mixture.alpha, word_model=mixture.word_model)
    program = handlers.condition(fit.program.model, {"topic_word": mixture.topic_word})
    with (
        TRACING,
        jax.enable_x64(True),
    ):  # the program's own labels are not used, so any head will do
        trace = handlers.trace(handlers.seed(program, seed)).get_trace(lengths, Bernoulli(), hyper)
    counts = np.asarray(trace["counts"]["value"], np.int64)
    if not fit.head.n_outputs:
        return counts, None

    doc_topic = np.asarray(trace["doc_topic"]["value"], np.float64)
    if fit.program.own_scores:
        blank = np.full((len(counts), fit.head.n_columns), np.nan)
        docs = pack(Dataset(csr_array(counts), blank, covariates), hyper.n_topics)
        raw = np.asarray(scores_at(fit.program, fit.head, fit.values(False), docs)(doc_topic))
    else:
        raw = fit.head_scores(doc_topic, covariates)
    head = fit.calibration.head_for(fit.head)
    return counts, head.decode(head.draw(fit.calibration.apply(raw, covariates), seed + 1))
