"""Read new documents as a saved model's own were read."""

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from pczoo.arrays import Vector
from pczoo.cli.training import is_split_folder
from pczoo.data.corpus import Corpus
from pczoo.data.readers import read_counts, read_events, read_folder, read_texts
from pczoo.data.readers.features import REST
from pczoo.data.readers.matrices import is_matrix
from pczoo.data.tokens import TextRules
from pczoo.data.validation import lengths
from pczoo.estimator.model import TopicModel


def _read_texts(options: Namespace, saved: dict[str, Any], how: dict[str, Any]) -> Corpus:
    rules = (
        asdict(TextRules.from_settings(saved))
        if saved.get("kind") == "texts"
        else {"stop_words": None}
    )
    if rules.get("tokenizer"):
        raise ValueError(
            f"This model's words came from the tokenizer {rules['tokenizer']}, and a model file "
            "holds no code. Predict from Python, with read_texts and that tokenizer."
        )
    rules.pop("normalise_first", None)  # `counted_alike` sees to that
    return read_texts(options.data, options.text or saved["text"], **rules, **how)


def _other_columns(options: Namespace, model: TopicModel, how: dict[str, Any]) -> Vector | float:
    """A wide table's tokens outside the vocabulary, or NaN if its other columns are in doubt."""
    known = {
        *np.asarray(model.vocabulary_),
        *model.reader_settings_.get("not_words", ()),
        *model.head_.coding.names,
    }
    try:
        everything = read_counts(options.data, also_count=model.vocabulary_, **how)
    except ValueError:
        return np.nan
    return np.asarray(
        everything.counts @ np.array([word not in known for word in everything.vocabulary], float)
    )


def new_corpus(
    options: Namespace, model: TopicModel, labels: list[str] | None = None, group: str | None = None
) -> tuple[Corpus, Vector]:
    """The documents over the model's vocabulary, and how many tokens of each were outside it."""
    if model.vocabulary_ is None:
        raise ValueError(
            "This model was fitted to a bare matrix, so it cannot tell which word is which. "
            "Fit it to a Corpus or a DataFrame."
        )
    saved, others = dict(model.reader_settings_), None
    kind = "texts" if options.text else "events" if options.code else saved.get("kind")
    how: dict[str, Any] = {
        "id": options.id or saved.get("id"),
        "encoding": options.encoding,
        "decimal": options.decimal or saved.get("decimal"),
    }
    batch = options.batch or model.schema_.batches.column
    keep = list(dict.fromkeys(filter(None, [group, batch])))
    how |= {"labels": labels, "keep": keep, "labels_as_typed": saved.get("labels_as_typed", False)}
    how["covariates"] = [covariate.name for covariate in model.schema_.covariates]
    if is_split_folder(options):
        corpus = read_folder(options.data, labels=labels, encoding=options.encoding)
        corpus = corpus if labels else replace(corpus, labels=None)
    elif kind == "texts":
        corpus = model.schema_.columns.counted_alike(_read_texts(options, saved, how))
    elif kind == "events":
        count = saved.get("count") if options.count is None else options.count
        corpus = read_events(
            options.data, options.outcomes, code=options.code or saved["code"], count=count, **how
        )
    else:
        how |= {
            "outcomes": options.outcomes,
            "documents": options.documents_in or saved.get("documents", "auto"),
        }
        # A table of taxa lists only those that were found. A table of columns must have them all.
        is_open = how["documents"] == "columns" or any(w.endswith(REST) for w in model.vocabulary_)
        words = None if is_open else model.vocabulary_
        if is_matrix(options.data):
            how["layer"] = options.layer or saved.get("layer")
        elif how["documents"] == "columns":
            how["also_count"] = model.vocabulary_
        corpus = read_counts(options.data, words=words, **how)
        if words is not None and any(note.startswith("Not counted") for note in corpus.notes):
            others = _other_columns(options, model, how)

    known = corpus.with_vocabulary(model.vocabulary_)
    unknown = lengths(corpus.counts) - lengths(known.counts) + (0 if others is None else others)
    if blank := (lengths(known.counts) == 0).sum():
        known = replace(known, notes=(*known.notes, f"{blank:,} documents have no known word."))
    known = known.batched(batch) if batch else known
    return (known.grouped(group) if group else known), unknown
