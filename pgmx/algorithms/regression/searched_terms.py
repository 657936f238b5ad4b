"""Terms that the rows place: waves of any period, and bumps over several parents at once."""

import math
from collections.abc import Sequence

import numpy as np

from pgmx.algorithms.local_models.predictors import Basis, Columns, Term
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.marginals import CROWD

# A periodogram has this many bins, and tries this many frequencies for each period more.
_N_BINS, _PADDING = 2048, 8
# Slower waves are curves. The quickest has four bins to a period.
_FEWEST_PERIODS, _MOST_PERIODS = 3, _N_BINS // 4
_MOST_WAVES = 4  # of one parent: a season and its harmonics
# Bumps halve the rows so often, at most. Their cost grows as the square of their number.
_MOST_HALVINGS = 6
# A bump's width, in deviations of its cell, and its height at a state that its cell lacks. Wider
# ones share more between cells, and follow less.
_WIDTH, _FLOOR = 1.5, 0.25


def waves(line: Basis, columns: Columns, scores: Floats) -> list[Term]:
    """A sine and a cosine at each peak of the periodogram of `scores` [output, row]."""
    assert line.line is not None
    values = columns[line.parent].numbers
    if not (width := np.ptp(values) / (_N_BINS - 1)):
        return []
    bins = np.rint((values - values.min()) / width).astype(np.intp)
    sums = np.array([np.bincount(bins, own, _N_BINS) for own in scores])
    n_periods = min(int(np.count_nonzero(sums[0])) // 2, _MOST_PERIODS)
    spectrum = np.fft.rfft(sums, _N_BINS * _PADDING)[:, : n_periods * _PADDING + 2]
    # By chance, each is an exponential draw.
    powers = (np.abs(spectrum) ** 2 / ((sums**2).sum(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    cost = math.log(max(n_periods * len(scores), 1)) + 2
    at = np.arange(_FEWEST_PERIODS * _PADDING, len(powers) - 1)
    at = at[(powers[at] > np.maximum(powers[at - 1], powers[at + 1])) & (powers[at] > cost + 2)]
    terms = []
    for peak in at[np.argsort(-powers[at], kind="stable")[:_MOST_WAVES]]:
        before, top, after = powers[peak - 1 : peak + 2]
        summit = peak + (before - after) / (2 * (before - 2 * top + after))
        wave = line.line[0], 2 * math.pi * summit / (_N_BINS * _PADDING * width)
        terms.append(Term((Basis(line.parent, line.values[[0, 0]] * 0, wave=wave),), cost))
    return terms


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
