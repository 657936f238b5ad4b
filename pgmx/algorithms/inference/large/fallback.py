"""Solve a large factor exactly if that can be done, and else as well as the user allows."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.deadlines import deadline, until
from pgmx.algorithms.inference.factor_plans import Plan
from pgmx.algorithms.inference.large.branch_and_bound import Search
from pgmx.algorithms.inference.large.conditioning import Conditioned, plan_cutset
from pgmx.algorithms.inference.large.pruning import Pruned
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.query_factors import Factor
from pgmx.algorithms.inference.refusals import Impossible, NoSample, OutOfTime, TooLarge

_MOST_BRANCHED = 16  # among more labels, the search seldom ends, and a refusal would be slow
_EXACT_SHARE = 0.75  # of the time, where sampling may have to follow

T = TypeVar("T")


class Limits(NamedTuple):
    max_cells: int
    max_work: float
    is_timed: bool


def large_plan(
    factor: Factor, task: Task, limits: Limits, sampler: Callable[[bool], Plan] | None
) -> Plan:
    """`sampler(rough)` plans the sampling, if that is allowed."""
    solve = partial(Fallback, factor=factor, task=task, limits=limits, sampler=sampler)
    return Plan(factor.potentials, solve, rows_at_once=1, work=1 << 40, anytime=True)


class Fallback:
    """Under a time limit a rough sample comes first, so that there is something to fall back on.

    Then comes the exact solution, and if that fails, a full sample in the time that remains.
    """

    def __init__(
        self,
        potentials: Sequence[Potential],
        *,
        factor: Factor,
        task: Task,
        limits: Limits,
        sampler: Callable[[bool], Plan] | None,
    ):
        self.potentials, self.factor, self.task = potentials, factor, task
        self.limits, self.sampler, self.deadline = limits, sampler, deadline()
        self.error = 0.0
        self._chosen: Any = None  # the distribution that gave the first answer

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._answer(methodcaller("best", k), partial(self._search, k))

    def marginals(self) -> list[np.ndarray]:
        return self._answer(methodcaller("marginals"))

    def counts(self, positive: np.ndarray) -> CountDistribution:
        return self._answer(methodcaller("counts", positive))

    def joint(self) -> np.ndarray:
        return self._answer(methodcaller("joint"))

    def draw(self, n: int, rng: np.random.Generator) -> list[np.ndarray]:
        return self._answer(methodcaller("draw", n, rng))

    def log_total(self) -> np.ndarray:
        try:
            return self._answer(methodcaller("log_total"))
        except NoSample:
            raise
        except Impossible:
            return np.array([-np.inf])

    def _answer(self, ask: Callable[[Any], T], exactly: Callable[[], T] | None = None) -> T:
        if self._chosen is not None:
            return ask(self._chosen)
        problem = self._problem  # which may prove the evidence impossible
        rough = None
        if self.sampler and self.limits.is_timed:
            with suppress(NoSample):
                rough = self._sample(ask, rough=True)
        try:
            with until(self.deadline), until(deadline(_EXACT_SHARE if self.sampler else 1)):
                if exactly:
                    return exactly()
                self._chosen = self._conditioned(problem, self.task)
                return ask(self._chosen)
        except (TooLarge, OutOfTime):
            if not self.sampler:
                raise
        try:
            with until(self.deadline if rough else deadline()):
                answer, self._chosen = self._sample(ask, rough=False)
        except (NoSample, OutOfTime):
            if not rough:
                raise
            answer, self._chosen = rough
        self.error = self._chosen.error
        return answer

    @cached_property
    def _problem(self) -> Pruned:
        return Pruned.of(self.potentials)

    def _conditioned(self, problem: Pruned, task: Task) -> Conditioned:
        labels, (max_cells, max_work, _) = self.factor.labels, self.limits
        cutset = plan_cutset(problem, labels, task, max_cells, max_work)
        if cutset.work > max_work:
            raise TooLarge
        return Conditioned(problem, labels, cutset)

    def _search(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        (labels, hidden, _), (max_cells, max_work, is_timed) = self.factor, self.limits
        total = np.zeros(1)
        if self.task is Task.RANKING:
            total = self._conditioned(self._problem, Task.TOTAL).log_total()
        search = Search(labels, k, max_cells, max_work)
        try:
            problem = self._problem.without_dead_ends(labels) if k == 1 else self._problem
            n_open = sum(problem.sizes[label] > 1 for label in labels)
            search.run(problem, bool(hidden) and (is_timed or n_open <= _MOST_BRANCHED))
        except (TooLarge, OutOfTime):
            if not self.sampler or len(search.scores) < k:
                raise
            self.error = math.inf
        return search.states[None], (search.scores - total)[None]

    def _sample(self, ask: Callable[[Any], T], rough: bool) -> tuple[T, Any]:
        assert self.sampler
        sampled = self.sampler(rough).solve(self.potentials)
        return ask(sampled), sampled
