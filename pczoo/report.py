"""A comparison as one HTML file that needs no network. The template escapes all text."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from os import PathLike
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from jinja2 import Environment, PackageLoader

from pczoo import plots
from pczoo.comparison import HEADLINE, Comparison
from pczoo.files import write_text
from pczoo.fitted import FittedTopics
from pczoo.topics import topic_table

READABLE = 0.2
"""The topics shown first are the best predictor's among those this near the best word NLL."""
MAX_EFFECTS = 6
"""With more outputs, a topic shows only the one that it raises most."""


def _image(draw: Callable[..., Any], *arguments: Any) -> str:
    """A figure as a data URL. The browser sets the text, so that every script has its glyphs."""
    with warnings.catch_warnings(), plt.rc_context({"svg.fonttype": "none"}), plt.ioff():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, buffer = draw(*arguments).figure, BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    plt.close(figure)
    return "data:image/svg+xml;base64," + b64encode(buffer.getvalue()).decode()


def _table(table: pd.DataFrame) -> dict[str, Any]:
    def cell(value: Any) -> tuple[str, bool]:
        numeric = isinstance(value, float)
        digits = 5 if numeric and 0 < abs(value) < 0.001 else 3
        return "" if pd.isna(value) else f"{value:,.{digits}f}" if numeric else str(value), numeric

    table = table.reset_index()
    header = [(name, pd.api.types.is_float_dtype(table[name])) for name in table]
    return {"header": header, "rows": [list(map(cell, row)) for row in table.itertuples(False)]}


def _intervals(result: Comparison) -> pd.DataFrame:
    found = result.differences
    texts = [
        "best" if name == row.best else f"{row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f})"
        for (_, name), row in found.iterrows()
    ]
    wide = pd.Series(texts, found.index, dtype=object).unstack("score")
    return wide.reindex(index=result.table.index, columns=[s for s in HEADLINE if s in wide])


def _topics(model: FittedTopics, X: Any) -> pd.DataFrame:
    table = topic_table(model, X, n_words=5 if model.descriptions_ else 10)
    effects = table.filter(like="effect[")
    if effects.shape[1] > MAX_EFFECTS:
        table = table.drop(columns=effects.columns)
        table["raises most"] = effects.idxmax(axis=1).str.slice(len("effect["), -1)
        table["effect"] = effects.max(axis=1)
    return table


def write_report(result: Comparison, path: str | PathLike[str], title: str) -> None:
    """See `Comparison.report`."""
    table, figures = result.table, {}
    if {"word_nll", "label_nll_train_mode"} <= set(table):
        figures["Words against labels. Lower left is better."] = _image(plots.landscape, result)
    if result.predictions:
        if "auc" in table:
            figures["ROC, averaged over the labels."] = _image(plots.roc, result)
        figures["Calibration."] = _image(plots.calibration, result)

    topical = {name: m for name, m in result.models.items() if isinstance(m, FittedTopics)}
    words = table.get("word_nll", pd.Series(0.0, table.index))[list(topical)]
    ranking = table.loc[words.index[words <= words.min() + READABLE]].get("label_nll", pd.Series())
    by_label = table.filter(like="auc[").rename(columns=lambda name: name[len("auc[") : -1])
    page = Environment(loader=PackageLoader("pczoo", ""), autoescape=True).get_template(
        "report.jinja"
    )
    html = page.render(
        title=title,
        n_docs=len(result.documents.index.unique("document")),
        labels=result.target.names if result.target else (),
        legend=result.legend.splitlines(),
        scores=_table(
            table.drop(columns=["word_method", *table.filter(like="auc[")], errors="ignore")
        ),
        intervals=_table(_intervals(result)),
        by_label=_table(by_label.T.rename_axis(index="label", columns=None))
        if by_label.size
        else None,
        figures=figures,
        training={
            name: _image(plots.training, m) for name, m in topical.items() if len(m.history_)
        },
        topics={name: _table(_topics(model, result.X)) for name, model in topical.items()},
        opened=ranking.idxmin() if ranking.notna().any() else next(iter(topical), None),
    )
    write_text(html, path)
