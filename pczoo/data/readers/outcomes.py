"""A table of outcomes, joined by id to counts that came from another."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from pczoo.arguments import examples
from pczoo.arrays import Indices, Objects
from pczoo.data.corpus import Corpus
from pczoo.data.readers.labels import Beside
from pczoo.data.readers.table import Table


def required_ids(table: Table, name: str) -> Objects:
    """A column of ids, of which none is blank."""
    ids = table.codes(name)
    table.refuse(table.position(name), ids == "", "is blank. Every row needs an id.")
    return ids


def _first_rows(table: Table, ids: pd.Index, found: dict[str, Any]) -> Indices:
    """The first row of each id. Any others must agree with it."""
    frames = [frame for frame in found.values() if frame is not None]
    rows = np.flatnonzero(~ids.duplicated())
    if len(rows) == len(ids):
        return rows
    distinct = ids[
        ~pd.concat([pd.Series(ids), *frames], axis=1, ignore_index=True).duplicated().to_numpy()
    ]
    if len(clashing := distinct[distinct.duplicated()].unique()):
        raise ValueError(
            f"{table.name} repeats {len(clashing):,} ids with different outcomes: "
            f"{examples(clashing)}. Keep one row for each."
        )
    repeated = ids[ids.duplicated()].unique()
    table.notes.append(
        f"{len(repeated):,} ids are repeated in the outcomes, with equal values, and count "
        f"once: {examples(repeated)}."
    )
    return rows


def join_outcomes(
    corpus: Corpus, table: Table, id: str, beside: Beside, *, keep_empty: bool
) -> Corpus:
    """A document for every id that has counts, those with outcomes first.

    An id with only an outcome is an empty document if `keep_empty`, as a patient with no event is.
    A sample that was never sequenced is none.
    """
    ids, found = pd.Index(required_ids(table, id), dtype=object), beside.read(table)
    rows = _first_rows(table, ids, found)
    seen, known = pd.Index(corpus.ids, dtype=object), ids[rows]
    if seen.has_duplicates:
        raise ValueError(f"The ids {examples(seen[seen.duplicated()])} have several documents.")
    unlabelled, silent = seen.difference(known, sort=False), known.difference(seen, sort=False)
    if len(silent) == len(known):
        raise ValueError(
            f"No id of the counts ({examples(seen, 3)}) is among those of the outcomes "
            f"({examples(known, 3)}). Ids are text, so leading zeros and case matter."
        )
    for ids, fate in (
        (unlabelled, "no outcome, and stay unlabelled"),
        (silent, f"no counts, and {'stay empty' if keep_empty else 'are left out'}"),
    ):
        if len(ids):
            table.notes.append(f"{len(ids):,} unmatched ids have {fate}: {examples(ids)}.")

    if not keep_empty:
        rows, known = rows[known.isin(seen)], known[known.isin(seen)]
    everyone = known.append(unlabelled)
    for name, frame in found.items():
        if frame is not None and frame.shape[1]:
            found[name] = frame.iloc[rows].reset_index(drop=True).reindex(range(len(everyone)))
    # An id that is not found gets position −1, which is the empty row.
    with_empty = vstack(
        [corpus.counts, csr_array((1, len(corpus.vocabulary)), dtype=corpus.counts.dtype)],
        format="csr",
    )
    return replace(
        corpus,
        counts=csr_array(with_empty[seen.get_indexer(everyone)]),
        ids=everyone.to_numpy(),
        labels=found["labels"],
        metadata=found["metadata"].fillna(""),
        covariates=found["covariates"],
        notes=(*corpus.notes, *table.notes),
    )
