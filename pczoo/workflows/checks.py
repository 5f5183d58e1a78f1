"""A conformance check for any model, the user's own included."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from pczoo.arrays import Indices, Matrix, Objects
from pczoo.data.covariates import CovariatesLike
from pczoo.estimator.loading import load
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import Training
from pczoo.fitting.problem import Problem
from pczoo.inference.documents import Documents
from pczoo.inference.embedders.newton import Newton
from pczoo.inference.objective import run
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.compiled import quick_jit
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.tiles import Dataset, Layout, pack
from pczoo.inference.shapes import Params
from pczoo.models.parts import head_of

N_DOCS, N_BLANK, N_USED_WORDS, N_TOPICS = 12, 3, 9, 4
LAYOUT = Layout(n_docs=16, n_tiles=32, width=8)
JITTER, STEP, AGREEMENT = 0.3, 1e-5, 2e-3


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def check_model(
    model: TopicModel | type[TopicModel],
    y: Any = None,
    *,
    covariates: CovariatesLike = None,
    n_words: int = 9,
) -> None:
    """Raise an `AssertionError` that names the fault, unless the model conforms.

    On a small corpus with blank labels and an empty document, it checks that:

    - the predictions can be read from the objective, as ``doc_topic`` and ``scores``;
    - each factor in the plate has one value for each document;
    - the objective's gradient is finite, and matches finite differences;
    - minibatches average to the whole objective, whatever their padding;
    - a ``train_mode`` that the class sets is true of its objective;
    - the scores never see the label, except through that embedding;
    - the fitted estimator gives the objective's own shares and scores, before and after saving.

    Parameters
    ----------
    model : topic model, or its class
    y : 12 labels, optional
        For a head that cannot draw its own.
    covariates : DataFrame of 12 rows, optional
        For an objective that reads them.
    n_words : int
        For an objective that is written for a vocabulary of one size.
    """
    fresh: TopicModel = model() if isinstance(model, type) else clone(model)
    fresh.set_params(n_topics=N_TOPICS, init="auto", seed_words=None, verbose=False, random_state=0)
    rng = np.random.default_rng(0)
    counts = rng.poisson(3 * rng.gamma(1, size=(N_DOCS, n_words)))
    counts[0] = counts[:, N_USED_WORDS:] = 0
    head = head_of(fresh.task, fresh.head)
    y = head.examples(N_DOCS) if y is None else np.array(y, object)
    y[-N_BLANK:] = np.nan
    fresh._check_settings()
    try:
        problem = fresh._checked_problem(Training.of(counts, y, covariates, None, head), Memo())
    except ValueError as error:
        raise AssertionError(str(error)) from error
    with on_host(float64=True):
        _check_objective(problem, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        given = {} if covariates is None else {"covariates": covariates}
        fresh.set_params(max_epochs=2, early_stopping=False).fit(counts, y, **given)
    _check_estimator(fresh, counts, y, given)


def _check_objective(problem: Problem, rng: np.random.Generator) -> None:
    objective, head, data = problem.program.objective, problem.head, problem.data
    hyper = replace(problem.hyper, alpha=0.5, label_weight=3.0)
    if isinstance(hyper.solver, Newton):
        hyper = replace(hyper, solver=Newton(tolerance=1e-10))

    def batch(rows: Indices, scale: float = 1.0) -> Documents:
        return pack(data, N_TOPICS, rows=rows, layout=LAYOUT, scale=scale, dtype=float)

    @partial(jax.value_and_grad, has_aux=True)
    def evaluate(
        params: Params, docs: Documents, held: list[Any], holding: bool
    ) -> tuple[Any, Any]:
        values = iter(held)

        def hold(usual: Callable[[Any], Any], value: Any) -> Any:
            return jax.numpy.where(holding, next(values, 0.0), usual(value))

        outcome = run(objective, params, docs, head, hyper, held_fixed=hold)
        fixed = [call.value for call in outcome.calls["held_fixed"]]
        return outcome.priors + outcome.documents, (outcome.report, fixed)

    everything = np.arange(N_DOCS)
    starts = quick_jit(lambda: run(objective, {}, batch(everything), head, hyper).params)()
    params = jax.tree.map(
        lambda p: (
            p * np.exp(JITTER * rng.uniform(-1, 0, p.shape)) + (p == 0) * rng.normal(size=p.shape)
        ),
        jax.device_get(starts),
    )
    shapes = jax.eval_shape(evaluate, params, batch(everything), [], False)[0][1][1]
    compiled = partial(quick_jit(evaluate), held=[np.zeros(s.shape) for s in shapes], holding=False)

    (whole, (report, held)), gradient = compiled(params, batch(everything))
    _require(report.doc_topic.shape == (LAYOUT.n_docs, N_TOPICS), "doc_topic has the wrong shape.")
    _require(
        report.scores.shape == (LAYOUT.n_docs, head.n_outputs),
        f"scores has shape {report.scores.shape}, not (documents, head.n_outputs).",
    )
    for name, values in report.factors.items():
        _require(
            values.shape == (LAYOUT.n_docs,),
            f"The factor {name!r} has shape {values.shape}, not one value for each document.",
        )
    _require(
        np.isfinite(whole) and all(np.isfinite(part).all() for part in jax.tree.leaves(gradient)),
        "The objective or its gradient is not finite. Replace blank (NaN) labels before any "
        "arithmetic: masking them afterwards leaves NaN in the gradient.",
    )
    _require(
        report.doc_topic.min() >= 0 and np.allclose(report.doc_topic.sum(axis=1), 1),
        "Each row of doc_topic must be shares that sum to one.",
    )

    parts = [compiled(params, batch(rows, scale=3))[0][0] for rows in np.split(everything, [2, 7])]
    _require(
        np.isclose(np.mean(parts), whole, rtol=1e-6),
        "Minibatches do not average to the whole objective. Put each document's terms inside "
        "`with docs.plate()`, without summing them, and the priors outside it. Draw noise with "
        "numpyro.sample, or use it only where hyper.training.",
    )

    step = jax.tree.map(lambda p: STEP * rng.normal(size=p.shape), params)
    fixed = {"held": jax.device_get(held), "holding": True}
    above, below = (
        compiled(jax.tree.map(move, params, step), batch(everything), **fixed)[0][0]
        for move in (np.add, np.subtract)
    )
    expected = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, step)))
    _require(
        np.isclose((above - below) / 2, expected, rtol=0.02),
        "The gradient does not match finite differences. Is a stop_gradient cutting it? If that is "
        "meant, use pczoo.models.held_fixed.",
    )


def _check_estimator(model: TopicModel, counts: Indices, y: Objects, given: Any) -> None:
    fit = model.fit_
    _require(
        model.components_.shape == (N_TOPICS, counts.shape[1]), "components_ has the wrong shape."
    )
    _require(np.allclose(model.components_.sum(axis=1), 1), "Topics do not sum to one.")
    data = model.schema_.dataset(counts, y, **given)
    own = quick_jit(
        lambda params, docs: run(fit.program.objective, params, docs, fit.head, fit.hyper).report
    )

    def as_written(data: Dataset) -> tuple[Matrix, Matrix]:
        with on_host(float64=True):
            report = own(model.params_, pack(data, N_TOPICS, dtype=float))
        return np.asarray(report.doc_topic), np.asarray(report.scores)

    doc_topic, raw = as_written(data._replace(labels=data.labels * np.nan))
    prediction = fit.calibrated(doc_topic, raw, data)
    expected: dict[str, tuple[Callable[[Any], Matrix], Matrix]] = {
        "transform": (lambda each: each.transform(counts, **given), doc_topic)
    }
    if hasattr(model, "decision_function"):
        expected["decision_function"] = (
            lambda each: each.decision_function(counts, **given),
            fit.head.decision(prediction.scores),
        )
    else:
        expected["predict"] = lambda each: each.predict(counts, **given), prediction.mean()
    if hasattr(model, "predict_proba"):
        chances = prediction.by_head(lambda head, scores: head.probabilities(scores))
        expected["predict_proba"] = lambda each: each.predict_proba(counts, **given), chances
    if fit.program.traits.train_mode:
        expected["embed"] = lambda each: each.embed(counts, y, **given), as_written(data)[0]

    with TemporaryDirectory() as folder:
        model.save(Path(folder) / "model")
        parts = {name: getattr(model, name) for name in ("head", "word_model", "solver")}
        own_parts = {name: part for name, part in parts.items() if not isinstance(part, str)}
        try:
            loaded = load(Path(folder) / "model", type(model), **own_parts)
        except ValueError as error:
            raise AssertionError(f"The model does not load after saving: {error}") from error
    for when, estimator in ("", model), (" after saving", loaded):
        for method, (call, values) in expected.items():
            found = np.reshape(call(estimator), values.shape)
            _require(
                np.allclose(found, values, atol=AGREEMENT * max(1, abs(raw).max())),
                f"{method}{when} does not give what the objective's doc_topic and scores do.",
            )
