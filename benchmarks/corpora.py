"""The benchmark corpora, from a folder that holds them. docs/benchmarks.md says what they are."""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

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


def ratings(data: Path) -> tuple[Corpus, Corpus]:
    """The movie reviews, with the critic's score as the label."""

    def rated(corpus: Corpus, split: str) -> Corpus:
        scores = np.load(data / "movie_reviews" / f"rating_{split}.npy").ravel()
        return replace(corpus, labels=pd.DataFrame({"rating": scores}))

    train, test = folder(data, "movie_reviews")
    return rated(train, "train"), rated(test, "test")


def reuters(data: Path) -> tuple[Corpus, Corpus]:
    """The ModApte split, without stop words or words in fewer than five stories."""
    path = data / "reuters" / "docs.csv.gz"
    corpus = pczoo.read_texts(path, "text", REUTERS_LABELS.split(), keep="split")
    return corpus.split(column="split", min_docs=5)


def hospital(data: Path) -> tuple[Corpus, Corpus]:
    """Every third training stay, over the codes in 20 or more of those, and the test stays."""
    events, outcomes, codes = (
        data / "hospital_stays" / f"{name}.csv.gz" for name in ("events", "outcomes", "codes")
    )
    labels = HOSPITAL_LABELS.split()
    corpus = pczoo.read_events(events, outcomes, labels, descriptions=codes, keep="split")
    split = corpus.metadata["split"].to_numpy()
    train = corpus.take(np.flatnonzero(split == "train")[::3]).filter(min_docs=20)
    return train, corpus.take(split == "test").with_vocabulary(train.vocabulary)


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
