"""The benchmark corpora, from a folder that holds them. docs/benchmarks.md says what they are."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, load_npz

import pczoo
from pczoo import Corpus

REUTERS_LABELS = "earn acq money-fx grain crude trade interest ship wheat corn"
HOSPITAL_LABELS = "died to_long_term_care left_against_advice stay_over_7_days emergency_admission"


def parser(description: str | None) -> ArgumentParser:
    """The options that every benchmark on real corpora takes."""
    options = ArgumentParser(description=description)
    options.add_argument("data", type=Path, help="the folder of corpora")
    options.add_argument("--seeds", type=int, default=3)
    return options


def folder(data: Path, name: str) -> tuple[Corpus, Corpus]:
    """The training and test splits of a corpus in the folder format."""
    return pczoo.read_folder(data / name, "train"), pczoo.read_folder(data / name, "test")


def rating(data: Path) -> tuple[Corpus, Corpus]:
    """The movie reviews, with the critic's score as their label."""

    def read(split: str) -> Corpus:
        scores = np.load(data / "movie_reviews" / f"rating_{split}.npy").ravel()
        corpus = pczoo.read_folder(data / "movie_reviews", split)
        return replace(corpus, labels=pd.DataFrame({"rating": scores}))

    return read("train"), read("test")


def _at_most(corpus: Corpus, most: int | None) -> Corpus:
    return corpus.take(np.random.default_rng(0).permutation(len(corpus))[:most]) if most else corpus


def texts(data: Path, name: str, label: str, most: int | None = None) -> tuple[Corpus, Corpus]:
    """Distinct texts with their stop words, of which a random 30% is tested on."""
    table = pd.read_csv(data / name / "data.csv.gz").drop_duplicates("text")
    train, test = pczoo.read_texts(table, "text", label, stop_words=None).split(0.3)
    train = _at_most(train, most).filter(min_docs=5)
    return train, test.with_vocabulary(train.vocabulary)


def plain_texts(
    data: Path, name: str, label: str | None = "label", most: int | None = None
) -> tuple[Corpus, Corpus]:
    """Texts as the command reads them, on their own split or else with a random 30% tested on.

    With no `label`, the labels are all the columns after the split's.
    """
    table = pd.read_csv(data / name / "data.csv.gz")
    labels = label or list(table.loc[:, "split":].columns[1:])
    table = table[table.get("split", table["text"]) != "dev"]
    column = "split" if "split" in table else None
    train, test = pczoo.read_texts(table, "text", labels, keep=column).split(0.3, column=column)
    train = _at_most(train, most).filter(min_docs=2)
    return train, test.with_vocabulary(train.vocabulary)


def outlets(data: Path, seed: int = 0) -> tuple[Corpus, Corpus]:
    """The Spanish articles, tested on outlets that training lacks."""
    path = data / "spanish_fake_news" / "data.csv.gz"
    corpus = pczoo.read_texts(path, "text", "label", keep="group")
    return corpus.split(0.3, group="group", min_docs=2, random_state=seed)


def by_group(data: Path, name: str, label: str, group: str, seed: int = 0) -> tuple[Corpus, Corpus]:
    """Counts, tested on a quarter of their groups."""
    return counted(data, name, [label]).split(0.25, group=group, random_state=seed)


def donors(data: Path, seed: int = 0) -> tuple[Corpus, Corpus]:
    """Stimulated and control cells. Both donors are on both sides, and are training's groups."""
    train, test = counted(data, "kang_pbmc", ["label"]).split(0.3, random_state=seed)
    return train.grouped("group"), test


def survivors(data: Path, name: str, seed: int = 0) -> tuple[Corpus, Corpus]:
    """Patients with a time and an event. The gliomas have age and sex as covariates."""
    used = ["age", "sex"] if name == "tcga_glioma" else None
    whole = counted(data, name, ["time", "event"], used)
    whole = whole.take(whole.facts()[["time", "event", *(used or [])]].notna().all(axis=1).values)
    column = "split" if "split" in whole.metadata else None
    return whole.split(0.3, column=column, min_docs=5, random_state=seed)


def counted(
    data: Path, name: str, labels: list[str], covariates: list[str] | None = None
) -> Corpus:
    """A corpus that comes as a matrix, with a table beside it."""
    table = pd.read_csv(data / name / "data.csv.gz")
    words = (data / name / "X_colnames.txt").read_text().splitlines()
    return Corpus(
        csr_array(load_npz(data / name / "X.npz")),
        np.array(words, dtype=object),
        table.index.astype(str).to_numpy(object),
        table[labels],
        table,
        covariates=None if covariates is None else table[covariates],
    )


def cells(data: Path) -> tuple[Corpus, Corpus]:
    """Sorted blood cells, over the genes that 100 training cells have."""
    return counted(data, "pbmc_facs", ["celltype"]).split(0.3, min_docs=100)


