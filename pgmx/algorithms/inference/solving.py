"""Solve factors for rows of evidence, and keep of each only what a rule needs: its *summary*.

A factor sees only a few of the columns, so it is solved once for each distinct setting of those.
Each summary ends with the rows' errors: 0 if exact, a standard error if sampled, and infinite if
that is not known.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.rules import Arrays, Rule, Task, concatenate, take
from pgmx.algorithms.inference.deadlines import check_time, deadline, until
from pgmx.algorithms.inference.densities.problems import Problems
from pgmx.algorithms.inference.evidence import Evidence
from pgmx.algorithms.inference.factors import Factor, Factors
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.refusals import Impossible, Refusal
from pgmx.algorithms.inference.summaries import Cells, FreshDraws, Known
from pgmx.algorithms.inference.tables.plans import Plan


class Request(NamedTuple):
    planner: Planner
    query: Sequence[int]
    evidence: Evidence
    rule: Rule  # which knows the variables of the query by their places


class Solver:
    def __init__(self, request: Request, factors: Factors):
        self.planner, self.query, self.evidence, self.rule = request
        self.network, self.factors = self.planner.network, factors
        self.places = {variable: place for place, variable in enumerate(self.query)}
        self.is_fresh = isinstance(self.rule, FreshDraws)  # then equal rows get different answers
        self.n_anytime = 0  # the solutions to come that can stop early, and share the time

    def one_factor(self, number: int, plan: Plan | None, rows: np.ndarray) -> Arrays:
        """Its summary for each row. A check has none."""
        factor, copy_of = self.factors[number], np.arange(len(rows))
        values = {v: self.evidence.values(v, rows) for v in self._observed_by(factor)}
        # Without a variable, a lookup is quicker than finding its copies.
        if (factor.labels or factor.hidden) and len(rows) > 1 and not self.is_fresh:
            first, copy_of = first_occurrences(np.reshape([*values.values()], (-1, len(rows))).T)
            rows, values = rows[first], {v: own[first] for v, own in values.items()}
        if plan is None:
            numbers = np.full(len(rows), number)
            solutions = self._pooled(self._problems(numbers, rows), numbers, rows)
            which, _, parts = zip(*solutions, strict=True)
            return take(concatenate(parts), np.concatenate(which).argsort()[copy_of])

        summaries = []
        for start in range(0, len(rows), plan.rows_at_once):
            part = slice(start, start + plan.rows_at_once)
            evidence = {v: own[part] for v, own in values.items()}
            try:
                check_time()
                fixed = [self.network.potentials[i].observe(evidence) for i in plan.potentials]
                self.n_anytime -= plan.anytime
                with until(deadline(1 / (max(self.n_anytime, 0) + 1) if plan.anytime else 1)):
                    solved = plan.solve(fixed)
                if factor.labels or self.rule.task is Task.TOTAL:
                    found = self._summary(factor.labels, solved, n := len(rows[part]))
                    # A distribution has a single row where all rows agree.
                    summaries.append(tuple(a if len(a) == n else a.repeat(n, 0) for a in found))
            except Refusal as refusal:
                self._blame(refusal, factor, rows[part])
                raise
        return take(concatenate(summaries), copy_of)

    def many_factors(
        self, numbers: np.ndarray, rows: np.ndarray, cells: Cells, places: np.ndarray
    ) -> None:
        """Pool each factor in its row, and add their summaries at these places of `cells`."""
        problems, each = self._problems(numbers, rows), np.arange(len(rows))
        originals = each if self.is_fresh else problems.originals()
        first, copies = np.flatnonzero(originals == each), np.flatnonzero(originals != each)
        sums = np.zeros((1 + cells.is_total, len(rows)))  # any totals, and the errors
        distinct = problems.take(first), numbers[first], rows[first]
        for which, labels, summary in self._pooled(*distinct):
            own = first[which]
            for whole, found in zip(sums, summary[len(labels) :], strict=True):
                whole[own] = found
            for v, found in zip(labels, summary, strict=False):
                cells.put(v, places[own[problems.hidden[own, v]]], found)
        cells.add((), places, tuple(sums.take(originals, axis=1)))
        for v, found in cells.values.items() if len(copies) else ():
            own = copies[problems.hidden[copies, v]]
            found[places[own]] = found[places[originals[own]]]

    def known(self, labels: Sequence[int], rows: np.ndarray) -> Arrays:
        """The summary of labels that these rows observe."""
        values = [self.evidence.values(v, rows) for v in labels]
        certain = Known(values, [self.network.sizes[v] for v in labels], len(rows))
        return self._summary(labels, certain, len(rows))

    def _problems(self, numbers: np.ndarray, rows: np.ndarray) -> Problems:
        return Problems.of(self.network, self.evidence, rows, *self.factors.marks(numbers))

    def _pooled(
        self, problems: Problems, numbers: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Sequence[int], Arrays]]:
        """In turn some of the problems, the labels that any of them hides, and their summary."""
        try:
            for which, points in self.planner.solve_pooled(problems, self.query, self.rule):
                yield which, points.labels, self._summary(points.labels, points, len(which))
        except Refusal as refusal:
            self._blame(refusal, self.factors[numbers[refusal.row]], rows)
            raise

    def _summary(self, labels: Sequence[int], solved: Any, n_rows: int = 1) -> Arrays:
        if callable(solved):
            return solved(partial(self._summary, labels))
        if isinstance(self.rule, FreshDraws):
            summary = tuple(solved.draw((n_rows, self.rule.n), self.rule.rng))
        else:
            summary = self.rule.summarise([self.places[v] for v in labels], solved)
        return *summary, getattr(solved, "error", 0.0) + np.zeros(n_rows)

    def _observed_by(self, factor: Factor) -> list[int]:
        mentioned = {v for index in factor.potentials for v in self.network.potentials[index].scope}
        return sorted(mentioned.difference(factor.labels, factor.hidden))

    def _blame(self, refusal: Refusal, factor: Factor, rows: np.ndarray) -> None:
        refusal.row, refusal.variables = rows[refusal.row], factor.labels or factor.hidden
        if isinstance(refusal, Impossible):
            refusal.variables = tuple(self._observed_by(factor))
