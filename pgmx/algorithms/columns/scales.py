"""The scales on which a number may be normal. Their knots are landmarks, and no row's value."""

import math

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp, xlogy

from pgmx.algorithms.columns.marginals import CROWD, Marginal
from pgmx.algorithms.local_models.regressions import Warp
from pgmx.algorithms.protocols import Floats

# Between the line and the logarithm. Without the fourth root, long tails fit far worse.
_POWERS = {"square root": 1 / 2, "fourth root": 1 / 4}
# Of a stored logarithm or root. More follow it more closely, and make larger files.
_N_KNOTS = 48
# A logarithm goes on for at most so many doublings past the data, and is straight from there.
_DOUBLINGS = 2.0 ** np.arange(1, 5)
# Between two heaps there is room for this many rows more, so that a new value stays possible.
_UNSEEN_ROWS = 0.2
# Past the data, the chance of a residual falls as a power of its size: steeply up to the first of
# these multiples, so that simulated rows look real, and slowly from there.
_TAIL_KNOTS = np.array([1.35, 2.2, 5, 12, 40, 200, 2e3, 5e4, 3e6])
_TAIL_LOGS = -13 * np.log(_TAIL_KNOTS[0]) - 5 * np.log(_TAIL_KNOTS / _TAIL_KNOTS[0])


def scale_names(marginal: Marginal) -> list[str]:
    names = ["linear", "normal scores"] if len(marginal.values) > 2 else ["linear"]
    return names if marginal.logs is None else [*names, "log", *_POWERS]


def scale_of(marginal: Marginal, name: str) -> Warp:
    if name == "linear" or len(marginal.values) < 3:
        return straight_scale(marginal)
    if name == "normal scores" or marginal.values[0] < 0:
        return normal_scale(marginal)
    return power_scale(marginal, name)


def straight_scale(marginal: Marginal, name: str = "linear") -> Warp:
    mean, deviation = marginal.moments()
    return Warp(name, np.array([mean, mean + (deviation or 1.0)]), np.array([0.0, 1.0]))


def power_scale(marginal: Marginal, name: str) -> Warp:
    """The "log" or a root of values that are not negative, standardized."""
    low, high = marginal.span
    if name == "log":
        offset = marginal.log_offset
        x = np.geomspace(low + offset, high + offset, _N_KNOTS)
        x = np.r_[x[0] / _DOUBLINGS[::-1], x, x[-1] * _DOUBLINGS]
        x, y = x - offset, np.log(x)
    else:
        y = np.linspace(low ** _POWERS[name], high ** _POWERS[name], _N_KNOTS)
        x = y ** (1 / _POWERS[name])
    mean, deviation = marginal.moments(np.interp(marginal.values, x, y))
    return Warp(name, x, (y - mean) / deviation)


def cut_short(scale: Warp, highest: float, explained: float) -> Warp:
    """A logarithm that goes past the data only as far as the parents have `explained` the values.

    They can carry a value there, as in a power law. Noise alone would give a mean that is mostly
    made of values never seen. `highest` is the end of their span.
    """
    if scale.name != "log":
        return scale
    end = highest * _DOUBLINGS[-1] ** max(explained, 0)
    # It goes on with the slope of its last doubling, so that no heap sets that.
    is_kept, (half, last) = scale.x < end * (1 - 1e-9), scale(np.array([end / 2, end]))
    x, y = np.r_[scale.x[is_kept], end, 1.5 * end], np.r_[scale.y[is_kept], last, 2 * last - half]
    return Warp(scale.name, x, y)


def normal_scale(marginal: Marginal, name: str = "normal scores", most_knots: int = 20) -> Warp:
    """The map that makes the values normal, with more knots as there are more rows."""
    n_rows = marginal.n_samples
    n_knots = int(np.clip(1.2 * n_rows ** (1 / 3), 5, most_knots))
    # Even steps in the normal, so that one outlier stretches only the last few rows' share.
    end = ndtri(min(CROWD / 2 / n_rows, 0.25))
    x = marginal.landmarks(ndtr(np.linspace(end, -end, n_knots)))
    ranks = np.interp(x, marginal.values, marginal.ranks).clip(1e-12, 1 - 1e-12)
    y, first = np.unique(ndtri(ranks), return_index=True)
    return Warp(name, x[first], y) if len(y) > 1 else straight_scale(marginal)


