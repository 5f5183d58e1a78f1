"""From the command's options to a corpus, and to the settings of a model."""

import re
from argparse import Namespace
from dataclasses import replace
from typing import Any

from pczoo.data.corpus import Corpus
from pczoo.fitted import FittedTopics
from pczoo.data.readers import read_counts, read_events, read_folder, read_texts
from pczoo.data.readers.table import listed
from pczoo.data.validation import check_choice
from pczoo.zoo import ZOO

NAMES = {name: name for name in ZOO} | {"counts": "Linear (counts)", "tfidf": "Linear (TF-IDF)"}


def model_name(typed: str, *, baselines: bool) -> str:
    """The model that a user means, whatever the case and hyphens."""
    known = list(NAMES if baselines else ZOO)
    by_key = {re.sub("[-_]", "", name).casefold(): name for name in known}
    name = by_key.get(re.sub("[-_]", "", typed).casefold(), typed)
    check_choice("The model", name, known)
    return NAMES[name]


def model_settings(options: Namespace) -> dict[str, Any]:
    """The estimators' parameters that the options set."""
    settings = {
        "n_topics": options.topics,
        "task": options.task,
        "label_weight": options.label_weight,
        "max_label_loss": options.max_label_loss,
        "max_time": options.max_time,
        "random_state": options.seed,
        "verbose": not options.quiet,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    ZOO["PC-sLDA"](**given)._check_settings()
    return given


def min_docs(options: Namespace) -> int:
    """The least number of training documents that a word must be in."""
    return max(1, options.min_docs if options.min_docs is not None else 2 if options.text else 1)


def training_corpus(options: Namespace, keep: str | None) -> Corpus:
    """Everything in the user's files. `keep` is the column to split by."""
    how = {"id": options.id, "keep": keep, "encoding": options.encoding, "decimal": options.decimal}
    events = options.code or options.count or options.outcomes or options.descriptions
    if options.data.is_dir():
        return read_folder(options.data, labels=options.label, encoding=options.encoding)
    if options.text and events:
        raise ValueError(
            "--text is for a table of texts. It does not go with the options of events."
        )
    if options.text:
        stop_words = None if options.keep_stop_words else "english"
        return read_texts(options.data, options.text, options.label, stop_words=stop_words, **how)
    if events:
        how |= {"code": options.code or "code", "count": options.count}
        how["descriptions"] = options.descriptions
        return read_events(options.data, options.outcomes, options.label, **how)
    how["keep"] = [*listed(keep), *options.ignore]
    return read_counts(options.data, options.label, **how)


def new_corpus(options: Namespace, model: FittedTopics) -> Corpus:
    """New documents, counted as the model's own were."""
    if model.vocabulary_ is None:
        raise ValueError(
            "This model was fitted to a bare matrix, so it cannot tell which word is which. "
            "Fit it to a Corpus or a DataFrame."
        )
    saved = model.reader_settings_
    kind = "texts" if options.text else "events" if options.code else saved.get("kind")
    how = {"id": options.id or saved.get("id"), "encoding": options.encoding}
    if options.data.is_dir():
        corpus = read_folder(options.data, encoding=options.encoding)
    elif kind == "texts":
        text = options.text or saved["text"]
        corpus = read_texts(options.data, text, stop_words=saved.get("stop_words"), **how)
    elif kind == "events":
        how |= {"code": options.code or saved["code"], "count": options.count or saved.get("count")}
        corpus = read_events(options.data, decimal=options.decimal, **how)
    else:
        corpus = read_counts(
            options.data, words=list(model.vocabulary_), decimal=options.decimal, **how
        )
    corpus = corpus.with_vocabulary(model.vocabulary_)
    if blank := (corpus.counts.sum(axis=1) == 0).sum():
        note = f"{blank:,} documents have no known word, and get the prior's prediction."
        corpus = replace(corpus, notes=(*corpus.notes, note))
    return corpus
