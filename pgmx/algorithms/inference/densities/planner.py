"""Choose how to solve the problems of a network of numbers and states."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.decision.rules import Arrays, Marginals, Task
from pgmx.algorithms.inference.batches import Request, concatenate, patterns_of, take
from pgmx.algorithms.inference.densities.density import Density
from pgmx.algorithms.inference.densities.gaussian import solve_gaussian
from pgmx.algorithms.inference.densities.importance import sample
from pgmx.algorithms.inference.densities.limits import read_limits
from pgmx.algorithms.inference.densities.points import Solutions
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT, Problems
from pgmx.algorithms.inference.densities.quadrature import N_CELLS, integrate, n_grids
from pgmx.algorithms.inference.densities.rows import Rows
from pgmx.algorithms.inference.network import Factor
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.refusals import Impossible, NoSample, TooLarge, among_rows
from pgmx.algorithms.inference.summaries import Draws, Total
from pgmx.algorithms.inference.tables.plans import Plan, Reader
from pgmx.algorithms.local_models.distributions import LocalModel

_STRATA_A_PLAN = 2_000  # listing this many combinations takes as long as planning to eliminate
# A problem without evidence is solved once for all rows, so it can afford a larger sample.
_FACTOR_IF_SHARED = 8


@dataclass(frozen=True)
class MixedPlanner(Planner):
    """`n_samples` is the effective size that a sample should reach."""

    models: Sequence[LocalModel] = ()
    samples_numbers = True

    def drawn(self, rng: np.random.Generator) -> "MixedPlanner":
        """With parameters drawn from their posterior, and a new seed."""
        models = [model.drawn(rng) for model in self.models]
        potentials = tuple(
            replace(own, models=models) if isinstance(own, Density) else own
            for own in self.network.potentials
        )
        network = replace(self.network, potentials=potentials)
        return replace(self, network=network, models=models, seed=int(rng.integers(2**31)))

    def answer(self, request: Request, is_table: bool) -> Arrays:
        if isinstance(request.rule, Marginals | Total) and not isinstance(request.rule, Draws):
            return Rows(request, self.models, self.solve).answer()
        return super().answer(request, is_table)  # the rule needs a factor's labels together

    def solve(
        self, problems: Problems, is_asked: np.ndarray, task: Task, is_smooth: bool
    ) -> Iterator[tuple[np.ndarray, Sequence[int], Any]]:
        """Some problems, the asked variables that they hide, and their posterior, until all are.

        The answers are `smooth` if they are means or probabilities.
        """
        n_numbers, n_strata = problems.numbers.sum(axis=1), problems.n_combinations
        n_points = 2 * self.n_samples  # what sampling would take, if all went well
        is_few = (n_strata * (1 + n_numbers) <= n_points) | (n_strata == 1)
        is_closed = problems.is_gaussian & is_few
        is_single = (n_grids(problems) * N_CELLS <= n_points) | (n_strata == 1)
        is_single &= (n_numbers == 1) & ~is_closed
        is_sampled = (n_numbers > 0) & ~is_closed & ~is_single
        for which in _alike(problems, np.flatnonzero(n_numbers == 0)):
            if n_strata[which[0]] * len(which) <= min(_STRATA_A_PLAN, self.max_cells):
                is_closed[which] = True
                continue
            try:
                yield from self._eliminate(problems, which, is_asked, task)
            except TooLarge:
                is_sampled[which] = True

        sampler = partial(self._sample, is_asked & (task is not Task.TOTAL), is_smooth)
        methods = (solve_gaussian, is_closed), (integrate, is_single), (sampler, is_sampled)
        for method, marks in methods:
            which = np.flatnonzero(marks)
            for part, points in method(problems.take(which)) if len(which) else ():
                is_possible = points.log_weights.max(axis=1) > -np.inf
                if task is not Task.TOTAL and not is_possible.all():
                    kind = NoSample if is_sampled[which[0]] else Impossible
                    raise kind(int(which[part[is_possible.argmin()]]))
                labels = np.flatnonzero(is_asked & points.problems.hidden.any(axis=0)).tolist()
                yield which[part], labels, replace(points, labels=labels)

    def _sample(self, is_asked: np.ndarray, is_smooth: bool, problems: Problems) -> Solutions:
        is_seen = [isinstance(own, Density) for own in self.network.potentials[: len(self.models)]]
        is_own = (problems.is_read & ~problems.hidden & is_seen | problems.is_limited).any(axis=1)
        wanted = self.n_samples * np.where(is_smooth & ~is_own, _FACTOR_IF_SHARED, 1)
        return sample(problems, is_asked, wanted, is_smooth, self.seed)

    def _eliminate(
        self, problems: Problems, which: np.ndarray, is_asked: np.ndarray, task: Task
    ) -> Iterator[tuple[np.ndarray, Sequence[int], Any]]:
        """Problems that hide the same states, and count the same children."""
        hidden, members = problems.hidden[which[0]], (problems.hidden | problems.counted)[which[0]]
        marks = hidden & is_asked, hidden & ~is_asked, members
        factor = Factor(*(tuple(np.flatnonzero(own).tolist()) for own in marks))
        plan = self.exact(factor, task)
        densities = [self.network.potentials[v] for v in factor.potentials]
        known = {v for density in densities for v in density.scope if not hidden[v]}
        for start in range(0, len(which), plan.rows_at_once):
            part = which[start : start + plan.rows_at_once]
            seen = {v: problems.typed(v, problems.values[part, v]) for v in known}
            terms = [density.observe(seen) for density in densities]
            terms += [Potential((v,), t[part].T) for v, t in problems.limits.items() if hidden[v]]
            with among_rows(part):
                solved = plan.solve(terms)
            yield part, factor.labels, solved

    def plan(self, factor: Factor, task: Task) -> Plan:
        """For the rules that need a factor's labels together."""
        with suppress(TooLarge):
            return self.exact(factor, task)

        def solve(terms: Sequence[Any]) -> Callable[[Reader], Arrays]:
            return partial(self._solve_factor, factor, task, terms)

        work = self.n_samples * len(factor.potentials) ** 2  # a rough guess, which paces the bar
        return Plan(factor.potentials, solve, block_size(len(self.models) ** 2), work)

    def exact(self, factor: Factor, task: Task) -> Plan:
        if not all(self.network.sizes[v] for v in factor.labels + factor.hidden):
            raise TooLarge  # no table holds a number
        plan = super().exact(factor, task)
        cached = block_size(CELLS_A_POINT * (1 + plan.work / len(plan.potentials)))

        def solve(terms: Sequence[Density | Potential]) -> Any:
            sizes = self.network.sizes
            return plan.solve([t.table(sizes) if isinstance(t, Density) else t for t in terms])

        return plan._replace(solve=solve, rows_at_once=min(plan.rows_at_once, cached), stages=None)

    def _solve_factor(
        self, factor: Factor, task: Task, terms: Sequence[Any], read: Reader
    ) -> Arrays:
        seen = {v: a for t in terms if isinstance(t, Density) for v, a in t.given.items()}
        others = [term for term in terms if not isinstance(term, Density)]
        lengths = (t.values.shape[-1] if isinstance(t, Potential) else len(t.ends) for t in others)
        variables = np.arange(len(self.models))
        values = np.zeros((max([1, *map(len, seen.values()), *lengths]), len(variables)))
        for v, column in seen.items():
            values[:, v] = column
        hidden = np.tile(np.isin(variables, factor.labels + factor.hidden), (len(values), 1))
        counted = np.isin(variables, factor.potentials) & ~hidden
        limits, _ = read_limits(others, len(values))
        problems = Problems.of(self.network, self.models, hidden, counted, values, limits)
        is_asked = np.isin(variables, factor.labels)
        solved = self.solve(problems, is_asked, task, False)
        rows, parts = zip(*((rows, read(own, len(rows))) for rows, _, own in solved), strict=True)
        return take(concatenate(parts), np.concatenate(rows).argsort())


def _alike(problems: Problems, which: np.ndarray) -> list[np.ndarray]:
    """These problems, by what they hide and count."""
    first, kinds = patterns_of(np.hstack([problems.hidden[which], problems.counted[which]]))
    order = kinds.argsort(kind="stable")
    return np.split(which[order], np.bincount(kinds).cumsum()[:-1]) if len(first) else []
