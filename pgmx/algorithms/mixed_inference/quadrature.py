"""The posterior of one hidden number, on a grid that closes in on it.

The grid is even in the standard normal draw that gives the number, so it follows the prior's skew
and tails. Point masses are further points, and whole numbers get their exact prior probabilities.
"""

from collections.abc import Iterator

import numpy as np

from pgmx.algorithms.local_models.distributions import LOG_ROOT_2PI, log_normal_mass
from pgmx.algorithms.mixed_inference.components import Problem
from pgmx.algorithms.mixed_inference.points import Points
from pgmx.algorithms.protocols import Floats

_N_POINTS, _MOST_POINTS = 100, 6_400
_REACH = 6.0  # standard deviations of the first grid
_NEGLIGIBLE = 13  # nats below the peak
_MOST_ROUNDS = 16
# A grid resolves the posterior if it spreads the weight over this many points.
_RESOLVED = 12


def integrate(problem: Problem) -> Iterator[tuple[np.ndarray, Points]]:
    ends = np.tile([-_REACH, _REACH], (problem.n_rows, 1))
    waiting = [(np.arange(problem.n_rows), _N_POINTS, 1)]
    while waiting:
        open_rows, n_points, n_rounds = waiting.pop()
        moved, coarse = [], []
        for rows in problem.batches(n_points, open_rows):
            points, profile, is_exact = _evaluate(problem.take(rows), ends[rows], n_points)
            old, new = ends[rows], _new_ends(profile, ends[rows])
            weights = np.exp(profile - profile.max(axis=1, keepdims=True))
            is_fine = is_exact | (weights.sum(axis=1) ** 2 > _RESOLVED * (weights**2).sum(axis=1))
            grows = (new[:, 0] < old[:, 0]) | (new[:, 1] > old[:, 1])
            moves = grows | (~is_fine & (np.diff(new) < 0.7 * np.diff(old))[:, 0])
            moves &= n_rounds < _MOST_ROUNDS
            splits = ~moves & ~is_fine & (n_points < _MOST_POINTS)
            ends[rows] = new
            moved.append(rows[moves])
            coarse.append(rows[splits])
            if (done := ~(moves | splits)).any():
                yield rows[done], points.take(done)
        for parts, size in ((moved, n_points), (coarse, 4 * n_points)):
            if len(rows := np.concatenate(parts)):
                waiting.append((rows, size, n_rounds + 1))


def _evaluate(problem: Problem, ends: Floats, n_points: int) -> tuple[Points, Floats, np.ndarray]:
    """The points, the log-posterior along the grid, and the rows whose grid missed no value."""
    [variable], columns = problem.component.hidden, problem.columns()
    model, n_rows = problem.network.models[variable], problem.n_rows
    values = np.broadcast_to(model.masses, (n_rows, len(model.masses)))
    choice = np.zeros((n_rows, 1))
    if model.choice is not None:
        choice = choice + model.choice.log_probabilities(columns, 2)[..., 0].T
    log_priors = choice[:, : len(model.masses)]
    is_exact: np.ndarray = np.ones(n_rows, bool)
    profile = np.zeros((n_rows, 1))
    if model.regression is not None:
        given, support = model.regression.given(columns, 2), model.regression.support
        step = np.diff(ends) / n_points
        edges = ends[:, :1] + step * np.arange(n_points + 1)
        profile = -((edges[:, 1:] - step / 2) ** 2) / 2
        if support.whole:
            bounds = given.from_normal(edges)
            first, last = bounds[:, :-1] + (np.arange(n_points) > 0), bounds[:, 1:]
            low, high = support.interval(first)[0], support.interval(last)[1]
            masses = log_normal_mass(given.to_normal(low), given.to_normal(high))
            masses[first > last] = -np.inf
            rest, is_exact = (np.minimum(first, last) + last) / 2, (last - first).max(axis=1) <= 0
        else:
            rest, is_exact = given.from_normal(edges[:, 1:] - step / 2), ~is_exact
            masses = profile + (np.log(step) - LOG_ROOT_2PI)
        values = np.hstack([model.reopen(rest), values])
        log_priors = np.hstack([masses + choice[:, -1:], log_priors])
    columns[variable] = model.column(values)
    log_likelihoods = np.broadcast_to(problem.log_likelihood(columns), values.shape)
    if model.regression is not None:
        profile = profile + log_likelihoods[:, :n_points]
    points = Points(problem.network, {variable: values}, log_priors + log_likelihoods, False)
    return points, profile, is_exact


def _new_ends(profile: Floats, ends: Floats) -> Floats:
    """The span that holds the posterior. It grows where the grid has cut that short."""
    n_points, width = profile.shape[1], np.diff(ends)[:, 0]
    if n_points == 1:
        return ends
    padded = np.pad(profile, ((0, 0), (1, 1)), mode="edge")
    drops = np.array([profile - padded[:, :-2], profile - padded[:, 2:]])
    # A narrow peak may lie between points. A parabola would rise by an eighth of the larger drop.
    hoped = profile + np.where(drops.min(axis=0) >= 0, drops.max(axis=0) / 4, 0)
    peak = profile.max(axis=1, keepdims=True)
    matters = hoped > peak - _NEGLIGIBLE
    first, last = matters.argmax(axis=1), n_points - matters[:, ::-1].argmax(axis=1)
    shares = np.column_stack([first - 1, last + 1]).clip(0, n_points) / n_points
    is_cut = profile[:, [0, -1]] > peak - _NEGLIGIBLE / 2
    return ends[:, :1] + width[:, None] * np.where(is_cut, [-1, 2], shares)
