"""A model's file: one NumPy archive, with no pickle. docs/formats.md describes it."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from os import PathLike
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import pczoo
from pczoo.answers.fit import Fit
from pczoo.answers.record import Record
from pczoo.data.files import replacing
from pczoo.data.outside import topics_of
from pczoo.estimator.migrations import VERSION, migrate
from pczoo.estimator.probing import probe_variant
from pczoo.estimator.schema import Schema
from pczoo.models import Head
from pczoo.models.parts import SOLVERS

FORMAT = "pczoo-model"
ARRAY, TUPLE, PAIRS = "__array__", "__tuple__", "__pairs__"
INTERVALS = "intervals"
BOUND = {"params", "offset", "coding", "calibration", "code"}
DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, MemoryError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError, SyntaxError),
)


class Saved(NamedTuple):
    """What a file holds: an estimator's class and settings, and what it learned."""

    name: str
    is_variant: bool
    settings: dict[str, Any]
    fit: Fit
    record: Record
    schema: Schema


def _split(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` as JSON, with each array moved to `arrays` and named in its place."""
    if isinstance(value, np.ndarray | jax.Array):
        arrays[f"array_{len(arrays)}"] = np.asarray(value)
        return {ARRAY: f"array_{len(arrays) - 1}"}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("__") for key in value):
            return {key: _split(item, arrays) for key, item in value.items()}
        return {PAIRS: [_split(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, tuple):
        return {TUPLE: [_split(item, arrays) for item in value]}
    if isinstance(value, list):
        return [_split(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _join(entry: dict[str, Any], arrays: Mapping[str, Any]) -> Any:
    if ARRAY in entry:
        return arrays[entry[ARRAY]]
    if TUPLE in entry:
        return tuple(entry[TUPLE])
    return dict(entry[PAIRS]) if PAIRS in entry else entry


def _is_data(value: object) -> bool:
    """Whether a setting can be stored. Code cannot, nor a RandomState."""
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(value) if not isinstance(leaf, str)]
    plain = not isinstance(value, tuple) or type(value) is tuple
    builtin = value is None or isinstance(
        value, str | int | float | list | tuple | dict | np.ndarray | np.generic
    )
    return plain and builtin and all(leaf.dtype != object for leaf in leaves)


def _head(head: Head) -> dict[str, Any]:
    classes: Any = head.coding.classes
    if len(classes) and isinstance(classes[0], pd.Interval):  # as pandas.cut makes them
        classes = {INTERVALS: [[each.left, each.right, each.closed] for each in classes]}
    elif classes.dtype == object:
        if not all(isinstance(name, str) for name in classes):
            raise ValueError(
                "Only classes that are text, numbers, booleans or intervals can be saved."
            )
        classes = np.array(classes.tolist())
    own = {each.name: getattr(head, each.name) for each in fields(head) if each.name not in BOUND}
    if unstorable := [name for name, value in own.items() if not _is_data(value)]:
        raise ValueError(f"The head's setting {unstorable[0]!r} is code, which a file cannot hold.")
    coding = asdict(replace(head.coding, classes=classes))
    return {"class": type(head).__name__, "fields": own, "coding": coding}


def _content(saved: Saved) -> dict[str, Any]:
    fit, hyper, columns = saved.fit, saved.fit.hyper, saved.schema.columns
    settings = dict(saved.settings)
    if not isinstance(settings["init"], str):
        settings["init"] = topics_of(settings["init"])
    reader = dict(columns.reader_settings)
    if callable(tokenizer := reader.get("tokenizer")):
        reader["tokenizer"] = getattr(tokenizer, "__qualname__", type(tokenizer).__name__)
    solver = next(
        (name for name, known in SOLVERS.items() if type(known) is type(hyper.solver)), None
    )
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": pczoo.__version__,
        "class": saved.name,
        "variant": saved.is_variant,
        "settings": {name: value for name, value in settings.items() if _is_data(value)},
        "program": {
            "margin": fit.program.margin,
            "has_train_mode": fit.program.traits.has_train_mode,
        },
        "probe": probe_variant(fit)._asdict() if saved.is_variant else None,
        "head": _head(fit.head),
        "hyper": {
            name: getattr(hyper, name)
            for name in ("alpha", "label_weight", "topic_prior", "word_term", "batch_factors")
        },
        "solver": solver and {"name": solver, "fields": _settings_of(hyper.solver)},
        "word_model": {"class": type(hyper.word_model).__name__, "fields": vars(hyper.word_model)},
        "components": fit.topic_word,
        "params": fit.params,
        "calibrations": {
            "lengths": list(fit.calibrations.lengths),
            "rows": [row._asdict() for row in fit.calibrations.rows],
        },
        "recalibration": fit.recalibration and fit.recalibration._asdict(),
        "vocabulary": None if columns.names is None else columns.names.tolist(),
        "descriptions": dict(columns.descriptions),
        "reader_settings": reader,
        "fitted_to_dataframe": columns.from_frame,
        "covariates": [asdict(covariate) for covariate in saved.schema.covariates],
        "batches": asdict(saved.schema.batches),
        "unknown_share": columns.unknown_share,
        "record": asdict(saved.record),
    }


def _settings_of(solver: Any) -> dict[str, Any]:
    return dict(solver._asdict() if hasattr(solver, "_asdict") else asdict(solver))


def save(saved: Saved, path: str | PathLike[str]) -> None:
    """Write the file. An earlier one there stays whole until the new one is."""
    arrays: dict[str, Any] = {}
    header = json.dumps(_split(_content(saved), arrays)).encode()
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(header, np.uint8), **arrays)


def damaged(path: str | PathLike[str], error: Exception) -> ValueError:
    """The error for a file that is no model."""
    return ValueError(f"{path} is damaged, or is not a pczoo model: {error}")


def read(path: str | PathLike[str]) -> dict[str, Any]:
    """A file's content, in today's format."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if any(entry.compress_type for entry in zipfile.ZipFile(file).infolist()):
                    raise ValueError("it is compressed")  # and could unpack to any size
                text = archive["header"].tobytes()
                header = json.loads(text)
                if header["format"] != FORMAT:
                    raise ValueError("it has another format's header")
                if header["version"] <= VERSION:
                    arrays = dict(archive)
                    if header["version"] > 1:
                        header = json.loads(text, object_hook=lambda entry: _join(entry, arrays))
                    return migrate(header, arrays)
        except DAMAGE as error:
            raise damaged(path, error) from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this pczoo reads up to {VERSION}. "
        "Upgrade pczoo."
    )
