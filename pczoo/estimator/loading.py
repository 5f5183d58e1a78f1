"""Open a saved model."""

from dataclasses import replace
from os import PathLike
from typing import Any

import jax
import numpy as np
import pandas as pd

from pczoo.answers.fit import Fit
from pczoo.answers.program import Program
from pczoo.answers.record import Averages, Record
from pczoo.arrays import Matrix
from pczoo.calibration import Calibration, CalibrationTable
from pczoo.data.batches import Batches
from pczoo.data.covariates import Covariate
from pczoo.data.inputs import Columns
from pczoo.estimator import saving
from pczoo.estimator.model import TopicModel, WeightedTopicModel
from pczoo.estimator.probing import Probe
from pczoo.estimator.schema import Schema
from pczoo.estimator.zoo import ZOO
from pczoo.inference.shapes import Params
from pczoo.models import Embedder, Head, Hyper, WordModel, pcslda
from pczoo.models.heads.coding import Coding
from pczoo.models.parts import SOLVERS, embedder_of

CLASSES = {kind.__name__: kind for kind in ZOO.values()}


class _NeedsCodeError(Exception):
    """The file is sound, but the caller must supply code for it."""


def _descendants(base: type) -> list[type]:
    children: list[type] = base.__subclasses__()
    return [found for child in children for found in (child, *_descendants(child))]


def _class_named(name: str, base: type, given: object, trusted: bool, option: str) -> type[Any]:
    """One of pczoo's own classes, or the user's: as given or, once they name theirs, as defined."""
    if isinstance(given, base) and type(given).__name__ == name:
        return type(given)
    known = [kind for kind in _descendants(base) if kind.__name__ == name]
    own = [kind for kind in known if kind.__module__.startswith("pczoo.")]
    if not (own or (trusted and known)):
        raise _NeedsCodeError(
            f"has the {option} {name}. Pass one: load(path, cls=…, {option}={name}(…))"
        )
    return own[0] if own else known[-1]


def _estimator(content: dict[str, Any], cls: type[TopicModel] | None) -> TopicModel:
    name, probe = content["class"], content["probe"]
    kind = cls or (None if content["variant"] else CLASSES[name])
    if kind is None or kind.objective is None:
        if probe is not None and not probe["is_standard"]:
            raise _NeedsCodeError(
                f"is a variant that predicts in its own way. Pass its class: load(path, cls={name})"
            )
        kind = WeightedTopicModel if "label_weight" in content["settings"] else TopicModel
    model = kind()
    model.set_params(
        **{k: v for k, v in content["settings"].items() if k in model.get_params(deep=False)}
    )
    if kind.objective is None:
        model.__dict__.update(variant_name=name, margin=content["program"]["margin"])
    return model


def _program(model: TopicModel, content: dict[str, Any], *parts: Any) -> Program:
    """The program of the model's class. A variant that came without its class runs PC-sLDA's."""
    saved, probe = content["program"], content["probe"]
    if type(model).objective is not None:
        return replace(Program.of(type(model), *parts), margin=saved["margin"])
    program = Program.of(pcslda, *parts)
    same = saved["has_train_mode"] and (probe is None or probe["has_standard_train_mode"])
    return replace(
        program, margin=saved["margin"], traits=program.traits._replace(has_train_mode=same)
    )


