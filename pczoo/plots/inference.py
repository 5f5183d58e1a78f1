"""Posteriors, and the errors of likelihood estimators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from pczoo.answers.fit import fit_of
from pczoo.answers.likelihood import HeldoutScore
from pczoo.arrays import Vector
from pczoo.estimator.model import TopicModel
from pczoo.inference.shapes import normalise
from pczoo.plots.style import axes, plain

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
N_STEPS = 150


def _draw_decisions(ax: Axes, model: TopicModel, shares: Vector, first: int, second: int) -> None:
    """Shade the triangle by what the model would predict there."""
    fit = fit_of(model)
    if fit.program.traits.own_scores or model.schema_.covariates:
        raise ValueError(
            "A boundary can be drawn only where the scores follow from the shares alone."
        )
    steps = np.array(
        [(a, b, N_STEPS - a - b) for a in range(N_STEPS + 1) for b in range(N_STEPS + 1 - a)]
    )
    others = np.where(np.isin(np.arange(len(shares)), [first, second]), 0, shares)
    mixes = np.vstack([np.eye(len(shares))[[first, second]], others / (others.sum() or 1)])
    doc_topic, nothing = normalise(steps**2 @ mixes + 1e-9), np.empty((len(steps), 0))
    scores = fit.calibration.apply(fit.head_scores(doc_topic, nothing), nothing)
    if scores.shape[1] > 1:
        raise ValueError("A boundary can be drawn only for one label with one score.")
    x, y = (steps / N_STEPS @ CORNERS).T
    ax.tricontourf(x, y, scores[:, 0], [0, np.inf], colors=["0.9"])
    ax.tricontour(x, y, scores[:, 0], [0], colors="0.2", linewidths=1.2)
    ax.fill([], [], color="0.9", label=plain(f"predicts {model.head_.predict(np.ones((1, 1)))[0]}"))


def simplex(
    tree: xr.DataTree,
    document: int = 0,
    topics: Sequence[int] | None = None,
    ax: Axes | None = None,
    model: TopicModel | None = None,
) -> Axes:
    """The posteriors of the document at this position in the result of `pczoo.posterior`.

    Two corners are `topics`: by default the one that gains most in train mode, and the one that
    loses most. The third is all the others together. Shares are on a square-root scale, since
    sparse ones would crowd into a corner.

    Parameters
    ----------
    tree : xarray.DataTree
    document : int
    topics : (int, int), optional
    ax : Axes, optional
    model : fitted topic model, optional
        Draws where its prediction changes, with the other topics mixed as in predict mode's MAP.

    Returns
    -------
    Axes
    """
    draws = tree["posterior"]["doc_topic"].isel(document=document)
    peaks = tree["map"]["doc_topic"].isel(document=document).to_numpy()
    if peaks.shape[1] < 2:
        raise ValueError("With one topic there is no simplex to draw.")
    if topics is None:
        moved = len(peaks) > 1 and not np.allclose(*peaks)
        order = np.argsort(peaks[0] - peaks[1] if moved else -peaks[0])
        topics = [order[0], order[-1 if moved else 1]]
    first, second = topics

    def place(shares: Any) -> Any:
        pair = np.reshape(shares, (-1, peaks.shape[1]))[:, [first, second]]
        roots = np.sqrt(np.column_stack([pair, 1 - pair.sum(axis=1)]).clip(0))
        return (roots / roots.sum(axis=1, keepdims=True) @ CORNERS).T

    ax = axes(ax, (5, 4.6))
    ax.fill(*CORNERS.T, facecolor="none", edgecolor="0.5")
    if model is not None:
        _draw_decisions(ax, model, peaks[0], first, second)
    for index, mode in enumerate(draws["mode"].to_numpy()):
        colour = ("C0", "C3")[index]
        x, y = place(draws.isel(mode=index).to_numpy())
        ax.scatter(x, y, s=5, color=colour, alpha=0.25, lw=0)
        ax.plot(*place(peaks[index]), "*", ms=14, color=colour, mec="white", label=f"{mode} mode")
    names = f"topic {first}", f"topic {second}", "other topics"
    for (x, y), name in zip(CORNERS, names, strict=True):
        ax.text(x, y + (0.04 if y else -0.06), name, ha="center", va="center")
    ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 0.95))
    ax.set_axis_off()
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(-0.05, 0.85))
    ax.text(0.5, -0.06, "square-root scale", ha="center", va="center", color="0.5", fontsize=8)
    return ax


def estimator_errors(
    scores: Mapping[str, HeldoutScore], truth: HeldoutScore | Any, ax: Axes | None = None
) -> Axes:
    """Each estimator's mean error a token, against the length of the document.

    Parameters
    ----------
    scores : dict of HeldoutScore, by name
    truth : HeldoutScore or (documents,)
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax = axes(ax, (7.2, 4.4))
    exact = truth.log_prob if isinstance(truth, HeldoutScore) else truth
    for name, score in scores.items():
        table = pd.DataFrame({"tokens": score.n_tokens, "error": score.log_prob - exact})
        table = table[table["tokens"] > 0]
        means = table.groupby((2 * np.log2(table["tokens"])).round()).mean()
        ax.plot(means["tokens"], means["error"] / means["tokens"], "o-", ms=4, label=plain(name))
    ax.axhline(0, color="0.7", linewidth=1, zorder=0)
    ax.set_yscale("symlog", linthresh=0.01)
    ax.set(xscale="log", xlabel="tokens in the document", ylabel="estimate − truth (nats a token)")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
