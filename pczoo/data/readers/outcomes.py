"""A table of outcomes, joined by id to counts that came from another."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from pczoo.arguments import examples
from pczoo.arrays import Objects
from pczoo.data.corpus import Corpus
from pczoo.data.readers.labels import LabelStyle, labels_in
from pczoo.data.readers.table import Names, Table, listed


def required_ids(table: Table, name: str) -> Objects:
    """A column of ids, of which none is blank."""
    ids = table.codes(name)
    table.refuse(table.position(name), ids == "", "is blank. Every row needs an id.")
    return ids


def _one_row_an_id(
    table: Table, id: str, labels: Names, keep: Names, style: LabelStyle
) -> pd.DataFrame:
    """The outcomes by id, with column groups "labels" and "keep"."""
    found = labels_in(table, labels, style)
    parts = {"labels": pd.DataFrame() if found is None else found, "keep": table.frame(keep)}
    ids = pd.Index(required_ids(table, id), dtype=object)
    outcomes = pd.concat(parts, axis=1).reindex(range(len(ids))).set_axis(ids)
    distinct = outcomes[~pd.DataFrame(np.column_stack([ids, outcomes])).duplicated().to_numpy()]
    if len(clashing := distinct.index[distinct.index.duplicated()].unique()):
        raise ValueError(
            f"{table.name} repeats {len(clashing):,} ids with different outcomes: "
            f"{examples(clashing)}. Keep one row for each."
        )
    if len(repeated := ids[ids.duplicated()].unique()):
        table.notes.append(
            f"{len(repeated):,} ids are repeated in the outcomes, with equal values, and count "
            f"once: {examples(repeated)}."
        )
    return distinct


def join_outcomes(
    corpus: Corpus, table: Table, id: str, labels: Names, keep: Names, style: LabelStyle
) -> Corpus:
    """A document for every id on either side, those with outcomes first."""
    outcomes = _one_row_an_id(table, id, labels, keep, style)
    seen, known = pd.Index(corpus.ids, dtype=object), outcomes.index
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
        (silent, "no counts, and stay empty"),
    ):
        if len(ids):
            table.notes.append(f"{len(ids):,} unmatched ids have {fate}: {examples(ids)}.")

    everyone = known.append(unlabelled)
    outcomes = outcomes.reindex(everyone).reset_index(drop=True)
    # An id that is not found gets position −1, which is the empty row.
    with_empty = vstack([corpus.counts, csr_array((1, len(corpus.vocabulary)))], format="csr")
    return replace(
        corpus,
        counts=csr_array(with_empty[seen.get_indexer(everyone)]),
        ids=everyone.to_numpy(),
        labels=outcomes["labels"] if listed(labels) else None,
        metadata=outcomes["keep"].fillna("") if listed(keep) else pd.DataFrame(),
        notes=(*corpus.notes, *table.notes),
    )
