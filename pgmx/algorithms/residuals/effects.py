"""How strongly two labels depend on each other given the features, with a 95% interval.

Two binary labels get their partial correlation: that of y - p(y|x). It would hide a dependence
whose sign changes with x, and means nothing for more states. Those get Cramér's V within groups.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from pgmx._memory import BLOCK_CELLS, blocks
from pgmx.algorithms.protocols import Floats, Integers

CORRELATION, CRAMERS_V = "partial correlation", "Cramér's V"
_Z = 1.96  # standard errors to each side of a 95% interval


class Effect(NamedTuple):
    """Its fields are the attributes of an edge."""

    effect_size: float
    effect_low: float
    effect_high: float
    effect_measure: str


def count_table(strata: Integers, first: Integers, second: Integers) -> Floats | None:
    """(strata, states, states), or None if that is empty or too large."""
    shape = [int(codes.max(initial=-1)) + 1 for codes in (strata, first, second)]
    # With about as many strata as rows, a table shows nothing.
    if not 0 < math.prod(shape) <= BLOCK_CELLS:
        return None
    cells = (strata * shape[1] + first) * shape[2] + second
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(float)


def log_table_probability(counts: Floats) -> float:
    """Of just these counts, under independence and given their margins. No p-value is smaller."""
    parts = counts.sum(axis=1), counts.sum(axis=2), counts.sum(axis=(1, 2)), counts
    columns, rows, totals, cells = (gammaln(part + 1).sum() for part in parts)
    return min(float(columns + rows - totals - cells), 0.0)


def effect_in_counts(counts: Floats) -> Effect:
    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    totals = np.maximum(rows.sum(axis=1, keepdims=True), 1)
    expected = rows * columns / totals
    # With the factor (n - 1) / n, a stratum's statistic has its degrees of freedom as its mean.
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1e-12) * (1 - 1 / totals)).sum()
    freedom = (((rows > 0).sum(axis=1) - 1) * ((columns > 0).sum(axis=2) - 1)).sum()
    n_states = np.count_nonzero(rows.sum(axis=0)), np.count_nonzero(columns.sum(axis=0))
    unsigned = _cramers_v(statistic, freedom, (totals - 1).sum() * (min(n_states) - 1))
    if n_states != (2, 2):
        return unsigned
    first, second = (np.arange(n) == n - 1 for n in counts.shape[1:])
    residuals = first[:, None] - rows[:, -1:] / totals, second - columns[:, :, -1:] / totals
    return _clearer(_correlation(*residuals, counts), unsigned)


def effect_in_residuals(first: Floats, second: Floats, groups: Integers | None) -> Effect:
    """From residuals (rows, targets). `groups` are those between which the sign changes."""
    if binary := first.shape[1] == second.shape[1] == 1:
        signed = _correlation(first, second, np.ones(first.shape))
        if groups is None:
            return signed
    groups = np.zeros(len(first), np.int64) if groups is None else groups
    statistic, sizes = 0.0, np.bincount(groups)
    for rows in np.split(groups.argsort(kind="stable"), sizes.cumsum()[:-1]):
        canonical = orthonormal(first[rows]).T @ orthonormal(second[rows])
        statistic += len(rows) * float((canonical**2).sum())
    widths = canonical.shape
    freedom = int(np.count_nonzero(sizes)) * math.prod(widths)
    unsigned = _cramers_v(statistic, freedom, len(first) * min(widths))
    return _clearer(signed, unsigned) if binary else unsigned


def all_effects(residuals: Iterable[Floats]) -> dict[str, np.ndarray]:
    """The fields of an `Effect` over all rows, for each pair in the order of `np.triu_indices`.

    `residuals` has an array (rows, targets) for each label.
    """
    bases, n_targets = zip(*((orthonormal(own), own.shape[1]) for own in residuals), strict=True)
    n_rows, widths = len(bases[0]), np.array([basis.shape[1] for basis in bases])
    products, squares, cubes = np.zeros((3, widths.sum(), widths.sum()))
    for rows in blocks(n_rows, widths.sum()):
        a = np.hstack([basis[rows] for basis in bases])
        squared = a * a
        products += a.T @ a
        squares += squared.T @ squared
        cubes += (squared * a).T @ a
    starts, (first, second) = widths.cumsum() - widths, np.triu_indices(len(bases), 1)
    i, j = starts[first], starts[second]
    size = products[i, j]
    # The sum of the squared influences of `_correlation`, multiplied out.
    variance = squares[i, j] - size * (cubes[i, j] + cubes[j, i])
    variance += size**2 / 4 * (squares[i, i] + 2 * squares[i, j] + squares[j, j])
    found = np.array(_correlation_interval(size, np.maximum(variance, 0), n_rows))
    found[:, (squares[i, i] == 0) | (squares[j, j] == 0)] = [[0], [-1], [1]]

    is_binary = np.array(n_targets) == 1
    signed = is_binary[first] & is_binary[second]
    first, second = first[~signed], second[~signed]
    canonical = np.add.reduceat(np.add.reduceat(products**2, starts), starts, axis=1)
    freedom, most = widths[first] * widths[second], np.minimum(widths[first], widths[second])
    found[:, ~signed] = _cramers_interval(n_rows * canonical[first, second], freedom, n_rows * most)
    measures = np.array([CRAMERS_V, CORRELATION], object)[signed * 1]
    return dict(zip(Effect._fields, [*found, measures], strict=True))


def orthonormal(residuals: Floats) -> np.ndarray:
    """Columns with the same span, and the same sign if there is one. Zeros stay zeros."""
    # One state's residual follows from the others'.
    residuals = residuals[:, : max(1, residuals.shape[1] - 1)]
    values, vectors = np.linalg.eigh(residuals.T @ residuals)
    scales = np.where(values > 1e-12, np.maximum(values, 1e-12) ** -0.5, 0)
    return (residuals @ (vectors * scales @ vectors.T)).astype(np.float32)


def _clearer(signed: Effect, unsigned: Effect) -> Effect:
    """The correlation, unless it surely accounts for under half of the dependence."""
    return signed if 2 * signed.effect_size**2 >= unsigned.effect_low**2 else unsigned


def _correlation(first: Floats, second: Floats, weights: Floats) -> Effect:
    norms = [math.sqrt((weights * values**2).sum()) for values in (first, second)]
    if not all(norms):
        return Effect(0.0, -1.0, 1.0, CORRELATION)
    a, b = first / norms[0], second / norms[1]
    size = (weights * a * b).sum()
    influence = a * b - size / 2 * (a**2 + b**2)
    size, low, high = _correlation_interval(size, (weights * influence**2).sum(), weights.sum())
    return Effect(float(size), float(low), float(high), CORRELATION)


def _correlation_interval(size: Any, variance: Any, n_rows: float) -> tuple[Any, Any, Any]:
    """By the delta method on Fisher's scale: residuals are far from Gaussian."""
    size = np.clip(size, -1, 1)
    inner = np.clip(size, 1 / n_rows - 1, 1 - 1 / n_rows)
    centre, radius = np.arctanh(inner), _Z * np.sqrt(variance + n_rows**-2) / (1 - inner**2)
    low, high = np.tanh(centre - radius), np.tanh(centre + radius)
    return size, np.minimum(low, size), np.maximum(high, size)


def _cramers_v(statistic: float, freedom: float, most: float) -> Effect:
    if most <= 0 or not freedom:
        return Effect(0.0, 0.0, 1.0, CRAMERS_V)
    size, low, high = _cramers_interval(statistic, freedom, most).tolist()
    return Effect(size, low, high, CRAMERS_V)


def _cramers_interval(statistic: Any, freedom: Any, most: Any) -> Floats:
    """From the noncentrality of a chi-square, which takes out what chance adds to the statistic."""
    # The interval holds each λ within _Z deviations, sqrt(2 freedom + 4 λ), of this excess.
    excess = np.maximum(statistic - freedom, 0)
    centre, radius = excess + 2 * _Z**2, _Z * np.sqrt(2 * freedom + 4 * excess + 4 * _Z**2)
    return np.sqrt(np.clip(np.array([excess, centre - radius, centre + radius]) / most, 0, 1))
