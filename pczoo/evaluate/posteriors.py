"""The two posteriors over a document's topic shares: p(π | x), and p(π | x, y)."""

import warnings
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr
from scipy.special import softmax

from pczoo.answers.chains import (
    N_CHAINS,
    STEPS_A_CALL,
    ChainGroup,
    chain_groups,
    of_shares,
    raw_scores,
)
from pczoo.answers.fit import Fit, fit_of
from pczoo.answers.questions import label_term
from pczoo.arguments import check_choice, check_number, draw_seed, examples
from pczoo.arrays import Indices, Matrix, Seed
from pczoo.data.corpus import Corpus
from pczoo.data.covariates import CovariatesLike
from pczoo.data.inputs import CountsLike, GroupsLike, LabelsLike, batched, labels_of
from pczoo.data.validation import lengths
from pczoo.estimator.model import TopicModel
from pczoo.inference.placement import on_host
from pczoo.inference.runtime.compiled import compiled
from pczoo.inference.runtime.threads import thread_map
from pczoo.inference.runtime.tiles import Dataset
from pczoo.inference.sampling.frame import Frame
from pczoo.inference.sampling.nuts import nuts
from pczoo.inference.shapes import Params, Scalar, Tensor
from pczoo.inference.tracing import Traced
from pczoo.limits import MAX_SHARE_CELLS, check_size

METHODS = ("nuts", "hmc", "laplace", "map")
DRAW_DIMS = ("chain", "draw", "mode", "document")
ACCEPTANCES = (0.85, 0.97, 0.995, 0.9995, 0.9999)
"""NUTS's targets. A document whose draws diverge is sampled again at the next."""
FEW_DIVERGENCES, MANY_DIVERGENCES = 0.002, 0.01
GOOD_R_HAT, BAD_R_HAT = 1.08, 1.1
THINNINGS = (1, 2, 4, 8, 16, 32)
"""Steps between the draws of "hmc". Chains that disagree go on at the next, and last by NUTS."""
HMC_WARM_UP = 16


class Effort(NamedTuple):
    """How many draws to take."""

    n_chains: int
    n_warmup: int
    n_draws: int


def r_hat(draws: Matrix) -> Matrix:
    """Split R̂ of the worst topic, for shares of shape (chain, draw, …, topic).

    It is of their fourth roots, which are nearer to normal than sparse shares are.
    """
    half = draws.shape[1] // 2
    if half < 2:
        return np.full(draws.shape[2:-1], np.nan)
    roots = np.concatenate([draws[:, :half], draws[:, -half:]]) ** 0.25
    within = roots.var(axis=1, ddof=1).mean(axis=0) + 1e-12
    between = roots.mean(axis=1).var(axis=0, ddof=1)
    return np.asarray(np.sqrt((half - 1) / half + between / within).max(axis=-1))


def _nuts(
    term: Traced | None,
    traced_model: Traced,
    effort: Effort,
    shared: list[Tensor],
    own: list[Tensor],
    frame: Frame,
    seed: Scalar,
    acceptance: Scalar,
) -> Params:
    return nuts(frame, term and of_shares(term, shared, own), seed, acceptance, *effort)


def _by_nuts(group: ChainGroup, effort: Effort, which: Indices | None = None) -> list[Params]:
    term, shared, own = group.term(label_term) if group.seeing else (None, [], [])
    sample, found = compiled(_nuts, term, group.traced_model, effort), []
    for position in group.everyone if which is None else which:
        document = jax.tree.map(itemgetter(position), (own, group.geometry[0]))
        for acceptance in ACCEPTANCES:
            seed = group.rng.integers(2**31, dtype=np.int32)
            with on_host(float64=False):
                trace = jax.device_get(sample(shared, *document, seed, acceptance))
            if trace["diverging"].mean() <= FEW_DIVERGENCES:
                break
        found.append(trace)
    return found


