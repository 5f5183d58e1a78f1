"""What the figures share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

WORD_AXIS = "word NLL (nats a token)"
LABEL_AXIS = "label NLL (nats a label)"


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """`ax`, or those of a new figure, without their top and right edges."""
    ax = plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: Any) -> str:
    """A user's text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def colours(names: Any) -> dict[Any, str]:
    """A colour for each model, the same in every figure of one comparison."""
    return {name: f"C{index}" for index, name in enumerate(names)}


def legend_above(ax: Axes) -> None:
    """A legend that hides no curve, and leaves the figure narrow enough for a phone."""
    ax.legend(
        frameon=False,
        loc="lower center",
        bbox_to_anchor=(0.45, 1),
        ncols=3,
        columnspacing=1,
        handlelength=1.4,
    )
