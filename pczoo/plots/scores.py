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

MARKERS = "osD^vPX"
LOSSES = {
    "label_nll_train_mode": ("train mode: has seen the label", "C3"),
    "label_nll": ("predict mode, at the MAP", "C0"),
    "label_nll_recalibrated": ("predict mode, recalibrated", "C2"),
    "label_nll_integrated": ("predict mode, integrated", "lightskyblue"),
}


def _edge(values: pd.Series, least_spread: float) -> float:
    """Where to cut off an axis, so that one outlying model does not flatten the others."""
    spread = np.fmax(values.quantile(0.75, interpolation="lower") - values.min(), least_spread)
    return float(values.min() + 3 * spread) if values.count() > 3 else np.inf


def landscape(result: Results, ax: Axes | None = None) -> Axes:
    """The fitness landscape: each model's train mode joined to its predict mode.

    Of the filled markers, lower left is better: they are what a new document would get. A model far
    from the others is drawn at the edge, with its true losses beside it.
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
    ax, losses_shown = (
        axes(ax, (7.6, 4.4)),
        result.table.filter(regex="^label_nll(_integrated|_train_mode)?$"),
    )
    words_shown = result.table[["word_nll"]].clip(upper=_edge(result.table["word_nll"], 0.05))
    chance = result.base_rate.get("label_nll", np.nan)
    ceiling = max(
        _edge(result.table["label_nll"], abs(chance - losses_shown.min(axis=None)) / 3), chance
    )
    table = words_shown.join(losses_shown.clip(upper=ceiling))
    for name in table.index[
        table.ne(result.table[table.columns])[["word_nll", "label_nll"]].any(axis=1)
    ]:
        true, place = (each.loc[name, ["word_nll", "label_nll"]] for each in (result.table, table))
        if place.notna().all():
            text = "off the scale: {:.2f}, {:.2f}".format(*true)
            side = "right" if place["word_nll"] > table["word_nll"].mean() else "left"
            ax.annotate(
                text, tuple(place), xytext=(0, 10), textcoords="offset points", ha=side, fontsize=9
            )
    ax.margins(0.08)
    ax.update_datalim(
        [(table["word_nll"].mean() + side, table["label_nll"].mean()) for side in (-0.01, 0.01)]
    )
    ax.ticklabel_format(useOffset=False)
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
        name = str(result.base_rate.name).lower()
        ax.axhline(result.base_rate["label_nll"], color="0.6", linestyle="--", label=name, zorder=0)
    ax.plot([], [], "o", color="0.3", label="predict mode, at the MAP")
    if "label_nll_integrated" in table:
        ax.plot([], [], "_", color="0.3", markersize=14, mew=2, label="predict mode, integrated")
    ax.plot(
        [], [], "o", color="0.3", markerfacecolor="none", label="train mode: has seen the label"
    )
    ax.set(xlabel=WORD_AXIS, ylabel=LABEL_AXIS)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def losses(result: Results, ax: Axes | None = None) -> Axes:
    """Each topic model's label loss in train mode, at the MAP, recalibrated and integrated.

    Parameters
    ----------
    result : Comparison
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if "label_nll_train_mode" not in result.table:
        raise ValueError("This plot needs a comparison of topic models, with labels.")
    table = result.table.filter(LOSSES).dropna(subset="label_nll_train_mode")
    ax, places, width = (
        axes(ax, (max(7.6, 1.4 * len(table)), 4)),
        np.arange(len(table)),
        0.9 / table.shape[1],
    )
    digits = 3 if table.max(axis=None) < 0.3 else 2
    for place, column in enumerate(table):
        (name, colour), offset = LOSSES[column], (place + 0.5) * width - 0.45
        bars = ax.bar(places + offset, table[column], width, label=name, color=colour)
        ax.bar_label(bars, fmt=f"{{:.{digits}f}}", fontsize=9, rotation=90, padding=2)
    if len(result.base_rate):
        name = str(result.base_rate.name).lower()
        ax.axhline(result.base_rate["label_nll"], color="0.4", linestyle="--", label=name, zorder=0)
    ax.margins(y=0.17)
    ax.set_xticks(places, list(map(plain, table.index)))
    ax.set(ylabel=LABEL_AXIS)
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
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
