"""A distribution that lists its label combinations, with a probability for each."""

from dataclasses import dataclass

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution, count_distribution
from pgmx.algorithms.decision.top_k import largest_first


@dataclass(frozen=True, eq=False)
class Powerset:
    combinations: np.ndarray  # (C, m)
    probabilities: np.ndarray  # (rows, C)
    n_states: np.ndarray  # (m,)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        places, probabilities = largest_first(self.probabilities, k)
        return self.combinations[places], log(probabilities)

    def listing(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        shape = (len(self.probabilities), *self.combinations.shape)
        return np.broadcast_to(self.combinations, shape), self.probabilities

    def marginals(self) -> list[np.ndarray]:
        return [
            self.probabilities @ (column[:, None] == np.arange(n_states)).astype(float)
            for column, n_states in zip(self.combinations.T, self.n_states, strict=True)
        ]

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        places = find_rows(codes, self.combinations)
        return log(np.where(places < 0, 0, self.probabilities[np.arange(len(codes)), places]))

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        cumulative = self.probabilities.cumsum(axis=1)
        draws = uniforms[:, :, 0] * cumulative[:, -1:]
        places = [row.searchsorted(at, "right") for row, at in zip(cumulative, draws, strict=True)]
        return self.combinations[np.array(places)]

    def counts(self, positive: np.ndarray) -> CountDistribution:
        return count_distribution(self.probabilities, self.combinations == positive)


def log(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct combinations in lexicographic order, and each row's place among them."""
    # Big-endian bytes sort as their numbers do, and far quicker than `np.unique(axis=0)`.
    keys = np.ascontiguousarray(codes, dtype=">u2").view(f"V{2 * codes.shape[1]}")[:, 0]
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return codes[first], places


def find_rows(codes: np.ndarray, combinations: np.ndarray) -> np.ndarray:
    """Each row's place in `combinations`, or -1."""
    distinct, places = distinct_rows(np.concatenate([combinations, codes]))
    known = np.full(len(distinct), -1)
    known[places[: len(combinations)]] = np.arange(len(combinations))
    return known[places[len(combinations) :]]


def all_combinations(n_states: np.ndarray) -> np.ndarray:
    """Every combination, in lexicographic order."""
    combinations = np.zeros((1, 0), dtype=np.int16)
    for n in n_states:
        last = np.tile(np.arange(n, dtype=np.int16), len(combinations))
        combinations = np.column_stack([combinations.repeat(n, axis=0), last])
    return combinations
