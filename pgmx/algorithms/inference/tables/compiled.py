"""Answer a table in which most rows have a pattern of gaps of their own.

A `Batch` spends a millisecond or more on each pattern, which only pays where many rows share
it. The other rows go to a compiled elimination. Those that it cannot answer as `Batch` would, since
they are too large, impossible or tied, come back to `Batch`.
"""

import time
from collections import Counter
from typing import Any

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.decision.f_measure import CountDistribution, count_roots, from_roots
from pgmx.algorithms.decision.rules import Arrays, BestF, Marginals, Modes, Task, take
from pgmx.algorithms.inference.deadlines import CHUNK_WORK
from pgmx.algorithms.inference.evidence import patterns_of
from pgmx.algorithms.inference.solving import Request
from pgmx.algorithms.inference.summaries import Counts, Total
from pgmx.algorithms.inference.tables.elimination_order import WORK_PER_VARIABLE
from pgmx.algorithms.inference.tables.plans import n_passes
from pgmx.kernels.elimination import (
    OUTCOME,
    Counting,
    FlatNetwork,
    eliminate_rows,
    make_workspace,
    propagate_rows,
    settle_rows,
)

_SHARED_ROWS = 200  # a pattern with this many rows is worth planning
_FEW_PATTERNS = 32  # planning this many takes less time than loading the kernel
_HELD_PER_CELL = 8  # the kernel holds each cell several times, some as complex numbers


def rows_to_compile(request: Request) -> np.ndarray:
    """Those with rare patterns. The kernel finds only the best mode, so it takes no `Ranking`."""
    planner, _, evidence, rule = request
    network, gaps = planner.network, evidence.codes < 0
    if (
        network.models
        or planner.sample
        or type(rule) not in (Total, Modes, Marginals, Counts, BestF)
    ):
        return np.zeros(0, np.intp)
    _, pattern_of = patterns_of(gaps)
    is_rare = np.bincount(pattern_of) < _SHARED_ROWS
    if is_rare.sum() <= _FEW_PATTERNS or not network.inputs <= set(evidence.variables):
        return np.zeros(0, np.intp)
    lacks_input = gaps[:, np.isin(evidence.variables, list(network.inputs))].any(axis=1)
    return np.flatnonzero(is_rare[pattern_of] & ~lacks_input)


