"""Choose how to solve each factor.

A factor without hidden numbers can be a product of `tables`. It gets a plan of its own: plain
elimination, the exact methods for large factors, or a sample. Planning takes about a millisecond,
and the factors of a mixed network seldom have the rows to repay that. So they are *pooled*: the
methods for `densities` need no plan, and take many unlike factors at once.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.decision.rules import Arrays, Marginals, Rule, Task
from pgmx.algorithms.decision.top_k import log
from pgmx.algorithms.inference.deadlines import deadline, until
from pgmx.algorithms.inference.densities.gaussian import solve_gaussian
from pgmx.algorithms.inference.densities.importance import sample
from pgmx.algorithms.inference.densities.points import Solutions, evaluate
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT, Problems
from pgmx.algorithms.inference.densities.quadrature import N_CELLS, integrate, n_grids
from pgmx.algorithms.inference.factors import Factor, Factors
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.refusals import (
    Impossible,
    MissingInputs,
    NoSample,
    OutOfTime,
    TooLarge,
)
from pgmx.algorithms.inference.summaries import Estimates, Total
from pgmx.algorithms.inference.tables.branch_and_bound import Search
from pgmx.algorithms.inference.tables.conditioning import Conditioned
from pgmx.algorithms.inference.tables.elimination_order import ANY_WORK
from pgmx.algorithms.inference.tables.plans import WORK_PER_CELL, Plan, Reader, exact_plan
from pgmx.algorithms.inference.tables.pruning import Pruned
from pgmx.algorithms.inference.tables.sampling import sampling_plan
from pgmx.algorithms.memo import Memo

MAX_CELLS = 50_000_000  # the default of `max_cells`: under 1 GB
_STRATA_A_PLAN = 2_000  # listing this many combinations takes as long as planning to eliminate
# A problem without evidence is solved once for all rows, so it can afford a larger sample.
_FACTOR_IF_SHARED = 8
# Bounds on the speed, in cells a second. Plans follow from the time limit, never from a clock.
_SLOW_RATE, _FAST_RATE = 10**7, 10**8
# Of the time, where sampling may have to follow: for planning, and what is left for the sample.
_SPARE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Planner(Memo):
    network: Network
    n_samples: int  # of a factor of tables; of densities, the effective size to reach
    seed: int
    max_cells: int = MAX_CELLS
    time_limit: float | None = None
    sample: bool = False  # whether every factor of tables is sampled
    may_sample: bool = False  # where an exact answer is out of reach
    stand_in: Callable[["Planner", Factor, Task], Plan] | None = None  # for `plan_tables`

    def are_pooled(self, factors: Factors, n_rows: np.ndarray) -> np.ndarray:
        """For each factor, whether it has densities, and too few rows to repay eliminating it."""
        if not (network := self.network).models:
            return np.zeros(len(factors), bool)
        has_densities = factors.sums(0, network.is_density) > 0
        log_strata = factors.sums(log(np.array(network.sizes)), 0)  # minus infinity with a number
        is_few = log_strata + np.log(n_rows) <= np.log(min(_STRATA_A_PLAN, self.max_cells))
        return has_densities & (is_few | (log_strata == 0))

    def plan(self, factor: Factor, task: Task) -> Plan | None:
        """None if the factor has densities that cannot be eliminated."""
        if self.network.models and self.network.is_density[list(factor.potentials)].any():
            return self._plan_densities(factor, task)
        return self.once(self.stand_in or Planner.plan_tables, factor, task)

    def plan_tables(self, factor: Factor, task: Task) -> Plan:
        sampler = partial(sampling_plan, self.network, factor, self.n_samples, self.seed)
        if not factor.labels and task is not Task.TOTAL:
            try:
                return self.exact(factor, task)
            except TooLarge:  # it need only be possible, and a single sample proves that
                return sampler()
        if missing := self.network.inputs.intersection(factor.labels + factor.hidden):
            raise MissingInputs(variables=tuple(sorted(missing)))
        if self.sample and (factor.labels or factor.hidden):
            return sampler()

        seconds = self.time_limit or 0
        # A mode always has a "best so far". A probability has one only where it may be sampled.
        may_sample = self.may_sample or (seconds > 0 and task.maximises)
        with suppress(TooLarge, OutOfTime), until(deadline(_SPARE_SHARE if may_sample else 1)):
            plan = self.exact(factor, task)
            if not (may_sample and 0 < seconds < plan.work / _SLOW_RATE):
                return plan

        def solve(potentials: Sequence[Potential]) -> Callable[[Reader], Arrays]:
            spare = sampler if may_sample else None
            return partial(self._solve_large, factor, task, potentials, spare, deadline())

        return Plan(factor.potentials, solve, rows_at_once=1, work=ANY_WORK, anytime=True)

    def exact(self, factor: Factor, task: Task) -> Plan:
        """Plain elimination. Raises TooLarge."""
        task = task if factor.labels or task is Task.TOTAL else Task.MARGINALS
        return exact_plan(self.network, factor, task, self.max_cells)

    def solve_pooled(self, problems: Problems, query: Sequence[int], rule: Rule) -> Solutions:
        if not problems.hidden.any():  # as in a table without gaps
            yield from evaluate(problems)
            return
        n_numbers, n_strata = problems.numbers.sum(axis=1), problems.n_combinations
        n_points = 2 * self.n_samples  # what sampling would take, if all went well
        is_known = ~problems.hidden.any(axis=1)
        is_listed = (n_numbers == 0) & (n_strata <= min(_STRATA_A_PLAN, self.max_cells))
        is_few = (n_strata * (1 + n_numbers) <= n_points) | (n_strata == 1)
        is_closed = is_listed & ~is_known | problems.is_gaussian & is_few
        is_single = (n_grids(problems) * N_CELLS <= n_points) | (n_strata == 1)
        is_single &= (n_numbers == 1) & ~is_closed
        is_sampled = ~(is_known | is_closed | is_single)

        is_asked = np.zeros(len(problems.models), bool)
        is_asked[list(query)] = rule.task is not Task.TOTAL
        methods: list[tuple[Callable[[Problems], Any], Any]] = [
            (evaluate, is_known),
            (solve_gaussian, is_closed),
            (integrate, is_single),
            (partial(self._sample_pooled, is_asked, rule), is_sampled),
        ]
        for method, marks in methods:
            which = np.flatnonzero(marks)
            for part, points in method(problems.take(which)) if len(which) else ():
                is_possible = points.log_weights.max(axis=1) > -np.inf
                if rule.task is not Task.TOTAL and not is_possible.all():
                    kind = NoSample if marks is is_sampled else Impossible
                    raise kind(int(which[part[is_possible.argmin()]]))
                labels = np.flatnonzero(is_asked & points.problems.hidden.any(axis=0)).tolist()
                yield which[part], replace(points, labels=labels)

    def _sample_pooled(self, is_asked: np.ndarray, rule: Rule, problems: Problems) -> Solutions:
        is_smooth = type(rule) in (Total, Marginals, Estimates)  # means or probabilities
        is_seen = self.network.is_density[: len(is_asked)]  # and not set by an intervention
        is_own = (problems.is_read & ~problems.hidden & is_seen | problems.is_limited).any(axis=1)
        wanted = self.n_samples * np.where(is_smooth & ~is_own, _FACTOR_IF_SHARED, 1)
        return sample(problems, is_asked, wanted, is_smooth, self.seed)

    def _plan_densities(self, factor: Factor, task: Task) -> Plan | None:
        """Over states alone, densities are tables. Making those takes the processor's cache."""
        if all(self.network.sizes[v] for v in factor.labels + factor.hidden):
            with suppress(TooLarge):
                plan = self.exact(factor, task)
                n_points = 1 + plan.work / len(factor.potentials)
                cached = block_size(n_points * max(CELLS_A_POINT, *self.network.sizes))
                return plan._replace(rows_at_once=min(plan.rows_at_once, cached), stages=None)
        return None

    def _solve_large(
        self,
        factor: Factor,
        task: Task,
        potentials: Sequence[Potential],
        sampler: Callable[..., Plan] | None,
        end: float,
        read: Reader,
    ) -> Arrays:
        """Under a time limit a rough sample comes first, to have something to fall back on.

        Then comes the exact solution, and if that fails, a full sample in the time that remains.
        """
        try:
            problem = Pruned.of(potentials)
        except Impossible:
            if task is Task.TOTAL:
                return np.array([-np.inf]), np.zeros(1)
            raise
        rough: Arrays | None = None
        if sampler and self.time_limit:
            with suppress(NoSample):
                rough = read(sampler(rough=True).solve(potentials))
        max_work = max(WORK_PER_CELL * self.max_cells, _FAST_RATE * (self.time_limit or 0))
        limits = task, self.max_cells, max_work
        try:
            with until(end), until(deadline(1 - _SPARE_SHARE if sampler else 1)):
                if task.maximises:
                    is_timed = bool(self.time_limit)
                    return read(Search(problem, factor.labels, *limits, is_timed, bool(sampler)))
                return read(Conditioned.within(problem, factor.labels, *limits))
        except (TooLarge, OutOfTime):
            if not sampler:
                raise
        try:
            with until(end if rough else deadline()):
                return read(sampler().solve(potentials))
        except (NoSample, OutOfTime):
            if not rough:
                raise
            return rough
