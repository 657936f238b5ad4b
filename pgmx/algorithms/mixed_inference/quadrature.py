"""The posterior of one hidden number, on a grid whose cells crowd where the posterior is.

The grid is on the standard normal draw that gives the number, so it follows the prior's skew and
tails. Point masses are further points, and whole numbers get their exact prior probabilities.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import log_sum
from pgmx.algorithms.local_models.distributions import LOG_ROOT_2PI, log_normal_mass
from pgmx.algorithms.mixed_inference.points import Points
from pgmx.algorithms.mixed_inference.problems import Problem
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


class _Grid(NamedTuple):
    """Arrays are [row, cell]."""

    edges: Floats  # one more than there are cells
    profile: Floats  # the log-posterior at each middle, less a constant
    rises: Floats  # how much higher it could be nearby
    is_single: np.ndarray  # whether the cell holds at most one whole number

    def is_cut(self) -> np.ndarray:
        """[row, end]: whether the posterior goes on past the grid."""
        return self.profile[:, [0, -1]] > self.profile.max(axis=1, keepdims=True) - _NEGLIGIBLE

    def is_fine(self) -> np.ndarray:
        logs = self.profile + np.log(np.diff(self.edges).clip(min=1e-300))
        logs -= log_sum(logs.T)[:, None]
        hides_a_peak = (self.rises > 0) & (logs + self.rises > -_NEGLIGIBLE) & ~self.is_single
        is_spread = (np.exp(2 * logs) * ~self.is_single).sum(axis=1) < 1 / _RESOLVED
        return is_spread & ~hides_a_peak.any(axis=1) & ~self.is_cut().any(axis=1)

    def refined(self, n_cells: int) -> Floats:
        """The edges for the next round: an even grid on a wider span, if this one is cut."""
        levels = np.linspace(0, 1, n_cells + 1)
        hoped = np.minimum(self.profile + self.rises - self.profile.max(axis=1, keepdims=True), 0)
        needs = np.exp(_TEMPERING * maximum_filter1d(hoped, 3)) * np.diff(self.edges) + 1e-300
        shares = (1 - _KEPT_SHARE) * needs / needs.sum(axis=1, keepdims=True)
        cumulative = np.pad(shares + _KEPT_SHARE / needs.shape[1], ((0, 0), (1, 0))).cumsum(axis=1)
        edges = [np.interp(levels, *pair) for pair in zip(cumulative, self.edges, strict=True)]
        ends, is_cut = self.edges[:, [0, -1]], self.is_cut()
        ends = ends + np.diff(ends) * is_cut * [-1, 1]
        return np.where(
            is_cut.any(axis=1, keepdims=True), ends[:, :1] + np.diff(ends) * levels, edges
        )


def integrate(problem: Problem) -> Iterator[tuple[np.ndarray, Points]]:
    for rows in problem.batches(N_CELLS):
        edges = np.tile(np.linspace(-_REACH, _REACH, N_CELLS + 1), (len(rows), 1))
        for n_rounds in range(1, _MOST_ROUNDS + 1):
            check_time()
            points, grid = _evaluate(problem.take(rows), edges)
            if grid is None or n_rounds == _MOST_ROUNDS or (done := grid.is_fine()).all():
                yield rows, points
                break
            if done.any():
                yield rows[done], points.take(done)
            rows, grid = rows[~done], _Grid(*(part[~done] for part in grid))
            edges = grid.refined(N_CELLS << n_rounds // _ROUNDS_A_SIZE)


def _evaluate(problem: Problem, edges: Floats) -> tuple[Points, _Grid | None]:
    """A number that has only point masses needs no grid."""
    [variable], columns = problem.component.hidden, problem.columns()
    model, n_rows = problem.component.models[variable], problem.n_rows
    values = np.broadcast_to(model.masses, (n_rows, len(model.masses)))
    choice = np.zeros((n_rows, 1))
    if model.choice is not None:
        choice = choice + model.choice.log_probabilities(columns, 2)[..., 0].T
    log_priors = choice[:, : len(model.masses)]
    middles = (edges[:, :-1] + edges[:, 1:]) / 2
    is_single, widths = np.zeros(middles.shape, bool), None
    if model.regression is not None:
        given, support = model.regression.given(columns, 2), model.regression.support
        if support.whole:
            bounds = given.from_normal(edges)
            first, last = bounds[:, :-1] + (np.arange(middles.shape[1]) > 0), bounds[:, 1:]
            low, high = support.interval(first)[0], support.interval(last)[1]
            masses = log_normal_mass(given.to_normal(low), given.to_normal(high))
            masses[first > last] = -np.inf
            rest, is_single = (np.minimum(first, last) + last) / 2, last <= first
            widths = np.hstack([np.maximum(last - first, 0) + 1, np.ones(values.shape)])
        else:
            rest = given.from_normal(middles)
            masses = np.log(np.diff(edges).clip(min=1e-300)) - middles**2 / 2 - LOG_ROOT_2PI
        values = np.hstack([model.reopen(rest), values])
        log_priors = np.hstack([masses + choice[:, -1:], log_priors])
    columns[variable] = model.column(values)
    n_cells, log_likelihoods, rises = middles.shape[1], np.zeros(values.shape), 0 * middles
    for child in problem.component.children:
        logs, normals = problem.component.models[child].with_normals(columns[child].values, columns)
        log_likelihoods += logs
        if normals.shape[1] >= n_cells:
            rises += _crossings(normals[:, :n_cells])
    points = Points(problem.component, {variable: values}, log_priors + log_likelihoods, widths)
    if model.regression is None:
        return points, None
    profile = log_likelihoods[:, :n_cells] - middles**2 / 2
    return points, _Grid(edges, profile, np.maximum(rises, _summits(profile)), is_single)


def _crossings(normals: Floats) -> Floats:
    """What a child's log-density could gain where the grid steps over its centre."""
    is_long = (normals[:, 1:] * normals[:, :-1] < 0) & (np.abs(np.diff(normals)) > _LONG_STEP)
    is_beside = np.zeros(normals.shape, bool)
    is_beside[:, 1:] |= is_long
    is_beside[:, :-1] |= is_long
    return np.where(is_beside, normals**2 / 2 + _UNSEEN, 0)


def _summits(profile: Floats) -> Floats:
    """How far a parabola could rise above each sharp peak."""
    padded = np.pad(profile, ((0, 0), (1, 1)), mode="edge")
    left, right = profile - padded[:, :-2], profile - padded[:, 2:]
    drop = np.maximum(left, right)
    return np.where((np.minimum(left, right) >= 0) & (drop > _SHARP), drop / 4, 0)
