"""What a comparison shows, in sentences. Each claim of a difference rests on a paired interval."""

from dataclasses import dataclass
from html import escape

import pandas as pd

from pczoo.estimator.model import TopicModel
from pczoo.evaluate.results import Difference, Results, criteria

NAMES = {
    "word_nll": "word loss",
    "label_nll": "label loss",
    "auc": "AUC",
    "r2": "R²",
    "rmse": "RMSE",
    "f1": "F1",
    "brier": "Brier score",
}
"""What the scores are called in a sentence."""
READABLE = 0.25
"""Topics explain the words well if they are within this many nats a token of the best."""
OVERCONFIDENT = 0.02
"""Probabilities are too sure if recalibrating them takes off more than this many nats a label."""


@dataclass(frozen=True, repr=False)
class Verdict:
    """What a comparison shows. Printing it gives its reasons.

    Attributes
    ----------
    recommended : str or None
        The topic model to use or, if none predicts, a baseline that does. None if no model is
        shown to beat the base rate or the covariates alone.
    score : str
        The column of the table that it goes by.
    best : tuple of str
        The best model, and then those that the test documents cannot tell from it.
    distrusted : tuple of str
        The models whose probabilities are too sure.
    reasons : tuple of str
        Sentences, of which the first is the conclusion.
    """

    recommended: str | None
    score: str
    best: tuple[str, ...]
    distrusted: tuple[str, ...]
    reasons: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(self.reasons)

    def _repr_html_(self) -> str:
        first, *rest = map(escape, self.reasons)
        return f"<p><b>{first}</b> {' '.join(rest)}</p>"


def listing(names: list[str]) -> str:
    """Names, as in "a, b and c"."""
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def _gain(result: Results, score: str, model: str, over: str) -> Difference:
    """How much better one model is than another, whichever way the score runs."""
    pair = (model, over) if criteria(result.head)[score] else (over, model)
    return result.evidence.difference(score, *pair)


def _amount(gain: Difference) -> str:
    digits = 3 if abs(gain.size) >= 0.002 else 4
    interval = f"95% interval {gain.low:.{digits}f} to {gain.high:.{digits}f}"
    return f"{gain.size:.{digits}f} ({'no interval' if gain.reason else interval})"


def _ties(result: Results, score: str, ranked: list[str]) -> list[str]:
    return [name for name in ranked if not _gain(result, score, ranked[0], name).low > 0]


def _best_sentence(result: Results, score: str, tied: list[str]) -> str:
    name, value = NAMES.get(score, score), result.table.at[tied[0], score]
    if len(tied) == 1:
        return f"{tied[0]} has the best {name}, {value:.3f}, and is clearly ahead of every other."
    return (
        f"{tied[0]} has the best {name}, {value:.3f}, but these documents cannot tell it from "
        f"{listing(tied[1:])}: they tie."
    )


def _to_use(result: Results, score: str, topical: list[str]) -> str:
    """The best predictor among those whose topics explain the words well."""
    words = result.table.get("word_nll", pd.Series(0.0, result.table.index))
    readable = [name for name in topical if not words[name] > words.min() + READABLE] or topical
    tied = _ties(result, score, readable)
    return next(name for name in tied if not words[name] > words[tied].min() + READABLE / 2)


def _distrusted(result: Results) -> list[str]:
    table, reference, found = result.table, result.evidence.reference, []
    for name in result.evidence.values("label_nll").index:
        excess = (
            table.at[name, "label_nll"]
            - table.get("label_nll_recalibrated", table["label_nll"])[name]
        )
        is_worse = (
            reference is not None
            and _gain(result, "label_nll", reference, name).low > OVERCONFIDENT
        )
        if excess > OVERCONFIDENT or is_worse:
            found.append(name)
    return found


