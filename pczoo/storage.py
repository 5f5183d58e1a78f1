"""Save and load a fitted model: one NumPy archive, with no pickle. docs/formats.md describes it."""

import json
import zipfile
from collections.abc import Callable
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import pczoo
from pczoo.embedding import SOLVERS
from pczoo.estimator import TopicModel
from pczoo.files import replacing
from pczoo.fitted import FittedTopics
from pczoo.fitting.selection import HISTORY_COLUMNS
from pczoo.labels import Target
from pczoo.models import Hyper, medlda, power_slda
from pczoo.outside import topics_of
from pczoo.zoo import ZOO

FORMAT = "pczoo-model"
VERSION = 1
CLASSES = {kind.__name__: kind for kind in ZOO.values()}
ARRAYS = ("components", "coef", "calibrated_coef", "noise_scale", "topic_prevalence", "word_counts")
FACTS = ("label_weight", "start", "n_epochs", "converged", "fit_time")
MAPPINGS = ("descriptions", "reader_settings")


class SavedVariant(FittedTopics):
    """A user's variant, loaded without its class. It does all but fit."""

    model: ClassVar[Callable[..., None]] = staticmethod(power_slda.model)
    variant_: str

    def __init__(self, task: str = "classification") -> None:
        self.task = task

    def fit(self, X: Any, y: Any = None) -> None:
        """Refuse: the objective was code, and the file holds none."""
        raise ValueError(f"To fit again, use the class {self.variant_}, which files do not hold.")


class SavedMarginVariant(SavedVariant):
    """The same, for a variant whose η is a margin."""

    model = staticmethod(medlda.model)
    margin = True


def _plain(value: Any) -> Any:
    """NumPy scalars as JSON's own. What else JSON cannot hold, such as a RandomState, is null."""
    return value.item() if isinstance(value, np.generic) else None


def save(model: FittedTopics, path: str | PathLike[str]) -> None:
    """Write `model` to `path`. An earlier file there stays whole until the new one is."""
    model._check_fitted()
    arrays = {name: getattr(model, f"{name}_") for name in ARRAYS}
    params = model.get_params(deep=False)
    if not isinstance(params.get("init", ""), str):
        arrays["init"] = topics_of(params.pop("init"))
    target, hyper = model.target_, model.hyper_
    if target is not None:
        if target.classes.dtype == object and not all(isinstance(c, str) for c in target.classes):
            raise ValueError("Only classes that are text, numbers or booleans can be saved.")
        classes = np.array(
            target.classes.tolist(),
            None if target.classes.dtype == object else target.classes.dtype,
        )
        arrays |= {"classes": classes, "label_mean": target.mean, "label_scale": target.scale}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": pczoo.__version__,
        "class": getattr(model, "variant_", type(model).__name__),
        "variant": type(model) not in CLASSES.values(),
        "margin": model.margin,
        "params": params,
        "alpha": hyper.alpha,
        "topic_prior": hyper.topic_prior,
        "solver": next(name for name, solver in SOLVERS.items() if solver == hyper.solver),
        "label_kind": target and target.kind,
        "label_names": target and target.names,
        "vocabulary": None if model.vocabulary_ is None else list(model.vocabulary_),
        "fitted_to_dataframe": hasattr(model, "feature_names_in_"),
        "history": model.history_.astype(object)
        .where(model.history_.notna(), None)
        .values.tolist(),
        **{name: getattr(model, f"{name}_") for name in FACTS + MAPPINGS},
    }
    text = json.dumps(header, default=_plain).encode()
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **arrays)


def load(path: str | PathLike[str]) -> FittedTopics:
    """Read a model written by its `save` method. No code in the file is run."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if any(entry.compress_type for entry in zipfile.ZipFile(file).infolist()):
                    raise ValueError("it is compressed")  # and could unpack to any size
                header = json.loads(archive["header"].tobytes())
                if header["format"] != FORMAT:
                    raise ValueError("it has another format's header")
                if header["version"] <= VERSION:
                    return _build(header, dict(archive))
        except (
            *(zipfile.BadZipFile, EOFError, OSError, MemoryError, RuntimeError),
            *(ValueError, LookupError, TypeError, AttributeError, SyntaxError),
        ) as error:
            raise ValueError(f"{path} is damaged, or is not a pczoo model: {error}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this pczoo reads up to {VERSION}. "
        "Upgrade pczoo."
    )


def _build(header: dict[str, Any], arrays: dict[str, Any]) -> FittedTopics:
    model: SavedVariant | TopicModel
    if header["variant"]:
        model = (SavedMarginVariant if header["margin"] else SavedVariant)(header["params"]["task"])
        model.variant_ = header["class"]
    else:
        model = CLASSES[header["class"]](**header["params"])
        model.init = arrays.get("init", model.init)
    for name in ARRAYS:
        setattr(model, f"{name}_", arrays[name])
    for name in FACTS + MAPPINGS:
        setattr(model, f"{name}_", header[name])

    n_topics, model.n_features_in_ = model.components_.shape
    priors = {name: float(header[name]) for name in ("alpha", "label_weight", "topic_prior")}
    model.hyper_ = Hyper(n_topics, model.n_features_in_, solver=SOLVERS[header["solver"]], **priors)
    history = pd.DataFrame(header["history"], columns=HISTORY_COLUMNS)
    model.history_ = history.astype(dict.fromkeys(HISTORY_COLUMNS[-2:], float))
    words = header["vocabulary"]
    model.vocabulary_ = None if words is None else np.array(words, dtype=object)
    if header["fitted_to_dataframe"]:
        model.feature_names_in_ = model.vocabulary_
    model.target_ = None
    if header["label_kind"]:
        coding = (arrays[name] for name in ("classes", "label_mean", "label_scale"))
        model.target_ = Target(header["label_kind"], tuple(header["label_names"]), *coding)

    consistent = (
        model.coef_.shape == model.calibrated_coef_.shape == (model.head.n_outputs, n_topics)
        and (words is None or len(words) == model.n_features_in_)
        and all(np.isfinite(arrays[name]).all() for name in ARRAYS)
        and model.components_.min() >= 0
        and np.allclose(model.components_.sum(axis=1), 1)
    )
    if not consistent:
        raise ValueError("its arrays do not make a model")
    return model
