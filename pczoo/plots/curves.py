"""ROC, calibration and training curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from pczoo.arguments import check_choice
from pczoo.arrays import Indices, Matrix
from pczoo.estimator.model import TopicModel
from pczoo.evaluate.results import Results
from pczoo.models import Survival
from pczoo.models.heads.follow_up import kaplan_meier
from pczoo.plots.style import axes, colours, legend_above, plain

GRID = np.linspace(0, 1, 201)
N_BINS = 10
FEWEST_IN_BIN = 5, 25
"""A bin holds at least the first of these in a small test, and the second in a large one."""


def _predictions(result: Results) -> Iterator[tuple[dict[str, Any], Matrix, Matrix]]:
    if result.labels is None:
        raise ValueError("This plot needs a comparison with labels.")
    for name, colour in colours(result.table.index).items():
        if name in result.predictions and result.predictions[name].shape == result.labels.shape:
            yield {"color": colour, "label": plain(name)}, result.labels, result.predictions[name]


def roc(result: Results, ax: Axes | None = None) -> Axes:
    """Each model's ROC curve in predict mode, averaged over outputs.

    Parameters
    ----------
    result : Comparison
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax = axes(ax, (5, 4.8))
    for style, labels, predicted in _predictions(result):
        curves = [
            np.interp(GRID, *roc_curve(truth[~np.isnan(truth)], chance[~np.isnan(truth)])[:2])
            for truth, chance in zip(labels.T, predicted.T, strict=True)
            if (truth == 0).any() and (truth == 1).any()
        ]
        if curves:
            ax.plot(np.append(0, GRID), np.append(0, np.mean(curves, axis=0)), **style)
    ax.plot([0, 1], [0, 1], color="0.7", linestyle="--", label="chance")
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    legend_above(ax)
    return ax


def _merged(sizes: Indices) -> Indices:
    """A new number for each bin, so that a sparse one joins its neighbours and none is dropped."""
    fewest = np.clip(sizes.sum() / 25, *FEWEST_IN_BIN)
    numbers, number, held = np.zeros(len(sizes), np.intp), 0, 0
    for place in reversed(range(len(sizes))):  # the confident predictions are at the top
        numbers[place], held = number, held + sizes[place]
        if min(held, sizes[:place].sum()) >= fewest:
            number, held = number + 1, 0
    return numbers


def calibration(result: Results, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The mean label against the mean prediction, in ten bins, of which sparse ones are merged.

    Parameters
    ----------
    result : Comparison
    ax : Axes, optional
    label : str, optional
        One label or class. By default all are pooled.

    Returns
    -------
    Axes
    """
    names = [] if result.head is None else result.head.outcome_names
    if label is not None:
        check_choice("label", label, names)
    ax = axes(ax, (5, 4.8))
    for style, labels, predicted in _predictions(result):
        shown = ~np.isnan(labels) & [label in (None, name) for name in names]
        if not shown.any():
            continue
        truth, guess = labels[shown], predicted[shown]
        bins = np.digitize(guess, np.histogram_bin_edges(guess, N_BINS)[1:-1])
        bins = _merged(np.bincount(bins))[bins]
        means = [np.bincount(bins, values) / np.bincount(bins) for values in (guess, truth)]
        ax.plot(*means, "o-", markersize=3, **style)
    ends = ax.get_xlim()
    ax.plot(ends, ends, color="0.7", linestyle="--", label="calibrated")
    ax.set(xlabel="mean prediction", ylabel="mean observed outcome")
    legend_above(ax)
    return ax


def risk_groups(result: Results, model: str | None = None, ax: Axes | None = None) -> Axes:
    """Kaplan–Meier curves of the test documents, in thirds by one model's predicted risk.

    Parameters
    ----------
    result : Comparison
        Of survival models.
    model : str, optional
        By default the one with the best concordance.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not isinstance(result.head, Survival) or result.encoded_labels is None:
        raise ValueError("This plot needs a comparison with survival labels.")
    model = result.best("concordance") if model is None else model
    check_choice("model", model, result.rankings)
    known = ~np.isnan(result.encoded_labels[:, 0])
    (time, event), risk = (
        result.head.decode(result.encoded_labels[known]).T,
        result.rankings[model][known, 0],
    )
    thirds, ax = np.argsort(np.argsort(risk, kind="stable")) * 3 // len(risk), axes(ax, (5, 4.8))
    for third, name, colour in zip(
        np.unique(thirds), ("lowest", "middle", "highest"), "073", strict=False
    ):
        rows = thirds == third
        times, survival, _ = kaplan_meier(time[rows], event[rows] == 1, np.ones(rows.sum()))
        label = f"{name} risk ({rows.sum():,})"
        ax.step(
            np.append(0, times), np.append(1, survival), f"C{colour}", where="post", label=label
        )
    ax.axvline(result.head.horizon, color="0.6", linestyle="--", label="horizon")
    ax.set(
        xlabel=plain(result.head.coding.names[0]), ylabel="part without the event", ylim=(0, 1.02)
    )
    legend_above(ax)
    return ax


def training(model: TopicModel, ax: Axes | None = None) -> Axes:
    """The race between the starts, by the model's own objective. That is no likelihood.

    Parameters
    ----------
    model : fitted topic model
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax = axes(ax, (4.2, 3))
    race = model.history_[model.history_["stage"] == "selection"]
    held_out = race["held_out_objective"].notna().any()
    for start, path in race.groupby("start"):
        values = path["held_out_objective" if held_out else "objective"]
        colour = {"lda": "C7", "contrast": "C9"}.get(str(start), "C8")
        ax.plot(path["epoch"], values, ".-", color=colour, label=f"{start} start")
    ax.axvline(model.n_epochs_, color="0.3", linestyle=":", label="chosen")
    ax.set(xlabel="epoch", ylabel=f"{'held-out' if held_out else 'training'} objective")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(frameon=False)
    return ax
