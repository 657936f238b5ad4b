"""The distribution of one factor's labels given the evidence, held in one of two ways."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution, count_distribution
from pgmx.algorithms.decision.top_k import largest_first
from pgmx.algorithms.inference.count_propagation import conditional_tree, count_positives, marginals
from pgmx.algorithms.inference.elimination import eliminate, trace_back
from pgmx.algorithms.inference.potentials import (
    TIE_DECIMALS,
    Potential,
    distinct_rows,
    log_max,
    log_sum,
    product,
)
from pgmx.algorithms.inference.refusals import Impossible


class Posterior(Protocol):
    """Results have one row for each row of evidence, or a single one if all rows agree."""

    def most_probable(self, k: int, normalised: bool) -> tuple[np.ndarray, np.ndarray]:
        """Up to k combinations [row, rank, label], best first, and their log-probabilities.

        Unless `normalised`, the log-probabilities of a row may all be off by one constant.
        """

    def count_distribution(self, positives: Sequence[int]) -> CountDistribution:
        """Given each label's positive state."""

    def marginals(self) -> list[np.ndarray]:
        """[row, state] for each label."""

    def joint(self) -> np.ndarray:
        """[row, state of the first label, state of the second, ...]."""


def check_possible(log_weights: np.ndarray) -> np.ndarray:
    """Pass on the total weight of each row, unless one is zero."""
    if log_weights.min() == -np.inf:
        raise Impossible(int(log_weights.argmin()))
    return log_weights


class Eliminated:
    """A product of potentials, of which `summed` are summed out before `maximised` are touched.

    `most_probable` needs the labels among `maximised`, `joint` needs them in neither, and the
    other methods need them in `summed`. Whichever step finds a total of zero raises `Impossible`.
    """

    def __init__(
        self,
        potentials: Sequence[Potential],
        *,
        labels: Sequence[int],
        sizes: Sequence[int],
        summed: Sequence[int],
        maximised: Sequence[int] = (),
    ):
        self.labels, self.sizes, self.maximised = labels, sizes, maximised
        self.buckets, self.remaining = eliminate(potentials, summed, log_sum)
        if totals := [potential for potential in self.remaining if not potential.scope]:
            check_possible(product(totals, ()))

    def most_probable(self, k: int, normalised: bool) -> tuple[np.ndarray, np.ndarray]:
        buckets, peaks = eliminate(self.remaining, self.maximised, log_max)
        peak = check_possible(product(peaks, ()))
        states, scores = trace_back(buckets, len(peak), k)
        if normalised:
            _, totals = eliminate(self.remaining, self.maximised, log_sum)
            scores = scores + (peak - product(totals, ()))[:, None]
        return np.stack([states[label] for label in self.labels], axis=-1), scores

    def count_distribution(self, positives: Sequence[int]) -> CountDistribution:
        masks = {
            label: np.arange(size) == positive
            for label, size, positive in zip(self.labels, self.sizes, positives, strict=True)
        }
        return count_positives(self._tree, masks)

    def marginals(self) -> list[np.ndarray]:
        return marginals(self._tree, self.labels)

    def joint(self) -> np.ndarray:
        return np.exp(self.log_joint()).T.reshape(-1, *self.sizes)

    def log_joint(self) -> np.ndarray:
        """[combination, row]."""
        values = product(self.remaining, self.labels).reshape(math.prod(self.sizes), -1)
        return values - check_possible(log_sum(values))

    @cached_property
    def _tree(self) -> list[Potential]:
        return conditional_tree(self.buckets, self.labels)


class Listed:
    """Label combinations [combination, label] and their log-probabilities [row, combination]."""

    def __init__(
        self, combinations: np.ndarray, log_probabilities: np.ndarray, sizes: Sequence[int]
    ):
        first, group = distinct_rows(combinations)
        if len(first) < len(combinations):
            order = group.argsort(kind="stable")
            starts = np.searchsorted(group[order], np.arange(len(first)))
            log_probabilities = np.logaddexp.reduceat(log_probabilities[:, order], starts, axis=1)
        self.combinations, self.log_probabilities = combinations[first], log_probabilities
        self.sizes = sizes

    def most_probable(self, k: int, normalised: bool) -> tuple[np.ndarray, np.ndarray]:
        best, _ = largest_first(self.log_probabilities.round(TIE_DECIMALS), k)
        return self.combinations[best], np.take_along_axis(self.log_probabilities, best, axis=1)

    def count_distribution(self, positives: Sequence[int]) -> CountDistribution:
        return count_distribution(np.exp(self.log_probabilities), self.combinations == positives)

    def marginals(self) -> list[np.ndarray]:
        return list(map(self._add_up, self.combinations.T, self.sizes))

    def joint(self) -> np.ndarray:
        cells = np.ravel_multi_index(tuple(self.combinations.T), self.sizes)
        return self._add_up(cells, math.prod(self.sizes)).reshape(-1, *self.sizes)

    def _add_up(self, cells: np.ndarray, n_cells: int) -> np.ndarray:
        totals = np.zeros((n_cells, len(self.log_probabilities)))
        np.add.at(totals, cells, np.exp(self.log_probabilities.T))
        return totals.T
