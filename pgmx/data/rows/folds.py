"""Folds for validation, in which the rows of a group stay together."""

import numpy as np


def assign_folds(groups: np.ndarray, n_folds: int, order: np.ndarray | None = None) -> np.ndarray:
    """Each row's fold. Groups are dealt out as they first appear in `order`, a permutation."""
    order = np.arange(len(groups)) if order is None else order
    _, firsts, places = np.unique(groups[order], return_index=True, return_inverse=True)
    folds = np.empty(len(groups), dtype=np.intp)
    folds[order] = firsts.argsort().argsort()[places] % n_folds
    return folds
