"""The exact posterior of numbers that are linear Gaussian once the hidden states are given."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pgmx._memory import blocks
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.densities.points import Points, Solutions
from pgmx.algorithms.inference.densities.problems import Problems, typical_value
from pgmx.algorithms.inference.densities.strata import Strata
from pgmx.algorithms.local_models.regressions import LOG_ROOT_2PI
from pgmx.algorithms.protocols import Floats


def solve_gaussian(problems: Problems) -> Solutions:
    width = problems.hidden.shape[1] * (1 + problems.numbers.sum(axis=1).max())
    for block in blocks(len(problems), width * problems.n_combinations.max()):
        check_time()
        strata = Strata.of(problems.take(np.arange(block.start, block.stop)))
        centres, roots, log_totals = _condition(strata.problems)
        log_totals += strata.log_weights
        for which, whole, own in strata.joined(np.ones(len(centres), bool)):
            at = own[:, None], whole.members[..., None]
            slots = strata.problems.slots[at].clip(min=0)
            points = Gaussians(whole, centres[at], log_totals[own], roots=roots[at[0], slots])
            yield block.start + which, points


def _condition(problems: Problems) -> tuple[Floats, Floats, Floats]:
    """The mean of each variable, a root [slot, slot] of the covariance, and the log-total.

    Each family's residual is linear in the hidden numbers, so the mean is a least-squares fit.
    """
    models, hidden, members = problems.models, problems.hidden, problems.members
    # Measured from typical values, large offsets cost no digits.
    origin = np.array([typical_value(model) for model in models])
    centres, points = np.where(hidden, origin, problems.values), origin[members, None]
    involved = problems.among(hidden | problems.counted)
    # A scale is the slope of a residual in the scaled value.
    residuals, scales = np.zeros((2, len(involved), len(problems))).swapaxes(1, 2)
    slopes, log_totals = np.zeros((len(models), len(involved))), np.zeros(len(problems))
    for family, v in enumerate(involved):
        which: Any = np.flatnonzero(hidden[:, v] | problems.counted[:, v])
        given = problems.given(v, which, points)
        which = which if len(which) < len(problems) else slice(None)  # which copies nothing
        values = centres[which, v, None]
        if not models[v].is_normal:
            log_totals[which] += given.log_density(problems.typed(v, values))[:, 0]
            continue
        [own] = given.conditionals
        scale, location, _, noise, *_ = own.regression
        residuals[which, family] = own.to_normal(values)[:, 0]
        scales[which, family] = noise.slopes[0] * np.exp(-own.log_spread[:, 0])
        log_totals[which] += np.log(scales[which, family] * scale.slopes[0]) - LOG_ROOT_2PI
        slopes[v, family] = scale.slopes[0]
        for parent, slope in location.slopes.items():
            slopes[parent, family] = -slope[0]
    if not (width := members.shape[1]):
        return centres, np.zeros((len(problems), 1, 0)), log_totals - (residuals**2).sum(1) / 2

    # `lstsq` takes one problem at a time, and gives no covariance. Neighbours often share a design.
    is_new = np.append(True, (np.diff(scales, axis=0) != 0).any(1) | np.diff(hidden, axis=0).any(1))
    is_used, design = np.take_along_axis(hidden, members, axis=1), is_new.cumsum() - 1
    gradients = scales[is_new, None] * slopes[members[is_new]] * is_used[is_new, :, None]
    spare = np.eye(width) * ~is_used[is_new, :, None]
    basis, triangle = np.linalg.qr(np.dstack([gradients, spare]).swapaxes(1, 2))
    basis, roots = (
        own.take(design, axis=0) for own in (basis[:, :-width], np.linalg.inv(triangle))
    )
    along = np.einsum("pfs,pf->ps", basis, residuals)
    steps = np.einsum("pts,ps->pt", roots, along) * is_used
    centres[np.arange(len(members))[:, None], members] -= steps
    residuals -= np.einsum("pfs,ps->pf", basis, along)
    log_totals -= np.einsum("pf,pf->p", residuals, residuals) / 2
    log_totals += hidden.sum(axis=1) * LOG_ROOT_2PI - np.linalg.slogdet(triangle)[1][design]
    return centres, roots, log_totals


@dataclass(frozen=True, eq=False, kw_only=True)
class Gaussians(Points):
    """A mixture, with the mean of each normal as its point."""

    roots: Floats  # [problem, slot, point, standard normal draw]

    def _mean(self, variable: int) -> Floats:
        return self._bounded(variable, super()._mean(variable))

    def _quantiles(self, variable: int, levels: Floats) -> Floats:
        at = self._places(variable)
        centres, weights = self.values[at][:, None], self.weights[at[0], None]
        deviations = np.linalg.norm(self.roots[at], axis=2)[:, None]
        own = centres + deviations * ndtri(levels)[:, None]
        low, high = own.min(axis=2), own.max(axis=2)
        for _ in range(np.finfo(float).nmant if own.shape[2] > 1 else 0):  # by bisection
            middle = (low + high) / 2
            shares = (weights * ndtr((middle[..., None] - centres) / deviations)).sum(axis=2)
            low, high = np.where(shares < levels, (middle, high), (low, middle))
        return self._bounded(variable, (low + high) / 2)

    def _draw_around(
        self, chosen: np.ndarray, size: Any, rng: np.random.Generator
    ) -> Iterator[Floats]:
        _, _, n_points, n_normals = self.roots.shape
        normals = rng.standard_normal((n_normals, *np.broadcast_shapes(size, (1, 1))))
        normals = np.broadcast_to(normals, (n_normals, *chosen.shape))
        for v in self.labels:
            which, slots = self._places(v)
            at = which[:, None], slots[:, None], chosen[which]
            if self.problems.sizes[v]:
                yield self.values[at]
                continue
            at = at if n_points > 1 else (*at[:2], 0)  # one root then serves all the draws
            own = normals if len(which) == len(chosen) else normals[:, which]
            yield self._bounded(v, self.values[at] + np.einsum("pdn,npd->pd", self.roots[at], own))

    def _bounded(self, variable: int, values: Floats) -> Floats:
        support = self.problems.models[variable].regressions[0].support
        return values.clip(support.lowest, support.highest)
