"""Answer one query for many rows of evidence.

Rows with the same cells missing split into the same factors, so each such pattern is planned once.
Patterns that differ far from a factor share it, and a factor sees only a few of the columns. So
each factor is solved once for each distinct setting of its own evidence, all settings together.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from pgmx._running import progress_bar
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.rules import Arrays, Rule, Task
from pgmx.algorithms.inference.deadlines import CHUNK_WORK, check_time, deadline, run_in_time, until
from pgmx.algorithms.inference.evidence import Evidence
from pgmx.algorithms.inference.network import Factor, Network, split_evidence, split_query
from pgmx.algorithms.inference.refusals import Impossible, Refusal, among_rows
from pgmx.algorithms.inference.summaries import Known
from pgmx.algorithms.inference.tables.elimination_order import WORK_PER_VARIABLE
from pgmx.algorithms.inference.tables.plans import Plan

Planning = Callable[[Factor, Task], Plan]


class Request(NamedTuple):
    """A rule's answers are wanted for each row, followed by each row's error.

    That is 0 if exact, a standard error if sampled, and infinite if a search was cut short.
    """

    network: Network
    query: Sequence[int]
    evidence: Evidence
    rule: Rule
    plan: Planning
    n_jobs: int | None = 1
    show_progress: bool = False


class _Pattern(NamedTuple):
    factors: list[Factor]
    checks: list[Factor]  # those without labels
    known: list[int]  # the queried variables that it observes
    order: np.ndarray  # from the factors' labels, and then the known ones, to the query
    work: int  # for one row


class Batch:
    """A planned query, whose variables the rule knows by their places. Planning builds no table."""

    def __init__(self, request: Request):
        self.network, self.query, self.evidence, self.rule, plan, _, show_progress = request
        self.places = {variable: place for place, variable in enumerate(self.query)}
        self.first_rows, self.copy_of = first_occurrences(self.evidence.codes)
        codes = self.evidence.codes[self.first_rows]
        columns = np.ascontiguousarray(codes.T)
        self.columns = dict(zip(self.evidence.variables, columns, strict=True))
        examples, self.pattern_of = patterns_of(codes < 0)
        self.plans: dict[Factor, Plan] = {}
        self.patterns = []
        show_progress = show_progress and len(examples) > 1
        with progress_bar(len(examples), "Planning", show_progress) as bar:
            for row in examples:
                with among_rows(self.first_rows[row:]):
                    check_time()
                    self.patterns.append(self._plan_pattern(codes[row], plan))
                bar.update()
        n_anytime = [sum(self.plans[f].anytime for f in p.factors) for p in self.patterns]
        self.n_anytime = int(np.take(n_anytime, self.pattern_of).sum())
        # Such a row takes long, and may take much memory.
        self.has_long_rows = any(pattern.work > CHUNK_WORK for pattern in self.patterns)

    def solve(self, n_jobs: int | None, show_progress: bool) -> Arrays:
        rows = self.pattern_of.argsort(kind="stable")
        n_jobs = 1 if self.has_long_rows else n_jobs
        answers = run_in_time(Batch._solve_chunk, self, self._chunks(rows), n_jobs, show_progress)
        return take(concatenate(answers), rows.argsort()[self.copy_of])

    def _plan_pattern(self, codes: np.ndarray, plan: Planning) -> _Pattern:
        observed = {v for v, code in zip(self.columns, codes.tolist(), strict=True) if code >= 0}
        if self.rule.task is Task.TOTAL:
            factors, checks = split_evidence(self.network, observed), list[Factor]()
        else:
            factors, checks = split_query(self.network, self.query, observed)
        work = len(self.query)
        for factor in factors + checks:
            if factor not in self.plans:
                self.plans[factor] = plan(factor, self.rule.task)
            work += self.plans[factor].work
        if self.rule.task is Task.COUNTS:
            work += len(self.query) ** 2
        known = [v for v in self.query if v in observed]
        labels = [*(label for factor in factors for label in factor.labels), *known]
        place = {label: position for position, label in enumerate(labels)}
        order = np.array([place[label] for label in self.query], np.intp)
        return _Pattern(factors, checks, known, order, work)

    def _chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Cut `rows` into runs of about equal work."""
        per_row = np.array([pattern.work for pattern in self.patterns], float)
        steps = [sum(len(f.labels + f.hidden) for f in p.factors + p.checks) for p in self.patterns]
        per_row += WORK_PER_VARIABLE * np.array(steps) / np.bincount(self.pattern_of)
        chunk_of = per_row[self.pattern_of[rows]].cumsum() // CHUNK_WORK
        return _runs(rows, chunk_of)

    def _solve_chunk(self, rows: np.ndarray) -> Arrays:
        """The answers for `rows`, in which the rows of each pattern stand together."""
        groups = [
            (self.patterns[self.pattern_of[run[0]]], run)
            for run in _runs(rows, self.pattern_of[rows])
        ]
        users = defaultdict(list)
        for pattern, run in groups:
            for factor in pattern.factors + pattern.checks:
                users[factor].append(run)

        shares, refusals = {}, []
        for factor, runs in users.items():
            try:
                shares[factor] = iter(self._summarise(factor, runs))
            except Impossible as refusal:
                refusals.append(refusal)
        if refusals:
            raise min(refusals, key=lambda refusal: refusal.row)
        return concatenate(
            [
                self._combine([next(shares[f]) for f in pattern.factors], pattern, run)
                for pattern, run in groups
            ]
        )

    def _combine(self, summaries: list[Arrays], pattern: _Pattern, rows: np.ndarray) -> Arrays:
        if (known := pattern.known) or not summaries:
            values = self.evidence.values(known, self._codes(rows, known))
            certain = Known([*values.values()], [self.network.sizes[v] for v in known], len(rows))
            summaries.append(self._summary(known, certain, len(rows)))
        sampled = (summary[-1] for summary in summaries if summary[-1].any())
        errors = reduce(np.hypot, sampled, np.zeros(len(rows)))
        return (*self.rule.combine([summary[:-1] for summary in summaries], pattern.order), errors)

    def _summarise(self, factor: Factor, runs: Sequence[np.ndarray]) -> list[Arrays]:
        """The factor's summary for each run of rows."""
        plan = self.plans[factor]
        potentials = [self.network.potentials[index] for index in plan.potentials]
        mentioned = {variable for potential in potentials for variable in potential.scope}
        observed = sorted(mentioned.difference(factor.labels, factor.hidden))
        rows = np.concatenate(runs)
        codes = self._codes(rows, observed)
        copy_of: np.ndarray | slice = slice(None)
        if factor.labels or factor.hidden:  # otherwise a lookup is quicker than finding its copies
            first, copy_of = first_occurrences(codes)
            rows, codes = rows[first], codes[first]

        parts = []
        for start in range(0, len(rows), plan.rows_at_once):
            part = slice(start, start + plan.rows_at_once)
            evidence = self.evidence.values(observed, codes[part])
            try:
                check_time()
                fixed = [potential.observe(evidence) for potential in potentials]
                with until(self._allowance(plan)):
                    solved = plan.solve(fixed)
                if factor.labels or self.rule.task is Task.TOTAL:
                    parts.append(self._summary(factor.labels, solved, len(rows[part])))
            except Refusal as refusal:
                refusal.row = self.first_rows[rows[part][refusal.row]]
                unknown = factor.labels or factor.hidden
                refusal.variables = tuple(observed) if isinstance(refusal, Impossible) else unknown
                raise
        summary = take(concatenate(parts), copy_of)
        bounds = pairwise(accumulate(map(len, runs), initial=0))
        return [take(summary, slice(start, end)) for start, end in bounds]

    def _summary(self, labels: Sequence[int], solved: Any, n_rows: int = 1) -> Arrays:
        """The rule's summary of what a plan gave, and then the error, for each row."""
        if callable(solved):
            return solved(partial(self._summary, labels))
        summary = self.rule.summarise([self.places[v] for v in labels], solved)
        errors = np.array(getattr(solved, "error", 0.0), ndmin=1)
        return tuple(a if len(a) == n_rows else a.repeat(n_rows, 0) for a in (*summary, errors))

    def _codes(self, rows: np.ndarray, variables: Sequence[int]) -> np.ndarray:
        columns = [self.columns[v][rows] for v in variables]
        return np.array(columns, self.evidence.codes.dtype).reshape(-1, len(rows)).T

    def _allowance(self, plan: Plan) -> float:
        """When a solution must end. Those that can stop early share the remaining time."""
        self.n_anytime -= plan.anytime
        return deadline(1 / (max(self.n_anytime, 0) + 1) if plan.anytime else 1)


def patterns_of(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each pattern of gaps, and each row's pattern."""
    varying = gaps.any(axis=0) & ~gaps.all(axis=0) if len(gaps) > 1 else slice(0)
    return first_occurrences(np.packbits(gaps[:, varying], axis=1))


def _runs(values: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """Split `values` wherever their key changes."""
    return np.split(values, np.flatnonzero(keys[1:] != keys[:-1]) + 1)


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


def take(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    return tuple(values[rows] for values in arrays)
