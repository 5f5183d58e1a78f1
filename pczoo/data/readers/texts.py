"""A table with a column of text."""

import warnings
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pczoo.arrays import Objects
from pczoo.data.corpus import Corpus
from pczoo.data.readers.formats import UNCALCULATED
from pczoo.data.readers.labels import Beside
from pczoo.data.readers.table import (
    SPREADSHEET_ERRORS,
    UTF8,
    Names,
    Source,
    Table,
    listed,
    read_table,
)
from pczoo.data.stop_words import better_language
from pczoo.data.tokens import TextRules, Tokenizer, stop_list

N_SHOWN = 5


def _texts(table: Table, name: str) -> Objects:
    """A spreadsheet turns text that starts like a formula into an error, which has no words."""
    position = table.position(name)
    texts = table.cells[:, position]
    table.refuse(position, texts == UNCALCULATED, "is a formula with no result. Save it again.")
    if (lost := pd.Series(texts).isin(SPREADSHEET_ERRORS).to_numpy()).any():
        texts[lost] = ""
        table.notes.append(f"Texts that are spreadsheet errors count as empty: {lost.sum():,}.")
    return texts


def _removal_note(removed: Counter[str]) -> str:
    commonest = ", ".join(f"{word!r} ({n:,})" for word, n in removed.most_common(N_SHOWN))
    return f"Removed {removed.total():,} tokens as stop words. The commonest: {commonest}."


def read_texts(
    source: Source,
    text: str,
    labels: Names = None,
    *,
    id: str | None = None,
    keep: Names = None,
    covariates: Names = None,
    stop_words: str | Iterable[str] | None = "english",
    ngram_range: tuple[int, int] = (1, 1),
    lowercase: bool = True,
    token_pattern: str | None = None,
    tokenizer: Tokenizer | None = None,
    drop_markup: bool = True,
    min_docs: int = 1,
    min_tokens: float = 0,
    labels_as_typed: bool = False,
    encoding: str = UTF8,
    decimal: str | None = None,
) -> Corpus:
    """Count the words in one column of a table, in any script.

    Parameters
    ----------
    source : path or DataFrame
        CSV, TSV, JSON or JSON Lines, gzipped or not; Parquet; or xlsx.
    text : str
        The column of text. A cell that is a list holds ready tokens.
    labels : str or list of str, optional
        The columns of labels.
    id : str, optional
        By default a column called "id", or else the document's number.
    keep : str or list of str, optional
        Columns to keep in the corpus's `metadata`, for splitting and grouping.
    covariates : str or list of str, optional
        Columns of numbers or categories, for a model's head to take beside the topics.
    stop_words : "english", an ISO 639-1 code such as "es", list of str, or None
        Words to leave out, in any case. "english" has function words only. No language's list has
        a negation.
    ngram_range : (int, int)
        The shortest and longest runs of words to count, once the stop words are out.
    lowercase : bool
        Count words in lower case.
    token_pattern : str, optional
        A regular expression that matches a word, in place of Unicode's word boundaries.
    tokenizer : callable, optional
        Your own function from a text to its tokens, in their place.
    drop_markup : bool
        Leave out HTML's tags, web addresses and a leading "RT @name", and read HTML's entities.
        A `token_pattern` or a `tokenizer` gets the text as it is.
    min_docs, min_tokens : int
        Drop words in fewer documents, and then documents of fewer tokens.
    labels_as_typed : bool
        Keep each label as the text that it is. Only an empty cell is then a blank.
    encoding : str
        Of a text file.
    decimal : {".", ","}, optional
        For a file whose numbers are ambiguous.

    Returns
    -------
    Corpus
        Printing it lists what was removed, skipped and chosen.

    Examples
    --------
    >>> reviews = pd.DataFrame({"body": ["The plot isn't good."]})
    >>> list(read_texts(reviews, "body", ngram_range=(1, 2)).vocabulary)
    ['good', "isn't", "isn't good", 'plot', "plot isn't"]
    """
    if not isinstance(ngram_range, tuple | list):
        raise ValueError(f"ngram_range must be a pair like (1, 2), but is {ngram_range!r}.")
    if tokenizer is not None and not callable(tokenizer):
        raise ValueError(f"tokenizer must be a function of a text, but is {tokenizer!r}.")
    settings = {
        "kind": "texts",
        "text": text,
        "id": id,
        "stop_words": list(stop_list(stop_words)),
        "ngram_range": list(ngram_range),
        "lowercase": bool(lowercase),
        "token_pattern": token_pattern,
        "tokenizer": tokenizer,
        "drop_markup": bool(drop_markup),
        "normalise_first": False,
        "decimal": decimal,
    }
    rules = TextRules.from_settings(settings)
    beside = Beside.of(labels, keep, covariates, decimal, labels_as_typed)
    table = read_table(source, [text, *listed(id), *beside.names], encoding)
    texts = _texts(table, text)
    id_column = "id" if id is None and table.has("id") else id
    ids, found = table.ids(id_column), beside.read(table)
    counts, words, removed = rules.count(texts)
    if removed:
        table.notes.append(_removal_note(removed))
    left = dict(zip(words, counts.sum(axis=0).tolist(), strict=True))
    if isinstance(stop_words, str) and (language := better_language(left, removed.total())):
        table.notes.append(
            f"The stop words of {stop_words!r} do not fit this text, whose own will lead every "
            f"topic. It looks like {language!r}: pass stop_words={language!r}."
        )
        warnings.warn(table.notes[-1], stacklevel=2)
    if empty := (np.diff(counts.indptr) == 0).sum():
        table.notes.append(f"Documents with no words in {text!r} are kept: {empty:,}.")
    notes = tuple(table.notes)
    corpus = Corpus(
        counts,
        words,
        ids,
        settings=settings,
        notes=notes,
        texts=texts,
        id_column=id_column,
        **found,
    )
    return corpus.filter(min_docs, min_tokens) if len(words) else corpus