def _against_baselines(result: Results, score: str, chosen: str, others: list[str]) -> str:
    name, rival = NAMES.get(score, score), others[0]
    ahead, behind = _gain(result, score, rival, chosen), _gain(result, score, chosen, rival)
    if ahead.low > 0:
        return (
            f"If only the prediction matters, use {rival}, which has no topics: its {name} is "
            f"better than that of {chosen} by {_amount(ahead)}."
        )
    side, gap = ("ahead of", ahead) if ahead.size > 0 else ("behind", behind)
    return (
        f"The best model without topics, {rival}, is {side} {chosen} in {name} by "
        f"{_amount(gap)}{'' if gap.low > 0 else ', which may be chance'}."
    )


def _of_words(result: Results) -> Verdict:
    ranked = list(result.evidence.values("word_nll").index)
    if not ranked:
        return Verdict(None, "word_nll", (), (), ("Neither labels nor words were scored.",))
    tied = _ties(result, "word_nll", ranked)
    reasons = ["No label was scored, so only the words can choose a model."]
    reasons += [_best_sentence(result, "word_nll", tied)] * (len(ranked) > 1)
    return Verdict(
        None if result.evidence.fault else tied[0], "word_nll", tuple(tied), (), tuple(reasons)
    )


def verdict_of(result: Results) -> Verdict:
    """See `Comparison.verdict`."""
    evidence, reference = result.evidence, result.evidence.reference
    if result.head is None or evidence.values(headline := next(iter(result.head.criteria))).empty:
        return _of_words(result)
    score = (
        "label_nll"
        if len(evidence.values("label_nll")) == len(evidence.values(headline))
        else headline
    )
    ranked, name = list(evidence.values(score).index), NAMES.get(score, score)
    tied, distrusted = _ties(result, score, ranked), _distrusted(result)
    gains = {model: _gain(result, score, model, reference) for model in ranked if reference}
    useful = [model for model in gains if gains[model].low > 0]
    by_ranking = None
    if reference and not useful and gains[ranked[0]].size > 0:
        # With few cases a loss is noisier than a ranking. One model gets that second chance.
        by_ranking = _gain(result, headline, ranked[0], reference)
        useful = ranked[:1] * bool(by_ranking.low > 0)
    topical = [model for model in useful if isinstance(result.models[model], TopicModel)]
    others = [model for model in ranked if not isinstance(result.models[model], TopicModel)]
    known = "the base rate" if reference == "Base rate" else "the covariates alone"
    chosen = _to_use(result, score, topical) if topical else next(iter(useful), None)

    if not gains:
        reasons = ["No model is recommended, since none of these knows the training base rate."]
    elif gains[ranked[0]].reason and not useful:
        reasons = [
            f"No model is recommended: whether any beats {known} cannot be told.",
            f"There is no interval, because of this: {gains[ranked[0]].reason}.",
        ]
    elif chosen is None:
        reasons = [
            f"No model is shown to beat {known}, so none is recommended.",
            f"The best gain in {name} is that of {ranked[0]}, {_amount(gains[ranked[0]])}.",
        ]
    else:
        why = (
            "Among the topic models that explain the words well, none predicts clearly better."
            if topical
            else f"No topic model here is shown to beat {known}."
        )
        gain = f"Its {name} is better than that of {known} by {_amount(gains[chosen])}."
        if by_ranking is not None:
            other = NAMES.get(headline, headline)
            why = (
                f"That may be chance, but it is clearly ahead in {other}, by {_amount(by_ranking)}."
            )
        reasons = [f"Use {chosen}.", gain, why]
    if len(ranked) > 1 and (useful or not gains):
        reasons.append(_best_sentence(result, score, tied))
    if chosen is not None and topical and others:
        reasons.append(_against_baselines(result, score, chosen, others))
    if distrusted:
        reasons.append(
            f"Do not trust the probabilities of {listing(distrusted)}, which are too sure: "
            f"recalibrating them, or using {known}, gives a lower label loss."
        )
    return Verdict(chosen, score, tuple(tied), tuple(distrusted), tuple(reasons))
