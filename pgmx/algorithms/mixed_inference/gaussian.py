"""The exact posterior of linear Gaussian numbers.

Once every state is known, a regression on lines is linear Gaussian in its hidden numbers.
"""

import numpy as np
from scipy.special import ndtri

from pgmx.algorithms.local_models.distributions import LOG_ROOT_2PI, Regression
from pgmx.algorithms.mixed_inference.problems import Component, Problem
from pgmx.algorithms.protocols import Floats


def is_gaussian(component: Component) -> bool:
    models, _, hidden, children, *_ = component
    return all(models[v].is_gaussian_in(hidden) for v in (*hidden, *children))


class Gaussian:
    """Least squares on the families' residuals, which are linear in the hidden numbers."""

    def __init__(self, problem: Problem):
        models, _, hidden, children, self.labels, *_ = problem.component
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
        self.centres = origin - (self.roots @ along)[..., 0]
        self._log_total = (
            log_scale
            + np.log(factors).sum(axis=1)
            - ((residuals - (basis @ along)[..., 0]) ** 2).sum(axis=1) / 2
            - np.log(np.abs(triangle.diagonal(axis1=1, axis2=2))).sum(axis=1)
            - len(children) * LOG_ROOT_2PI
        )

    def log_total(self) -> Floats:
        return self._log_total

    def means(self) -> list[Floats]:
        return self._of_labels(self.centres)

    def quantiles(self, levels: Floats) -> list[Floats]:
        deviations = np.linalg.norm(self.roots, axis=2, keepdims=True)
        return self._of_labels(self.centres[..., None] + deviations * ndtri(levels))

    def draw(self, n: int, rng: np.random.Generator) -> list[Floats]:
        normals = rng.standard_normal((len(self.place), n))
        return self._of_labels(self.centres[..., None] + self.roots @ normals)

    def _of_labels(self, values: Floats) -> list[Floats]:
        """From [row, hidden variable, ...]."""
        return [self._bounded(v, values[:, self.place[v]]) for v in self.labels]

    def _bounded(self, variable: int, values: Floats) -> Floats:
        _, lowest, highest = self.regressions[variable].support
        return values.clip(lowest, highest)
