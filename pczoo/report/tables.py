"""The tables of a report, as rows of cells that a template can show."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pczoo.estimator.model import TopicModel
from pczoo.evaluate.results import Results, criteria
from pczoo.interpret.topics import topic_table
from pczoo.report.glossary import SCORES

MAX_EFFECTS = 6
"""With more outputs, a topic shows only the one that it raises most."""
TOPIC_COLUMNS = (
    r"^(name|kind|top_words|frex_words|prevalence|effect\[|prediction_share|coherence|flags)"
)


class Cell(NamedTuple):
    """A text, a smaller one below it, and the names of its styles."""

    text: str
    below: str = ""
    style: str = "number"


class Table(NamedTuple):
    """The first cell of each row is its heading."""

    header: list[Cell]
    rows: list[list[Cell]]


def figure(value: float, width: float = np.nan) -> str:
    """A number, with as many digits as an interval of this width can tell apart."""
    digits = (
        3
        if not width > 0
        else int(np.clip(1 - np.floor(np.log10(width)), 3 * (abs(value) < 10), 6))
    )
    return "" if np.isnan(value) else f"{value:z,.{digits}f}".replace("-", "−")


def _with_interval(result: Results, score: str, model: str) -> Cell:
    value = result.evidence.cards[model].row.get(score, np.nan)
    if (score, model) not in result.intervals.index or np.isnan(value):
        return Cell(figure(value))
    low, high, reason = result.intervals.loc[(score, model), ["low", "high", "reason"]]
    ends = f"{figure(low, high - low)} to {figure(high, high - low)}" if high > low else ""
    return Cell(figure(value, high - low), "no interval" if reason else ends)


def scores(result: Results) -> Table:
    """Each model's main scores. The best is marked, and so is each that is clearly worse."""
    evidence, ranking = result.evidence, criteria(result.head)
    shown = [score for score in SCORES if score in result.table]

    def cell(score: str, model: str) -> Cell:
        plain = _with_interval(result, score, model)
        if score not in ranking or not plain.text or evidence.values(score).empty:
            return plain
        best = evidence.values(score).index[0]
        gap = evidence.difference(score, *((best, model) if ranking[score] else (model, best)))
        if model == best:
            return plain._replace(style="number best")
        return (
            plain._replace(text=f"▾ {plain.text}", style="number worse") if gap.low > 0 else plain
        )

    first = list(evidence.values(shown[0]).index) if shown else []
    header = [
        Cell(SCORES[score][0], f"{'higher' if ranking.get(score, True) else 'lower'} is better")
        for score in shown
    ]
    rows = [
        [Cell(str(model), style=""), *(cell(score, model) for score in shown)]
        for model in dict.fromkeys([*first, *evidence.cards])
    ]
    return Table([Cell("Model", style=""), *header], rows)


def by_label(result: Results) -> Table | None:
    """The AUC of each class or label, with the number of its test documents, largest first."""
    if result.head is None or result.labels is None or not len(result.table.filter(like="auc[").T):
        return None
    models = list(result.evidence.values("auc").index)
    sizes = pd.Series(np.nansum(result.labels, axis=0), result.head.outputs)
    rows = [
        [Cell(str(name), style=""), Cell(f"{size:,.0f}")]
        + [_with_interval(result, f"auc[{name}]", model) for model in models]
        for name, size in sizes.sort_values(ascending=False, kind="stable").items()
    ]
    return Table([Cell("Class or label", style=""), Cell("Documents"), *map(Cell, models)], rows)


def differences(result: Results) -> Table:
    """Each model's distance from the best, with its paired interval."""
    found = result.differences
    shown = [score for score in SCORES if score in found.index.unique("score")]

    def cell(score: str, model: str) -> Cell:
        if (score, model) not in found.index:
            return Cell("")
        best, gap, low, high, reason = found.loc[(score, model)]
        ends = (
            "no interval" if reason else f"{figure(low, high - low)} to {figure(high, high - low)}"
        )
        return Cell("best") if model == best else Cell(figure(gap, high - low), ends)

    rows = [
        [Cell(str(m), style=""), *(cell(score, m) for score in shown)] for m in result.table.index
    ]
    return Table([Cell("Model", style=""), *(Cell(SCORES[score][0]) for score in shown)], rows)


def of_frame(frame: pd.DataFrame) -> Table:
    """Any table, with its index first."""

    def cell(value: Any) -> Cell:
        return Cell(figure(value)) if isinstance(value, float) else Cell(str(value), style="")

    frame = frame.reset_index()
    header = [
        Cell(str(name).replace("_", " ").replace("[", " ["), style="number" * (kind.kind == "f"))
        for name, kind in frame.dtypes.items()
    ]
    return Table(header, [list(map(cell, row)) for row in frame.itertuples(index=False)])


def topics(model: TopicModel, result: Results) -> Table:
    """The words and the main figures of each topic."""
    table = topic_table(model, result.X, n_words=5 if model.descriptions_ else 10)
    table, effects = table.filter(regex=TOPIC_COLUMNS), table.filter(like="effect[")
    if effects.shape[1] > MAX_EFFECTS:
        table = table.drop(columns=effects.columns)
        table["raises most"] = effects.idxmax(axis=1).str.slice(len("effect["), -1)
        table["effect"] = effects.max(axis=1)
    return of_frame(table)
