"""How strongly two labels depend on each other given the features, with a 95% interval.

Two binary labels get their partial correlation: that of y - p(y|x). It would hide a dependence
whose sign changes with x, and means nothing for more states. Those get Cramér's V within groups.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pgmx.algorithms.protocols import Floats, Integers

CORRELATION, CRAMERS_V = "partial correlation", "Cramér's V"
_Z = 1.96
_MOST_CELLS = 10_000_000


class Effect(NamedTuple):
    """Its fields are the attributes of an edge."""

    effect_size: float
    effect_low: float
    effect_high: float
    effect_measure: str


def count_table(strata: Integers, first: Integers, second: Integers) -> Floats | None:
    """(strata, states, states), or None if that is empty or too large."""
    shape = [int(codes.max(initial=-1)) + 1 for codes in (strata, first, second)]
    if not 0 < math.prod(shape) <= _MOST_CELLS:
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
    # One state's residual follows from the others'.
    first, second = (a[:, : max(1, a.shape[1] - 1)] for a in (first, second))
    groups = np.zeros(len(first), np.int64) if groups is None else groups
    statistic, sizes = 0.0, np.bincount(groups)
    for rows in np.split(groups.argsort(kind="stable"), sizes.cumsum()[:-1]):
        a, b = first[rows], second[rows]
        canonical = np.linalg.pinv(a.T @ a) @ (a.T @ b) @ np.linalg.pinv(b.T @ b) @ (b.T @ a)
        statistic += len(rows) * np.trace(canonical)
    widths = first.shape[1], second.shape[1]
    freedom = int(np.count_nonzero(sizes)) * math.prod(widths)
    unsigned = _cramers_v(statistic, freedom, len(first) * min(widths))
    return _clearer(signed, unsigned) if binary else unsigned


def _clearer(signed: Effect, unsigned: Effect) -> Effect:
    """The correlation, unless it surely accounts for under half of the dependence."""
    return signed if 2 * signed.effect_size**2 >= unsigned.effect_low**2 else unsigned


def _correlation(first: Floats, second: Floats, weights: Floats) -> Effect:
    """The interval is by the delta method on Fisher's scale: residuals are far from Gaussian."""
    norms = [math.sqrt((weights * values**2).sum()) for values in (first, second)]
    if not all(norms):
        return Effect(0.0, -1.0, 1.0, CORRELATION)
    a, b, n_rows = first / norms[0], second / norms[1], weights.sum()
    size = min(max(float((weights * a * b).sum()), -1.0), 1.0)
    influence = a * b - size / 2 * (a**2 + b**2)
    error = math.sqrt((weights * influence**2).sum() + n_rows**-2)
    inner = min(max(size, 1 / n_rows - 1), 1 - 1 / n_rows)
    low, high = (math.tanh(math.atanh(inner) + z * error / (1 - inner**2)) for z in (-_Z, _Z))
    return Effect(size, min(low, size), max(high, size), CORRELATION)


def _cramers_v(statistic: float, freedom: float, most: float) -> Effect:
    """From the noncentrality of a chi-square, which takes out what chance adds to the statistic."""
    if most <= 0 or not freedom:
        return Effect(0.0, 0.0, 1.0, CRAMERS_V)
    # The interval holds each λ within _Z deviations, sqrt(2 freedom + 4 λ), of this excess.
    excess = max(statistic - freedom, 0)
    centre, radius = excess + 2 * _Z**2, _Z * math.sqrt(2 * freedom + 4 * excess + 4 * _Z**2)
    size, low, high = (
        math.sqrt(min(max(value / most, 0), 1))
        for value in (excess, centre - radius, centre + radius)
    )
    return Effect(size, low, high, CRAMERS_V)
