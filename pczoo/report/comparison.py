"""A comparison as one HTML file."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from io import BytesIO
from os import PathLike
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from pczoo import plots
from pczoo.data.files import write_text
from pczoo.estimator.model import TopicModel
from pczoo.evaluate.results import Results, criteria
from pczoo.interpret.outcomes import topic_outcomes
from pczoo.interpret.topics import topic_table
from pczoo.report.browser import browser_data
from pczoo.report.page import render

READABLE = 0.25
"""The topics shown first are the best predictor's among those this near the best word NLL."""
MAX_EFFECTS = 6
"""With more outputs, a topic shows only the one that it raises most."""
MOST_CURVES = 24
TOPIC_COLUMNS = (
    r"^(name|kind|top_words|frex_words|prevalence|effect\[|prediction_share|coherence|flags)"
)


def _image(draw: Callable[..., Any], *arguments: Any) -> str:
    """A figure as a data URL. The browser sets the text, so that every script has its glyphs."""
    with warnings.catch_warnings(), plt.rc_context({"svg.fonttype": "none"}), plt.ioff():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, buffer = draw(*arguments).figure, BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    plt.close(figure)
    return "data:image/svg+xml;base64," + b64encode(buffer.getvalue()).decode()


def _table(table: pd.DataFrame) -> dict[str, Any] | None:
    def cell(value: Any) -> tuple[str, bool]:
        numeric = isinstance(value, float)
        digits = 5 if numeric and 0 < abs(value) < 0.001 else 3
        return "" if pd.isna(value) else f"{value:,.{digits}f}" if numeric else str(value), numeric

    if table.empty:
        return None
    table = table.reset_index()
    header = [(name, pd.api.types.is_float_dtype(table[name])) for name in table]
    return {"header": header, "rows": [list(map(cell, row)) for row in table.itertuples(False)]}


def _wide(found: pd.DataFrame, texts: list[str], models: pd.Index) -> pd.DataFrame:
    wide = pd.Series(texts, found.index, dtype=object).unstack("score")
    return wide.reindex(index=models, columns=found.index.unique("score"))


def _differences(result: Results) -> pd.DataFrame:
    def text(name: str, row: Any) -> str:
        interval = "no interval" if row.reason else f"{row.low:+.3f} to {row.high:+.3f}"
        return "best" if name == row.best else f"{row.difference:+.3f} ({interval})"

    found = result.differences
    return _wide(
        found, [text(name, row) for (_, name), row in found.iterrows()], result.table.index
    )


def _intervals(result: Results) -> pd.DataFrame:
    found = result.intervals
    texts = [
        f"{row.value:.3f} ({'no interval' if row.reason else f'{row.low:.3f} to {row.high:.3f}'})"
        for row in found.itertuples()
    ]
    return _wide(found, texts, result.table.index).T.rename_axis(columns=None)


def _topics(model: TopicModel, result: Results) -> pd.DataFrame:
    table = topic_table(model, result.X, n_words=5 if model.descriptions_ else 10)
    table, effects = table.filter(regex=TOPIC_COLUMNS), table.filter(like="effect[")
    if effects.shape[1] > MAX_EFFECTS:
        table = table.drop(columns=effects.columns)
        table["raises most"] = effects.idxmax(axis=1).str.slice(len("effect["), -1)
        table["effect"] = effects.max(axis=1)
    return table


def _most_readable(result: Results, names: list[Any]) -> Any:
    table = result.table.loc[names]
    words = table.get("word_nll", pd.Series(0.0, table.index)).fillna(0.0)
    ranking = table[words <= words.min() + READABLE].get("label_nll", pd.Series())
    return ranking.idxmin() if ranking.notna().any() else names[0]


def _browser(name: str, result: Results) -> dict[str, Any]:
    model, observed = result.models[name], None
    retraced = model.seen_ is not None and model.seen_.recognises(
        model.schema_.marks(result.X, model.schema_.words_only(result.X), None)
    )
    if result.head is not None and model.schema_.has_labels and not retraced:
        how = {"covariates": result.covariates, "groups": result.groups, "adjust": False}
        observed = topic_outcomes(model, result.X, result.y, new_documents=True, **how)  # type: ignore[arg-type]
    data = browser_data(model, result.X, observed)
    for column, alone in result.table.loc[name].filter(like="_themes_alone").dropna().items():
        score = str(column).removesuffix("_themes_alone")
        whole = result.table.at[name, score]
        data["themes_alone"] = (
            f"The themes alone have {score} {alone:.3f}, and all the topics {whole:.3f}"
        )
    return data


def write_report(
    result: Results, path: str | PathLike[str], title: str, notes: Sequence[str]
) -> None:
    """See `Comparison.report`."""
    table, head, figures, curves = result.table, result.head, {}, {}
    if {"word_nll", "label_nll_train_mode"} <= set(table):
        figures["Words against labels. Lower left is better."] = _image(plots.landscape, result)
    if result.predictions and head is not None:
        if "auc" in criteria(head):
            figures["ROC, averaged over the labels."] = _image(plots.roc, result)
        curves = {
            name: _image(plots.calibration, result, None, name)
            for name in head.outcome_names[:MOST_CURVES]
        }

    topical = {name: m for name, m in result.models.items() if isinstance(m, TopicModel)}
    first = _most_readable(result, list(topical)) if topical else None
    trained = next((model for model in topical.values() if model.record_.labels), None)
    scores = table.drop(columns=["word_method", *table.filter(regex=r"\[")], errors="ignore")
    if len(result.base_rate):
        scores.loc[result.base_rate.name] = result.base_rate
    seeds = {repr(m.random_state) for m in topical.values() if isinstance(m.random_state, int)}
    html = render(
        "comparison.html",
        title=title,
        browser=None if first is None else _browser(first, result),
        first=first,
        n_docs=len(result.groups),
        n_groups=result.groups.max() + 1,
        tested=[]
        if head is None or result.encoded_labels is None
        else head.describe(result.encoded_labels),
        trained=trained and trained.record_,
        covariates=[each.name for each in trained.schema_.covariates] if trained else [],
        units=head and head.units,
        seeds=sorted(seeds),
        notes=notes,
        legend=result.legend.splitlines(),
        scores=_table(scores),
        differences=_table(_differences(result)),
        intervals=_table(_intervals(result)),
        reasons=sorted({*result.differences["reason"], *result.intervals["reason"]} - {""}),
        figures=figures,
        curves=curves,
        training={
            name: _image(plots.training, m) for name, m in topical.items() if len(m.history_)
        },
        topics={name: _table(_topics(model, result)) for name, model in topical.items()},
    )
    write_text(html, path)
