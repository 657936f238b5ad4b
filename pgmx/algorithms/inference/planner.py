"""Choose how to solve a factor: by plain elimination, as a large one, or by sampling."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from pgmx.algorithms.decision.rules import Arrays, Task
from pgmx.algorithms.inference.batches import Batch, Request
from pgmx.algorithms.inference.deadlines import deadline, until
from pgmx.algorithms.inference.network import Factor, Network
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.refusals import (
    Impossible,
    MissingInputs,
    NoSample,
    OutOfTime,
    TooLarge,
)
from pgmx.algorithms.inference.tables.branch_and_bound import Search
from pgmx.algorithms.inference.tables.compiled import solve_table
from pgmx.algorithms.inference.tables.conditioning import Conditioned
from pgmx.algorithms.inference.tables.elimination_order import ANY_WORK
from pgmx.algorithms.inference.tables.plans import WORK_PER_CELL, Plan, Reader, exact_plan
from pgmx.algorithms.inference.tables.pruning import Pruned
from pgmx.algorithms.inference.tables.sampling import sampling_plan

MAX_CELLS = 50_000_000  # the default of `max_cells`: under 1 GB
# Bounds on the speed, in cells a second. Plans follow from the time limit, never from a clock.
_SLOW_RATE, _FAST_RATE = 10**7, 10**8
# Of the time, where sampling may have to follow: for planning, and what is left for the sample.
_SPARE_SHARE = 0.25


@dataclass(frozen=True)
class Planner:
    network: Network
    max_cells: int
    sample: bool  # whether every factor is sampled
    n_samples: int
    seed: int
    may_sample: bool = False  # where an exact answer is out of reach
    time_limit: float | None = None
    samples_numbers: ClassVar[bool] = False  # then sampling is expected, and gives no notice

    def answer(self, request: Request, is_table: bool) -> Arrays:
        """One case takes less bookkeeping than a table, and draws a bar only if it is long."""
        if is_table:
            is_compiled = self.network.is_tabular and not self.sample
            return solve_table(request, self.max_cells if is_compiled else 0)
        batch = Batch(request)
        return batch.solve(1, request.show_progress and batch.has_long_rows)

    def plan(self, factor: Factor, task: Task) -> Plan:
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
