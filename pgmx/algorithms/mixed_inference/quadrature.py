"""The posterior of one hidden number, on grids whose cells crowd where the posterior is.

Each combination of the hidden states has a grid for each of the number's regressions. It is on the
standard normal draw that gives the number, so it follows the prior's skew and tails. Point masses
are further points, and values on a step get their exact prior probabilities.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import finite_or_zero, log_sum
from pgmx.algorithms.local_models.regressions import LOG_ROOT_2PI, log_normal_mass
from pgmx.algorithms.mixed_inference.points import Points, Solutions, locate
from pgmx.algorithms.mixed_inference.problems import Problems
from pgmx.algorithms.mixed_inference.strata import Strata, n_combinations
from pgmx.algorithms.protocols import Floats

# The grid doubles every few rounds, for a posterior with many peaks.
N_CELLS, _ROUNDS_A_SIZE, _MOST_ROUNDS = 100, 3, 15
_REACH = 6.0  # standard deviations of the first grid
_NEGLIGIBLE = 7  # nats: a thousandth of the weight may be missed, to spare a finer grid
# A grid resolves the posterior if it spreads the weight over this many cells.
_RESOLVED = 16
# A summit may lie between two points if the posterior falls by this many nats beside them, or a
# child's normal draw changes sign by this step. Heavy tails can hide so many more nats of it.
_SHARP, _LONG_STEP, _UNSEEN = 2, 2.5, 8
# New cells follow this power of the posterior, but for a share that follows the old cells.
_TEMPERING, _KEPT_SHARE = 1 / 3, 0.2
_SLICES = 8  # of each cell, to rank those of grids that overlap


class _Cells(NamedTuple):
    """Arrays are [stratum, point]: the cells, and then the point masses."""

    values: Floats
    lows: Floats
    highs: Floats  # on a step, one step past the last value
    log_weights: Floats


class _Grid(NamedTuple):
    """Arrays are [stratum, cell]."""

    edges: Floats  # one more than there are cells
    profile: Floats  # the log-posterior at each middle, less a constant for the problem
    rises: Floats  # how much higher it could be nearby
    is_single: np.ndarray  # whether the cell holds at most one value of a step

    def is_cut(self, peaks: Floats) -> np.ndarray:
        """[stratum, end]: whether the posterior goes on past the grid."""
        return self.profile[:, [0, -1]] > peaks[:, None] - _NEGLIGIBLE

    def is_fine(self, strata: Strata) -> np.ndarray:
        """Whether all the grids of each one's problem are."""
        logs = self.profile + np.log(np.diff(self.edges).clip(min=1e-300))
        totals = log_sum(logs.T)
        overall = finite_or_zero(strata.pooled(np.logaddexp, totals))
        logs, shares = logs - overall[:, None], np.exp(totals - overall).clip(min=1e-300)
        hides_a_peak = (self.rises > 0) & (logs + self.rises > -_NEGLIGIBLE) & ~self.is_single
        crowding = (np.exp(2 * logs) * ~self.is_single).sum(axis=1) / shares
        is_cut = self.is_cut(strata.pooled(np.maximum, self.profile.max(axis=1)))
        is_rough = strata.pooled(np.logical_or, hides_a_peak.any(axis=1) | is_cut.any(axis=1))
        return (strata.pooled(np.add, crowding) < 1 / _RESOLVED) & ~is_rough

    def refined(self, n_cells: int) -> Floats:
        """The edges for the next round: an even grid on a wider span, if this one is cut."""
        levels, peaks = np.linspace(0, 1, n_cells + 1), finite_or_zero(self.profile.max(axis=1))
        hoped = np.minimum(self.profile + self.rises - peaks[:, None], 0)
        needs = np.exp(_TEMPERING * maximum_filter1d(hoped, 3)) * np.diff(self.edges) + 1e-300
        shares = (1 - _KEPT_SHARE) * needs / needs.sum(axis=1, keepdims=True)
        cumulative = np.zeros(self.edges.shape)
        cumulative[:, 1:] = (shares + _KEPT_SHARE / needs.shape[1]).cumsum(axis=1)
        edges = [np.interp(levels, *pair) for pair in zip(cumulative, self.edges, strict=True)]
        ends, is_cut = self.edges[:, [0, -1]], self.is_cut(peaks)
        ends = ends + np.diff(ends) * is_cut * [-1, 1]
        return np.where(
            is_cut.any(axis=1, keepdims=True), ends[:, :1] + np.diff(ends) * levels, edges
        )