def _build(
    content: dict[str, Any], cls: type[TopicModel] | None, parts: dict[str, Any]
) -> TopicModel:
    model = _estimator(content, cls)
    model.set_params(**{name: part for name, part in parts.items() if part is not None})
    stored, trusted = content["head"], cls is not None
    head_class = _class_named(stored["class"], Head, model.head, trusted, "head")
    if isinstance(classes := stored["coding"]["classes"], dict):
        stored["coding"]["classes"] = np.array(
            [pd.Interval(*each) for each in classes[saving.INTERVALS]]
        )
    head = head_class(**stored["fields"], coding=Coding(**stored["coding"]))
    head = head.as_it_is_now() if head.n_outputs else head
    if not head_class.__module__.startswith("pczoo."):
        model.head = head_class(**stored["fields"])
    stored = content["word_model"]
    word_class = _class_named(stored["class"], WordModel, model.word_model, trusted, "word_model")
    word_model = object.__new__(word_class)
    vars(word_model).update(stored["fields"])
    if stored := content["solver"]:
        solver = type(SOLVERS[stored["name"]])(**stored["fields"])
    elif callable(model.solver):
        solver = embedder_of(model.solver)
    else:
        raise _NeedsCodeError("has an embedder of its own. Pass it: load(path, solver=…)")

    topic_word = content["components"]
    n_topics, n_words = topic_word.shape
    hyper = Hyper(n_topics, n_words, solver=solver, word_model=word_model, **content["hyper"])
    rows = [Calibration(**row) for row in content["calibrations"]["rows"]]
    table, params = CalibrationTable(content["calibrations"]["lengths"], rows), content["params"]
    recalibration = content["recalibration"] and Calibration(**content["recalibration"])
    words = content["vocabulary"]
    names = None if words is None else np.array(words, dtype=object)
    about = (
        content[name]
        for name in ("descriptions", "reader_settings", "fitted_to_dataframe", "unknown_share")
    )
    covariates = tuple(Covariate(**each) for each in content["covariates"])
    columns = Columns(hyper.n_words, names, *about)
    schema = Schema(columns, head, covariates, type(model).__name__, Batches(**content["batches"]))
    n_batches = len(schema.batches.names)
    if getattr(hyper.batch_factors, "shape", ()) != ((1 + n_batches, n_words) if n_batches else ()):
        raise ValueError("its batches do not match their factors")
    _check_whole(topic_word, params, table, schema)
    fault = f"was saved by a class {content['class']} that predicted otherwise than this one"
    try:
        program = _program(model, content, head, hyper, params, rows[-1].covariate_coef.shape[1])
        fit = Fit(program, head, hyper, params, table, recalibration, topic_word)
        is_same = not content["probe"] or Probe(**content["probe"]).is_met_by(fit)
    except (ValueError, TypeError, LookupError) as error:
        if cls is None:
            raise
        raise _NeedsCodeError(f"{fault}. Pass that as cls ({error})") from error
    if not is_same:
        raise _NeedsCodeError(f"{fault}. Pass that as cls")

    averages = content["record"].pop("averages")
    known = Averages(**averages) if "effects" in averages else Averages.simulated(fit, **averages)
    model._keep(fit, Record(averages=known, **content["record"]), schema, seen=None)
    return model


def _check_whole(
    topic_word: Matrix, params: Params, table: CalibrationTable, schema: Schema
) -> None:
    names, n_outputs = schema.columns.names, schema.head.n_outputs
    whole = (
        all(np.shape(each.shift) == (n_outputs,) for each in table.rows)
        and ("coef" not in params or params["coef"].shape == (n_outputs, len(topic_word)))
        and len(table.lengths) == len(table.rows)
        and (names is None or len(names) == topic_word.shape[1])
        and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((params, table.rows)))
        and topic_word.min() >= 0
        and np.allclose(topic_word.sum(axis=1), 1)
    )
    if not whole:
        raise ValueError("its arrays do not make a model")


def load(
    path: str | PathLike[str],
    cls: type[TopicModel] | None = None,
    *,
    head: Head | None = None,
    word_model: WordModel | None = None,
    solver: Embedder | None = None,
) -> TopicModel:
    """Read a model written by its `save` method, in any release. No code in the file is run.

    Parameters
    ----------
    path : path
    cls : subclass of TopicModel, optional
        The class of a variant. One that predicts as PC-sLDA does loads without it, and can then do
        all but `fit`. The class is checked against answers that the file holds.
    head, word_model, solver : optional
        Parts of your own, if the model had any. Their learned values come from the file.

    Returns
    -------
    TopicModel
    """
    if cls is not None and not (isinstance(cls, type) and issubclass(cls, TopicModel)):
        raise ValueError(f"cls must be a subclass of pczoo.TopicModel, but is {cls!r}.")
    content = saving.read(path)
    try:
        return _build(content, cls, {"head": head, "word_model": word_model, "solver": solver})
    except _NeedsCodeError as error:
        raise ValueError(f"A model file holds no code, and {path} {error}.") from None
    except saving.DAMAGE as error:
        raise saving.damaged(path, error) from error
