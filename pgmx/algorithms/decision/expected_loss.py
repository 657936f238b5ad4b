"""Decisions under any loss (Gasse 2017, section 5.4).

Where the label sets are few, the expected loss of each is a sum over all of them. Otherwise it is a
mean over samples, and the search starts from the best of some likely candidates, then changes one
label at a time while that lowers the mean.
"""

from collections.abc import Callable

import numpy as np

from pgmx.algorithms.decision.combinations import UNKNOWN, all_combinations, distinct_rows

MOST_SUMMED = 256  # label sets; a user's loss is called for each pair of them
_N_STARTS = 64  # each costs a call of the loss for every distinct sample
_LEAST_SHARE = 0.02  # a state that is rarer among the samples is not worth a move

Losses = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From true combinations (S, m) and predicted ones (K, m), to their losses (K, S)."""

Admit = Callable[[np.ndarray], np.ndarray]
"""From combinations (K, m), to whether each may be chosen."""


class LossTable:
    """The loss of each choice under each label set that agrees with some known labels."""

    def __init__(self, known: np.ndarray, n_states: np.ndarray, losses: Losses, admit: Admit):
        self._sizes = np.where(known == UNKNOWN, n_states, 1)
        sets = np.where(known == UNKNOWN, all_combinations(self._sizes), known)
        self._choices = sets[admit(sets)]
        self._losses = losses(sets, self._choices)

    def least_expected_loss(self, sets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The decision (m,), from every possible label set (S, m) and its probability."""
        strides = self._sizes[::-1].cumprod()[::-1] // self._sizes * (self._sizes > 1)
        return self._choices[np.argmin(self._losses[:, sets @ strides] @ probabilities)]


def least_mean_loss(
    samples: np.ndarray, n_states: np.ndarray, losses: Losses, admit: Admit, start: np.ndarray
) -> np.ndarray:
    """The decision (m,) for one row's samples (S, m). `admit` must pass `start`."""
    distinct, places = distinct_rows(samples)
    weights = np.bincount(places) / len(samples)
    shares = np.zeros((len(n_states), n_states.max()))
    np.add.at(shares, (np.arange(len(n_states)), distinct), weights[:, None])
    labels, states = np.nonzero(shares >= _LEAST_SHARE)
    candidates = np.vstack([start, distinct[np.argsort(-weights, kind="stable")[:_N_STARTS]]])
    best, lowest = start, np.inf
    while len(candidates := candidates[admit(candidates)]):
        if (risks := losses(distinct, candidates) @ weights).min() >= lowest:
            break
        best, lowest = candidates[risks.argmin()], risks.min()
        moves = best[labels] != states
        candidates = np.tile(best, (moves.sum(), 1))
        candidates[np.arange(len(candidates)), labels[moves]] = states[moves]
    return best


def jaccard_losses(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For labels coded 0 and 1. Two empty sets agree."""
    common = predicted.astype(float) @ true.T.astype(float)
    either = predicted.sum(axis=1)[:, None] + true.sum(axis=1) - common
    return (either - common) / np.maximum(either, 1)


def even_uniforms(n_samples: int, n_labels: int, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube (1, samples, labels): averages over it vary less than over random ones."""
    grid = np.tile((np.arange(n_samples) + 0.5) / n_samples, (n_labels, 1))
    return rng.permuted(grid, axis=1).T[None]
