"""Find, number and list combinations of states, held as the rows of a matrix."""

import numpy as np

UNKNOWN = -1  # the code of a label that a row does not give


def distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct combinations in lexicographic order, and each row's place among them."""
    # Big-endian bytes sort as their numbers do.
    first, places = _unique(codes.astype(">u2"))
    return codes[first], places


def first_occurrences(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, in that order, and which of them each row is."""
    if matrix.size == 0 or len(matrix) == 1:
        return np.arange(min(1, len(matrix))), np.zeros(len(matrix), np.intp)
    first, places = _unique(matrix)
    return np.sort(first), first.argsort().argsort()[places]


def find_rows(codes: np.ndarray, combinations: np.ndarray) -> np.ndarray:
    """Each row's place in `combinations`, or -1."""
    distinct, places = distinct_rows(np.concatenate([combinations, codes]))
    known = np.full(len(distinct), -1)
    known[places[: len(combinations)]] = np.arange(len(combinations))
    return known[places[len(combinations) :]]


def compatible(codes: np.ndarray, combinations: np.ndarray) -> np.ndarray:
    """(rows, combinations): whether the combination has every state that the row knows."""
    if (codes != UNKNOWN).all():
        return find_rows(codes, combinations)[:, None] == np.arange(len(combinations))
    return mismatches(codes, combinations) == 0


def mismatches(codes: np.ndarray, combinations: np.ndarray) -> np.ndarray:
    """(rows, combinations): in how many of the states that the row knows they differ."""
    found = np.zeros((len(codes), len(combinations)), dtype=np.int16)
    for own, listed in zip(codes.T[:, :, None], combinations.T, strict=True):
        found += (own != listed) & (own != UNKNOWN)
    return found


def all_combinations(n_states: np.ndarray) -> np.ndarray:
    """Every combination, in lexicographic order."""
    combinations = np.zeros((1, 0), dtype=np.int16)
    for n in n_states:
        last = np.tile(np.arange(n, dtype=np.int16), len(combinations))
        combinations = np.column_stack([combinations.repeat(n, axis=0), last])
    return combinations


def are_few(known: np.ndarray, n_states: np.ndarray, most: int) -> np.ndarray:
    """For each row, whether its unknown labels have at most so many combinations."""
    return (known == UNKNOWN) @ np.log(n_states) < np.log(most + 0.5)


def shares(states: np.ndarray, weights: np.ndarray, n_states: int) -> np.ndarray:
    """[row, state]: the weight of the columns in each state. One row of `states` may serve all."""
    cells = states.astype(np.intp) + n_states * np.arange(len(weights))[:, None]
    totals = np.bincount(cells.ravel(), weights.ravel(), len(weights) * n_states)
    return np.asarray(totals, float).reshape(-1, n_states)


def run_starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts."""
    is_new = np.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    return is_new.nonzero()[0]


def spread(counts: np.ndarray, starts: np.ndarray | int = 0) -> tuple[np.ndarray, np.ndarray]:
    """For so many items of each owner, the owner of each, and its number on from their start."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts + counts - counts.cumsum()).repeat(counts)


def _unique(matrix: np.ndarray) -> tuple[np.ndarray, ...]:
    """Comparing rows as strings of bytes is far quicker than `np.unique(axis=0)`."""
    keys = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
