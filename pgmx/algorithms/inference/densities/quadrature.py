"""The posterior of one hidden number, on grids whose cells crowd where the posterior is.

Each combination of the hidden states has a grid for each of the number's regressions. It is on the
standard normal draw that gives the number, so it follows the prior's skew and tails. Values on a
step get their exact prior probabilities, and the point masses are further cells without a width.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.densities.points import Points, Solutions, locate
from pgmx.algorithms.inference.densities.problems import REACH, Problems, typical_value
from pgmx.algorithms.inference.densities.strata import Strata
from pgmx.algorithms.local_models.regressions import LOG_ROOT_2PI, log_normal_mass
from pgmx.algorithms.log_weights import finite_or_zero, log_sum
from pgmx.algorithms.protocols import Floats

# A grid's cells, which double every few rounds, for a posterior with many peaks.
N_CELLS, _ROUNDS_A_SIZE, _MOST_ROUNDS = 100, 3, 15
_NEGLIGIBLE = 7  # nats: a thousandth of the weight may be missed, to spare a finer grid
# A grid resolves the posterior if it spreads the weight over this many cells. More cost rounds.
_RESOLVED = 16
_LONG_STEP = 2.5  # in a child's normal draw, from one cell to the next: a peak may lie between


class _Grid(NamedTuple):
    """Arrays are [stratum, cell]."""

    edges: Floats  # one more than there are cells
    values: Floats  # this and the next three go on with the point masses
    lows: Floats
    highs: Floats  # on a step, one step past the last value
    log_weights: Floats
    profile: Floats  # the log-posterior at each middle, less a constant for the problem
    rises: Floats  # how much higher it could be nearby
    is_single: np.ndarray  # whether the cell holds at most one value

    def is_truncated(self, peaks: Floats) -> np.ndarray:
        """[stratum, end]: whether the posterior goes on past the grid."""
        return self.profile[:, [0, -1]] > peaks[:, None] - _NEGLIGIBLE

    def is_fine(self, strata: Strata) -> np.ndarray:
        """Whether all the grids of each one's problem are."""
        logs = self.profile + np.log(np.diff(self.edges).clip(min=1e-300))
        totals = log_sum(logs.T)
        of_masses = np.logaddexp.reduce(self.log_weights[:, logs.shape[1] :], axis=1)
        overall = finite_or_zero(strata.pooled(np.logaddexp, np.logaddexp(totals, of_masses)))
        logs, shares = logs - overall[:, None], np.exp(totals - overall).clip(min=1e-300)
        may_miss_peak = (self.rises > 0) & (logs + self.rises > -_NEGLIGIBLE) & ~self.is_single
        concentration = (np.exp(2 * logs) * ~self.is_single).sum(axis=1) / shares
        peaks = np.maximum(self.profile.max(axis=1), of_masses - LOG_ROOT_2PI)
        is_truncated = self.is_truncated(strata.pooled(np.maximum, peaks))
        is_rough = strata.pooled(
            np.logical_or, may_miss_peak.any(axis=1) | is_truncated.any(axis=1)
        )
        return (strata.pooled(np.add, concentration) < 1 / _RESOLVED) & ~is_rough

    def refined(self, n_cells: int) -> Floats:
        """The edges for the next round: an even grid on a wider span, if this one is cut.

        Cells that follow the cube root of the density leave the least error. A few follow the old.
        """
        levels, peaks = np.linspace(0, 1, n_cells + 1), finite_or_zero(self.profile.max(axis=1))
        upper = np.minimum(self.profile + self.rises - peaks[:, None], 0)
        needs = np.cbrt(np.exp(maximum_filter1d(upper, 3))) * np.diff(self.edges) + 1e-300
        shares = needs / needs.sum(axis=1, keepdims=True) + _RESOLVED / N_CELLS / needs.shape[1]
        cumulative = np.zeros(self.edges.shape)
        cumulative[:, 1:] = shares.cumsum(axis=1) / shares.sum(axis=1, keepdims=True)
        edges = [np.interp(levels, *pair) for pair in zip(cumulative, self.edges, strict=True)]
        ends, is_truncated = self.edges[:, [0, -1]], self.is_truncated(peaks)
        ends = ends + np.diff(ends) * is_truncated * [-1, 1]
        return np.where(
            is_truncated.any(axis=1, keepdims=True), ends[:, :1] + np.diff(ends) * levels, edges
        )


def n_grids(problems: Problems) -> Floats:
    """For each problem that hides one number."""
    return problems.n_combinations * _n_regressions(problems)


def _n_regressions(problems: Problems) -> np.ndarray:
    """A number that is all point masses counts as one, whose grid has no weight."""
    counts = [max(len(model.regressions), 1) for model in problems.models]
    return np.take(counts, problems.numbers.argmax(axis=1))


