"""The two posteriors over a document's topic shares: p(π | x), and p(π | x, y)."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.utils import check_random_state

from pczoo.corpus import Corpus, unpack
from pczoo.fitted import FittedTopics, Matrix
from pczoo.inference.heldout.document import Document
from pczoo.inference.posterior import laplace_root, nuts
from pczoo.inference.threads import thread_map
from pczoo.inference.tiles import ladder
from pczoo.limits import MAX_SHARE_CELLS, check_size
from pczoo.models import Head
from pczoo.validation import check_choice, check_number, lengths

METHODS = ("nuts", "laplace", "map")
DRAW_DIMS = ("chain", "draw", "mode", "document")


def posterior(
    model: FittedTopics,
    X: Any,
    y: Any = None,
    *,
    method: str = "nuts",
    n_chains: int = 2,
    n_warmup: int = 300,
    n_draws: int = 500,
    random_state: Any = 0,
) -> xr.DataTree:
    """Each document's posterior over π in predict mode and, given labels, in train mode.

    The topics and label weights stay at their fitted values. Train mode weighs the label by
    ``model.label_weight_``.

    Parameters
    ----------
    method : {"nuts", "laplace", "map"}
        NUTS samples the model's own NumPyro program. "map" gives one draw, the mode.

    Returns
    -------
    xarray.DataTree
        - ``posterior``: `doc_topic` (chain, draw, mode, document, topic) and, given labels,
          `label_log_prob`, which is log p(y | π) with no λ in it.
        - ``map``: the same at the mode, without chain and draw.
        - ``sample_stats``: `diverging`, for NUTS.
        - ``observed_data``: `labels`. ``constant_data``: `n_tokens`.
    """
    check_choice("method", method, METHODS)
    for name, value in {"n_chains": n_chains, "n_warmup": n_warmup, "n_draws": n_draws}.items():
        check_number(name, value, 1, whole=True)
    counts = model.checked_counts(X)
    y = y if model.target_ is None else unpack(X, y)[1]
    n_docs, n_topics = counts.shape[0], len(model.components_)
    labels = np.full((n_docs, model.head.n_outputs), np.nan)
    if y is not None:
        labels = model.target.encode(y, n_docs)
    modes = ["predict"] if y is None else ["predict", "train"]
    shape = (*((1, 1) if method == "map" else (n_chains, n_draws)), len(modes), n_docs, n_topics)
    size = np.prod(shape, dtype=float)
    check_size("Draws × documents × topics", size, MAX_SHARE_CELLS, "Pass fewer documents.")

    peaks = np.stack([model.embed(X, y if mode == "train" else None) for mode in modes])
    draws, diverging = np.broadcast_to(peaks, shape).copy(), np.zeros(shape[:-1], bool)
    seeds = check_random_state(random_state).randint(2**31 - 1, size=shape[2:4])

    def sample(place: tuple[int, int]) -> None:
        mode, row = place
        document, peak = _document(model, counts, row), peaks[place]
        term = model.train_mode_term() if mode else None
        alpha = np.full(n_topics, model.hyper_.alpha)
        with jax.enable_x64(True):
            root = np.asarray(laplace_root(document, alpha, peak, term, labels[row]))
            if method == "laplace":
                noise = np.random.default_rng(seeds[place]).normal(size=(*shape[:2], n_topics))
                draws[:, :, mode, row] = softmax(np.log(peak) + noise @ root.T, axis=-1)
                return
            seen = labels[row] if mode else np.full_like(labels[row], np.nan)
            draws[:, :, mode, row], diverging[:, :, mode, row] = nuts(
                _conditional(model.model, model.head),
                _arguments(model, document, seen),
                peak,
                root,
                seeds[place],
                n_chains=n_chains,
                n_warmup=n_warmup,
                n_draws=n_draws,
            )

    if method != "map":
        thread_map(sample, product(range(len(modes)), range(n_docs)))

    ids = X.ids if isinstance(X, Corpus) else np.arange(n_docs)
    groups = {
        "posterior": _shares(model, draws, labels if y is not None else None, DRAW_DIMS),
        "map": _shares(model, peaks, labels if y is not None else None, DRAW_DIMS[2:]),
        "constant_data": xr.Dataset({"n_tokens": ("document", lengths(counts))}),
    }
    if method == "nuts":
        groups["sample_stats"] = xr.Dataset({"diverging": (DRAW_DIMS, diverging)})
    if y is not None:
        observed = (("document", "output"), model.target.unstandardise(labels))
        groups["observed_data"] = xr.Dataset({"labels": observed}, {"output": model.target.outputs})
    coords: dict[str, Any] = {"chain": range(shape[0]), "draw": range(shape[1]), "mode": modes}
    coords |= {"document": ids, "topic": range(n_topics)}
    for name, group in groups.items():
        groups[name] = group.assign_coords({k: v for k, v in coords.items() if k in group.dims})
    return xr.DataTree.from_dict(groups)


def _shares(model: FittedTopics, shares: Matrix, labels: Matrix | None, dims: Any) -> xr.Dataset:
    group = xr.Dataset({"doc_topic": ((*dims, "topic"), shares)})
    if labels is not None:
        flat = shares.reshape(-1, *shares.shape[-2:])
        log_prob = [
            model.label_log_prob(part.reshape(-1, part.shape[-1]), np.tile(labels, (len(part), 1)))
            for part in np.array_split(flat, min(len(flat), 1 + shares.size // 2**20))
        ]
        group["label_log_prob"] = (dims, np.concatenate(log_prob).reshape(shares.shape[:-1]))
    return group


def _document(model: FittedTopics, counts: csr_array, row: int) -> Document:
    """The document's own words, and then one entry that stands for all the others."""
    span = slice(counts.indptr[row], counts.indptr[row + 1])
    probs = model.components_[:, counts.indices[span]].T
    size = ladder(len(probs) + 1, smallest=16, ratio=4)
    document = Document(np.full((size, probs.shape[1]), 1e-100), np.zeros(size))
    document.probs[: len(probs)], document.counts[: len(probs)] = probs, counts.data[span]
    document.probs[-1] = np.maximum(1 - probs.sum(axis=0), 1e-100)
    return document


def _arguments(model: FittedTopics, document: Document, labels: Matrix) -> tuple[Any, ...]:
    hyper = replace(model.hyper_, n_words=len(document.counts))
    coef = model.coef_ if model.target_ is None else model.standard_coef(calibrated=False)
    return (
        {"topic_word": document.probs.T, "coef": coef},
        hyper,
        document.counts[None],
        labels[None],
    )


@lru_cache
def _conditional(program: Callable[..., None], head: Head) -> Callable[[Array, Any], Array]:
    """The generative program's log density in one document's π, with its parameters fixed."""

    def density(shares: Array, arguments: tuple[Any, ...]) -> Array:
        fixed, hyper, counts, labels = arguments
        given = handlers.block(handlers.substitute(program, fixed), hide=list(fixed))
        data = (counts.sum(-1), head, hyper, counts, labels)
        return log_density(given, data, {}, {"doc_topic": shares[None]})[0]

    return density