def microbiome(data: Path, name: str) -> Corpus:
    """Reads of microbes. The tumours are grouped by patient."""
    if name == "cirrhosis":
        return pczoo.read_folder(data / name)
    path = data / "microbiomes" / f"{name}.csv.gz"
    if name == "tumours":
        return pczoo.read_counts(path, "label", keep="patient").grouped("patient")
    return pczoo.read_counts(path, "label")


def reuters(data: Path) -> tuple[Corpus, Corpus]:
    """The ModApte split, without stop words or words in fewer than five stories."""
    path = data / "reuters" / "docs.csv.gz"
    corpus = pczoo.read_texts(path, "text", REUTERS_LABELS.split(), keep="split")
    return corpus.split(column="split", min_docs=5)


def hospital(data: Path, covariates: list[str] | None = None) -> tuple[Corpus, Corpus]:
    """Every third training stay, over the codes in 20 or more of those, and the test stays."""
    events, outcomes, codes = (
        data / "hospital_stays" / f"{name}.csv.gz" for name in ("events", "outcomes", "codes")
    )
    labels = HOSPITAL_LABELS.split()
    corpus = pczoo.read_events(
        events, outcomes, labels, descriptions=codes, keep="split", covariates=covariates
    )
    split = corpus.metadata["split"].to_numpy()
    train = corpus.take(np.flatnonzero(split == "train")[::3]).filter(min_docs=20)
    return train, corpus.take(split == "test").with_vocabulary(train.vocabulary)


class Task(NamedTuple):
    """A corpus, the score that is reported for it, and the settings that it needs."""

    load: Callable[[Path], tuple[Corpus, Corpus]]
    score: str
    settings: dict[str, Any]


def _samples(data: Path, name: str) -> tuple[Corpus, Corpus]:
    return microbiome(data, name).split(0.25)


REAL, FEW = {"task": "regression"}, {"n_topics": 10}
TASKS = {
    "movies": Task(partial(folder, name="movie_reviews"), "auc", {}),
    "rating": Task(rating, "r2", REAL),
    "newsgroups": Task(partial(folder, name="newsgroups"), "accuracy", {}),
    "reuters": Task(reuters, "f1", {}),
    "hospital": Task(hospital, "auc", {}),
    "snippets": Task(partial(texts, name="search_snippets", label="label"), "accuracy", {}),
    "indonesian": Task(partial(texts, name="indonesian_reviews", label="label"), "accuracy", {}),
    "clothing": Task(
        partial(texts, name="clothing_reviews", label="rating", most=8000), "r2", REAL
    ),
    "cells": Task(cells, "accuracy", {}),
    "banking": Task(partial(plain_texts, name="banking77"), "accuracy", {}),
    "emotions": Task(
        partial(plain_texts, name="goemotions", label=None, most=15_000), "average_precision", {}
    ),
    "headlines": Task(partial(plain_texts, name="nyt_headlines"), "accuracy", {}),
    "fake-news": Task(partial(plain_texts, name="spanish_fake_news"), "auc", {}),
    "subjects": Task(partial(plain_texts, name="spanish_fake_news", label="topic"), "accuracy", {}),
    "speeches": Task(partial(plain_texts, name="fed_speeches", label="is_chair"), "auc", {}),
    "survey": Task(partial(plain_texts, name="gadarian", label="treatment"), "auc", {}),
    "senators": Task(
        partial(by_group, name="senate_speeches", label="party", group="senator"), "accuracy", {}
    ),
    "glioblastoma": Task(
        partial(by_group, name="glioblastoma_cells", label="label", group="group"), "auc", FEW
    ),
    "interferon": Task(donors, "auc", FEW),
    **{
        name: Task(partial(survivors, name=name), "concordance", FEW | {"task": "survival"})
        for name in ("support_arf", "tcga_glioma")
    },
    **{
        name: Task(partial(_samples, name=name), "auc", FEW)
        for name in ("cirrhosis", "tumours", "crohns")
    },
}
"""Every labelled corpus. Each gives its training and test documents."""


def few_labels(train: Corpus, share: float, seed: int) -> Corpus:
    """The same documents, with all but a random share of the labels blank."""
    assert train.labels is not None
    labels = train.labels.astype(float)
    labels.iloc[
        np.random.default_rng(seed).permutation(len(train))[round(share * len(train)) :]
    ] = np.nan
    return replace(train, labels=labels)


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table as soon as it is ready."""
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format, na_rep='')}", flush=True)


def run_parts(description: str | None, parts: Mapping[str, Callable[[Path, int], None]]) -> None:
    """Run the parts of a benchmark that the command line asks for, or all."""
    options = parser(description)
    options.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    asked = options.parse_args()
    for name in asked.parts:
        parts[name](asked.data, asked.seeds)
