"""Findings with their intervals: the forest plot and the trend plot."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from pczoo.plots.style import axes, plain

KNOWN = {"topic", "name", "kind", "estimate", "lower", "upper", "reason", "n_documents", "words"}
PANELS_A_ROW, MOST_PANELS = 4, 24


def _titles(table: pd.DataFrame, width: int) -> list[str]:
    """Each row's topic: its number, whether it was planted, and its name or else its words."""
    blank = [""] * len(table)
    columns = table["topic"], table["kind"], table.get("name", blank), table.get("words", blank)
    titles = (
        f"{topic}{' (planted)' * (kind == 'planted')}: {name or words}"
        for topic, kind, name, words in zip(*columns, strict=True)
    )
    return [plain(text if len(text) <= width else f"{text[: width - 1]}…") for text in titles]


def _with_gaps(rows: pd.DataFrame, along: str) -> tuple[pd.Series, pd.Series]:
    """The estimates, with a blank at a value that has no documents, and in each long step."""
    places, values = (
        rows[along],
        rows["estimate"].where(rows.get("n_documents", rows["topic"] + 1) > 0),
    )
    long = places.diff() > 1.75 * places.diff().median()
    line = pd.concat([pd.Series(np.nan, places[long]), values.set_axis(places)]).sort_index(
        kind="stable"
    )
    return line.index.to_series(), line


def forest(table: pd.DataFrame, term: str | None = None, ax: Axes | None = None) -> Axes:
    """One estimate for each topic, with its 95% interval, in order of size.

    Parameters
    ----------
    table : DataFrame
        From `prevalence`, or from `topic_outcomes`.
    term : str, optional
        The term or the label to draw. By default the first, other than the intercept.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    of_outcomes = "overall" in table
    key, value = ("label", "mean") if of_outcomes else ("term", "estimate")
    choices = list(table[key].unique())
    term = (
        next((name for name in choices if name != "Intercept"), choices[0])
        if term is None
        else term
    )
    if term not in choices:
        raise ValueError(f"term must be one of {choices}, but is {term!r}.")
    rows = table[table[key] == term].sort_values(value)
    null, places = rows["overall"].iloc[0] if of_outcomes else 0.0, np.arange(len(rows))
    colours = np.where((rows["lower"] > null) | (rows["upper"] < null), "C0", "0.6")
    ax = axes(ax, (8, 1.2 + 0.26 * len(rows)))
    ax.axvline(null, color="0.3", linestyle="--", linewidth=1)
    ax.hlines(places, rows["lower"], rows["upper"], list(colours))
    ax.scatter(rows[value], places, c=colours, zorder=3, s=22)
    ax.set_yticks(places, _titles(rows, 42))
    meaning = (
        f"mean {term} where the topic is (dashed: overall)"
        if of_outcomes
        else f"change in share: {term}"
    )
    ax.set(xlabel=plain(f"{meaning}, with 95% interval"), ylabel="topic")
    return ax


def trend(table: pd.DataFrame, topics: Sequence[int] | None = None) -> Figure:
    """Each topic's share along a column, with its 95% interval.

    Parameters
    ----------
    table : DataFrame
        From `prevalence_trend`.
    topics : list of int, optional
        By default all or, of more than 24, those that change most.

    Returns
    -------
    Figure
    """
    along = next(name for name in table if name not in KNOWN)
    if topics is None:
        topics = sorted(table.groupby("topic")["estimate"].agg(np.ptp).nlargest(MOST_PANELS).index)
    n_columns = min(PANELS_A_ROW, len(topics))
    n_rows = -(-len(topics) // n_columns)
    size = 0.6 + 2.6 * n_columns, 0.6 + 1.9 * n_rows
    figure, grid = plt.subplots(
        n_rows, n_columns, figsize=size, layout="constrained", squeeze=False
    )
    for ax, topic in zip(grid.flat, topics, strict=False):
        rows = table[table["topic"] == topic]
        rows = rows.assign(**rows[["estimate", "lower", "upper"]].clip(0, 1))  # as a share is
        if rows[along].dtype.kind in "iufM":
            axes(ax).fill_between(rows[along], rows["lower"], rows["upper"], alpha=0.25, lw=0)
            ax.plot(rows[along], rows["estimate"], ":", color="C0")
            ax.plot(*_with_gaps(rows, along), ".-", color="C0", markersize=3)
            if rows[along].dtype.kind == "M":
                ax.xaxis.set_major_formatter(
                    ConciseDateFormatter(locator := AutoDateLocator(maxticks=6, minticks=2))
                )
                ax.xaxis.set_major_locator(locator)
        else:
            levels = list(map(plain, rows[along]))
            axes(ax).vlines(levels, rows["lower"], rows["upper"])
            ax.plot(levels, rows["estimate"], "o")
        ax.set_title(_titles(rows, 32)[0], fontsize=9)
    for ax in grid.flat[len(topics) :]:
        ax.remove()
    figure.supxlabel(
        plain(along)
        + " (dotted where there are no documents)" * (table[along].dtype.kind in "iufM"),
        fontsize=10,
    )
    figure.supylabel("share, with 95% interval", fontsize=10)
    return figure
