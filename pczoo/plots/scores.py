"""Words against labels."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pczoo.evaluate.results import Results
from pczoo.plots.style import LABEL_AXIS, WORD_AXIS, axes, colours, plain

MARKERS = "osD^vP"
LOSSES = {
    "label_nll_train_mode": ("train mode: has seen the label", "C3"),
    "label_nll": ("predict mode, at the MAP", "C0"),
    "label_nll_integrated": ("predict mode, integrated", "lightskyblue"),
}


def landscape(result: Results, ax: Axes | None = None) -> Axes:
    """The fitness landscape: each model's train mode joined to its predict mode.

    Lower left is better. Only the filled markers and the bars are what a new document would get.
    Each model has a marker of its own, smaller than the last, so that none hides another.
    Baselines have no word loss, and are horizontal lines.

    Parameters
    ----------
    result : Comparison
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not {"word_nll", "label_nll_train_mode"} <= set(result.table):
        raise ValueError("The landscape needs a comparison of both words and labels.")
    ax, table = axes(ax, (7.6, 4.4)), result.table
    sizes = iter(np.linspace(16, 8, table["word_nll"].count()))
    for (name, colour), marker in zip(colours(table.index).items(), cycle(MARKERS)):
        row = table.loc[name]
        words, blind, seeing = row[["word_nll", "label_nll", "label_nll_train_mode"]]
        if np.isnan(words):
            ax.axhline(blind, color=colour, linestyle=":", label=plain(name))
            continue
        style: dict[str, Any] = {
            "color": colour,
            "marker": marker,
            "markersize": next(sizes),
            "ls": "",
        }
        ax.plot([words, words], [seeing, blind], color=colour, linewidth=1.2)
        ax.plot(words, seeing, markerfacecolor="none", **style)
        ax.plot(
            words, blind, label=plain(name), markeredgecolor="white", markeredgewidth=0.5, **style
        )
        ax.plot(
            words,
            row.get("label_nll_integrated"),
            "_",
            color=colour,
            markersize=20,
            mew=2,
            zorder=1,
        )
    if len(result.base_rate):
        name = "chance" if result.base_rate.name == "Base rate" else "covariates alone"
        ax.axhline(result.base_rate["label_nll"], color="0.6", linestyle="--", label=name, zorder=0)
    ax.plot([], [], "o", color="0.3", label="predict mode, at the MAP")
    if "label_nll_integrated" in table:
        ax.plot([], [], "_", color="0.3", markersize=14, mew=2, label="predict mode, integrated")
    ax.plot([], [], "o", color="0.3", markerfacecolor="none", label="train mode")
    ax.set(xlabel=WORD_AXIS, ylabel=LABEL_AXIS)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def losses(result: Results, ax: Axes | None = None) -> Axes:
    """Each topic model's label loss in train mode, at the predict-mode MAP, and integrated.

    Parameters
    ----------
    result : Comparison
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not set(LOSSES) <= set(result.table):
        raise ValueError(
            "This plot needs a comparison of topic models, with labels and integrated=True."
        )
    ax, table = axes(ax, (7.6, 4)), result.table[list(LOSSES)].dropna()
    places = np.arange(len(table))
    for offset, (column, (name, colour)) in zip((-0.27, 0, 0.27), LOSSES.items(), strict=True):
        bars = ax.bar(places + offset, table[column], 0.27, label=name, color=colour)
        ax.bar_label(bars, fmt="{:.2f}", fontsize=8)
    if len(result.base_rate):
        ax.axhline(
            result.base_rate["label_nll"], color="0.4", linestyle="--", label="chance", zorder=0
        )
    ax.set_xticks(places, list(map(plain, table.index)))
    ax.set(ylabel=LABEL_AXIS)
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def topic_quality(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Coherence against exclusivity for each number of topics. Upper right is better.

    Parameters
    ----------
    table : DataFrame
        The `table` of a search. Each K is shown at its best setting.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, best = axes(ax), table.groupby("n_topics")[["coherence", "exclusivity"]].first()
    ax.plot(best["coherence"], best["exclusivity"], "o-")
    for size, point in best.iterrows():
        ax.annotate(f"K = {size}", tuple(point), xytext=(5, 5), textcoords="offset points")
    ax.set(xlabel="coherence of the top words (NPMI)", ylabel="exclusivity of the top words")
    ax.margins(0.15)
    return ax


def against_topics(results: Mapping[int, Results], score: str = "auc") -> Figure:
    """A label score and the word NLL against the number of topics (Hughes et al., Figure 1).

    Parameters
    ----------
    results : dict
        A `Comparison` for each number of topics.
    score : str

    Returns
    -------
    Figure
    """
    table = pd.concat({size: results[size].table for size in sorted(results)}, names=["n_topics"])
    figure, pair = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
    for ax, column, label in zip(pair, (score, "word_nll"), (score, WORD_AXIS), strict=True):
        for name, colour in colours(table.index.unique("model")).items():
            values = table[column].xs(name, level="model")
            style = ":" if table["word_nll"].xs(name, level="model").isna().all() else "o-"
            axes(ax).plot(values.index, values, style, color=colour, label=plain(name))
        ax.set(xlabel="topics", ylabel=label, xticks=sorted(results))
    figure.legend(*pair[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def trade_off(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The path of word and label losses along λ, for each K in the table of a search.

    Parameters
    ----------
    table : DataFrame
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if "label_nll" not in table:
        raise ValueError("The trade-off needs a search with labels.")
    ax = axes(ax)
    means = table.groupby(["n_topics", "label_weight"])[["word_nll", "label_nll"]].mean()
    for size, path in means.groupby("n_topics"):
        ax.plot(path["word_nll"], path["label_nll"], "o-", label=f"K = {size}")
        for (_, weight), point in path.iterrows():
            text = f"λ = {weight:.3g}"
            ax.annotate(text, tuple(point), xytext=(4, 4), textcoords="offset points", fontsize=8)
    ax.set(xlabel=WORD_AXIS, ylabel=LABEL_AXIS)
    ax.margins(0.12)
    ax.legend(frameon=False)
    return ax
