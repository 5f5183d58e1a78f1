"""From the options of `fit` and `compare` to a corpus, and to the settings of a model."""

import re
from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

from pczoo.arguments import check_choice
from pczoo.cli.messages import say
from pczoo.data.corpus import Corpus
from pczoo.data.readers import read_counts, read_events, read_folder, read_texts
from pczoo.data.readers.labels import with_levels
from pczoo.data.readers.matrices import is_matrix
from pczoo.estimator.zoo import PCSLDA, ZOO
from pczoo.models.heads import TASKS, Head
from pczoo.workflows.whole_zoo import THEMES

BASELINES = {"counts": "Linear (counts)", "tfidf": "Linear (TF-IDF)"}
NAMES = {name: name for name in ZOO} | {"themes": THEMES} | BASELINES
OPTIONS_OF = {
    "texts": ("text", "stop_words", "token_pattern"),
    "events": ("code", "count"),
    "counts": ("documents_in", "also_count", "layer"),
}
"""The options that only one kind of table takes, and which therefore name it."""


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
    PCSLDA(**given)._check_settings()
    return given


def min_docs(options: Namespace) -> int:
    """The least number of training documents that a word must be in."""
    if options.min_docs is not None:
        return max(1, int(options.min_docs))
    return 2 if options.text else 1


def _kind(options: Namespace) -> str:
    used = {
        kind: name for kind, names in OPTIONS_OF.items() for name in names if getattr(options, name)
    }
    if len(used) > 1:
        first, second = (f"--{name.replace('_', '-')}" for name in list(used.values())[:2])
        raise ValueError(f"{first} and {second} are for different kinds of table. Leave one out.")
    is_long = (options.outcomes or options.descriptions) and not is_matrix(options.data)
    kind = next(iter(used), "texts" if options.ngrams != 1 else "events" if is_long else "counts")
    if kind == "texts" and (not options.text or options.outcomes):
        raise ValueError("A table of texts needs --text, and has its own labels: no --outcomes.")
    return kind


def _stop_words(options: Namespace) -> str | list[str] | None:
    if options.stop_words is None:
        return None if options.keep_stop_words else "english"
    if options.keep_stop_words:
        raise ValueError("Pass --stop-words or --keep-stop-words, not both.")
    if (
        not options.stop_words.exists()
        and options.stop_words.name == str(options.stop_words)
        and not options.stop_words.suffix
    ):
        return str(options.stop_words)  # a language
    try:
        return re.split(r"[\s,]+", options.stop_words.read_text(options.encoding).strip())
    except UnicodeError:
        raise ValueError(f"{options.stop_words} is not in the encoding of --encoding.") from None


def is_split_folder(options: Namespace) -> bool:
    """Whether the data are a folder in the format of pc_toolbox, which has its own splits."""
    return bool(options.data.is_dir()) and not is_matrix(options.data)


def training_corpus(options: Namespace) -> Corpus:
    """Everything in the user's files, grouped if the options say so."""
    if is_split_folder(options):
        if options.group or options.batch or options.covariates:
            raise ValueError("A folder has no columns for --group, --batch or --covariates.")
        return read_folder(options.data, labels=options.label, encoding=options.encoding)
    how = {
        name: getattr(options, name)
        for name in ("id", "covariates", "encoding", "decimal", "labels_as_typed")
    }
    how |= {
        "labels": options.label,
        "keep": list(
            dict.fromkeys(filter(None, [options.split_column, options.group, options.batch]))
        ),
    }
    kind = _kind(options)
    if kind == "texts":
        how |= {"ngram_range": (1, options.ngrams), "token_pattern": options.token_pattern}
        corpus = read_texts(options.data, options.text, stop_words=_stop_words(options), **how)
    elif kind == "events":
        how |= {"code": options.code or "code", "count": options.count}
        try:
            corpus = read_events(
                options.data, options.outcomes, descriptions=options.descriptions, **how
            )
        except ValueError as error:
            if "has no column 'code'" not in str(error):
                raise
            raise ValueError(
                f"{error} Name it with --code or, for a wide table, pass --documents-in."
            ) from None
    else:
        how |= {
            "ignore": options.ignore,
            "also_count": options.also_count,
            "outcomes": options.outcomes,
            "descriptions": options.descriptions,
            "layer": options.layer,
        }
        corpus = read_counts(options.data, documents=options.documents_in or "auto", **how)
    corpus = replace(
        corpus, settings={**corpus.settings, "labels_as_typed": options.labels_as_typed}
    )
    if options.levels:
        if options.task != "ordinal" or corpus.labels is None:
            raise ValueError("--levels goes with --task ordinal and a --label.")
        ordered = {
            name: with_levels(column, options.levels) for name, column in corpus.labels.items()
        }
        corpus = replace(corpus, labels=pd.DataFrame(ordered))
    corpus = corpus.batched(options.batch) if options.batch else corpus
    return corpus.grouped(options.group) if options.group else corpus


def checked_head(train: Corpus, task: str, names: list[str]) -> Head | None:
    """The head for the training labels, which are described to the user."""
    head = TASKS[task].learn(train.labels, len(train))
    if head is None and names != ["LDA"]:
        raise ValueError("There are no labels to train on. Name their column with --label.")
    for line in head.describe(head.encode(train.labels, len(train))) if head else ():
        say(f"Label {line}")
    return head