def with_heavy_tails(noise: Warp, n_rows: float) -> Warp:
    """The same noise as far out as so many rows can show it, and with Pareto tails from there.

    Under normal tails one outlying cell would outvote all the other evidence in its row.
    """
    ends = ndtri(0.5 / np.clip(n_rows, 100, 5000)) * np.array([1, -1])
    y = ends if noise.is_straight else np.union1d(noise.y, ends)
    x = noise.inverse(y)
    centre = (x[0] + x[-1]) / 2
    reach = (x[-1] - centre) * _TAIL_KNOTS
    left, right = (ndtri_exp(log_ndtr(z) + _TAIL_LOGS) for z in (y[0], -y[-1]))
    return Warp(
        noise.name, np.r_[centre - reach[::-1], x, centre + reach], np.r_[left[::-1], y, -right]
    )


def heaps(marginal: Marginal, step: float) -> Floats:
    """The values that are far commoner than their neighbourhood, as round numbers often are."""
    is_common, smooth = marginal.sizes >= CROWD, normal_scale(marginal)
    values, seen = marginal.values[is_common], marginal.weights[is_common]
    shares = ndtr(smooth(values + step / 2)) - ndtr(smooth(values - step / 2))
    expected = marginal.n_samples * shares + 1e-300
    surprise = xlogy(seen, seen / expected) - seen + expected
    return values[(seen > expected) & (surprise > math.log(len(marginal.values)))]


def respaced(scale: Warp, marginal: Marginal, cells: Floats, step: float) -> Warp:
    """The scale, with a width for each of the `cells` that is in proportion to its rows.

    So a heap is wide, and a value that a point mass has taken has no width. The values between
    them give way, and the scale stays as it was at the knots of the normal scores.
    """
    if not len(cells):
        return scale
    # Neighbouring cells share an edge, which rounding must not split.
    centres = np.rint(2 * (cells - cells[0]) / step)
    halves = np.union1d(centres - 1, centres + 1)
    smooth, edges = normal_scale(marginal), cells[0] + halves * step / 2
    masses = np.bincount(edges.searchsorted(marginal.values), marginal.weights, len(edges) + 1)
    masses = masses + np.pad(_UNSEEN_ROWS * ~np.isin(halves[:-1] + 1, centres), 1)
    shares = masses.cumsum()[:-1] / masses.cumsum()[-1]
    is_inner = (shares > 0) & (shares < 1)
    edges, normals = edges[is_inner], ndtri(shares[is_inner])
    # Past its knots this goes on straight in the scale's units. In the values' own, it would carry
    # a heap at the low end below zero, where a logarithm is boundless.
    on_scale = Warp(scale.name, smooth.y, scale(smooth.x))
    ends = scale.inverse(on_scale(np.array([-6.0, 6.0])))
    others = np.setdiff1d(np.r_[smooth.x, ends], edges)
    x, y = np.r_[edges, others], np.r_[normals, on_scale.inverse(scale(others))]
    # Where an edge and a knot disagree, the edge holds.
    below = np.append(-np.inf, normals)[edges.searchsorted(x, "right")]
    above = np.append(normals, np.inf)[edges.searchsorted(x)]
    order = [k for k in x.argsort() if k < len(edges) or below[k] < y[k] < above[k]]
    knots = np.union1d(x[order], np.r_[scale.x, ends - np.ptp(ends) * np.array([1, -1])])
    # Between two knots that differ only by rounding, a value would have no density.
    knots = knots[np.diff(knots, prepend=-np.inf) > 8 * np.spacing(np.abs(knots))]
    moved = np.interp(scale(knots), scale(x[order]), on_scale(y[order]))
    moved = np.where((knots < x[order[0]]) | (knots > x[order[-1]]), scale(knots), moved)
    return Warp(scale.name, knots, np.maximum.accumulate(moved))
