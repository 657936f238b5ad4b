"""Labels as yes-or-no columns: one for a binary label, and one a state for any other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pgmx._stored import stored_as
from pgmx.algorithms.decision.independent import Independent


@stored_as("classifier indicators")
@dataclass(frozen=True, eq=False)
class Indicators:
    n_states: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        """The label of each column."""
        return np.arange(len(self.n_states)).repeat(np.where(self.n_states == 2, 1, self.n_states))

    @cached_property
    def states(self) -> np.ndarray:
        """The state that each column stands for."""
        ranks = np.arange(len(self.labels)) - self.labels.searchsorted(self.labels)
        return ranks + (self.n_states[self.labels] == 2)

    def of(self, label: int) -> slice:
        """The columns of one label."""
        return slice(*self.labels.searchsorted([label, label + 1]).tolist())

    def columns(self, labels: tuple[int, ...]) -> np.ndarray:
        """The columns of some labels, given in increasing order."""
        return np.flatnonzero(np.isin(self.labels, labels))

    def marginals(self, probabilities: np.ndarray) -> list[np.ndarray]:
        """For each label (rows, states), from the probabilities (rows, columns)."""
        columns = probabilities.T
        return [over_states(columns[self.of(i)], n).T for i, n in enumerate(self.n_states)]

    def independent(self, probabilities: np.ndarray) -> Independent:
        """The same, for all labels in one array."""
        if (self.n_states == 2).all():
            return Independent(np.stack([1 - probabilities, probabilities], axis=2))
        return Independent.of(self.marginals(probabilities))

    def known(self, codes: np.ndarray) -> np.ndarray:
        """(rows, columns): whether the row has the column's label."""
        return (codes >= 0)[:, self.labels]

    def one_hot(self, codes: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix(codes[:, self.labels] == self.states, dtype=np.float64)


def over_states(probabilities: np.ndarray, n_states: int) -> np.ndarray:
    """One label's probabilities (states, ...) from those of its columns (columns, ...)."""
    if n_states == 2:
        return np.concatenate([1 - probabilities, probabilities])
    return probabilities / probabilities.sum(axis=0)
