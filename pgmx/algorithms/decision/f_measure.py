"""The label set with the best expected F-measure, for independent label factors (F-GFM).

With s true labels and k predicted, each hit is worth (1 + β²) / (β² s + k). So the expected
F-measure of a prediction of size k is a sum of one gain for each predicted label,

    gain[i, k] = E[y_i (1 + β²) / (β² s + k)],

and the best prediction of that size takes the k largest gains (GFM, Dembczyński et al. 2011).

A factor sees the others only through their number of positives. We hand the worth of a hit down
a binary tree over the factors, and at each step average out the sibling's count. For β = 1 the
worth depends on s + k alone, so it travels as one vector rather than a matrix. Everything is a sum
of non-negative terms: no subtraction lets rounding grow, as it does where one factor's count
is divided out of the total (Gasse 2017, Algorithm 14).
"""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import fft

from pgmx._memory import blocks
from pgmx.algorithms.decision.top_k import TIE_DECIMALS

_FIRST_SIZES = 12  # most best predictions are this small, and a bound then rules out the rest
_FEW_CELLS = 1 << 19  # up to here, one product beats a loop over sizes


class CountDistribution(NamedTuple):
    """All that the F-measure needs to know about a factor of m labels, s of them positive."""

    joint: np.ndarray  # (rows, m, m + 1): p(y_i = 1, s)
    counts: np.ndarray  # (rows, m + 1): p(s)


def count_distribution(probabilities: np.ndarray, positives: np.ndarray) -> CountDistribution:
    """Summarise `probabilities` (rows, C) over the label combinations `positives` (C, m)."""
    n_rows, n_labels = len(probabilities), positives.shape[1]
    sizes = positives.sum(axis=1)
    if probabilities.size * n_labels**2 <= _FEW_CELLS:
        by_size = probabilities[:, :, None] * (sizes[:, None] == np.arange(n_labels + 1))
        return CountDistribution(positives.T.astype(float) @ by_size, by_size.sum(axis=1))
    joint = np.zeros((n_rows, n_labels, n_labels + 1))
    counts = np.zeros((n_rows, n_labels + 1))
    for size in np.unique(sizes):
        of_size = sizes == size
        joint[:, :, size] = probabilities[:, of_size] @ positives[of_size].astype(float)
        counts[:, size] = probabilities[:, of_size].sum(axis=1)
    return CountDistribution(joint, counts)


