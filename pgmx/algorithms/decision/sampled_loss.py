"""Decisions under any loss, from samples of p(y|x) (Gasse 2017, section 5.4).

The search starts from the best of some likely candidates, then changes one label at a time while
that lowers the mean loss over the samples.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from pgmx.algorithms.decision.combinations import all_combinations, distinct_rows

_MOST_CANDIDATES = 64
_LEAST_SHARE = 0.02  # a state that is rarer among the samples is not worth a move

Losses = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From true combinations (S, m) and predicted ones (K, m), to their losses (K, S)."""


def least_mean_loss(
    samples: np.ndarray,
    n_states: np.ndarray,
    losses: Losses,
    admit: Callable[[np.ndarray], np.ndarray] | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """The decision (m,) for one row's samples (S, m), among those that `admit` passes.

    `start` is one that it passes.
    """

    def allowed(candidates: np.ndarray) -> np.ndarray:
        return candidates if admit is None else candidates[admit(candidates)]

    distinct, places = distinct_rows(samples)
    weights = np.bincount(places) / len(samples)
    if prod(n_states.tolist()) <= _MOST_CANDIDATES:
        candidates = allowed(all_combinations(n_states))
        return candidates[np.argmin(losses(distinct, candidates) @ weights)]

    shares = np.zeros((len(n_states), n_states.max()))
    np.add.at(shares, (np.arange(len(n_states)), distinct), weights[:, None])
    labels, states = np.nonzero(shares >= _LEAST_SHARE)
    frequent = distinct[np.argsort(-weights, kind="stable")[:_MOST_CANDIDATES]]
    candidates = allowed(np.vstack([shares.argmax(axis=1) if start is None else start, frequent]))
    best, lowest = candidates[0], np.inf
    while len(candidates) and (risks := losses(distinct, candidates) @ weights).min() < lowest:
        best, lowest = candidates[risks.argmin()], risks.min()
        moves = best[labels] != states
        candidates = np.tile(best, (moves.sum(), 1))
        candidates[np.arange(len(candidates)), labels[moves]] = states[moves]
        candidates = allowed(candidates)
    return best


def jaccard_losses(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For labels coded 0 and 1. Two empty sets agree."""
    common = predicted.astype(float) @ true.T.astype(float)
    either = predicted.sum(axis=1)[:, None] + true.sum(axis=1) - common
    return (either - common) / np.maximum(either, 1)
