"""A factor's distribution over combinations of its labels, for a batch of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from pgmx.algorithms.decision.combinations import compatible, first_occurrences, shares
from pgmx.algorithms.decision.f_measure import CountDistribution, count_distribution
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first, log

_MOST_ONE_HOT = 64  # past this many states, a one-hot matrix costs more than scattered sums


Admits = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From some of a factor's labels and their states (..., labels), to whether rules allow those."""


class Listing(NamedTuple):
    """The combinations among which a factor's best under some rules lies."""

    combinations: np.ndarray  # (rows, C, m)
    scores: np.ndarray  # (rows, C): their log-probabilities
    # Any other combination scores as independent labels do (rows, m, states), plus a constant.
    independent: np.ndarray | None = None
    log_share: np.ndarray | None = None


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
    """A distribution that can also be conditioned, sampled, and searched under rules."""

    @property
    def is_exact(self) -> bool:
        """Whether its best combinations, marginals and counts are."""

    def given(self, known: np.ndarray) -> "PredictiveDistribution":
        """Conditioned on the codes (rows, m) that are not `UNKNOWN`."""

    def listing(self, admits: Admits) -> Listing:
        """One that has to be searched for may leave out what `admits` refuses."""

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
    is_exact = True

    @classmethod
    def merging(
        cls, combinations: np.ndarray, probabilities: np.ndarray, n_states: np.ndarray
    ) -> Self:
        """From combinations that may repeat, as samples do."""
        first, places = first_occurrences(combinations)
        return cls(combinations[first], _add_up(probabilities, places, len(first)), n_states)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        scores = log(self.probabilities)
        places, _ = largest_first(scores.round(TIE_DECIMALS), k)
        return self.combinations[places], scores[np.arange(len(scores))[:, None], places]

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

    def given(self, known: np.ndarray) -> "Powerset":
        """A row that no listed combination agrees with is left with zeros."""
        kept = self.probabilities * compatible(known, self.combinations)
        totals = kept.sum(axis=1, keepdims=True)
        return replace(self, probabilities=kept / np.where(totals > 0, totals, 1))

    def listing(self, admits: Admits) -> Listing:
        shape = (len(self.probabilities), *self.combinations.shape)
        return Listing(np.broadcast_to(self.combinations, shape), log(self.probabilities))

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        return log(self.probabilities.sum(axis=1, where=compatible(codes, self.combinations)))

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        return self.combinations[choose(self.probabilities, uniforms[:, :, 0])]

    def draw(self, n: int, rng: np.random.Generator) -> list[np.ndarray]:
        """For each label, (rows, n). Rows share their random numbers."""
        return list(np.moveaxis(self.sample(rng.random((1, n, 1))), -1, 0))


def choose(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """(rows, samples): columns of `weights`, drawn by uniform numbers (rows or 1, samples)."""
    cumulative = weights.cumsum(axis=1)
    pairs = zip(cumulative[:, :-1], uniforms * cumulative[:, -1:], strict=True)
    return np.array([row.searchsorted(draws, "right") for row, draws in pairs])


def _add_up(probabilities: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """(rows, groups), given the group of each column."""
    if n_groups <= _MOST_ONE_HOT:
        return probabilities @ (groups[:, None] == np.arange(n_groups)).astype(float)
    return shares(groups, probabilities, n_groups)
