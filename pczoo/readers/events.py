"""A long table of events, joined by id to a table of outcomes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pczoo.corpus import Corpus, examples
from pczoo.readers.table import UTF8, Names, Source, Table, listed
from pczoo.readers.values import check_counts, labels_in, numbers


def _ids(table: Table, name: str) -> NDArray[Any]:
    ids = table[name]
    if (ids == "").any():
        raise ValueError(
            f"{table.name}, row {table.rows[(ids == '').argmax()]}: {name!r} is blank."
        )
    return ids


def _outcomes(
    table: Table, id: str, labels: Names, keep: Names, decimal: str | None
) -> pd.DataFrame:
    """One row for each id, with column groups "labels" and "keep"."""
    found = labels_in(table, labels, decimal)
    parts = {"labels": pd.DataFrame() if found is None else found, "keep": table.frame(keep)}
    ids = pd.Index(_ids(table, id), dtype=object)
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


def _join(events: Table, seen: pd.Index, known: pd.Index) -> pd.Index:
    """Every id on either side, those with outcomes first."""
    unlabelled, silent = seen.difference(known, sort=False), known.difference(seen, sort=False)
    if len(silent) == len(known):
        raise ValueError(
            f"No id of the events ({examples(seen, 3)}) is among those of the outcomes "
            f"({examples(known, 3)}). Ids are text, so leading zeros and case matter."
        )
    for ids, fate in (
        (unlabelled, "no outcome, and stay unlabelled"),
        (silent, "no events, and stay empty"),
    ):
        if len(ids):
            events.notes.append(f"{len(ids):,} unmatched ids have {fate}: {examples(ids)}.")
    return known.append(unlabelled)


def _descriptions(source: Source, code: str, encoding: str) -> dict[str, str]:
    table = Table(source, [code, "code", "description"], encoding)
    if len(table.header) < 2:
        raise ValueError(f"{table.name} needs a column of codes and one of descriptions.")
    codes = table.position(code) if table.has(code) else 0
    texts = table.position("description") if table.has("description") else int(codes == 0)
    return {code: text for code, text in table.cells[:, [codes, texts]] if text}


def read_events(
    source: Source,
    outcomes: Source | None = None,
    labels: Names = None,
    *,
    id: str | None = None,
    code: str = "code",
    count: str | None = None,
    descriptions: Source | None = None,
    keep: Names = None,
    min_docs: int = 1,
    min_tokens: float = 0,
    encoding: str = UTF8,
    decimal: str | None = None,
) -> Corpus:
    """Count each id's codes. Ids and codes are text, so 0389 is not 389.

    Parameters
    ----------
    source
        A row for each event.
    outcomes
        A row for each id, with the columns `labels` and `keep`.
    id, code, count : column names
        By default the first of the other columns; "code"; and "count" if there is one.
    descriptions
        A table of codes and what they mean.

    The other parameters are those of `read_texts`.
    """
    if outcomes is None and (listed(labels) or listed(keep)):
        raise ValueError("The labels of events come from a table of outcomes, but none was given.")
    events = Table(source, [code, *listed(id), *listed(count)], encoding)
    codes = events[code]
    count = "count" if count is None and events.has("count") else count
    taken = {events.position(name) for name in [code, *listed(count)]}
    others = [name for position, name in enumerate(events.header) if position not in taken]
    if not others:
        raise ValueError(f"{events.name} needs a column of ids beside {code!r}.")
    id = others[0] if id is None else id
    owners, amounts = _ids(events, id), np.ones(len(codes))
    coded = codes != ""
    if count is not None:
        amounts = numbers(events, events[count], decimal)
        check_counts(events, [events.position(count)], amounts[:, None])
        if (blank := np.isnan(amounts) & coded).any():
            raise ValueError(
                f"{events.name}, row {events.rows[blank.argmax()]}: {count!r} is blank."
            )
    if not coded.all():
        events.notes.append(f"Skipped {(~coded).sum():,} events that have no code.")

    ids, found, metadata = pd.Index(pd.unique(owners), dtype=object), None, pd.DataFrame()
    if outcomes is not None:
        table = Table(outcomes, [id, *listed(labels), *listed(keep)], encoding)
        known = _outcomes(table, id, labels, keep, decimal)
        events.notes += table.notes
        ids = _join(events, ids, known.index)
        known = known.reindex(ids).reset_index(drop=True)
        found = known["labels"] if listed(labels) else None
        metadata = known["keep"].fillna("") if listed(keep) else metadata

    columns, vocabulary = pd.factorize(codes[coded], sort=True)
    places = ids.get_indexer(pd.Index(owners[coded], dtype=object)), columns
    return Corpus(
        csr_array((amounts[coded], places), shape=(len(ids), len(vocabulary))),
        np.asarray(vocabulary, dtype=object),
        ids.to_numpy(),
        found,
        metadata,
        {} if descriptions is None else _descriptions(descriptions, code, encoding),
        {"kind": "events", "id": id, "code": code, "count": count},
        tuple(events.notes),
    ).filter(min_docs, min_tokens)
