"""Cutset conditioning (Pearl 1986): solve a factor once for each state of a few variables."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first
from pgmx.algorithms.inference.refusals import Impossible, TooLarge
from pgmx.algorithms.inference.tables.elimination import Eliminated
from pgmx.algorithms.inference.tables.elimination_order import (
    WORK_PER_VARIABLE,
    bucket_scopes,
    elimination_order,
)
from pgmx.algorithms.inference.tables.plans import COPIES, n_passes
from pgmx.algorithms.inference.tables.pruning import Pruned

T = TypeVar("T")


class Cutset(NamedTuple):
    task: Task
    summed: tuple[int, ...]  # in the order of elimination, as is the next
    maximised: tuple[int, ...]
    fixed: tuple[int, ...]
    work: float  # cells computed for all the states of `fixed`; infinite if none would fit


def plan_cutset(
    problem: Pruned,
    labels: Sequence[int],
    task: Task,
    max_cells: int,
    max_work: float,
    order: tuple[int, ...] | None = None,
) -> Cutset:
    """Raises TooLarge where it must find the `order`, and none comes near `max_work`."""
    sizes, scopes = problem.sizes, [scope for scope, _ in problem.potentials]
    maximised = set(labels) if task.maximises else set()
    kept = set(labels) if task is Task.JOINT else set()
    stages = [sizes.keys() - maximised - kept, maximised]
    order = order or elimination_order(scopes, sizes, stages, int(max_work)).variables
    tables = [*bucket_scopes(scopes, order), kept]
    # The best of a sum is not the sum of the bests, so a mode can only fix its own variables.
    fixed, cells = _choose_fixed(
        tables, sizes, maximised or stages[0], max_cells // COPIES.get(task, 1)
    )
    passes = n_passes(task, len(labels))
    work = math.prod(sizes[v] for v in fixed) * (passes * cells + WORK_PER_VARIABLE * len(sizes))
    n_summed = len(stages[0])
    return Cutset(task, order[:n_summed], order[n_summed:], fixed, work)


def _choose_fixed(
    tables: Sequence[set[int]], sizes: Mapping[int, int], allowed: Collection[int], max_cells: int
) -> tuple[tuple[int, ...], float]:
    """Fix the variable that adds the least work for the memory it saves, until the tables fit."""
    cells = [float(math.prod(sizes[v] for v in table)) for table in tables]
    fixed: list[int] = []
    while (total := sum(cells)) > max_cells:
        saved = defaultdict[int, float](float)
        for table, its_cells in zip(tables, cells, strict=True):
            for v in table:
                if v in allowed and sizes[v] > 1 and v not in fixed:
                    saved[v] += its_cells * (1 - 1 / sizes[v])
        if not saved:
            return tuple(fixed), math.inf
        best = min(saved, key=lambda v: (math.log1p(-saved[v] / total) / math.log(sizes[v]), v))
        fixed.append(best)
        cells = [c / sizes[best] if best in t else c for t, c in zip(tables, cells, strict=True)]
    return tuple(fixed), total


class Conditioned:
    """The distribution of `labels`, put together from its parts. Only one part is held at once."""

    def __init__(self, problem: Pruned, labels: Sequence[int], cutset: Cutset):
        self.problem, self.labels, self.cutset = problem, labels, cutset
        self.n_states = [problem.full_sizes[label] for label in labels]
        self._total: float | None = None
        self._marginals: list[np.ndarray] | None = None

    @classmethod
    def within(
        cls, problem: Pruned, labels: Sequence[int], task: Task, max_cells: int, max_work: float
    ) -> "Conditioned":
        cutset = plan_cutset(problem, labels, task, max_cells, max_work)
        if cutset.work > max_work:
            raise TooLarge
        return cls(problem, labels, cutset)

    def log_total(self) -> np.ndarray:
        if self._total is None:
            totals = self._solve_parts(lambda _, solved: solved.log_total()[0])
            self._total = np.logaddexp.reduce([-np.inf, *totals])
        return np.array([self._total])

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Its scores are the logs of weights, not yet divided by the total."""
        if self.cutset.task is Task.JOINT:
            (table,) = self._average(self._joint_of)
            places, shares = largest_first(table.ravel(), k)
            codes = np.column_stack(np.unravel_index(places[shares > 0], table.shape[1:]))
            states = self.problem.states_of(self.labels, codes)
            return states[None], (np.log(shares[shares > 0]) + self.log_total())[None]

        def best_of(part: Pruned, solved: Eliminated) -> tuple[np.ndarray, np.ndarray]:
            codes, losses = solved.best(k)
            return part.states_of(self.labels, codes[0]), losses[0] + solved.peak

        if not (found := list(self._solve_parts(best_of))):
            raise Impossible
        states, scores = best_among(found, k)
        return states[None], scores[None]

    def marginals(self) -> list[np.ndarray]:
        if self._marginals is None:
            self._marginals = self._average(self._marginals_of)
        return self._marginals

    def counts(self, positive: np.ndarray) -> CountDistribution:
        def counts_of(part: Pruned, solved: Eliminated) -> list[np.ndarray]:
            pairs = zip(self.labels, positive, strict=True)
            places = [[*np.flatnonzero(part.domains[v] == state), -1][0] for v, state in pairs]
            return [*solved.counts(np.array(places)), *self._marginals_of(part, solved)]

        joint, counts, *self._marginals = self._average(counts_of)
        return CountDistribution(joint, counts)

    def joint(self) -> np.ndarray:
        (table,) = self._average(self._joint_of)
        return _spread(table, [self.problem.domains[v] for v in self.labels], self.n_states)

    def draw(self, n: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Each part takes over as many of the draws as its share of the total so far."""

        def draws_of(part: Pruned, solved: Eliminated) -> tuple[np.ndarray, float]:
            codes = np.vstack(solved.draw(n, rng)).T
            return part.states_of(self.labels, codes), solved.log_total()[0]

        total, drawn = -np.inf, np.zeros((n, len(self.labels)), np.intp)
        for states, weight in self._solve_parts(draws_of):
            total = np.logaddexp(total, weight)
            taken = rng.random(n) < np.exp(weight - total)
            drawn[taken] = states[taken]
        if total == -np.inf:
            raise Impossible
        return list(drawn.T[:, None])

    def _marginals_of(self, part: Pruned, solved: Eliminated) -> list[np.ndarray]:
        triples = zip(solved.marginals(), self.labels, self.n_states, strict=True)
        return [_spread(table, [part.domains[v]], [size]) for table, v, size in triples]

    def _joint_of(self, part: Pruned, solved: Eliminated) -> list[np.ndarray]:
        """Over the states that the whole problem has left, which may be far fewer than all."""
        domains = [self.problem.domains[label] for label in self.labels]
        places = [
            d.searchsorted(part.domains[v]) for v, d in zip(self.labels, domains, strict=True)
        ]
        return [_spread(solved.joint(), places, list(map(len, domains)))]

    def _average(self, read: Callable[[Pruned, Eliminated], list[np.ndarray]]) -> list[np.ndarray]:
        """The mean of what `read` gives for each part, weighted by the parts' totals."""
        total, means = -np.inf, list[np.ndarray]()
        for arrays, weight in self._solve_parts(lambda p, s: (read(p, s), s.log_total()[0])):
            earlier, total = total, np.logaddexp(total, weight)
            old, new = np.exp(earlier - total), np.exp(weight - total)
            means = [old * m + new * a for m, a in zip(means or arrays, arrays, strict=True)]
        if not means:
            raise Impossible
        self._total = total
        return means

    def _solve_parts(self, read: Callable[[Pruned, Eliminated], T]) -> Iterator[T]:
        """Pruning each part again can shrink it far below its planned size."""
        task, summed, maximised, fixed, _ = self.cutset
        solve = partial(
            Eliminated, labels=self.labels, summed=summed, maximised=maximised, task=task
        )
        for states in product(*(self.problem.domains[variable] for variable in fixed)):
            with suppress(Impossible):
                part = self.problem.restricted({v: [s] for v, s in zip(fixed, states, strict=True)})
                yield read(part, solve(part.potentials))


def best_among(
    found: Sequence[tuple[np.ndarray, np.ndarray]], k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The k best distinct combinations, from pairs of combinations and their scores."""
    states, scores = map(np.concatenate, zip(*found, strict=True))
    distinct = first_occurrences(states)[0]
    places = distinct[largest_first(scores[distinct].round(TIE_DECIMALS), k)[0]]
    return states[places], scores[places]


def _spread(table: np.ndarray, places: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """Put back the states that were pruned, with probability zero."""
    full = np.zeros((1, *shape))
    full[0][np.ix_(*places)] = table[0]
    return full