def n_grids(problems: Problems) -> Floats:
    """For each problem that hides one number."""
    n_regressions = np.array([max(len(model.regressions), 1) for model in problems.models])
    return n_combinations(problems) * (problems.numbers @ n_regressions)


def integrate(problems: Problems) -> Solutions:
    counts = n_grids(problems)
    for v in problems.among(problems.numbers):
        own, n_copies = np.flatnonzero(problems.numbers[:, v]), len(problems.models[v].regressions)
        for batch in problems.batches(N_CELLS * counts[own].mean(), own):
            for which, points in _refine(v, Strata.of(problems.take(batch), max(n_copies, 1))):
                yield batch[which], points


def _refine(variable: int, strata: Strata) -> Solutions:
    edges = np.tile(np.linspace(-_REACH, _REACH, N_CELLS + 1), (len(strata.owners), 1))
    for n_rounds in range(1, _MOST_ROUNDS + 1):
        check_time()
        cells, grid = _evaluate(variable, strata, edges)
        done = np.ones(len(edges), bool)
        if grid is not None and n_rounds < _MOST_ROUNDS:
            done = grid.is_fine(strata)
        for which, whole, own in strata.joined(done):
            yield which, _join(variable, whole, strata.problems.values, cells, own)
        if grid is None or done.all():
            return
        strata, grid = strata.take(~done), _Grid(*(part[~done] for part in grid))
        edges = grid.refined(N_CELLS << n_rounds // _ROUNDS_A_SIZE)


def _join(variable: int, whole: Problems, known: Floats, cells: _Cells, own: np.ndarray) -> "Grids":
    values, lows, highs, log_weights = (part[own].reshape(len(own), -1) for part in cells)
    points = values[:, None]
    if whole.members.shape[1] > 1:
        points = known[own[:, None], whole.members[..., None]].repeat(cells.values.shape[1], axis=2)
        points[np.arange(len(own)), whole.slots[:, variable]] = values
    n_slices = _SLICES if own.shape[1] > 1 else 1
    return Grids(whole, points, log_weights, lows=lows, highs=highs, n_slices=n_slices)


def _evaluate(variable: int, strata: Strata, edges: Floats) -> tuple[_Cells, _Grid | None]:
    """A number that has only point masses needs no grid."""
    problems, n = strata.problems, len(edges)
    model, prior = problems.models[variable], problems.limited(variable, np.arange(n), edges)
    n_masses, middles = len(model.constants), (edges[:, :-1] + edges[:, 1:]) / 2
    choice = prior.log_weights[..., 0].T + prior.log_total + strata.log_weights[:, None]
    values = lows = highs = np.broadcast_to(model.constants, (n, n_masses))
    log_priors = np.where(strata.copies[:, None] == 0, choice[:, :n_masses], -np.inf)
    parts, is_single = n_masses + strata.copies[:, None], np.zeros(middles.shape, bool)
    if model.regressions:
        if step := model.step:
            bounds = prior.from_normal(edges, parts)
            bounds[:, 0] -= step
            ends = prior.to_normal(bounds + step / 4, parts)
            masses = log_normal_mass(ends[:, :-1], ends[:, 1:])
            low, high = bounds[:, :-1] + step, bounds[:, 1:] + step
            rest = (np.minimum(low, bounds[:, 1:]) + bounds[:, 1:]) / 2
            is_single = high - low < 1.5 * step
        else:
            rest = prior.from_normal(middles, parts)
            masses = np.log(np.diff(edges).clip(min=1e-300)) - middles**2 / 2 - LOG_ROOT_2PI
            bounds = np.hstack([rest[:, :1], (rest[:, :-1] + rest[:, 1:]) / 2, rest[:, -1:]])
            low, high = bounds[:, :-1], bounds[:, 1:]
        choice = np.take_along_axis(choice, parts, axis=1)
        values, lows, highs = (np.hstack([own, values]) for own in (rest, low, high))
        log_priors = np.hstack([masses + choice, log_priors])

    n_cells, log_likelihoods, rises = middles.shape[1], np.zeros(values.shape), 0 * middles
    for _, which, seen, given in problems.children(values[:, None]):
        log_likelihoods[which] += given.log_density(seen)
        if model.regressions and variable in given.model.parents:
            is_rest = (seen != given.model.constants).all(axis=1, keepdims=True)
            for own in given.conditionals:
                _add_crossings(rises, which, own.to_normal(seen)[:, :n_cells] * is_rest)
    cells = _Cells(values, lows, highs, log_priors + log_likelihoods)
    if not model.regressions:
        return cells, None
    profile = log_likelihoods[:, :n_cells] - middles**2 / 2 + choice
    return cells, _Grid(edges, profile, np.maximum(rises, _summits(profile)), is_single)


def _add_crossings(rises: Floats, which: np.ndarray, normals: Floats) -> None:
    """What a child's log-density could gain where the grid steps over its centre."""
    is_long = (normals[:, 1:] * normals[:, :-1] < 0) & (np.abs(np.diff(normals)) > _LONG_STEP)
    if is_long.any():
        is_beside = np.zeros(normals.shape, bool)
        is_beside[:, 1:] |= is_long
        is_beside[:, :-1] |= is_long
        rises[which] += np.where(is_beside, normals**2 / 2 + _UNSEEN, 0)


def _summits(profile: Floats) -> Floats:
    """How far a parabola could rise above each sharp peak."""
    padded = np.hstack([profile[:, :1], profile, profile[:, -1:]]).clip(min=-1e300)
    left, right = padded[:, 1:-1] - padded[:, :-2], padded[:, 1:-1] - padded[:, 2:]
    drop = np.maximum(left, right)
    return np.where((np.minimum(left, right) >= 0) & (drop > _SHARP), drop / 4, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Grids(Points):
    """Each point's weight is spread evenly over its cell of the one number."""

    lows: Floats
    highs: Floats
    n_slices: int

    def _quantiles(self, variable: int, levels: Floats) -> Floats:
        (values, weights), n = self._applying(variable), self.n_slices
        spans = np.nan_to_num(self.highs - self.lows)[..., None]
        middles = values[..., None] + spans * ((np.arange(n) + 0.5) / n - 0.5)
        at, below = locate(middles.reshape(len(values), -1), weights.repeat(n, axis=1) / n, levels)
        found = self._within(variable, at // n, (at % n + below) / n)
        return np.where(np.isnan(values[:, :1]), np.nan, found)

    def _around(self, chosen: np.ndarray, size: Any, rng: np.random.Generator) -> Iterator[Floats]:
        for v, values in zip(self.labels, super()._around(chosen, size, rng), strict=True):
            yield values if self.problems.sizes[v] else self._within(v, chosen, rng.random(size))

    def _within(self, variable: int, cells: np.ndarray, fractions: Floats) -> Floats:
        low, high = (np.take_along_axis(end, cells, axis=1) for end in (self.lows, self.highs))
        model, offsets = self.problems.models[variable], (high - low) * fractions
        if not model.step:
            return low + offsets
        return model.rounded(low + model.step * np.floor(offsets * (1 - 1e-9) / model.step))
