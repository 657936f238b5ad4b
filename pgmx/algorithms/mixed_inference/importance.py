"""Adaptive importance sampling of any component.

Variables are drawn parents first. The standard normal draws behind the numbers come from one
multivariate normal, and each choice of a state is tilted, as in AIS-BN (Cheng and Druzdzel 2000).
Both are refitted to the weighted sample of each row until its effective size is enough. All rows
share the same scrambled Sobol points, so no row's answer depends on the others.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from pgmx._memory import blocks
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import choose, log_sum
from pgmx.algorithms.mixed_inference.points import Points
from pgmx.algorithms.mixed_inference.problems import Problem
from pgmx.algorithms.protocols import Floats

# The first round: fewer points are quicker, but fit the next proposal worse.
_FEWEST_POINTS, _POINTS_A_NUMBER = 256, 32
# A hard row stops here, with a thinner sample, rather than take any time and memory.
_MOST_POINTS_A_SAMPLE, _MOST_CELLS, _MOST_ROUNDS = 32, 1 << 24, 18
# With a smaller effective share of its points, a proposal is refitted before more are drawn.
_GOOD_SHARE = 0.1
# To bound the weights, a share of the points is drawn wider, and a share of the choices evenly.
_WIDE_SHARE, _WIDTH, _EVEN_SHARE = 0.125, 2.0, 0.03


def sample(problem: Problem, n_samples: int, seed: int) -> Iterator[tuple[np.ndarray, Points]]:
    """Samples whose effective size reaches `n_samples`, if the limits allow."""
    for block in blocks(problem.n_rows, len(problem.component.hidden) * _FEWEST_POINTS):
        rows = np.arange(block.start, block.stop)
        for done, points in _Sampler(problem.take(rows), seed).run(n_samples):
            yield rows[done], replace(points, wanted_size=n_samples)


def _power_of_two(least: float) -> int:
    return 1 << int(np.ceil(np.log2(max(least, 1))))


def _sobol(n_dimensions: int, n_points: int, seed: int) -> Floats:
    points = qmc.Sobol(n_dimensions, seed=seed).random(n_points).T
    return np.ascontiguousarray(points.clip(1e-10, 1 - 1e-10))


_kept_sobol = lru_cache(64)(_sobol)


class _Sampler:
    def __init__(self, problem: Problem, seed: int):
        self.problem, self.seed, self.models = problem, seed, problem.component.models
        hidden, informed = problem.component.hidden, problem.component.informed
        numbers = [v for v in hidden if self.models[v].regression is not None]
        self.fitted = [v for v in numbers if v in informed]
        self.numbers = [*self.fitted, *(v for v in numbers if v not in informed)]
        self.choices = [v for v in hidden if self.models[v].choice is not None]
        self.means = np.zeros((problem.n_rows, len(self.fitted), 1))
        self.roots = np.tile(np.eye(len(self.fitted)), (problem.n_rows, 1, 1))
        self.tilts: dict[int, Floats] = {}  # [option, row]

    def run(self, n_samples: int) -> Iterator[tuple[np.ndarray, Points]]:
        component, plenty = self.problem.component, _power_of_two(2 * n_samples)
        first = _power_of_two(max(_FEWEST_POINTS, _POINTS_A_NUMBER * len(self.fitted)))
        most = _MOST_POINTS_A_SAMPLE * max(n_samples, _FEWEST_POINTS)
        most = _power_of_two(min(most, _MOST_CELLS // len(component.hidden)) / 2)
        waiting = [(np.arange(self.problem.n_rows), first if component.informed else plenty, 1)]
        while waiting:
            open_rows, n_points, n_rounds = waiting.pop()
            n_points, poor, good = min(n_points, most), [], []
            for rows in self.problem.batches(n_points, open_rows):
                check_time()
                points, normals, options, offered = self._draw(rows, n_points)
                is_good = points.effective_size >= _GOOD_SHARE * n_points
                done = (points.effective_size >= n_samples) | (n_rounds == _MOST_ROUNDS)
                done |= (n_points == most) & (is_good | (n_rounds % 3 == 0))
                if done.any():
                    yield rows[done], points if done.all() else points.take(done)
                if not done.all():
                    self._refit(rows, points, normals, options, offered)
                poor.append(rows[~done & ~is_good])
                good.append(rows[~done & is_good])
            again = n_points * (2 if n_rounds % 3 == 0 else 1)
            for parts, size in ((poor, again), (good, max(2 * n_points, plenty))):
                if len(rows := np.concatenate(parts)):
                    waiting.append((rows, size, n_rounds + 1))

    def _draw(
        self, rows: np.ndarray, n_points: int
    ) -> tuple[Points, Floats, dict[int, np.ndarray], dict[int, Floats]]:
        """The points, their fitted normal draws, their choices, and the chances of those."""
        problem, shape, n_fitted = self.problem.take(rows), (len(rows), n_points), len(self.fitted)
        n_dimensions = 1 + len(self.numbers) + len(self.choices)
        source = _kept_sobol if n_dimensions * n_points <= 1 << 16 else _sobol
        uniforms = source(n_dimensions, n_points, self.seed)
        plain = ndtri(uniforms[1 : 1 + len(self.numbers)])
        base = plain[:n_fitted] * np.where(uniforms[0] < _WIDE_SHARE, _WIDTH, 1)
        squares, roots = (base**2).sum(axis=0), self.roots[rows]
        log_proposal = np.logaddexp(
            np.log(1 - _WIDE_SHARE) - squares / 2,
            np.log(_WIDE_SHARE) - n_fitted * np.log(_WIDTH) - squares / (2 * _WIDTH**2),
        )
        fitted = self.means[rows] + roots @ base
        log_volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        log_weights = log_volumes - (fitted**2).sum(axis=1) / 2 - (log_proposal + np.log(n_points))

        normals = dict(
            zip(self.numbers, [*fitted.swapaxes(0, 1), *plain[n_fitted:, None]], strict=True)
        )
        picks = dict(zip(self.choices, uniforms[1 + len(self.numbers) :, None], strict=True))
        even = _EVEN_SHARE * min(1, 10 / max(len(self.choices), 1))
        columns, options, offered = problem.columns(), {}, {}
        for v in problem.component.hidden:
            model = self.models[v]
            if model.choice is not None:
                logs = model.choice.log_probabilities(columns, 2)
                tilts = self.tilts.setdefault(v, np.zeros((len(logs), self.problem.n_rows)))
                tilted = logs + tilts[:, rows, None]
                chances = np.exp(tilted - log_sum(tilted))
                offered[v] = chances.mean(axis=2)
                proposal = np.log((1 - even) * chances + even / len(logs))
                options[v] = choose(proposal, picks[v])
                log_weights += np.take_along_axis(logs - proposal, options[v][None], axis=0)[0]
            columns[v] = model.column(model.value(options.get(v), normals.get(v), columns))
        log_weights += problem.log_likelihood(columns)
        values = {v: np.broadcast_to(columns[v].values, shape) for v in problem.component.hidden}
        return Points(problem.component, values, log_weights), fitted, options, offered

    def _refit(
        self,
        rows: np.ndarray,
        points: Points,
        normals: Floats,
        options: dict[int, np.ndarray],
        offered: dict[int, Floats],
    ) -> None:
        # Clipping the largest weights keeps a few from deciding all (Koblents and Míguez 2015).
        logs, n_fitted = points.log_weights.clip(min=-1e300), len(self.fitted)
        rank = min(logs.shape[1] // 12, 20 + 5 * n_fitted + logs.shape[1] // 64)
        logs = np.minimum(logs - np.partition(logs, -rank, axis=1)[:, [-rank]], 0)
        points = Points(points.component, {}, logs)
        weights, size = points.weights[:, None], points.effective_size[:, None, None]
        # Measured from the old mean, the proposal stays wide along the way that it is moving.
        centred, roots = normals - self.means[rows], self.roots[rows]
        self.means[rows] = (weights * normals).sum(axis=2, keepdims=True)
        # In the old proposal's coordinates, a thin posterior is still well conditioned.
        centred = np.linalg.inv(roots) @ centred
        trust = size / (size + n_fitted / 2)
        covariances = trust * (weights * centred) @ centred.swapaxes(1, 2)
        self.roots[rows] = roots @ np.linalg.cholesky(covariances + (1 - trust) * np.eye(n_fitted))
        for v in self.problem.component.informed.intersection(options):
            n_options, given = len(offered[v]), offered[v].clip(min=1e-12)
            found = points.shares(options[v], n_options).T
            self.tilts[v][:, rows] += np.log(found / given + 1 / size[:, 0, 0])
