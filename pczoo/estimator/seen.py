"""What a model remembers of the documents that taught it. It is never saved."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pczoo.arrays import Indices, Mask, Matrix, Objects
from pczoo.data.batches import between_groups
from pczoo.data.corpus import Corpus
from pczoo.data.groups import joined
from pczoo.data.inputs import CountsLike, GroupsLike, given_groups
from pczoo.data.likeness import Keys, sketches
from pczoo.inference.runtime.tiles import has_label

MOST_STRAYS = 0.01
"""This part of the documents may be training's without mattering."""
CLUSTERED = 0.1
"""A group gives away its documents' labels if the groups explain this much of their variance."""


def _hashes(names: Objects | None, n_docs: int) -> Keys:
    """A hash of each name, as a column, with zero for a blank."""
    text = pd.Series([""] * n_docs if names is None else np.ravel(names), dtype=object).fillna("")
    text = text.astype(str).str.strip().str.casefold().to_numpy(object)
    return np.where(text == "", 0, pd.util.hash_array(text))[:, None]


def _counts_up(ids: Objects) -> bool:
    """Whether ids only number the rows, as those of another file may."""
    numbers = pd.to_numeric(ids, errors="coerce")
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


class Marks(NamedTuple):
    """Keys by which to know each document: its counts, its near copies, its id and its group."""

    exact: Keys
    near: Keys
    id: Keys
    group: Keys
    ids_count_up: bool

    @classmethod
    def of(
        cls, X: CountsLike, counts: csr_array, words: Objects | None, groups: GroupsLike
    ) -> "Marks":
        """The marks of some documents, whose `counts` are over these `words`."""
        keys, ids = (
            sketches(counts, words),
            X.ids if isinstance(X, Corpus) and X.id_column else None,
        )
        # No match can be checked against the counts, so each key is made surer by a second.
        near = keys[:, 1:] + np.roll(keys[:, 1:], 1, axis=1)
        names = _hashes(ids, len(keys)), _hashes(given_groups(X, groups), len(keys))
        return cls(keys[:, :1], near, *names, ids is not None and _counts_up(ids))

    def take(self, rows: Mask) -> "Marks":
        """Those of some of the documents."""
        return Marks(
            self.exact[rows], self.near[rows], self.id[rows], self.group[rows], self.ids_count_up
        )


def _matches(keys: Keys, known: Keys) -> Indices:
    """For each document, a known one that shares a key with it, or −1."""
    distinct, firsts = np.unique(np.append(known, np.uint64(0)), return_index=True)
    places = pd.Index(distinct).get_indexer(keys.ravel()).reshape(keys.shape)
    return np.asarray(np.where(places > 0, firsts[places] // known.shape[1], -1).max(axis=1))


@dataclass(frozen=True, eq=False)
class Seen:
    """The training documents of one fit.

    Attributes
    ----------
    marks, groups
        Of the labelled documents or, if none has a label, of them all.
    groups_tell
        Whether the label is much the same within a group, as a patient's diagnosis is.
    teachers
        The documents whose labels shaped the topics: these, and those of any model given as `init`.
        None stands for those of a loaded model, which are not known.
    """

    marks: Marks
    groups: Indices
    groups_tell: bool
    teachers: tuple["Seen | None", ...] = ()

    @classmethod
    def of(cls, marks: Marks, groups: Indices, signal: Matrix) -> "Seen":
        """What to remember of training documents that have this signal in their labels."""
        known = has_label(signal) | ~has_label(signal).any()
        alone = len(np.unique(groups[known])) == known.sum()
        tell = alone or bool((between_groups(signal, groups) > CLUSTERED).any())
        return cls(marks.take(known), groups[known], tell)

    def _chance(self, keys: Keys) -> float:
        """How often a new document would share a key: as often as these do with another unit."""
        named = np.where(self.marks.group > 0, self.marks.group, self.marks.id)[:, 0]
        units = np.where(named > 0, pd.factorize(named)[0], -1 - np.arange(len(keys)))
        by_key = pd.Series(np.repeat(units, keys.shape[1])).groupby(keys.ravel())
        shared = (by_key.transform("min") != by_key.transform("max")).to_numpy().reshape(keys.shape)
        return float((shared & (keys > 0)).any(axis=1).mean())

    def _beyond_chance(self, keys: Keys, known: Keys, most_chance: float) -> bool:
        n_docs, found = np.count_nonzero(keys[:, 0]), (_matches(keys, known) >= 0).sum()
        if found <= MOST_STRAYS * n_docs:
            return False
        chance = min(min(self._chance(known), most_chance) + MOST_STRAYS, 1)
        error = np.sqrt(chance * (1 - chance) * n_docs * (1 + 2 * n_docs / len(known)))
        return bool(found > chance * n_docs + 3 * error)

    def has_copies(self, marks: Marks) -> bool:
        """Whether more of these documents are copies or near copies than chance explains."""
        exactly = self._beyond_chance(marks.exact, self.marks.exact, 0.5)
        return exactly or self._beyond_chance(marks.near, self.marks.near, 1.0)

    def relatives(self, marks: Marks) -> Mask:
        """Which of these documents have a known id, or a known group that tells its label."""
        ids_tell = not (marks.ids_count_up and self.marks.ids_count_up)
        by_id = ids_tell & (_matches(marks.id, self.marks.id) >= 0)
        return by_id | (self.groups_tell & (_matches(marks.group, self.marks.group) >= 0))

    def recognises(self, marks: Marks) -> bool:
        """Whether these documents are not new: they are copies, or come from the same people."""
        return bool(self.relatives(marks).mean() > MOST_STRAYS) or self.has_copies(marks)

    def regrouped(self, groups: Indices, marks: Marks) -> Indices:
        """These groups, merged where the documents were in one of training's named groups."""
        if marks.group.any() or not self.marks.group.any() or not self.has_copies(marks):
            return groups
        exact, near = _matches(marks.exact, self.marks.exact), _matches(marks.near, self.marks.near)
        rows = np.flatnonzero(np.maximum(exact, near) >= 0)
        owners = self.groups[np.where(exact >= 0, exact, near)[rows]]
        firsts = pd.Series(rows).groupby(owners).transform("first").to_numpy()
        return np.asarray(pd.factorize(joined(groups, np.array([rows, firsts])))[0])
