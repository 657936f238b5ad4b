"""Choose how to solve a factor: by plain elimination, as a large one, or by sampling."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from pgmx.algorithms.decision.rules import Arrays, Rule, Task
from pgmx.algorithms.inference.deadlines import deadline, until
from pgmx.algorithms.inference.evidence import Evidence
from pgmx.algorithms.inference.factor_plans import Plan, exact_plan
from pgmx.algorithms.inference.large.fallback import Limits, large_plan
from pgmx.algorithms.inference.large.sampled_factors import sampling_plan
from pgmx.algorithms.inference.query_factors import Factor, Network
from pgmx.algorithms.inference.refusals import MissingInputs, OutOfTime, TooLarge

MAX_CELLS = 50_000_000  # the default of `max_cells`: under 1 GB
WORK_PER_CELL = 64  # how many cells a large factor may compute, for each that it may hold
# Bounds on the speed, in cells a second. Plans follow from the time limit, never from a clock.
_SLOW_RATE = 10**7
_FAST_RATE = 10**8
_PLANNING_SHARE = 0.25  # of the time, where a rough answer would be better than none
_ROUGH_SAMPLES = 200  # quick, with a standard error of 0.035


@dataclass(frozen=True)
class Planner:
    network: Network
    max_cells: int
    sample: bool  # always
    n_samples: int
    seed: int
    may_sample: bool = False  # where an exact answer is out of reach
    time_limit: float | None = None
    samples_numbers: ClassVar[bool] = False  # whether sampling is its usual way, and no last resort

    def answer(
        self, query: Sequence[int], evidence: Evidence, rule: Rule, *options: Any
    ) -> Arrays | None:
        """What `solve_table` gives, where the planner has a way that needs no plan for a factor."""
        return None

    def plan(self, factor: Factor, task: Task) -> Plan:
        if not factor.labels and task is not Task.TOTAL:
            return self._plan_check(factor)
        if missing := self.network.inputs.intersection(factor.labels + factor.hidden):
            raise MissingInputs(variables=tuple(sorted(missing)))
        if self.sample and (factor.labels or factor.hidden):
            return self._plan_sampling(factor, rough=False)

        seconds = self.time_limit or 0
        # A mode always has a "best so far". A probability has one only where it may be sampled.
        may_sample = self.may_sample or (seconds > 0 and task in (Task.MODES, Task.RANKING))
        share = _PLANNING_SHARE if may_sample else 1
        with suppress(TooLarge, OutOfTime), until(deadline(share)):
            plan = self.exact(factor, task)
            if not (may_sample and 0 < seconds < plan.work / _SLOW_RATE):
                return plan
        max_work = max(WORK_PER_CELL * self.max_cells, _FAST_RATE * seconds)
        sampler = partial(self._plan_sampling, factor) if may_sample else None
        return large_plan(factor, task, Limits(self.max_cells, max_work, seconds > 0), sampler)

    def exact(self, factor: Factor, task: Task) -> Plan:
        """Plain elimination. Raises TooLarge."""
        task = task if factor.labels or task is Task.TOTAL else Task.MARGINALS
        return exact_plan(self.network, factor, task, self.max_cells)

    def _plan_sampling(self, factor: Factor, rough: bool) -> Plan:
        n_samples = min(self.n_samples, _ROUGH_SAMPLES) if rough else self.n_samples
        return sampling_plan(self.network, factor, n_samples, self.seed, rough)

    def _plan_check(self, factor: Factor) -> Plan:
        """A factor without labels need only be possible, and a single sample proves that."""
        try:
            return self.exact(factor, Task.MARGINALS)
        except TooLarge:
            return self._plan_sampling(factor, rough=False)
