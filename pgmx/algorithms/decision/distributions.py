"""A factor's distribution over combinations of its labels, for a batch of rows."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pgmx.algorithms.decision.combinations import compatible, first_occurrences
from pgmx.algorithms.decision.f_measure import CountDistribution, count_distribution
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first

_MOST_ONE_HOT = 64  # past this many states, a one-hot matrix costs more than scattered sums


class Distribution(Protocol):
    """All that a decision rule may ask about the m labels of one factor.

    A network's distribution gives a single row where all rows of evidence agree.
    """

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to k combinations (rows, k, m), best first, and their log-probabilities (rows, k)."""

    def marginals(self) -> list[np.ndarray]:
        """For each label, (rows, states)."""

    def counts(self, positive: np.ndarray) -> CountDistribution:
        """What the F-measure needs, given each label's positive state."""


class PredictiveDistribution(Distribution, Protocol):
    """A fitted model's distribution, which is also validated and sampled."""

    def listing(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """All its combinations (rows, C, m) and their weights, or a chain's `most` best."""

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        """Of one combination for each row. `UNKNOWN` is summed out; a lower code is impossible."""

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        """Turn uniform numbers (rows or 1, samples, m) into combinations (rows, samples, m)."""


@dataclass(frozen=True, eq=False)
class Powerset:
    """A distribution that lists its distinct combinations, with a probability for each."""

    combinations: np.ndarray  # (C, m)
    probabilities: np.ndarray  # (rows, C)
    n_states: np.ndarray  # (m,)

    @classmethod
    def merging(
        cls, combinations: np.ndarray, probabilities: np.ndarray, n_states: np.ndarray
    ) -> "Powerset":
        """From combinations that may repeat, as samples do."""
        first, places = first_occurrences(combinations)
        return cls(combinations[first], _add_up(probabilities, places, len(first)), n_states)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        scores = log(self.probabilities)
        places, _ = largest_first(scores.round(TIE_DECIMALS), k)
        return self.combinations[places], np.take_along_axis(scores, places, axis=1)

    def marginals(self) -> list[np.ndarray]:
        pairs = zip(self.combinations.T, self.n_states, strict=True)
        return [_add_up(self.probabilities, states, size) for states, size in pairs]

    def counts(self, positive: np.ndarray) -> CountDistribution:
        return count_distribution(self.probabilities, self.combinations == positive)

    def joint(self) -> np.ndarray:
        """(rows, states of the first label, states of the second, ...)."""
        shape = self.n_states.tolist()
        cells = np.ravel_multi_index(tuple(self.combinations.T), shape)
        return _add_up(self.probabilities, cells, math.prod(shape)).reshape(-1, *shape)

    def listing(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        shape = (len(self.probabilities), *self.combinations.shape)
        return np.broadcast_to(self.combinations, shape), self.probabilities

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        return log(self.probabilities.sum(axis=1, where=compatible(codes, self.combinations)))

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        cumulative = self.probabilities.cumsum(axis=1)
        draws = uniforms[:, :, 0] * cumulative[:, -1:]
        places = [row.searchsorted(at, "right") for row, at in zip(cumulative, draws, strict=True)]
        return self.combinations[np.array(places)]


def log(probabilities: np.ndarray) -> np.ndarray:
    """The logarithm, with no warning at zero."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _add_up(probabilities: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """(rows, groups), given the group of each column."""
    if n_groups <= _MOST_ONE_HOT:
        return probabilities @ (groups[:, None] == np.arange(n_groups)).astype(float)
    totals = np.zeros((n_groups, len(probabilities)))
    np.add.at(totals, groups, probabilities.T)
    return totals.T
