"""Choose how to solve a factor of a network of numbers and states."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pgmx._memory import block_size
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.factor_plans import Plan
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.query_factors import Factor
from pgmx.algorithms.inference.refusals import TooLarge
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.mixed_inference.density import Density
from pgmx.algorithms.mixed_inference.gaussian import Gaussian, is_gaussian
from pgmx.algorithms.mixed_inference.importance import sample
from pgmx.algorithms.mixed_inference.problems import CELLS_A_POINT, Component, Problem
from pgmx.algorithms.mixed_inference.quadrature import N_CELLS, integrate

_WORK_PER_DENSITY = 8  # at one point, in cells of a table; it paces the progress bar


@dataclass(frozen=True)
class MixedPlanner(Planner):
    """`n_samples` is the effective size that a sample should reach."""

    models: Sequence[LocalModel] = ()
    samples_numbers = True

    def plan(self, factor: Factor, task: Task) -> Plan:
        with suppress(TooLarge):
            return self.exact(factor, task)

        component = Component.of(self.network, self.models, factor, task)
        n_hidden, n_terms = len(component.hidden), len(factor.potentials)
        method: Any
        if is_gaussian(component):
            method, n_points = Gaussian, n_hidden
        elif n_hidden == 1 and not self.network.sizes[component.hidden[0]]:
            method, n_points = integrate, N_CELLS
        else:
            method = partial(sample, n_samples=self.n_samples, seed=self.seed)
            n_points = 2 * self.n_samples
        return Plan(
            factor.potentials,
            lambda terms: method(Problem.of(component, terms)),
            block_size(n_hidden * n_terms),
            n_points * n_terms * _WORK_PER_DENSITY,
        )

    def exact(self, factor: Factor, task: Task) -> Plan:
        if not all(self.network.sizes[v] for v in factor.labels + factor.hidden):
            raise TooLarge  # no table holds a number
        plan = super().exact(factor, task)
        cached = block_size(CELLS_A_POINT * (1 + plan.work / len(plan.potentials)))
        solve = partial(self._on_tables, plan)
        return plan._replace(solve=solve, rows_at_once=min(plan.rows_at_once, cached), stages=None)

    def _on_tables(self, plan: Plan, terms: Sequence[Density | Potential]) -> Any:
        sizes = self.network.sizes
        return plan.solve([t.table(sizes) if isinstance(t, Density) else t for t in terms])
