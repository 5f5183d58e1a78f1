"""A long table of events, joined by id to a table of outcomes."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pczoo.arguments import examples
from pczoo.data.corpus import Corpus
from pczoo.data.readers.columns import is_row_number
from pczoo.data.readers.grid import name_key
from pczoo.data.readers.labels import Beside
from pczoo.data.readers.outcomes import join_outcomes, required_ids
from pczoo.data.readers.table import UTF8, Names, Source, Table, is_unnamed, listed, read_table

COUNT_NAMES = {
    *("count", "counts", "cnt", "n", "freq", "frequency", "occurrences", "times"),
    *("quantity", "qty", "abundance", "reads"),
}


def _count_column(events: Table, free: list[str]) -> str:
    """The column that is named as counts are, or "" if none is."""
    if events.has("count"):
        return "count"
    found = [name for name in free if name_key(name) in COUNT_NAMES]
    if len(found) > 1:
        raise ValueError(f"In {events.name}, {examples(found)} may each be the count. Pass count=.")
    return found[0] if found else ""


def _id_column(events: Table, free: list[str], outcomes: Table | None) -> str:
    """The first column that the outcomes have too, and that does not merely number the rows."""
    if not free:
        raise ValueError(f"{events.name} needs a column of ids beside its codes.")
    found = [name for name in free if not is_unnamed(name)] or free
    if outcomes is not None:
        found = [name for name in found if outcomes.has(name)] or found
    return next((name for name in found if not is_row_number(events[name])), found[0])


def read_descriptions(source: Source, code: str, encoding: str) -> dict[str, str]:
    """What each code means, from a table of codes and descriptions."""
    table = read_table(source, [code, "code", "description"], encoding)
    named = [name for name in table.header if not is_unnamed(name)]
    columns = named if len(named) > 1 else table.header
    if len(columns) < 2:
        raise ValueError(f"{table.name} needs a column of codes and one of descriptions.")
    codes = next(name for name in (code, "code", columns[0]) if table.has(name))
    others = [name for name in columns if table.position(name) != table.position(codes)]
    texts = "description" if table.has("description") else others[0]
    return {code: text for code, text in zip(table[codes], table[texts], strict=True) if text}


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
    covariates: Names = None,
    min_docs: int = 1,
    min_tokens: float = 0,
    labels_as_typed: bool = False,
    encoding: str = UTF8,
    decimal: str | None = None,
) -> Corpus:
    """Count each id's codes. Ids and codes are text, so 0389 is not 389.

    Parameters
    ----------
    source : path or DataFrame
        A row for each event.
    outcomes : path or DataFrame, optional
        A row for each id, with the columns `labels`, `keep` and `covariates`.
    id : str, optional
        By default the first column that both tables have, other than a row number.
    code : str
        The column of codes.
    count : str, optional
        How often each event happened. By default a column with a name like "count", "n" or
        "freq". With "", or if there is none, each row counts once.
    descriptions : path or DataFrame, optional
        A table of codes and what they mean.
    labels, keep, covariates, min_docs, min_tokens, labels_as_typed, encoding, decimal
        As in `read_texts`.

    Returns
    -------
    Corpus
        Printing it says which columns were used, and which ids were unmatched.
    """
    beside = Beside.of(labels, keep, covariates, decimal, labels_as_typed)
    if outcomes is None and beside.names:
        raise ValueError("The labels of events come from a table of outcomes. Pass outcomes=.")
    named = [code, *listed(id), *listed(count or None)]
    events, known = read_table(source, named, encoding), None
    if outcomes is not None:
        known = read_table(outcomes, [*listed(id), *beside.names], encoding)

    def unclaimed(names: list[str]) -> list[str]:
        taken = {events.position(name) for name in names}
        return [name for position, name in enumerate(events.header) if position not in taken]

    count = _count_column(events, unclaimed(named)) if count is None else count
    named += listed(count or None)
    id = _id_column(events, unclaimed(named), known) if id is None else id
    amount = f"the count is {count!r}" if count else "each row counts once"
    events.notes.append(f"The id is {id!r}, the code is {code!r}, and {amount}.")
    if unused := unclaimed([*named, id]):
        events.notes.append(f"Not used: the columns {examples(unused)} of the events.")

    owners, codes = required_ids(events, id), events.codes(code)
    coded, amounts = codes != "", np.ones(len(codes))
    if count:
        blank, position = events[count] == "", events.position(count)
        column = events.counts([position], decimal)
        events.check_counts([position], column)
        events.refuse(position, blank & coded, "is blank. Fill it in.")
        amounts = column.toarray()[:, 0]
    if not coded.all():
        events.notes.append(f"Skipped {(~coded).sum():,} events that have no code.")
    rows, ids = pd.factorize(owners)
    columns, vocabulary = pd.factorize(codes[coded], sort=True)
    corpus = Corpus(
        csr_array((amounts[coded], (rows[coded], columns)), shape=(len(ids), len(vocabulary))),
        np.asarray(vocabulary, dtype=object),
        np.asarray(ids, dtype=object),
        descriptions={}
        if descriptions is None
        else read_descriptions(descriptions, code, encoding),
        settings={
            "kind": "events",
            "id": id,
            "code": code,
            "count": count or None,
            "decimal": decimal,
        },
        notes=tuple(events.notes),
        id_column=id,
    )
    if known is not None:
        corpus = join_outcomes(corpus, known, id, beside, keep_empty=True)
    return corpus.filter(min_docs, min_tokens)
