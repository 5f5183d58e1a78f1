"""Which documents of a corpus to test on."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pczoo.corpus import Corpus, examples
from pczoo.validation import check_choice

TRAINED = {"train", "training", "valid", "validation", "val", "dev"}
MAX_NUMBERED_CLASSES = 20
TESTED = {"test", "testing"}


def _column(corpus: Corpus, name: str) -> pd.Series:
    if name not in corpus.metadata:
        raise ValueError(
            f"The corpus has no column {name!r} to split by. Read it with keep={name!r}."
        )
    values = corpus.metadata[name].fillna("").astype(str).str.strip().str.casefold()
    unplaced = (values == "").to_numpy()
    if corpus.labels is not None:
        unplaced = unplaced & corpus.labels.notna().any(axis=1).to_numpy()
    if unplaced.any():
        raise ValueError(f"{name!r} is blank for the documents {examples(corpus.ids[unplaced])}.")
    return values


def marked_as_test(corpus: Corpus, column: str) -> NDArray[np.bool_]:
    """Where `column` says "test". Unlabelled documents may leave it blank, and are trained on."""
    values = _column(corpus, column)
    for value in sorted(set(values) - {""}):
        check_choice(f"Each value of {column!r}", value, sorted(TRAINED | TESTED))
    return np.asarray(values.isin(TESTED))


def _random_part(
    corpus: Corpus, test_size: float, group: str | None, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Whole groups, or else whole ids, spread evenly along the first label."""
    keys = pd.Series(corpus.ids).replace("", None) if group is None else _column(corpus, group)
    units = np.where(keys.isna(), len(keys) + np.arange(len(keys)), pd.factorize(keys)[0])
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    strata = np.zeros(len(corpus), int)
    if corpus.labels is not None:
        strata = pd.factorize(corpus.labels.iloc[:, 0], sort=True)[0]
    order = np.lexsort([rng.permutation(len(first)), strata[first]])
    n_tested = int(np.clip(round(test_size * len(first)), 1, max(len(first) - 1, 1)))
    chosen = order[((np.arange(n_tested) + 0.5) * len(first) / n_tested).astype(int)]

    # A class that training never saw cannot be scored, so its documents go back to training.
    unseen = ~np.isin(strata, strata[~np.isin(units, chosen)]) & (strata >= 0)
    if corpus.labels is not None and not _looks_real(corpus.labels.iloc[:, 0]):
        chosen = np.setdiff1d(chosen, units[unseen])
    return np.isin(units, chosen)


def _looks_real(label: pd.Series) -> bool:
    values = label.dropna().infer_objects()
    if not pd.api.types.is_numeric_dtype(values):
        return False
    return bool(values.nunique() > min(MAX_NUMBERED_CLASSES, len(values) / 2))


def held_for_testing(
    corpus: Corpus, test_size: float, column: str | None, group: str | None, random_state: Any
) -> NDArray[np.bool_]:
    """By a column, or by a random part of the groups or documents. See `Corpus.split`."""
    if column is not None and group is not None:
        raise ValueError("Split by a column or by groups, not both.")
    if not 0 < test_size < 1:
        raise ValueError(f"The test size must lie between 0 and 1, but is {test_size!r}.")
    if column is not None:
        tested = marked_as_test(corpus, column)
    else:
        tested = _random_part(corpus, test_size, group, np.random.default_rng(random_state))
    if tested.all() or not tested.any():
        raise ValueError("The split leaves no training documents, or no test documents.")
    return tested