class RowSolver:
    def __init__(self, request: Request):
        planner, self.query, self.evidence, self.rule = request
        network = planner.network
        # A larger row repays the search for a better order than the kernel's greedy one.
        self.max_cells = min(block_size(2), planner.max_cells) // _HELD_PER_CELL + 1
        self.functions = network.functions
        self.fills_gaps = not self.evidence.observed().isdisjoint(self.query)
        tables = [values[..., 0].copy(order="C") for _, values in network.potentials]
        integers = (
            network.sizes,
            np.cumsum([0, *(table.ndim for table in tables)]),
            network.entries[1],
            [stride // table.itemsize for table in tables for stride in table.strides],
            np.cumsum([0, *(table.size for table in tables[:-1])]),
            network.order[::-1],
        )
        *layout, children_first = (np.array(numbers, np.int64) for numbers in integers)
        values = np.concatenate([table.ravel() for table in tables])
        self.flat = FlatNetwork._make([*layout, values, children_first])

    def compile(self) -> float:
        """Have the kernels ready. Returns the seconds that took, which no time limit counts."""
        start = time.time()
        self.rule.summarise(range(len(self.query)), _Rows(self, np.zeros(1, np.intp)))
        return time.time() - start

    def chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        n_states = sum(self.flat.sizes[v] for v in self.query)
        answer_cells = n_states * n_passes(self.rule.task, len(self.query))
        cells = _HELD_PER_CELL * (answer_cells + len(self.flat.sizes))
        step = min(block_size(cells), CHUNK_WORK // WORK_PER_VARIABLE)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def solve(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """The rows that were solved, those that are impossible, and the answers of the first."""
        found, places = _Rows(self, rows), np.arange(len(self.query))
        summary = self.rule.summarise(places.tolist(), found)
        impossible = found.impossible & (self.rule.task is not Task.TOTAL)
        solved, answers = ~(found.unsettled | impossible), Arrays()
        if solved.any():
            answers = *self.rule.combine([take(summary, solved)], places), np.zeros(solved.sum())
        return rows[solved], rows[impossible], answers


class _Rows:
    """The distribution of the whole query, for some rows. It notes the rows that it gets wrong."""

    def __init__(self, solver: RowSolver, rows: np.ndarray):
        self.solver, self.query, n_variables = solver, list(solver.query), len(solver.flat.sizes)
        self.states = np.full((len(rows), n_variables), -1, np.int32)
        self.states[:, list(solver.evidence.variables)] = solver.evidence.codes[rows]
        self.queried = np.isin(np.arange(n_variables), self.query)
        self.work = make_workspace(solver.flat, solver.max_cells)
        self.impossible, self.unsettled = np.zeros((2, len(rows)), bool)
        self.sizes = solver.flat.sizes[self.query]
        self.columns = np.cumsum(self.sizes) - self.sizes  # of each label's first state
        self.probabilities: np.ndarray | None = None

    def log_total(self) -> np.ndarray:
        return self._run(eliminate_rows, self.states, np.zeros_like(self.queried))["total"]

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        totals = self.log_total() if self.solver.rule.task is Task.RANKING else 0.0
        given, functions = self.states.copy(), self.solver.functions
        settle_rows(self.solver.flat, self.work, self.states, self.queried)
        is_settled = (self.states != given).any(axis=1)
        found = self._run(eliminate_rows, self.states, self.queried)
        # A prediction must break ties as a single query does. They follow the order, which is the
        # same only for a small problem without shortcuts, like those of `exact_plan` for functions.
        if not self.solver.fills_gaps:
            if (again := found["tied"] & is_settled).any():
                states = given[again]
                found[again] = self._run(eliminate_rows, states, self.queried, rows=again)
                self.states[again] = states
            same_order = found["cells"] <= WORK_PER_VARIABLE
            own = [functions[label] for label in functions.keys() & self.query]
            n_readers = Counter(function.argument for function in own)
            for argument, states, _ in own:
                if n_readers[argument] > 1 or states.min() >= 0:
                    same_order &= given[:, argument] >= 0
            self.unsettled |= found["tied"] & ~same_order
        scores = found["total"] - np.where(self.impossible, 0.0, totals)
        return self.states[:, None, self.query], scores[:, None]

    def marginals(self) -> list[np.ndarray]:
        if self.probabilities is None:
            self._propagate(np.full(len(self.query), -1), np.ones(1, complex))
        assert self.probabilities is not None
        return np.split(self.probabilities, self.columns[1:], axis=1)

    def counts(self, positive: np.ndarray) -> CountDistribution:
        expectations = self._propagate(positive, count_roots(len(positive)))
        joint = expectations[:, :, self.columns + positive.clip(min=0)] * (positive >= 0)
        return from_roots(joint.transpose(0, 2, 1), expectations[:, :, : self.sizes[0]].sum(axis=2))

    def _run(
        self, kernel: Any, states: np.ndarray, maximised: np.ndarray, *more: Any, rows: Any = ...
    ) -> np.ndarray:
        found = np.zeros(len(states), OUTCOME)
        kernel(self.solver.flat, self.work, states, self.queried, maximised, found, *more)
        self.unsettled[rows] |= found["cells"] < 0
        self.impossible[rows] |= found["total"] == -np.inf
        return found

    def _propagate(self, positive: np.ndarray, roots: np.ndarray) -> np.ndarray:
        positives, columns = np.full((2, len(self.queried)), -1, np.int64)
        positives[self.query], columns[self.query] = positive, self.columns
        expectations = np.zeros((len(self.states), len(roots), self.sizes.sum()), complex)
        up, down = np.empty((2, len(self.work.values)), complex)
        counting = Counting(positives, columns, roots, expectations, up, down)
        self._run(propagate_rows, self.states, np.zeros_like(self.queried), counting)
        self.probabilities = expectations[:, 0].real.copy()
        return expectations
