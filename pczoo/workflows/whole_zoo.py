"""One call to fit the whole zoo."""

import warnings
from collections.abc import Sequence
from typing import Any

from pczoo.arguments import check_choice, draw_seed
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched
from pczoo.estimator.baseline import LinearBaseline
from pczoo.estimator.model import TopicModel
from pczoo.estimator.schema import Training
from pczoo.estimator.zoo import PCSLDA, ZOO
from pczoo.fitting.runs import MAX_THREADED_CELLS
from pczoo.fitting.validation import UNVALIDATED
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.runtime.threads import run_jobs
from pczoo.models.parts import head_of

BASELINES = {"Linear (counts)": "counts", "Linear (TF-IDF)": "tfidf"}
THEMES = "PC-sLDA (themes)"
RUNS_A_FIT = 4
"""About how many runs one fit holds at once, for the bound on memory."""


def _unfitted(name: str, params: dict[str, Any]) -> TopicModel | LinearBaseline:
    check_choice("Each of models", name, [*ZOO, THEMES, *BASELINES])
    model = (
        LinearBaseline(features=BASELINES[name]) if name in BASELINES else ZOO.get(name, PCSLDA)()
    )
    model.set_params(**{key: params[key] for key in params.keys() & model.get_params().keys()})
    if name == THEMES:
        model.set_params(init="lda")
    return model


def _fit(
    model: TopicModel | LinearBaseline, training: Training, memo: Memo
) -> TopicModel | LinearBaseline:
    model._fit(training, memo)
    return model


def fit_zoo(
    X: CountsLike,
    y: LabelsLike = None,
    *,
    covariates: CovariatesLike = None,
    groups: GroupsLike = None,
    models: Sequence[str] = (*ZOO, *BASELINES),
    n_jobs: int | None = None,
    batch: GroupsLike = None,
    **params: Any,
) -> dict[str, Any]:
    """Fit the seven topic models and the two linear baselines, ready for `compare`.

    Each is the model that its own `fit` would give. They share the work of their starts.

    Parameters
    ----------
    X, y, covariates, batch, groups
        As in `PCSLDA.fit`.
    models : list of str
        Which of them, by name. "PC-sLDA (themes)" is one more, in which no topic is planted.
    n_jobs : int, optional
        Fits to run at once, through joblib, with one thread each. By default they share this
        process's cores.
    **params
        Given to every model that takes them, such as ``n_topics=10``.

    Returns
    -------
    dict
        The fitted models, by name.
    """
    shared = PCSLDA(**checked(params))
    training = Training.of(
        batched(X, batch), y, covariates, groups, head_of(shared.task, shared.head)
    )
    return fit_each(training, models, n_jobs, params)


def checked(params: dict[str, Any]) -> dict[str, Any]:
    """These parameters, if the models of the zoo take them."""
    for parameter in params:
        check_choice("Each parameter", parameter, PCSLDA().get_params())
    PCSLDA(**params)._check_settings()
    return params


def fit_each(
    training: Training, models: Sequence[str], n_jobs: int | None, params: dict[str, Any]
) -> dict[str, Any]:
    """The named models, fitted to these documents."""
    shared = PCSLDA(**params)
    if not isinstance(
        shared.random_state, int
    ):  # one seed, so that all hold out the same documents
        params = params | {"random_state": draw_seed(shared.random_state)}
    unfitted = {
        name: _unfitted(name, params) for name in ([models] if isinstance(models, str) else models)
    }
    topical = [model for model in unfitted.values() if isinstance(model, TopicModel)]
    for model in topical:
        model._check_settings()
    memo = Memo()
    sizes = [model._checked_problem(training, memo).hyper for model in topical]

    cells = max((hyper.n_topics * hyper.n_words for hyper in sizes), default=1)
    alone = shared.max_time is not None or shared.n_devices != 1  # a fit must have those to itself
    most = 1 if alone else MAX_THREADED_CELLS // (RUNS_A_FIT * cells)
    fitted = run_jobs(_fit, [(model, training, memo) for model in unfitted.values()], n_jobs, most)
    if any(UNVALIDATED in model.record_.notes for model in fitted if isinstance(model, TopicModel)):
        warnings.warn(UNVALIDATED, stacklevel=3)
    return dict(zip(unfitted, fitted, strict=True))
