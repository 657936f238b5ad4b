"""The distribution of queried variables that a row observes: all its mass is on their values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution


class Known(NamedTuple):
    values: Sequence[np.ndarray]  # (rows,) for each label
    sizes: Sequence[int]
    n_rows: int

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._states[:, None], np.zeros((self.n_rows, 1))

    def marginals(self) -> list[np.ndarray]:
        pairs = zip(self.values, self.sizes, strict=True)
        return [1.0 * (states[:, None] == np.arange(size)) for states, size in pairs]

    def counts(self, positive: np.ndarray) -> CountDistribution:
        is_positive = self._states == positive
        counts = 1.0 * (is_positive.sum(axis=1, keepdims=True) == np.arange(len(positive) + 1))
        return CountDistribution(is_positive[:, :, None] * counts[:, None], counts)

    def log_total(self) -> np.ndarray:
        return np.zeros(self.n_rows)

    def estimates(self) -> list[np.ndarray]:
        return list(self.values)

    def quantiles(self, levels: np.ndarray) -> list[np.ndarray]:
        return [values[:, None].repeat(len(levels), axis=1) for values in self.values]

    def draw(self, n: int, rng: np.random.Generator) -> list[np.ndarray]:
        return [values[:, None].repeat(n, axis=1) for values in self.values]

    @property
    def _states(self) -> np.ndarray:
        return np.array(self.values, np.intp).reshape(len(self.values), self.n_rows).T
