"""Choose between solving a factor exactly and sampling it."""

from dataclasses import dataclass

from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.factor_plans import Plan, exact_plan
from pgmx.algorithms.inference.query_factors import Factor, Network
from pgmx.algorithms.inference.refusals import MissingInputs, TooLarge
from pgmx.algorithms.inference.sampled_factors import sampling_plan


@dataclass(frozen=True)
class Planner:
    network: Network
    max_cells: int
    sample: bool
    n_samples: int
    seed: int

    def plan(self, factor: Factor, task: Task) -> Plan:
        if not factor.labels:
            return self._plan_check(factor)
        if missing := self.network.inputs.intersection(factor.labels + factor.hidden):
            raise MissingInputs(variables=tuple(sorted(missing)))
        if self.sample:
            return sampling_plan(self.network, factor, self.n_samples, self.seed)
        try:
            return exact_plan(self.network, factor, task, self.max_cells)
        except TooLarge:
            raise TooLarge(variables=factor.labels) from None

    def _plan_check(self, factor: Factor) -> Plan:
        """A factor without labels need only be possible, and a single sample proves that."""
        try:
            return exact_plan(self.network, factor, Task.MARGINALS, self.max_cells)
        except TooLarge:
            return sampling_plan(self.network, factor, self.n_samples, self.seed)
