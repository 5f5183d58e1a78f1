"""The one splitter: for the test split, cross-validation, and the folds inside a fit.

It lines the groups up by their labels, at random among equals, and takes them at even intervals.
So every part is stratified, and holds whole groups.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pczoo.arrays import Indices, Mask, Matrix

ENOUGH = 800
"""Held-out labelled groups that make a choice reliable. Short of it, folds are added."""
FEWEST_PARTS, MOST_PARTS = 5, 10


class Fold(NamedTuple):
    """The rows that a fit trains on, and those that it holds out."""

    kept: Indices
    held: Indices


def _places(labels: Matrix, groups: Indices, seed: int | None) -> Indices:
    """For each document, its group's place in the line. Unlabelled groups stand last."""
    groups = pd.factorize(groups)[0]
    means = pd.DataFrame(labels).groupby(groups).mean().to_numpy()
    n_groups = groups.max() + 1
    shuffle = np.random.default_rng(seed).permutation(n_groups)
    order = np.lexsort([shuffle, *means.T, np.isnan(means).all(axis=1)])
    return np.asarray(np.argsort(order)[groups])


def hold_out(labels: Matrix, groups: Indices, share: float, seed: int | None) -> Mask:
    """The documents of this share of the groups."""
    places = _places(labels, groups, seed)
    n_groups = places.max() + 1
    n_held = int(np.clip(round(share * n_groups), 1, max(n_groups - 1, 1)))
    return np.isin(places, ((np.arange(n_held) + 0.5) * n_groups / n_held).astype(int))


def cross_folds(labels: Matrix, groups: Indices, n_parts: int, seed: int) -> list[Fold]:
    """Folds that hold out each group once."""
    part = _places(labels, groups, seed) % n_parts
    return [Fold(np.flatnonzero(part != j), np.flatnonzero(part == j)) for j in range(n_parts)]


def tuning_folds(labels: Matrix, groups: Indices, seed: int) -> list[Fold]:
    """One tenth of a large corpus, and up to five fifths of a small one.

    There are none if fewer than five documents could be scored.
    """
    labelled = ~np.isnan(labels).all(axis=1)
    scored = groups[labelled] if labelled.any() else groups
    if len(scored) < FEWEST_PARTS:
        return []
    n_scored = len(np.unique(scored))
    if n_scored == 1:  # nothing is known about other groups, so tune for more of this one
        return tuning_folds(labels, np.arange(len(labels)), seed)
    n_parts = min(n_scored, int(np.clip(n_scored // ENOUGH, FEWEST_PARTS, MOST_PARTS)))
    n_folds = min(n_parts, max(1, round(ENOUGH * n_parts / n_scored)))
    return cross_folds(labels, groups, n_parts, seed)[:n_folds]
