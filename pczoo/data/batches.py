"""Batches of documents, such as patients or outlets, each of which has a wording of its own."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pczoo.arguments import examples
from pczoo.arrays import Indices, Matrix, Vector
from pczoo.data.covariates import BLANK, spelled
from pczoo.limits import FEWEST_ANONYMOUS

DECIDES = 0.9
"""Batches or groups decide a label if they explain this much of its variance."""
FOLLOWS = 1 / 3
"""A topic follows the groups if they explain this much of its variance."""


def between_groups(values: Matrix, groups: Indices) -> Vector:
    """The part of each column's variance that the groups explain, beyond chance, without blanks."""
    table = pd.DataFrame(values)
    by_group = table.groupby(groups)
    freedom = table.count() - (by_group.count() > 0).sum()
    within = (table - by_group.transform("mean")).pow(2).sum() / freedom.where(freedom > 0)
    return np.asarray((1 - within / table.var()).fillna(0).clip(0, 1))


def _decide(signal: Matrix, groups: Indices) -> bool:
    return bool((between_groups(signal, groups) > DECIDES).any())


@dataclass(frozen=True)
class Batches:
    """The names of a model's batches, and of the column that they came from, if any."""

    names: tuple[str, ...] = ()
    column: str | None = None

    def extended(self, batch: pd.Series) -> Self:
        """These batches, and any others that `batch` names."""
        by_name = batch.groupby(spelled(batch).to_numpy())
        sizes = by_name.size().drop([BLANK, *self._keys], errors="ignore")
        if len(small := sizes.index[sizes < FEWEST_ANONYMOUS]):
            raise ValueError(
                f"The batches {examples(small)} have fewer than {FEWEST_ANONYMOUS} documents. "
                "Their wording would give those few documents away, and is saved with the model. "
                "Merge them, or leave their batch blank."
            )
        new = (str(name).strip() for name in by_name.first()[sizes.index])
        column = batch.name if isinstance(batch.name, str) else None
        return type(self)((*self.names, *new), self.column or column)

    @property
    def _keys(self) -> pd.Index:
        return pd.Index(spelled(pd.Series(self.names, dtype=object)))

    def unknown(self, batch: pd.Series) -> pd.Series:
        """`batch`, with a blank for each that is known."""
        return batch.where(~spelled(batch).isin([BLANK, *self._keys]))

    def encode(self, batch: pd.Series) -> Indices:
        """Each document's batch, numbered from 1. A blank or an unknown one is 0."""
        if len(unknown := self.unknown(batch).dropna().unique()):
            warnings.warn(
                f"The model does not know the batches {examples(unknown)}, so their documents get "
                "the usual wording. To learn theirs, use model.with_batches(X, batch).",
                stacklevel=2,
            )
        return np.asarray(1 + self._keys.get_indexer(pd.Index(spelled(batch))))


def as_batch(batch: Any, n_docs: int) -> pd.Series:
    """A batch for each document, in order."""
    column = batch.squeeze(axis=1) if isinstance(batch, pd.DataFrame) else batch
    if np.shape(column) != (n_docs,):
        raise ValueError(
            f"batch must have one value for each of the {n_docs} documents, but has shape "
            f"{np.shape(batch)}."
        )
    return pd.Series(column).reset_index(drop=True)


def check_not_the_label(signal: Matrix, batch: Indices) -> None:
    """Refuse batches whose wording would absorb the label's."""
    if _decide(signal[batch > 0], batch[batch > 0]):
        raise ValueError(
            "The batch decides the label, so the batches' wording would absorb what the label "
            "does to the words. Pass them as groups= instead of batch=."
        )


def group_flags(doc_topic: Matrix, groups: Indices, signal: Matrix) -> list[str]:
    """For each topic, whether it mostly follows the groups or comes from one, and what to do."""
    groups = pd.factorize(groups)[0]
    sizes = np.bincount(groups)
    if len(sizes) < 2 or len(groups) < FEWEST_ANONYMOUS * len(sizes):
        return [""] * doc_topic.shape[1]
    followed = between_groups(np.sqrt(doc_topic), groups)
    parts = pd.DataFrame(doc_topic).groupby(groups).sum().to_numpy() / doc_topic.sum(axis=0)
    rest_of_documents = 1 - sizes[parts.argmax(axis=0)] / len(groups)
    remedy = (
        "the groups decide the label, so a link to the label may be an accident of a few groups"
        if _decide(signal, groups)
        else "if that is only their wording, fit with batch="
    )

    def flag(variance: float, largest: float, rest: float) -> str:
        if 1 - largest < rest / 2:
            return f"{largest:.0%} comes from one group: {remedy}"
        if variance > FOLLOWS:
            return f"the groups explain {variance:.0%} of its variance: {remedy}"
        return ""

    return list(map(flag, followed, parts.max(axis=0), rest_of_documents))
