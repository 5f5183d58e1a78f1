"""What the names of genes and taxa say: which are counters, and which hold others."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array

from pczoo.arguments import examples
from pczoo.arrays import Indices
from pczoo.data.corpus import Corpus
from pczoo.data.readers.columns import TRAIT_WORDS, named_like

COUNTER = re.compile(
    r"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)|UN(MAPPED|INTEGRATED|GROUPED)"
)
"""The rows in which HTSeq, STAR and HUMAnN count the reads that they could not place."""
LAST_RANK = re.compile(r"\s*[|;][^|;]*$")
RANK_PREFIX = re.compile(r"^([a-z]|D_\d+)__")
REST = "|unclassified"
OUTLANDISH = 1 / 3
"""A word is reported if it has this part of the tokens, and over three times an even share."""


def kept_apart(names: Iterable[str]) -> list[str]:
    """The names, with -1, -2 and so on after each repeat, as AnnData has them."""
    names = list(names)
    taken, met, distinct = set(names), Counter[str](), []
    for name in names:
        own = name
        while met[name] and own in taken:
            own = f"{name}-{met[name]}"
            met[name] += own in taken
        met[name] += 1
        taken.add(own)
        distinct.append(own)
    return distinct


def short_lineage(description: str) -> str:
    """The last two named ranks of a taxonomy like "k__Bacteria; …; g__Prevotella; s__"."""
    ranks = [rank.strip() for rank in re.split("[;|]", description)]
    if not RANK_PREFIX.match(ranks[0]):
        return description
    named = [name for rank in ranks if (name := RANK_PREFIX.sub("", rank).strip("_"))]
    return " ".join(named[-2:]) or description


def parents(names: list[str]) -> Indices:
    """For each name like "a|b|c", the position of "a|b", or −1."""
    places = {name: place for place, name in enumerate(names)}
    above = (LAST_RANK.sub("", name) for name in names)
    return np.array(
        [-1 if up == name else places.get(up, -1) for up, name in zip(above, names, strict=True)],
        np.intp,
    )


def counted_once(corpus: Corpus, as_they_are: Collection[str]) -> Corpus:
    """Without counters, and with each rank holding only the reads that no lower rank has."""
    names, counts, notes = corpus.vocabulary.copy(), corpus.counts, list(corpus.notes)
    free, above = ~pd.Index(names).isin(as_they_are), parents(list(names))
    dropped = free & np.array([COUNTER.fullmatch(name) is not None for name in names], bool)
    if dropped.any():
        notes.append(
            f"Not counted: {examples(names[dropped])}, which hold reads that were not placed."
        )
    children = np.flatnonzero((above >= 0) & free[above])
    if len(children):
        below = csr_array((np.ones(len(children)), (children, above[children])), (len(names),) * 2)
        rest = counts @ (eye_array(len(names)) - below)
        rounding = 1e-3 * counts.max(axis=0).toarray()
        nested = (below.sum(axis=0) > 0) & (rest.min(axis=0).toarray() >= -rounding)
        counts = csr_array(counts @ (eye_array(len(names)) - below * nested)).maximum(0)
        dropped |= nested & (rest.max(axis=0).toarray() <= rounding)
        names[nested] += REST
        if nested.any():
            notes.append(
                f"{nested.sum():,} ranks hold lower ones. Each read counts once, at its lowest."
            )
    if dropped.any():
        counts, names = csr_array(counts[:, ~dropped]), names[~dropped]
    return replace(corpus, counts=counts, vocabulary=names, notes=tuple(notes))


def with_remarks(corpus: Corpus) -> Corpus:
    """With a note of each word that is perhaps no word, and so is worth the user's look."""
    counts, names, notes = corpus.counts, corpus.vocabulary, list(corpus.notes)
    parts = counts.sum(axis=0) / max(counts.sum(), 1e-300)
    for word in np.flatnonzero(parts > max(OUTLANDISH, min(3 / len(names), 0.8))):
        notes.append(
            f"{names[word]!r} is {parts[word]:.0%} of all the tokens. If it is a measurement and "
            "no count, name it with ignore= or covariates=."
        )
    named = np.flatnonzero([named_like(name, TRAIT_WORDS) for name in names])
    if traits := [names[word] for word in named if set(counts[:, [word]].data) == {1}]:
        notes.append(
            f"Counted as words, although they are 0 or 1 and named like traits or outcomes: "
            f"{examples(traits, 20)}. If they are, name them with ignore= or covariates=."
        )
    return replace(corpus, notes=tuple(notes))
