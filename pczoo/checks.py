"""A conformance check for any model, the user's own included."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone

from pczoo.embedding import map_embedding
from pczoo.estimator import TopicModel
from pczoo.inference.newton import Newton
from pczoo.inference.objective import Params, evaluate
from pczoo.inference.threads import TRACING
from pczoo.inference.tiles import Documents, Layout, pack
from pczoo.models import Bernoulli, Hyper, Normal

N_DOCS, N_WORDS, N_TOPICS = 12, 9, 4
LAYOUT = Layout(n_docs=16, n_tiles=32, width=8)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def check_model(model: TopicModel | type[TopicModel]) -> None:
    """Raise an `AssertionError` that names the fault, unless the model conforms.

    On a small corpus with blank labels and an empty document, it checks that:

    - each factor in the plate has one value for each document;
    - the objective's gradient is finite, and matches finite differences;
    - minibatches average to the whole objective, whatever their padding;
    - the embedding sees the label if, and only if, the class says ``train_mode = True``;
    - a fitted model has the right shapes, and predicts without seeing labels.
    """
    fresh: TopicModel = model() if isinstance(model, type) else clone(model)
    rng = np.random.default_rng(0)
    counts = rng.poisson(3 * rng.gamma(1, size=(N_DOCS, N_WORDS)))
    counts[0] = 0
    y = np.arange(N_DOCS) % 2.0
    y[-3:] = np.nan
    with jax.enable_x64(True):
        _check_objective(fresh, csr_array(counts), y[:, None], rng)
    _check_fit(fresh, counts, y)


def _check_objective(model: TopicModel, counts: csr_array, labels: Any, rng: Any) -> None:
    head = Normal(1) if model.task == "regression" else Bernoulli(1)
    solver = Newton(tolerance=1e-10)
    hyper = replace(Hyper(N_TOPICS, N_WORDS), alpha=0.5, label_weight=3.0, solver=solver)
    params = {
        "topic_logits": rng.normal(size=(N_WORDS, N_TOPICS)),
        "coef": rng.normal(size=(1, N_TOPICS)),
    }

    @jax.jit
    @partial(jax.value_and_grad, has_aux=True)
    def run(params: Params, docs: Documents) -> Any:
        with TRACING:
            return evaluate(type(model).objective, params, docs, head, hyper)

    def batch(rows: Any, scale: float = 1.0, labels: Any = labels) -> Documents:
        return pack(counts, N_TOPICS, labels, rows=rows, layout=LAYOUT, scale=scale, dtype=float)

    everything = np.arange(N_DOCS)
    (whole, report), gradient = run(params, batch(everything))
    _require(report.doc_topic.shape == (LAYOUT.n_docs, N_TOPICS), "doc_topic has the wrong shape.")
    for name, values in report.factors.items():
        _require(
            values.shape == (LAYOUT.n_docs,),
            f"The factor {name!r} has shape {values.shape}, not one value for each document.",
        )
    _require(
        np.isfinite(whole) and all(np.isfinite(part).all() for part in gradient.values()),
        "The objective or its gradient is not finite. Replace blank (NaN) labels before any "
        "arithmetic: masking them afterwards leaves NaN in the gradient.",
    )

    parts = [run(params, batch(rows, scale=3))[0][0] for rows in np.split(everything, [2, 7])]
    _require(
        np.isclose(np.mean(parts), whole, rtol=1e-6),
        "Minibatches do not average to the whole objective. Put each document's terms inside "
        "`with docs.plate()`, without summing them, and the priors outside it.",
    )

    step = {name: 1e-5 * rng.normal(size=value.shape) for name, value in params.items()}
    above, below = (
        run({name: params[name] + sign * step[name] for name in params}, batch(everything))[0][0]
        for sign in (1, -1)
    )
    expected = sum((gradient[name] * step[name]).sum() for name in params)
    _require(
        np.isclose((above - below) / 2, expected, rtol=0.02),
        "The gradient does not match finite differences. Is a stop_gradient cutting it?",
    )

    (_, flipped), _ = run(params, batch(everything, labels=1 - labels))
    sees = not np.allclose(flipped.doc_topic, report.doc_topic, atol=1e-8)
    _require(
        sees == model.train_mode,
        f"The objective's embedding {'sees' if sees else 'does not see'} the label, so the class "
        f"must say train_mode = {sees}.",
    )


def _check_fit(model: TopicModel, counts: Any, y: Any) -> None:
    model.set_params(n_topics=N_TOPICS, init="auto", verbose=False, random_state=0)
    in_training = model.fit_transform(counts, y)
    _require(model.components_.shape == (N_TOPICS, N_WORDS), "components_ has the wrong shape.")
    _require(np.allclose(model.components_.sum(axis=1), 1), "Topics do not sum to one.")
    _require(model.coef_.shape == (1, N_TOPICS), "coef_ has the wrong shape.")
    _require(model.predict(counts).shape == (N_DOCS,), "predict has the wrong shape.")
    blind = map_embedding(model.components_, counts, model.alpha, solver=model.solver)
    _require(
        np.allclose(in_training, blind, atol=1e-3)
        and np.array_equal(model.predict(counts), model.target.decode(model.label_scores(blind))),
        "Predictions do not come from the words alone.",
    )
