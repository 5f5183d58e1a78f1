"""Draw a corpus from a fitted model."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from numpyro import handlers
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from pczoo.answers.fit import Fit
from pczoo.answers.likelihood import CELLS_AT_ONCE
from pczoo.answers.mixtures import mixture_of, whole_topics
from pczoo.answers.questions import scores_at
from pczoo.arrays import Indices, Matrix, Objects
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.chunks import map_corpus
from pczoo.inference.runtime.threads import TRACING
from pczoo.inference.runtime.tiles import Dataset
from pczoo.limits import MAX_DENSE_CELLS, check_size
from pczoo.models import Bernoulli, Documents


def sample_corpus(
    fit: Fit, lengths: ArrayLike, covariates: Matrix, batch: Indices | None, seed: int
) -> tuple[NDArray[np.int64], Objects | None]:
    """Dense counts from the generative program, and labels from the objective's scores."""
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.min(initial=0) < 0:
        raise ValueError("lengths must be a list of whole numbers, one for each document.")
    cells = len(lengths) * max(fit.hyper.n_words, lengths.max())
    check_size("Documents × words or tokens", cells, MAX_DENSE_CELLS, "Sample in parts.")
    n_docs, hyper = len(lengths), fit.hyper
    counts, doc_topic = (
        np.zeros((n_docs, hyper.n_words), np.int64),
        np.empty((n_docs, hyper.n_topics)),
    )
    blank = np.full((n_docs, fit.head.n_columns), np.nan)
    mixture = mixture_of(fit, Dataset(csr_array(counts.shape), blank, covariates))
    cells = hyper.n_topics * hyper.n_words if fit.program.traits.topics_vary else 1
    for rows in gen_batches(n_docs, max(1, CELLS_AT_ONCE // cells)):
        own = replace(
            hyper, label_weight=1.0, alpha=mixture.alpha[rows], word_model=mixture.word_model
        )
        topics = whole_topics(fit, covariates[rows], None if batch is None else batch[rows])
        given = {"topic_word": topics if cells > 1 else topics[0]}
        program = handlers.seed(handlers.substitute(fit.program.model, given), seed + rows.start)
        with TRACING, on_host(float64=True):  # its labels are not used, so any head will do
            trace = handlers.trace(program).get_trace(lengths[rows], Bernoulli(), own)
        counts[rows], doc_topic[rows] = trace["counts"]["value"], trace["doc_topic"]["value"]
    if not fit.head.n_outputs:
        return counts, None

    def own_scores(docs: Documents) -> Matrix:
        return fit.ask(scores_at, docs, docs.start)

    if fit.program.traits.own_scores:
        data = Dataset(csr_array(counts), blank, covariates, batch)
        raw = map_corpus(own_scores, data, hyper.n_topics, precise=False, start=doc_topic)
    else:
        raw = fit.head_scores(doc_topic, covariates)
    head = fit.calibration.head_for(fit.head)
    return counts, head.decode(head.draw(fit.calibration.apply(raw, covariates), seed + n_docs))
