"""Answer a table in which most rows have a pattern of gaps of their own.

`Batch` spends a millisecond or more on planning each pattern, which only pays where many rows share
it. The other rows go to a compiled elimination. Those that it cannot answer as `Batch` would, since
they are too large, impossible or tied, come back to `Batch`.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pgmx._memory import block_size
from pgmx._running import progress_bar, run_tasks
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.rules import Arrays, BestF, Marginals, Modes, Rule, Task
from pgmx.algorithms.inference.batches import (
    CHUNK_WORK,
    Batch,
    Planning,
    concatenate,
    patterns_of,
    take,
)
from pgmx.algorithms.inference.count_propagation import count_roots, from_roots
from pgmx.algorithms.inference.deadlines import check_time, deadline, until
from pgmx.algorithms.inference.elimination_order import CHEAP_CELLS, elimination_order
from pgmx.algorithms.inference.evidence import Evidence, code_type
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.query_factors import Network
from pgmx.algorithms.inference.refusals import Refusal, TooLarge
from pgmx.algorithms.inference.summaries import Counts, Total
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
_GREEDY_CELLS = 1 << 15  # past this, a row does better with the order planned for all rows
_HELD_PER_CELL = 8  # the kernel holds each cell several times, some as complex numbers
_KERNEL_RULES = (Total, Modes, Marginals, Counts, BestF)  # `Modes` for one combination alone


def solve_table(
    planner: Planner,
    query: Sequence[int],
    evidence: Evidence,
    rule: Rule,
    plan: Planning,
    n_jobs: int | None,
    show_progress: bool,
) -> Arrays:
    """The answers of `Batch.solve`.

    It takes a block of rows at a time, so only the evidence and the answers grow with the table.
    """
    network, n_rows = planner.network, len(evidence.codes)
    step = block_size(len(evidence.variables) + len(query) + 1)
    starts, end, answers = range(0, n_rows, step), deadline(), list[np.ndarray]()
    with progress_bar(len(starts), "Deciding", show_progress and len(starts) > 1) as bar:
        for start in starts:
            block = replace(evidence, codes=evidence.codes[start : start + step].astype(np.int32))
            rare = _rows_of_rare_patterns(planner, block, rule)
            solver = _RowSolver(network, query, block, rule, np.zeros(0, np.int64), _GREEDY_CELLS)
            end += solver.compile() if len(rare) else 0
            try:
                with until(end):
                    found = _solve_block(planner, solver, rare, plan, n_jobs, show_progress)
            except Refusal as refusal:
                refusal.row += start
                raise
            answers = answers or [_room_for(part, n_rows, network) for part in found]
            for whole, part in zip(answers, found, strict=True):
                whole[start : start + step] = part
            bar.update()
    return tuple(answers)


def _room_for(part: np.ndarray, n_rows: int, network: Network) -> np.ndarray:
    dtype = float if part.dtype.kind == "f" else code_type(max(network.sizes))
    return np.empty((n_rows, *part.shape[1:]), dtype)


def _solve_block(
    planner: Planner,
    solver: "_RowSolver",
    rare: np.ndarray,
    plan: Planning,
    n_jobs: int | None,
    show_progress: bool,
) -> Arrays:
    """The `rare` rows go to the kernel, and what is left to `Batch`."""
    evidence, end = solver.evidence, deadline()
    waiting = np.ones(len(evidence.codes), bool)
    parts, places = [], []
    for is_greedy in (True, False):
        if len(rare) <= (0 if is_greedy else _FEW_PATTERNS):
            break
        if not is_greedy:
            solver = replace(solver, turns=solver.common_order(), max_cells=block_size(1))
        solver.max_cells = min(solver.max_cells, planner.max_cells // _HELD_PER_CELL + 1)
        outcomes = run_tasks(
            _RowSolver.solve,
            solver,
            [(rows, end) for rows in solver.chunks(rare)],
            n_jobs=n_jobs,
            description="Deciding",
            show_progress=show_progress,
        )
        solved, too_large, impossible, answers = zip(*outcomes, strict=True)
        parts += [part for part in answers if part]
        places += solved
        waiting[np.concatenate(solved)] = False
        rare = np.concatenate(too_large)
        if len(wrong := np.concatenate(impossible)):
            waiting[wrong[0] + 1 :] = False  # `Batch` will refuse that row, or an earlier one
            break

    if len(rest := np.flatnonzero(waiting)):
        try:
            left = evidence.take(rest)
            batch = Batch(planner.network, solver.query, left, solver.rule, plan, show_progress)
            parts.append(batch.solve(n_jobs, show_progress))
        except Refusal as refusal:
            refusal.row = rest[refusal.row]
            raise
    return take(concatenate(parts), np.concatenate([*places, rest]).argsort())


def _rows_of_rare_patterns(planner: Planner, evidence: Evidence, rule: Rule) -> np.ndarray:
    """Those that the kernel should take."""
    if planner.sample or type(rule) not in _KERNEL_RULES or not planner.network.is_tabular:
        return np.zeros(0, np.intp)
    gaps, inputs = evidence.codes < 0, planner.network.inputs
    _, pattern_of = patterns_of(gaps)
    is_rare = np.bincount(pattern_of) < _SHARED_ROWS
    if is_rare.sum() <= _FEW_PATTERNS or not inputs <= set(evidence.variables):
        return np.zeros(0, np.intp)
    lacks_input = gaps[:, np.isin(evidence.variables, list(inputs))].any(axis=1)
    return np.flatnonzero(is_rare[pattern_of] & ~lacks_input)


@dataclass
class _RowSolver:
    network: Network
    query: Sequence[int]
    evidence: Evidence
    rule: Rule
    turns: np.ndarray  # each variable's place in the order; empty to choose it for each row
    max_cells: int

    @cached_property
    def flat(self) -> FlatNetwork:
        network = self.network
        tables = [values[..., 0].copy(order="C") for _, values in network.potentials]
        children_first = np.argsort(network.ranks or ())[::-1]
        integers = (
            network.sizes,
            np.cumsum([0, *(table.ndim for table in tables)]),
            [variable for scope, _ in network.potentials for variable in scope],
            [stride // table.itemsize for table in tables for stride in table.strides],
            np.cumsum([0, *(table.size for table in tables[:-1])]),
            children_first,
        )
        *layout, children_first = (np.array(numbers, np.int64) for numbers in integers)
        values = np.concatenate([table.ravel() for table in tables])
        return FlatNetwork._make([*layout, values, children_first])

    def compile(self) -> float:
        """Have the kernels ready. Returns the seconds that took, which no time limit counts."""
        start = time.time()
        self.rule.summarise(range(len(self.query)), _Rows(self, np.zeros(1, np.intp), max_cells=1))
        return time.time() - start

    def common_order(self) -> np.ndarray:
        """An order for the case that every column with a gap is missing. No row costs more."""
        free = set(range(len(self.network.sizes))) - self.evidence.observed(every_row=True)
        scopes = [[v for v in scope if v in free] for scope, _ in self.network.potentials]
        last = free.intersection(self.query if self.maximises else ())
        turns = np.zeros(len(self.network.sizes), np.int64)
        with suppress(TooLarge):
            order, _ = elimination_order(scopes, self.network.sizes, [free - last, last], 1 << 40)
            turns[list(order)] = np.arange(len(order))
            return turns
        return turns[:0]

    @property
    def maximises(self) -> bool:
        return self.rule.task in (Task.MODES, Task.RANKING)

    @cached_property
    def fills_gaps(self) -> bool:
        """Whether some rows observe a queried variable."""
        return not self.evidence.observed().isdisjoint(self.query)

    def chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        n_passes = len(self.query) // 2 + 1 if self.rule.task is Task.COUNTS else 1
        answer_cells = n_passes * sum(self.network.sizes[v] for v in self.query)
        n_rows = min(
            CHUNK_WORK // self.max_cells,
            block_size(_HELD_PER_CELL * (answer_cells + len(self.network.sizes))),
        )
        return np.array_split(rows, -(-len(rows) // max(1, n_rows)))

    def solve(
        self, task: tuple[np.ndarray, float]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Arrays]:
        """The rows that were solved, too large, and impossible; and the answers of the first."""
        rows, end = task
        with until(end):
            check_time()
        found = _Rows(self, rows, self.max_cells)
        summary = self.rule.summarise(range(len(self.query)), found)
        impossible = found.impossible & (self.rule.task is not Task.TOTAL)
        solved = ~(found.too_large | impossible | found.unsettled)
        answers: Arrays = ()
        if solved.any():
            answers = self.rule.combine([take(summary, solved)], np.arange(len(self.query)))
            answers = (*answers, np.zeros(solved.sum()))
        return rows[solved], rows[found.too_large], rows[impossible], answers


class _Rows:
    """The distribution of the whole query, for some rows. It notes the rows that it gets wrong."""

    def __init__(self, solver: _RowSolver, rows: np.ndarray, max_cells: int):
        self.solver, self.query, n_variables = solver, list(solver.query), len(solver.flat.sizes)
        self.states = np.full((len(rows), n_variables), -1, np.int32)
        self.states[:, list(solver.evidence.variables)] = solver.evidence.codes[rows]
        self.queried = np.isin(np.arange(n_variables), self.query)
        self.work = make_workspace(solver.flat, max_cells)
        self.too_large, self.impossible, self.unsettled = np.zeros((3, len(rows)), bool)
        self.sizes = solver.flat.sizes[self.query]
        self.columns = np.cumsum(self.sizes) - self.sizes  # of each label's first state
        self.probabilities: np.ndarray | None = None

    def log_total(self) -> np.ndarray:
        found = self._run(eliminate_rows, self.states, np.zeros_like(self.queried))
        self._note(found)
        return found["total"]

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        totals = self.log_total() if self.solver.rule.task is Task.RANKING else 0.0
        given, functions = self.states.copy(), self.solver.network.functions
        settle_rows(self.solver.flat, self.work, self.states, self.queried)
        is_settled = (self.states != given).any(axis=1)
        found = self._run(eliminate_rows, self.states, self.queried)
        # A prediction must break ties as a single query does. They follow the order, which is the
        # same only for a small problem without shortcuts, like those of `exact_plan` for functions.
        if not self.solver.fills_gaps:
            if (again := found["tied"] & is_settled).any():
                states = given[again]
                found[again] = self._run(eliminate_rows, states, self.queried)
                self.states[again] = states
            same_order = (found["cells"] <= CHEAP_CELLS) & (not len(self.solver.turns))
            for label in functions.keys() & self.query:
                same_order &= given[:, functions[label].argument] >= 0
            self.unsettled = found["tied"] & ~same_order
        self._note(found)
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
        self, kernel: Callable[..., None], states: np.ndarray, maximised: np.ndarray, *more: Any
    ) -> np.ndarray:
        solver, found = self.solver, np.zeros(len(states), OUTCOME)
        kernel(solver.flat, self.work, states, self.queried, maximised, solver.turns, found, *more)
        return found

    def _note(self, found: np.ndarray) -> None:
        self.too_large |= found["cells"] < 0
        self.impossible |= found["total"] == -np.inf

    def _propagate(self, positive: np.ndarray, roots: np.ndarray) -> np.ndarray:
        positives, columns = np.full((2, len(self.queried)), -1, np.int64)
        positives[self.query], columns[self.query] = positive, self.columns
        expectations = np.zeros((len(self.states), len(roots), self.sizes.sum()), complex)
        up, down = np.empty((2, len(self.work.values)), complex)
        counting = Counting(positives, columns, roots, expectations, up, down)
        self._note(self._run(propagate_rows, self.states, np.zeros_like(self.queried), counting))
        self.probabilities = expectations[:, 0].real.copy()
        return expectations
