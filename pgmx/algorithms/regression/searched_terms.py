"""Terms that the rows place: waves of any period, and bumps over several parents at once."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.fft import rfft

from pgmx.algorithms.columns.marginals import CROWD
from pgmx.algorithms.local_models.predictors import Basis, Column, Columns, Term
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.pooling import level_sums

# A periodogram has this many bins, and tries two frequencies for each period more. Around a peak it
# tries those that are this many periods away.
_N_BINS, _NEARBY = 2048, np.linspace(-0.5, 0.5, 9)
# Slower waves are curves. The quickest has four bins to a period.
_FEWEST_PERIODS, _MOST_PERIODS = 3, _N_BINS // 4
_MOST_WAVES = 4  # of one parent: a season and its harmonics
# Bumps halve the rows so often, at most. Their cost grows as the square of their number.
_MOST_HALVINGS = 6
# A bump's width, in deviations of its cell, and its height at a state that its cell lacks. Wider
# ones share more between cells, and follow less.
_WIDTH, _FLOOR = 1.5, 0.25


def waves(parent: int, column: Column, scores: np.ndarray, n_parents: int = 1) -> list[Term]:
    """A sine and a cosine at each peak of the periodogram of `scores` [output, row].

    A peak must stand out among those of all `n_parents` that are searched.
    """
    values = column.numbers
    if not (width := np.ptp(values) / (_N_BINS - 1)):
        return []
    bins = np.rint((values - values.min()) / width).astype(np.intp)
    sums = level_sums(bins, _N_BINS, np.ones(len(bins), scores.dtype), scores)
    sums /= np.sqrt(np.square(sums).sum(axis=1, keepdims=True) + 1e-30)
    seen = np.flatnonzero(np.bincount(bins))
    n_periods = min(len(seen) // 2, _MOST_PERIODS)
    # By chance, each is an exponential draw.
    spectra = np.abs(rfft(sums.astype(np.float32), 2 * _N_BINS)[:, : 2 * n_periods + 2]) ** 2
    powers, cost = spectra.max(axis=0), math.log(n_periods * len(scores) * n_parents) + 2
    at = np.arange(2 * _FEWEST_PERIODS, len(powers) - 1)
    at = at[(powers[at] > np.maximum(powers[at - 1], powers[at + 1])) & (powers[at] > cost)]
    terms, table = [], np.zeros((2, 0 if column.knots is None else len(column.knots)))
    for peak in at[np.argsort(-powers[at], kind="stable")[:_MOST_WAVES]]:
        speed, power = _summit(seen, sums[spectra[:, peak].argmax(), seen], peak / 2)
        if power > cost + 2:
            wave = float(values.mean()), speed / width
            terms.append(Term((Basis(parent, table, wave=wave),), cost))
    return terms


def _summit(bins: np.ndarray, sums: Floats, n_periods: float) -> tuple[float, float]:
    """The radians for each bin, and the power, at the top of the peak near so many periods."""
    speeds = 2 * math.pi * (n_periods + _NEARBY) / _N_BINS
    powers = np.abs(np.exp(1j * speeds[:, None] * bins) @ sums) ** 2
    best = powers[1:-1].argmax() + 1
    before, top, after = powers[best - 1 : best + 2]
    shift = np.clip((before - after) / min(2 * (before - 2 * top + after), -1e-30), -1, 1)
    return speeds[best] + shift * (speeds[1] - speeds[0]), top


def bumps(sides: Sequence[Basis], columns: Columns, weights: Floats, cost: float) -> list[Term]:
    """Radial basis functions, one for each cell of a k-d tree of the rows: a smooth surface.

    `sides` are the ranks of numbers, and the states of other parents.
    """
    is_number = [columns[side.parent].knots is not None for side in sides]
    n_halvings = min(int(math.log2(max(weights.sum() / (2 * CROWD), 1))), _MOST_HALVINGS)
    if not any(is_number) or n_halvings < 2:
        return []
    places = np.array(
        [
            side(columns)[0] if number else columns[side.parent].values / side.values.shape[1]
            for side, number in zip(sides, is_number, strict=True)
        ]
    )
    cells, rows = np.zeros(len(weights), np.intp), np.arange(len(weights))
    for halving in range(n_halvings + 1):
        sizes = np.bincount(cells, weights) + 1e-300
        means, squares = (
            np.array([np.bincount(cells, own) for own in weights * places**power]) / sizes
            for power in (1, 2)
        )
        variances = (squares - means**2).round(9)
        if halving < n_halvings:
            widest = variances.argmax(axis=0)[cells]
            cells = 2 * cells + (places[widest, rows] > means[widest, cells] + 1e-9)
    if not (kept := sizes >= CROWD).any():
        return []
    bases = []
    for side, number, mean, variance in zip(sides, is_number, means, variances, strict=True):
        if number:
            squared = _WIDTH**2 * (variance[kept] + variance[kept].mean() + 1e-4)
            values = np.exp(-((side.values - mean[kept, None]) ** 2) / (2 * squared[:, None]))
        else:
            counts = np.zeros((len(sizes), side.values.shape[1]))
            np.add.at(counts, (cells, columns[side.parent].values), weights)
            values = _FLOOR + (1 - _FLOOR) * counts[kept] / counts[kept].max(axis=1, keepdims=True)
        bases.append(Basis(side.parent, values.round(4)))
    return [Term(tuple(bases), cost, is_matched=True)]
