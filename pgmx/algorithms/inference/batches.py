"""Answer one query for many rows of evidence, on any network.

Rows with the same cells missing split into the same factors, and patterns that differ far from a
factor share it. So each distinct factor is planned once. The rows are then solved in chunks of
about equal work, and the rule combines the summaries of each row's factors.

A long table is taken in blocks. Of each, the `compiled` elimination first takes the rows it can.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pgmx._memory import BLOCK_CELLS, blocks
from pgmx._running import progress_bar
from pgmx.algorithms.decision.combinations import first_occurrences, run_starts
from pgmx.algorithms.decision.rules import Arrays, Task, concatenate, take
from pgmx.algorithms.inference.deadlines import CHUNK_WORK, check_time, deadline, run_in_time, until
from pgmx.algorithms.inference.densities.problems import CELLS_A_POINT
from pgmx.algorithms.inference.evidence import code_type, patterns_of
from pgmx.algorithms.inference.factors import Factors
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.refusals import Impossible, Refusal, among_rows
from pgmx.algorithms.inference.solving import Request, Solver
from pgmx.algorithms.inference.summaries import Cells, FreshDraws, is_cellwise
from pgmx.algorithms.inference.tables.compiled import RowSolver, rows_to_compile
from pgmx.algorithms.inference.tables.elimination_order import WORK_PER_VARIABLE
from pgmx.algorithms.inference.tables.plans import Plan

# Rows with pooled factors go in chunks of at least so many, and in no more chunks than a progress
# bar needs. In longer ones, each call of a density serves more rows.
_SHORTEST_CHUNK, _ENOUGH_CHUNKS = 1024, 8

_Summaries = dict[int, tuple[np.ndarray, Arrays]]  # by factor, with its places in the chunk


def answer(request: Request, n_jobs: int | None, show_progress: bool) -> Arrays:
    """The rule's answers, and then the errors. Only those and the evidence grow with the table."""
    planner, query, evidence, _ = request
    if len(evidence) == 1:
        return Batch(request, show_progress).solve(1, has_bar=False)
    network, n_rows, end = planner.network, len(evidence), deadline()
    answers: list[np.ndarray] = []

    def keep(rows: np.ndarray, found: Arrays) -> None:
        for part in found[len(answers) :]:
            dtype = float if part.dtype.kind == "f" else code_type(max(network.sizes))
            answers.append(np.empty((n_rows, *part.shape[1:]), dtype))
        for whole, part in zip(answers, found, strict=False):
            whole[rows] = part

    width = max(len(evidence.variables) + len(query), len(network.models)) + 1
    if n_rows * width > BLOCK_CELLS:  # then the blocks move the bar
        width = max(width, _ENOUGH_CHUNKS * BLOCK_CELLS // n_rows)
    parts = list(blocks(n_rows, width))
    with progress_bar(len(parts), "Answering", show_progress and len(parts) > 1) as bar:
        for part in parts:
            block = request._replace(evidence=evidence.take(part))
            waiting = np.ones(len(block.evidence), bool)
            if len(rare := rows_to_compile(block)):
                solver = RowSolver(block)
                end += solver.compile()
                with until(end), among_rows(part.start + rare):
                    runs = solver.chunks(rare)
                    outcomes = run_in_time(RowSolver.solve, solver, runs, n_jobs, show_progress)
                for solved, impossible, found in outcomes:
                    keep(part.start + solved, found)
                    waiting[solved] = False
                    if len(impossible):  # the batch will refuse that row, or an earlier one
                        waiting[impossible[0] + 1 :] = False
            if len(rest := part.start + np.flatnonzero(waiting)):
                left = block if waiting.all() else request._replace(evidence=evidence.take(rest))
                with until(end), among_rows(rest):
                    keep(rest, Batch(left, show_progress).solve(n_jobs, has_bar=True))
            bar.update()
    return tuple(answers)


class Batch:
    """A planned query. Planning builds no table, so what is too large is refused at once."""

    def __init__(self, request: Request, show_progress: bool):
        planner, query, evidence, rule = request
        self.planner, self.query, self.evidence, self.rule = request
        self.network, self.show_progress = planner.network, show_progress
        is_fresh = isinstance(rule, FreshDraws)
        self.rows = self.copy_of = np.arange(len(evidence))
        if not (evidence.numbers or is_fresh):  # rows with numbers seldom repeat whole
            self.rows, self.copy_of = first_occurrences(evidence.codes)
        examples, self.pattern_of = patterns_of(evidence.codes < 0)
        self.observed = np.zeros((len(examples), len(self.network.sizes)), bool)
        self.observed[:, list(evidence.variables)] = evidence.codes[examples] >= 0
        keeps_all = rule.task is Task.TOTAL and not query
        asked = tuple(query), self.observed.tobytes(), keeps_all, is_fresh
        factors = planner.once(_split, *asked) if len(examples) == 1 else _split(planner, *asked)
        self.factors, self.solver = factors, Solver(request, factors)
        counts = np.bincount(self.pattern_of[self.rows])
        self.n_rows = np.bincount(factors.numbers, counts[factors.patterns])  # of each factor
        # Other rules need a factor's labels together, so each factor is solved alone.
        self.is_pooled = planner.are_pooled(factors, self.n_rows) & is_cellwise(rule)
        self.plans = self._plan(examples)

    def solve(self, n_jobs: int | None, has_bar: bool) -> Arrays:
        """Unless it `has_bar` in any case, only long rows show their progress."""
        patterns, work = self.pattern_of[self.rows], self._row_work()
        order = patterns.argsort(kind="stable")
        chunk_of = np.append(0, work[patterns[order[:-1]]].cumsum()) // CHUNK_WORK
        chunks = [self.rows[order[run]] for run in _runs(chunk_of)]
        is_long = work.max() > CHUNK_WORK  # such a row may take much memory too
        has_bar = self.show_progress and (has_bar or is_long)
        answers = run_in_time(Batch._solve_chunk, self, chunks, 1 if is_long else n_jobs, has_bar)
        if len(self.evidence) == 1:
            return concatenate(answers)
        return take(concatenate(answers), order.argsort(kind="stable")[self.copy_of])

    def _plan(self, examples: np.ndarray) -> dict[int, Plan]:
        """Of the factors that get one. `examples` has the first row of each pattern."""
        factors, plans, numbers = self.factors, {}, np.flatnonzero(~self.is_pooled).tolist()
        has_bar = self.show_progress and len(examples) > 1
        with progress_bar(len(numbers), "Planning", has_bar) as bar:
            for number in numbers:
                try:
                    check_time()
                    plan = self.planner.plan(factors[number], self.rule.task)
                except Refusal as refusal:
                    refusal.row = examples[factors.patterns[factors.numbers == number][0]]
                    raise
                if plan:
                    plans[number] = plan
                    self.solver.n_anytime += plan.anytime * int(self.n_rows[number])
                else:
                    self.is_pooled[number] = is_cellwise(self.rule)
                bar.update()
        return plans

    def _row_work(self) -> np.ndarray:
        """For each pattern, in cells."""
        factors, network = self.factors, self.network
        # A factor without a plan is held as a value for each variable, which must fit in memory.
        held = (len(network.sizes) + max(CELLS_A_POINT, *network.sizes)) * CHUNK_WORK / BLOCK_CELLS
        work, least = np.full(len(factors), held), np.zeros(len(factors))
        if network.models and not network.is_gaussian:  # a closed form is quick, as is a lookup
            n_rows = max(_SHORTEST_CHUNK, len(self.rows) / _ENOUGH_CHUNKS)
            least[factors.sums(1, 0) > 0] = CHUNK_WORK / n_rows
        for number, plan in self.plans.items():
            steps = len(factors[number].labels + factors[number].hidden) / self.n_rows[number]
            work[number], least[number] = plan.work + WORK_PER_VARIABLE * steps, 0
        of_answer = len(self.query) ** (2 if self.rule.task is Task.COUNTS else 1)
        totals = np.full(len(self.observed), float(of_answer))
        np.add.at(totals, factors.patterns, work[factors.numbers])
        np.maximum.at(totals, factors.patterns, least[factors.numbers])
        return totals

    def _solve_chunk(self, rows: np.ndarray) -> Arrays:
        """The answers for `rows`, which are sorted by their patterns."""
        numbers, places = self.factors.of_rows(self.pattern_of[rows])
        is_pooled = self.is_pooled[numbers]
        summaries = self._solve_alone(rows, numbers[~is_pooled], places[~is_pooled])
        if not is_cellwise(self.rule):
            runs = _runs(self.pattern_of[rows])
            return concatenate([self._combine(rows, run, summaries) for run in runs])

        cells = Cells(self.rule, self.query, len(rows))
        for number, (own, summary) in summaries.items():
            cells.add(self.factors[number].labels, own, summary)
        if len(own := places[is_pooled]):
            self.solver.many_factors(numbers[is_pooled], rows[own], cells, own)
        for v in self.evidence.columns.keys() & self.query:
            own = np.flatnonzero(self.evidence.columns[v].take(rows) >= 0)
            cells.add([v], own, self.solver.known([v], rows[own]))
        return cells.answers()

    def _solve_alone(self, rows: np.ndarray, numbers: np.ndarray, places: np.ndarray) -> _Summaries:
        """Of several impossible rows, the first is refused."""
        summaries, refusals = {}, []
        for run in _runs(numbers):
            number, own = int(numbers[run.start]), places[run]
            try:
                if summary := self.solver.one_factor(number, self.plans.get(number), rows[own]):
                    summaries[number] = own, summary
            except Impossible as refusal:
                refusals.append(refusal)
        if refusals:
            raise min(refusals, key=lambda refusal: refusal.row)
        return summaries

    def _combine(self, rows: np.ndarray, run: slice, summaries: _Summaries) -> Arrays:
        """The answer for a run of the chunk's rows that have one pattern."""
        pattern, labels, parts = self.pattern_of[rows[run.start]], list[int](), []
        for number in self.factors.labelled(pattern):
            places, summary = summaries[number]
            labels += self.factors[number].labels
            parts.append(take(summary, slice(*places.searchsorted([run.start, run.stop]))))
        if len(labels) < len(self.query) or not parts:
            known = [v for v in self.query if self.observed[pattern, v]]
            labels += known
            parts.append(self.solver.known(known, rows[run]))
        order = np.argsort([self.solver.places[label] for label in labels])
        errors = np.hypot.reduce([part[-1] for part in parts])
        return *self.rule.combine([part[:-1] for part in parts], order), errors


def _split(planner: Planner, query: Sequence[int], observed: bytes, *options: bool) -> Factors:
    marks = np.frombuffer(observed, bool).reshape(-1, len(planner.network.sizes))
    return Factors(planner.network, query, marks, *options)


def _runs(keys: np.ndarray) -> list[slice]:
    """Of equal keys."""
    return [slice(*ends) for ends in pairwise([*run_starts(keys).tolist(), len(keys)])]
