"""The toy bars, as in Figure B.1 of Hughes et al."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from pczoo.data.outside import topics_of
from pczoo.estimator.model import TopicModel
from pczoo.evaluate.results import Results
from pczoo.plots.scores import landscape
from pczoo.plots.style import axes, plain

FAINTEST = 1e-3


def grids(topic_word: Any, ax: Axes | None = None) -> Axes:
    """Topics, or documents, over a square vocabulary, side by side on a log scale.

    Parameters
    ----------
    topic_word : fitted model, or (rows, words)
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    rows = topics_of(topic_word)
    side = round(np.sqrt(rows.shape[1]))
    if side**2 != rows.shape[1]:
        raise ValueError(f"{rows.shape[1]} words do not make a square grid.")
    squares = np.maximum(rows, FAINTEST).reshape(-1, side, side)
    spaced = np.hstack(list(np.pad(squares, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)))
    ax = axes(ax, (1.2 * len(rows), 1.4))
    ax.imshow(spaced[:, :-1], norm=LogNorm(FAINTEST, 1), cmap="magma")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    return ax


def figure_b1(result: Results) -> Figure:
    """Each model's topics, beside the fitness landscape, for a comparison on the toy bars.

    Parameters
    ----------
    result : Comparison

    Returns
    -------
    Figure
    """
    models = {name: m for name, m in result.models.items() if isinstance(m, TopicModel)}
    figure = plt.figure(figsize=(11, max(4.5, 0.8 * len(models))), layout="constrained")
    halves = figure.add_gridspec(1, 2, width_ratios=(1, 1.5))
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    column = left.subplots(len(models), squeeze=False)[:, 0]
    for ax, (name, model) in zip(column, models.items(), strict=True):
        grids(model, ax).set_ylabel(plain(name), rotation=0, ha="right", va="center")
    left.colorbar(column[0].images[0], ax=column, shrink=0.6, label="p(word | topic)")
    left.suptitle("Topics (the needle is top left)")
    landscape(result, right.subplots())
    right.suptitle("Fitness landscape (lower left is better)")
    return figure
