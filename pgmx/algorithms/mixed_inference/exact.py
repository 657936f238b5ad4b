"""Exact posteriors: of states by variable elimination, and of linear Gaussian numbers.

Once every number in a family is known, the family is a table over its hidden states, one for each
row. Once every state is known, a regression on lines is linear Gaussian in its hidden numbers.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.elimination_order import elimination_order
from pgmx.algorithms.inference.posteriors import Eliminated
from pgmx.algorithms.inference.potentials import Potential, aligned, weigh_states
from pgmx.algorithms.local_models.distributions import LOG_ROOT_2PI, Regression, pick
from pgmx.algorithms.mixed_inference.components import Problem
from pgmx.algorithms.protocols import Floats

_MAX_CELLS = 20_000_000  # for one row


class States(Eliminated):
    def draw(self, n: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
        """From the posterior of the one row."""
        states: dict[int, np.ndarray] = {}
        for bucket in reversed(self.buckets):
            logs = weigh_states(bucket.potentials, bucket.scope[0], states)
            states[bucket.scope[0]] = pick(logs, rng.random((1, n)))
        return {variable: drawn[0] for variable, drawn in states.items()}


def eliminate_states(problem: Problem, task: Task) -> Iterator[tuple[np.ndarray, States]]:
    """Raises TooLarge, before any table is built."""
    network, (hidden, children, labels, _) = problem.network, problem.component
    scopes = {
        child: tuple(v for v in (child, *network.models[child].parents) if v in hidden)
        for child in (*hidden, *children)
    }
    others = set(hidden).difference(labels)
    is_ranking = task in (Task.MODES, Task.RANKING)
    stages = [others, labels] if is_ranking else [others if task is Task.JOINT else hidden]
    order, cells = elimination_order(scopes.values(), network.sizes, stages, _MAX_CELLS)
    summed, maximised = order[: len(stages[0])], order[len(stages[0]) :]

    def solve(part: Problem) -> States:
        potentials = [_family_table(part, child, scope) for child, scope in scopes.items()]
        potentials += [
            Potential((v,), logs[:, None])
            for v, logs in network.log_likelihoods.items()
            if v in hidden
        ]
        return States(potentials, labels=labels, summed=summed, maximised=maximised, task=task)

    # Each step of an elimination is a call of its own, so many steps want many rows at once.
    cells_a_row = 1 + cells // (4 * len(scopes)) + sum(network.sizes[v] for v in labels) // 4
    return ((rows, solve(problem.take(rows))) for rows in problem.batches(cells_a_row))


def _family_table(problem: Problem, child: int, scope: tuple[int, ...]) -> Potential:
    models, sizes = problem.network.models, problem.network.sizes
    columns = {
        v: models[v].column(
            aligned(Potential((v,), np.arange(sizes[v])[:, None]), scope)
            if v in scope
            else problem.values[v].reshape(*[1] * len(scope), -1)
        )
        for v in (child, *models[child].parents)
    }
    logs = models[child].log_density(columns[child].values, columns)
    # A logit may have left a parent out.
    return Potential(scope, np.broadcast_to(logs, (*(sizes[v] for v in scope), logs.shape[-1])))


def is_gaussian(problem: Problem) -> bool:
    hidden, children, *_ = problem.component
    return all(problem.network.models[v].is_gaussian_in(hidden) for v in (*hidden, *children))


class Gaussian:
    """Least squares on the families' residuals, which are linear in the hidden numbers."""

    def __init__(self, problem: Problem):
        models, (hidden, children, *_) = problem.network.models, problem.component
        self.place = {v: position for position, v in enumerate(hidden)}
        self.regressions: dict[int, Regression] = {
            v: own for v in (*hidden, *children) if (own := models[v].regression)
        }
        # Measured from typical values, large offsets cost no digits.
        origin = np.array([self.regressions[v].scale.x[0] for v in hidden])
        columns = problem.columns((-1,))
        columns |= {v: models[v].column(origin[[place]]) for v, place in self.place.items()}
        residuals = np.empty((problem.n_rows, len(self.regressions)))
        factors = np.empty_like(residuals)  # d residual / d scaled value
        gradients = np.zeros((len(self.regressions), len(hidden)))
        log_scale = 0.0
        for family, (child, regression) in enumerate(self.regressions.items()):
            given = regression.given(columns, 1)
            residuals[:, family] = given.to_normal(columns[child].values)
            factors[:, family] = regression.noise.slopes[0] * np.exp(-given.log_spread)
            log_scale += np.log(regression.scale.slopes[0])
            slopes = {v: -slope[0] for v, slope in regression.location.slopes.items()}
            for v, slope in (slopes | {child: regression.scale.slopes[0]}).items():
                if v in self.place:
                    gradients[family, self.place[v]] = slope
        distinct = factors[:1] if (factors == factors[0]).all() else factors
        basis, triangle = np.linalg.qr(distinct[:, :, None] * gradients)
        self.roots = np.linalg.inv(triangle)  # of the covariances
        along = basis.transpose(0, 2, 1) @ residuals[..., None]
        self.means = origin - (self.roots @ along)[..., 0]
        self._log_total = (
            log_scale
            + np.log(factors).sum(axis=1)
            - ((residuals - (basis @ along)[..., 0]) ** 2).sum(axis=1) / 2
            - np.log(np.abs(triangle.diagonal(axis1=1, axis2=2))).sum(axis=1)
            - len(children) * LOG_ROOT_2PI
        )

    def log_total(self) -> Floats:
        return self._log_total

    def mean(self, variable: int) -> Floats:
        return self._bounded(variable, self.means[:, self.place[variable]])

    def quantiles(self, variable: int, levels: Floats) -> Floats:
        place = self.place[variable]
        deviations = np.linalg.norm(self.roots[:, place], axis=1, keepdims=True)
        return self._bounded(variable, self.means[:, [place]] + deviations * ndtri(levels))

    def draw(self, n: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
        values = self.means[0] + rng.standard_normal((n, len(self.place))) @ self.roots[0].T
        return {v: self._bounded(v, values[:, place]) for v, place in self.place.items()}

    def _bounded(self, variable: int, values: Floats) -> Floats:
        _, lowest, highest = self.regressions[variable].support
        return values.clip(lowest, highest)


def solve_gaussian(problem: Problem) -> Iterator[tuple[np.ndarray, Gaussian]]:
    batches = problem.batches(1 + len(problem.component.hidden) ** 2 // 32)
    return ((rows, Gaussian(problem.take(rows))) for rows in batches)
