"""Folds for validation, in which the rows of a group stay together."""

import numpy as np


def assign_folds(groups: np.ndarray, n_folds: int, order: np.ndarray | None = None) -> np.ndarray:
    """Each row's fold. Groups are dealt out as they first appear in `order`, a permutation."""
    order = np.arange(len(groups)) if order is None else order
    places, firsts = np.arange(len(groups)), np.full(groups.max(initial=0) + 1, len(groups))
    np.minimum.at(firsts, groups[order], places)
    ranks = np.cumsum(firsts[groups[order]] == places) - 1
    return ranks[firsts[groups]] % n_folds
