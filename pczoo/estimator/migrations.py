"""Bring the content of an earlier file up to today's format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from pczoo.answers.fit import logits_of
from pczoo.data.tokens import fold

VERSION = 3
HEADS = {"multiclass": "Categorical", "regression": "Normal"}


def _text_rules(settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 counted text as scikit-learn's `CountVectorizer` does by default."""
    if settings.get("kind") != "texts":
        return settings
    listed = ENGLISH_STOP_WORDS if settings["stop_words"] == "english" else settings["stop_words"]
    return settings | {
        "stop_words": sorted(
            word for word in listed or () if word == fold(word)
        ),  # others never matched
        "ngram_range": [1, 1],
        "lowercase": True,
        "token_pattern": r"(?u)\b\w\w+\b",
        "tokenizer": None,
    }


def _from_format_1(header: dict[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 has a linear head and multinomial words, with the calibration folded into η."""
    mean, scale = arrays.get("label_mean", np.zeros(0)), arrays.get("label_scale", np.ones(0))
    coef, calibrated = (
        (arrays[name] - mean[:, None]) / scale[:, None] for name in ("coef", "calibrated_coef")
    )
    # A margin's calibrated weights are factor × η + shift.
    spread, calibrated_spread = (np.ptp(each, axis=1).sum() for each in (coef, calibrated))
    factor = calibrated_spread / spread if spread else 1.0
    noise = {"noise": arrays["noise_scale"] / scale} if len(arrays["noise_scale"]) else {}
    paper = {"link": "linear", "word_term": "map", "word_model": "multinomial", "thinning": 0.0}
    given = {"init": arrays["init"]} if "init" in arrays else {}
    n_topics = len(arrays["components"])
    return header | {
        "version": 2,
        "settings": header["params"] | paper | given,
        "program": {"margin": header["margin"], "own_scores": False, "has_train_mode": True},
        "probe": None,
        "head": {
            "class": HEADS.get(header["label_kind"], "Bernoulli"),
            "fields": {"n_outputs": len(mean), "link": "linear"},
            "coding": {
                "names": tuple(header["label_names"] or ()),
                "classes": arrays.get("classes", np.empty(0)),
            }
            | ({"mean": mean, "scale": scale} if noise else {}),
        },
        "hyper": {name: float(header[name]) for name in ("alpha", "label_weight", "topic_prior")}
        | {"word_term": "map"},
        "solver": {"name": header["solver"], "fields": {}},
        "word_model": {"class": "Multinomial", "fields": {}},
        "components": arrays["components"],
        "params": {"topic_logits": logits_of(arrays["components"]), "coef": coef},
        "calibration": {
            "factor": factor,
            "shift": (calibrated - factor * coef).mean(axis=1),
            "covariate_coef": np.zeros((len(mean), 0)),
            "head_params": noise,
        },
        "short": [],
        "reader_settings": _text_rules(header["reader_settings"]),
        "covariates": [],
        "record": {name: header[name] for name in ("start", "n_epochs", "converged", "fit_time")}
        | {
            "history": [
                tuple(np.nan if cell is None else cell for cell in row) for row in header["history"]
            ],
            "word_counts": arrays["word_counts"],
            "averages": {"prevalence": arrays["topic_prevalence"]},
            "planted": np.zeros(n_topics, bool),
            "saw_labels": bool(len(mean)) and (header["class"] != "LDA" or bool(given)),
            "names": ("",) * n_topics,
        },
    }


def _from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """Format 2 has a calibration for each range of short lengths, which makes a table of steps."""
    lengths, rows, shortest = [], [], 0.0
    for row in content["short"]:
        longest = row.pop("longest")
        for length in sorted({shortest, longest}):
            lengths.append(length)
            rows.append(row)
        shortest = longest + 1e-9 * (1 + longest)
    table = {"lengths": [*lengths, shortest], "rows": [*rows, content["calibration"]]}
    if len(marks := content["head"]["coding"].get("marks", ())):  # its horizon was their middle
        middle = np.interp((len(marks) - 1) / 2, range(len(marks)), marks)
        content["head"]["coding"]["horizon"] = float(middle)
    if content["reader_settings"].get("kind") == "texts":
        content["reader_settings"] |= {"drop_markup": False, "normalise_first": True}
    absent: dict[str, Any] = {"recalibration": None, "batches": {}, "unknown_share": None}
    return content | absent | {"version": 3, "calibrations": table}


def migrate(header: dict[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The content of a file of any released format."""
    content = _from_format_1(header, arrays) if header["version"] == 1 else header
    return _from_format_2(content) if content["version"] == 2 else content