def integrate(problems: Problems) -> Solutions:
    by_variable = problems.numbers.argmax(axis=1).argsort(kind="stable")
    for batch in problems.batches(N_CELLS * n_grids(problems).mean(), by_variable):
        whole = problems.take(batch)
        strata = Strata.of(whole, _n_regressions(whole))
        edges = np.tile(np.linspace(-REACH, REACH, N_CELLS + 1), (len(strata.owners), 1))
        for n_rounds in range(1, _MOST_ROUNDS + 1):
            check_time()
            grid = _evaluate(strata, edges)
            done = grid.is_fine(strata) | (n_rounds == _MOST_ROUNDS)
            for which, whole, own in strata.joined(done):
                yield batch[which], _join(whole, strata.problems.values, grid, own)
            if done.all():
                break
            strata, grid = strata.take(~done), _Grid(*(part[~done] for part in grid))
            edges = grid.refined(N_CELLS << n_rounds // _ROUNDS_A_SIZE)


def _join(whole: Problems, known: Floats, grid: _Grid, own: np.ndarray) -> "Grids":
    values, lows, highs, log_weights = (part[own].reshape(len(own), -1) for part in grid[1:5])
    points = known[own[:, None], whole.members[..., None]].repeat(grid.values.shape[1], axis=2)
    points[np.arange(len(own)), whole.slots[whole.numbers]] = values
    return Grids(whole, points, log_weights, lows=lows, highs=highs)


def _evaluate(strata: Strata, edges: Floats) -> _Grid:
    problems, middles = strata.problems, (edges[:, :-1] + edges[:, 1:]) / 2
    n_masses = max(len(problems.models[v].masses) for v in problems.among(problems.hidden))
    n_cells = middles.shape[1]
    values, lows, highs, logs, log_masses = np.zeros((5, len(edges), n_cells + n_masses))
    log_densities, is_single = -(middles**2) / 2 - LOG_ROOT_2PI, np.zeros(middles.shape, bool)
    log_masses[:, :n_cells] = log_densities + np.log(np.diff(edges).clip(min=1e-300))
    logs -= np.inf
    for v, which in problems.each(problems.hidden):
        model, prior = problems.models[v], problems.limited(v, which, edges)
        n, cells = len(model.masses), (which, slice(n_cells))
        masses, parts = (which, slice(n_cells, n_cells + n)), n + strata.parts[which, None]
        weights = prior.log_weights + prior.log_total + strata.log_weights[which, None]
        values[which] = typical_value(model)
        values[masses] = lows[masses] = highs[masses] = model.masses
        logs[masses] = np.where(parts == n, weights[:n, :, 0].T, -np.inf)  # with the first grid
        if not model.regressions:
            continue
        logs[cells] = np.take_along_axis(weights, parts[None], axis=0)[0]
        if step := model.step:
            bounds = prior.from_normal(edges[which], parts)
            bounds[:, 0] -= step
            ends = prior.to_normal(bounds + step / 4, parts)
            log_masses[cells] = log_normal_mass(ends[:, :-1], ends[:, 1:])
            values[cells] = (np.minimum(bounds[:, :-1] + step, bounds[:, 1:]) + bounds[:, 1:]) / 2
            is_single[which] = np.diff(bounds) < 1.5 * step
        else:
            values[cells] = own = prior.from_normal(middles[which], parts)
            bounds = np.hstack([own[:, :1], (own[:, :-1] + own[:, 1:]) / 2, own[:, -1:]])
        lows[cells], highs[cells] = bounds[:, :-1] + step, bounds[:, 1:] + step

    rises = np.zeros(middles.shape)
    for _, which, seen, given in problems.children(values[:, None]):
        logs[which] += given.log_density(seen)
        is_off_mass = (seen != given.model.constants).all(axis=1, keepdims=True)
        for conditional in given.conditionals:
            _add_rises(rises, which, conditional.to_normal(seen)[:, :n_cells] * is_off_mass)
    profile = logs[:, :n_cells] + log_densities
    return _Grid(edges, values, lows, highs, logs + log_masses, profile, rises, is_single)


def _add_rises(rises: Floats, which: np.ndarray, normals: Floats) -> None:
    """What a child's log-density could gain where its draw is least, and a step could reach zero.

    A heavy tail can hide more than the draw tells.
    """
    if ((steps := np.abs(np.diff(normals))) > _LONG_STEP).any():
        steps = np.maximum(np.hstack([steps[:, :1], steps]), np.hstack([steps, steps[:, -1:]]))
        distances = np.abs(normals)
        is_beside = (distances == minimum_filter1d(distances, 3)) & (steps > distances)
        rises[which] += np.where(is_beside & (steps > _LONG_STEP), normals**2 / 2 + _NEGLIGIBLE, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Grids(Points):
    """Each point's weight is spread evenly over its cell of the one number."""

    lows: Floats
    highs: Floats

    def _quantiles(self, variable: int, levels: Floats) -> Floats:
        values, weights = self._where_applicable(variable)
        may_overlap = self.problems.has_choice.any()
        n = _RESOLVED // 2 if may_overlap else 1  # such cells are ranked in slices
        spans = np.nan_to_num(self.highs - self.lows)[self.problems.hidden[:, variable], :, None]
        middles = values[..., None] + spans * ((np.arange(n) + 0.5) / n - 0.5)
        at, below = locate(middles.reshape(len(values), -1), weights.repeat(n, axis=1) / n, levels)
        found = self._within(variable, at // n, (at % n + below) / n)
        return np.where(np.isnan(values[:, :1]), np.nan, found)

    def _draw_around(
        self, chosen: np.ndarray, size: Any, rng: np.random.Generator
    ) -> Iterator[Floats]:
        fractions = np.broadcast_to(rng.random(size), chosen.shape)
        for v, values in zip(self.labels, super()._draw_around(chosen, size, rng), strict=True):
            own = self.problems.hidden[:, v]
            yield values if self.problems.sizes[v] else self._within(v, chosen[own], fractions[own])

    def _within(self, variable: int, cells: np.ndarray, fractions: Floats) -> Floats:
        at = self._places(variable)[0][:, None], cells
        low, high = self.lows[at], self.highs[at]
        model, offsets = self.problems.models[variable], (high - low) * fractions
        if not model.step:
            return low + offsets
        return model.rounded(low + model.step * np.floor(offsets * (1 - 1e-9) / model.step))