def _by_hmc(group: ChainGroup, effort: Effort) -> list[Params]:
    """Many short chains with steps of fixed number, for all the documents at once."""
    n_kept = -(-effort.n_draws // (2 * STEPS_A_CALL)) * 2 * STEPS_A_CALL
    draws = np.empty((N_CHAINS, n_kept, len(group.rows), group.fit.hyper.n_topics))
    which = group.everyone
    group.warm_up(which, HMC_WARM_UP)
    for thinning in THINNINGS:
        n_old = 0 if thinning == 1 else n_kept // 2  # a run that doubles keeps every second draw
        draws[:, :n_old, which] = draws[:, 1 : 2 * n_old : 2, which]
        shares = group.walk(which, (n_kept - n_old) * thinning, every=thinning).shares
        draws[:, n_old:, which] = shares.transpose(2, 1, 0, 3)
        which = which[r_hat(draws[:, :, which]) > GOOD_R_HAT]
        if not len(which):
            break
    found = [{"doc_topic": draws[:, : effort.n_draws, position]} for position in group.everyone]
    stubborn = _by_nuts(group, effort._replace(n_chains=N_CHAINS), which)
    for position, trace in zip(which, stubborn, strict=True):
        found[position] = {name: trace[name] for name in ("doc_topic", "diverging")}
    return found


def _by_laplace(group: ChainGroup, effort: Effort) -> list[Params]:
    found = []
    for mode, precision in zip(group.modes, group.geometry[1], strict=True):
        noise = group.rng.normal(size=(effort.n_chains, effort.n_draws, len(mode)))
        logs = np.log(mode) + noise @ np.linalg.inv(np.linalg.cholesky(precision))
        found.append({"doc_topic": softmax(logs, axis=-1)})
    return found


SAMPLERS = {"nuts": _by_nuts, "hmc": _by_hmc, "laplace": _by_laplace}


def _sample(
    fit: Fit, data: Dataset, peaks: Matrix, method: str, effort: Effort, seed: int
) -> Params:
    """``doc_topic`` and any statistics, by chain, draw, mode and document."""
    jobs = [
        group
        for mode, modes in enumerate(peaks)
        for group in chain_groups(fit, data, modes, seed + mode, seeing=mode == 1)
    ]
    jobs.sort(key=lambda group: group.rows[0])  # so that both modes compile side by side
    traces: Params = {}
    for group, found in zip(
        jobs, thread_map(lambda job: SAMPLERS[method](job, effort), jobs), strict=True
    ):
        for row, trace in zip(group.rows, found, strict=True):
            for name, values in trace.items():
                shape = (*values.shape[:2], *peaks.shape[:2], *values.shape[2:])
                if name not in traces:
                    traces[name] = np.zeros(
                        shape, np.float64 if values.dtype.kind == "f" else values.dtype
                    )
                traces[name][:, :, int(group.seeing), row] = values
    return traces


def _label_log_prob(fit: Fit, data: Dataset, shares: Matrix) -> Matrix:
    """log p(y | π), for shares of shape (…, document, topic)."""
    found, n_tokens = np.empty(shares.shape[:-1]), lengths(data.counts)
    for row in range(data.n_docs):
        calibration, draws = fit.calibrations.at(n_tokens[row]), shares[..., row, :]
        raw = raw_scores(fit, data, row, draws.reshape(-1, draws.shape[-1]))
        scores = calibration.apply(raw, data.covariates[[row]])
        labels = data.labels[[row] * len(raw)]
        log_prob = calibration.head_for(fit.head).reported_log_prob(scores, labels)
        found[..., row] = log_prob.reshape(draws.shape[:-1])
    return found


def _warn_of_trouble(health: xr.Dataset) -> None:
    bad = (health["r_hat"] > BAD_R_HAT) | (health["diverging"] > MANY_DIVERGENCES)
    if bad.any():
        documents = health["document"][bad.any("mode")].to_numpy()
        warnings.warn(
            f"Sampling went badly for the documents {examples(documents)}: R̂ is up to "
            f"{float(health['r_hat'].max()):.2f}, and up to {float(health['diverging'].max()):.1%} "
            "of draws diverged. Raise n_warmup and n_draws.",
            RuntimeWarning,
            stacklevel=3,
        )


def posterior(
    model: TopicModel,
    X: CountsLike,
    y: LabelsLike = None,
    *,
    covariates: CovariatesLike = None,
    method: str = "nuts",
    n_chains: int = 2,
    n_warmup: int = 300,
    n_draws: int = 500,
    random_state: Seed = 0,
    batch: GroupsLike = None,
) -> xr.DataTree:
    """Each document's posterior over π in predict mode and, given labels, in train mode.

    The topics and label weights stay at their fitted values. Train mode weighs the label by
    ``model.label_weight_``. It warns of any document whose chains diverged or disagree.

    Parameters
    ----------
    model : fitted topic model
    X, y, covariates, batch
        As in `fit`.
    method : {"nuts", "hmc", "laplace", "map"}
        "hmc" runs 16 short chains for many documents at once, and is much quicker than NUTS. It
        shares the draws of all the chains among them, and leaves to NUTS any document whose chains
        do not come to agree. "map" gives one draw, the mode.
    n_chains, n_warmup, n_draws : int
    random_state : int, RandomState or None

    Returns
    -------
    xarray.DataTree
        - ``posterior``: `doc_topic` (chain, draw, mode, document, topic) and, given labels,
          `label_log_prob`, which is log p(y | π) with no λ in it.
        - ``map``: the same at the mode, without chain and draw.
        - ``sample_stats``, for NUTS: `diverging`, `energy`, `lp` and others, by ArviZ's names.
        - ``health``, for the two samplers: `r_hat`, and the share of draws that was `diverging`.
        - ``observed_data``: `labels`. ``constant_data``: `n_tokens`.

        Each mode and document is a run of its own. For ArviZ's plots of one, see `for_arviz`.
    """
    X = batched(X, batch)
    check_choice("method", method, METHODS)
    effort = Effort(n_chains, n_warmup, n_draws)
    for name, value in effort._asdict().items():
        check_number(name, value, 1, whole=True)
    fit, schema = fit_of(model), model.schema_
    y = labels_of(X, y) if schema.has_labels else y
    data = schema.dataset(X, y, covariates)
    modes = ["predict"] if y is None else ["predict", "train"]
    n_kept = 1 if method == "map" else n_chains * n_draws
    size = float(n_kept) * len(modes) * data.n_docs * fit.hyper.n_topics
    check_size("Draws × documents × topics", size, MAX_SHARE_CELLS, "Pass fewer documents.")
    if method == "hmc":
        effort = effort._replace(n_draws=max(n_kept // N_CHAINS, STEPS_A_CALL))

    predictions = [fit.predict(data, seeing=mode == "train") for mode in modes]
    peaks = np.stack([prediction.doc_topic for prediction in predictions])
    stats = (
        {}
        if method == "map"
        else _sample(fit, data, peaks, method, effort, draw_seed(random_state))
    )
    draws = stats.pop("doc_topic", peaks[None, None])
    groups: dict[str, Any] = {
        "posterior": xr.Dataset({"doc_topic": ((*DRAW_DIMS, "topic"), draws)}),
        "map": xr.Dataset({"doc_topic": ((*DRAW_DIMS[2:], "topic"), peaks)}),
        "constant_data": xr.Dataset({"n_tokens": ("document", lengths(data.counts))}),
    }
    if stats:
        groups["sample_stats"] = xr.Dataset({name: (DRAW_DIMS, v) for name, v in stats.items()})
    if method in ("nuts", "hmc"):
        diverging = stats.get("diverging", np.zeros(draws.shape[:-1])).mean(axis=(0, 1))
        health = {"r_hat": r_hat(draws), "diverging": diverging}
        groups["health"] = xr.Dataset({name: (DRAW_DIMS[2:], v) for name, v in health.items()})
    if y is not None:
        at_peaks = np.stack([prediction.log_prob(data.labels) for prediction in predictions])
        at_draws = at_peaks[None, None] if method == "map" else _label_log_prob(fit, data, draws)
        groups["map"]["label_log_prob"] = DRAW_DIMS[2:], at_peaks
        groups["posterior"]["label_log_prob"] = DRAW_DIMS, at_draws
        observed = (("document", "output"), fit.head.outcomes(data.labels))
        groups["observed_data"] = xr.Dataset(
            {"labels": observed}, {"output": fit.head.outcome_names}
        )

    ids = X.ids if isinstance(X, Corpus) else np.arange(data.n_docs)
    sizes = zip(("chain", "draw", "topic"), np.take(draws.shape, [0, 1, -1]), strict=True)
    coords = {name: np.arange(size) for name, size in sizes} | {"mode": modes, "document": ids}
    for name, group in groups.items():
        groups[name] = group.assign_coords({k: v for k, v in coords.items() if k in group.dims})
    if "health" in groups:
        _warn_of_trouble(groups["health"])
    return xr.DataTree.from_dict(groups)


def for_arviz(tree: xr.DataTree, document: int = 0, mode: str = "predict") -> Any:
    """One run of the sampler, as the installed ArviZ wants it for `plot_energy` or `plot_pair`.

    Parameters
    ----------
    tree : xarray.DataTree
        From `posterior`.
    document : int
        Its position.
    mode : {"predict", "train"}

    Returns
    -------
    xarray.DataTree under ArviZ 1.x, and InferenceData under 0.x
    """
    import arviz

    check_choice("mode", mode, list(tree["posterior"]["mode"].to_numpy()))
    groups: dict[str, Any] = {
        name: tree[name].to_dataset().isel(document=document, drop=True).sel(mode=mode, drop=True)
        for name in ("posterior", "sample_stats")
        if name in tree
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
