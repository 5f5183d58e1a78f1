"""Words against labels."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pczoo.evaluate.results import Results
from pczoo.plots.style import LABEL_AXIS, WORD_AXIS, axes, colours, plain


def landscape(result: Results, ax: Axes | None = None) -> Axes:
    """The fitness landscape: each model's train mode joined to its predict mode.

    Lower left is better. Only the filled markers are what a new document would get. Baselines
    have no word loss, and are horizontal lines.
    """
    if not {"word_nll", "label_nll_train_mode"} <= set(result.table):
        raise ValueError("The landscape needs a comparison of both words and labels.")
    ax, table = axes(ax, (7.2, 4.4)), result.table
    for name, colour in colours(table.index).items():
        words, blind, seeing = table.loc[name, ["word_nll", "label_nll", "label_nll_train_mode"]]
        if np.isnan(words):
            ax.axhline(blind, color=colour, linestyle=":", label=plain(name))
            continue
        ax.plot([words, words], [seeing, blind], color=colour, linewidth=1.2)
        ax.plot(words, seeing, "o", color=colour, markerfacecolor="none", markersize=10)
        ax.plot(words, blind, "o", color=colour, label=plain(name))
    ax.plot([], [], "o", color="0.3", label="predict mode")
    ax.plot([], [], "o", color="0.3", markerfacecolor="none", markersize=10, label="train mode")
    ax.set(xlabel=WORD_AXIS, ylabel=LABEL_AXIS)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def against_topics(results: Mapping[int, Results], score: str = "auc") -> Figure:
    """A label score and the word NLL against the number of topics (Hughes et al., Figure 1)."""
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
    """The path of word and label losses along λ, for each K in the table of a search."""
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