def count_roots(n_labels: int) -> np.ndarray:
    """Roots of unity that fix a count's generating function, of odd order so that none is -1."""
    n_points = (n_labels + 1) | 1
    return np.exp(-2j * np.pi * np.arange(n_points // 2 + 1) / n_points)


def from_roots(joint: np.ndarray, counts: np.ndarray) -> CountDistribution:
    """From E[y_i z^s] as [row, label, root], and E[z^s] as [row, root]."""
    n = joint.shape[1] + 1
    return CountDistribution(*(fft.irfft(f, n | 1)[..., :n].clip(min=0) for f in (joint, counts)))


def check_beta(beta: float) -> None:
    if isinstance(beta, bool) or not isinstance(beta, Real):
        raise TypeError(f"beta must be a number, not {beta!r}.")
    if not 0 < beta < np.inf:
        raise ValueError(f"beta must be positive and finite, not {beta!r}.")


def best_f_decision(
    factors: Sequence[CountDistribution], beta: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The chosen labels (rows, m), factor after factor, and their expected F-measure (rows,).

    Ties go to the smaller set, then to the earlier label. Two empty sets score 1.
    """
    check_beta(beta)
    beta = _bounded(beta)
    n_labels = sum(f.joint.shape[1] for f in factors)
    rows = np.arange(len(factors[0].counts))
    chosen, expected = _decide(factors, rows, beta, min(n_labels, _FIRST_SIZES))
    if n_labels <= _FIRST_SIZES:
        return chosen, expected

    # By Jensen's inequality, k labels score at most (1 + β²) mean / (β² mean + k).
    mean_count = sum(f.counts @ np.arange(f.counts.shape[1]) for f in factors)
    useful_size = np.minimum(mean_count * ((1 + beta**2) / expected - beta**2), n_labels)
    rows = rows[useful_size > _FIRST_SIZES]
    if len(rows):
        max_size = int(np.ceil(useful_size.max()))
        chosen[rows], expected[rows] = _decide(factors, rows, beta, max_size)
    return chosen, expected


def _decide(
    factors: Sequence[CountDistribution], rows: np.ndarray, beta: float, max_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best prediction of at most `max_size` labels, for the given rows."""
    n_labels = sum(f.joint.shape[1] for f in factors)
    chosen, expected = np.empty((len(rows), n_labels), bool), np.empty(len(rows))
    cells_per_row = n_labels * max(max_size, *(f.joint.shape[1] for f in factors))
    for part in blocks(len(rows), cells_per_row):
        chosen[part], expected[part] = _best_prediction(
            *expected_gains(factors, rows[part], beta, max_size)
        )
    return chosen, expected


def expected_gains(
    factors: Sequence[CountDistribution], rows: np.ndarray, beta: float, max_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """gain[row, k - 1, label] for k up to `max_size`, and each row's probability of no label."""
    tree = _count_tree([CountDistribution(f.joint[rows], f.counts[rows]) for f in factors])
    worth = _worth_of_a_hit(tree.counts.shape[1] - 1, max_size, _bounded(beta))
    return np.concatenate(_gains(tree, worth[None]), axis=2), tree.counts[:, 0]


def _bounded(beta: float) -> float:
    """Pure precision or recall, and no overflow."""
    return min(max(float(beta), 1e-50), 1e50)


class _Branch(NamedTuple):
    left: "_Branch | CountDistribution"
    right: "_Branch | CountDistribution"
    counts: np.ndarray


def _count_tree(factors: Sequence[CountDistribution]) -> _Branch | CountDistribution:
    if len(factors) == 1:
        return factors[0]
    middle = len(factors) // 2
    left, right = _count_tree(factors[:middle]), _count_tree(factors[middle:])
    margin = right.counts.shape[1] - 1
    padded = np.zeros((len(left.counts), left.counts.shape[1] + 2 * margin, 1))
    padded[:, margin : padded.shape[1] - margin, 0] = left.counts
    return _Branch(left, right, _average_out(padded, right.counts[:, ::-1])[:, :, 0])


def _worth_of_a_hit(n_labels: int, max_size: int, beta: float) -> np.ndarray:
    """Indexed by [s, k - 1]; for F1, by [s + k - 1, 0]."""
    if beta == 1:
        return 2 / np.arange(1, n_labels + max_size + 1)[:, None]
    true, predicted = np.ogrid[: n_labels + 1, 1 : max_size + 1]
    return (1 + beta**2) / (beta**2 * true + predicted)


def _average_out(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """result[row, s] = Σ_t counts[row, t] values[row, s + t]."""
    return np.einsum("rskt,rt->rsk", _windows(values, counts.shape[1]), counts)


def _windows(values: np.ndarray, width: int) -> np.ndarray:
    """A view [row, s, k, t] of values[row, s + t, k]. NumPy's stride tricks are slow to start."""
    values = np.ascontiguousarray(values)
    n_rows, length, depth = values.shape
    shape = n_rows, length - width + 1, depth, width
    return np.ndarray(shape, float, values, 0, (*values.strides, depth * values.itemsize))


def _gains(tree: _Branch | CountDistribution, worth: np.ndarray) -> list[np.ndarray]:
    """For each factor under `tree`, gain[row, k - 1, label]."""
    if isinstance(tree, _Branch):
        left = _gains(tree.left, _average_out(worth, tree.right.counts))
        return left + _gains(tree.right, _average_out(worth, tree.left.counts))
    width = tree.counts.shape[1]
    by_size = np.ascontiguousarray(_windows(worth, width)).reshape(len(worth), -1, width)
    return [by_size @ tree.joint.transpose(0, 2, 1)]


def _best_prediction(gains: np.ndarray, p_empty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_rows, max_size, n_labels = gains.shape
    largest = np.sort(gains, axis=2)[:, :, : -max_size - 1 : -1]
    by_size = np.concatenate([p_empty[:, None], largest.cumsum(axis=2).diagonal(0, 1, 2)], axis=1)
    size = by_size.round(TIE_DECIMALS).argmax(axis=1)

    rows = np.arange(n_rows)
    order = np.argsort(-gains[rows, size - 1].round(TIE_DECIMALS), axis=1, kind="stable")
    chosen = np.empty((n_rows, n_labels), bool)
    chosen[rows[:, None], order] = np.arange(n_labels) < size[:, None]
    return chosen, by_size[rows, size]
