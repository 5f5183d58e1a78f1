"""A comparison as one HTML file."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from io import BytesIO
from os import PathLike
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from pczoo import plots
from pczoo.data.files import write_text
from pczoo.estimator.model import TopicModel
from pczoo.evaluate.results import Results, criteria
from pczoo.evaluate.verdict import OVERCONFIDENT, Verdict, listing, verdict_of
from pczoo.interpret.outcomes import topic_outcomes
from pczoo.models import Survival
from pczoo.report import glossary, tables
from pczoo.report.browser import browser_data
from pczoo.report.page import render

MOST_CURVES = 6
"""With more labels or classes than this, their calibration is only shown pooled."""


def _image(draw: Callable[..., Any], *arguments: Any) -> str:
    """A figure as a data URL. The browser sets the text, so that every script has its glyphs."""
    with warnings.catch_warnings(), plt.rc_context({"svg.fonttype": "none"}), plt.ioff():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, buffer = draw(*arguments).figure, BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    plt.close(figure)
    return "data:image/svg+xml;base64," + b64encode(buffer.getvalue()).decode()


def _shown_first(result: Results, verdict: Verdict, names: list[str]) -> tuple[str, str]:
    """The model whose topics are shown, and why."""
    if verdict.recommended in names:
        return str(verdict.recommended), "the recommended model"
    if "word_nll" in result.table and len(result.evidence.values("word_nll")):
        return result.best("word_nll"), "which has the lowest word loss"
    return names[0], "the first of the topic models"


def _browser(name: str, result: Results) -> dict[str, Any]:
    model, observed, evidence = result.models[name], None, result.evidence
    if (
        result.head is not None
        and model.schema_.has_labels
        and not (evidence.fault or evidence.n_folds)
    ):
        how: dict[str, Any] = {"covariates": result.covariates, "groups": result.groups}
        with warnings.catch_warnings(action="ignore"):  # `compare` has given them already
            y = result.head.without_unknown(result.y, len(result.groups))[0]
            observed = topic_outcomes(model, result.X, y, new_documents=True, adjust=False, **how)
    data = browser_data(model, result.X, observed)
    for column, alone in result.table.loc[name].filter(like="_themes_alone").dropna().items():
        score = str(column).removesuffix("_themes_alone")
        data["themes_alone"] = (
            f"{glossary.SCORES.get(score, [score])[0]} is {alone:.3f} with the themes alone, and "
            f"{result.table.at[name, score]:.3f} with all the topics"
        )
    return data


def _lesson(result: Results) -> dict[str, Any] | None:
    """The model that train mode flatters most, among those that are trained in it if any is."""
    if "label_nll_train_mode" not in result.table:
        return None
    table = result.table.dropna(subset="label_nll_train_mode")
    gaps = table["label_nll"] - table["label_nll_train_mode"]
    in_view = [name for name in table.index if result.models[name].train_mode]
    name = gaps[in_view or gaps.index].idxmax()
    row = table.loc[name]
    return {
        "name": name,
        "in_view": in_view,
        "seeing": row["label_nll_train_mode"],
        "blind": row["label_nll"],
        "recalibrated": row.get("label_nll_recalibrated", np.nan),
        "too_sure": row["label_nll"] - row.get("label_nll_recalibrated", np.nan) > OVERCONFIDENT,
        "symmetric": [
            n for n in table.index if not result.models[n].fit_.program.traits.label_meets_shares
        ],
        "integrated": "label_nll_integrated" in table,
        "losses": _image(plots.losses, result),
        "landscape": _image(plots.landscape, result) if "word_nll" in table else None,
    }


def _figures(result: Results, verdict: Verdict) -> dict[str, str]:
    """The figures of the predictions, by their captions."""
    head, figures = result.head, {}
    if head is None or not result.predictions:
        return {}
    names = head.outcome_names
    if "auc" in criteria(head):
        over = ", averaged over the labels or classes" * (len(names) > 1)
        figures[f"ROC curves{over}. Upper left is better."] = _image(plots.roc, result)
    if isinstance(head, Survival):
        model = verdict.recommended or result.best("concordance")
        caption = f"Kaplan–Meier curves, in thirds by the risk that {model} predicts."
        figures[caption] = _image(plots.risk_groups, result, model)
    what = head.units if isinstance(head, Survival) else "predictions"
    pooled = f", with all {len(names)} labels or classes pooled" * (len(names) > 1)
    caption = f"Calibration of the {what}{pooled}. A well calibrated model follows the dashed line."
    if head.in_probabilities or len(names) == 1:  # numbers in different units cannot be pooled
        figures[caption] = _image(plots.calibration, result)
    if len(names) > 1 and (len(names) <= MOST_CURVES or not head.in_probabilities):
        figures |= {
            f"Calibration of {n}.": _image(plots.calibration, result, None, n) for n in names
        }
    return figures


def write_report(
    result: Results, path: str | PathLike[str], title: str, notes: Sequence[str]
) -> None:
    """See `Comparison.report`."""
    head, evidence, verdict = result.head, result.evidence, verdict_of(result)
    topical = {name: m for name, m in result.models.items() if isinstance(m, TopicModel)}
    first, why = _shown_first(result, verdict, list(topical)) if topical else (None, "")
    trained = next((model for model in topical.values() if model.record_.labels), None)
    about = {name: glossary.about_model(model) for name, model in result.models.items()}
    about |= {
        name: text for name, text in glossary.REFERENCES.items() if name == evidence.reference
    }
    main = result.intervals[result.intervals.index.get_level_values("score").isin(glossary.SCORES)]
    others = result.table.drop(columns=[*glossary.SCORES, "word_method"], errors="ignore")
    seeds = {repr(m.random_state) for m in topical.values() if isinstance(m.random_state, int)}
    labels = result.encoded_labels
    html = render(
        "comparison.html",
        title=title,
        verdict=verdict,
        listing=listing,
        browser=None if first is None else _browser(first, result),
        first=first,
        why=why,
        n_docs=len(result.groups),
        n_groups=result.groups.max() + 1,
        n_folds=evidence.n_folds,
        tested=[] if head is None or labels is None else head.describe(labels),
        horizon=head.units if isinstance(head, Survival) else None,
        trained=trained and trained.record_,
        covariates=[each.name for each in trained.schema_.covariates] if trained else [],
        n_batches=len(trained.schema_.batches.names) if trained else 0,
        units=head and head.units,
        seeds=sorted(seeds),
        notes=notes,
        scores=tables.scores(result),
        about_scores=dict(text for score, text in glossary.SCORES.items() if score in result.table),
        about_models=about,
        by_label=tables.by_label(result),
        differences=tables.differences(result),
        others=tables.of_frame(others.drop(columns=others.filter(regex=r"\[").columns)),
        reasons=sorted(set(main["reason"]) - {""}),
        lesson=_lesson(result),
        figures=_figures(result, verdict),
        training={n: _image(plots.training, m) for n, m in topical.items() if len(m.history_)},
        topics={name: tables.topics(model, result) for name, model in topical.items()},
    )
    write_text(html, path)
