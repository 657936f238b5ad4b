"""Tests of discrete variables, answered in batches by the counting kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.independence.base import BatchTest
from pgmx.algorithms.protocols import Floats, Integers, Outcome, Variables, padded
from pgmx.data.dataset import Dataset
from pgmx.kernels.independence import Tester, Tests, run_tests


class CountedTest(BatchTest):
    """A G, chi-square or semi-parametric test, on the rows complete for its variables.

    A test with fewer than `min_rows_per_cell` rows for each cell counts as independence. Rows
    in which either of the pair was set are left out.
    """

    def __init__(self, table: Dataset, kind: int, min_rows_per_cell: int = 0):
        self.table = table.binned()
        n_slots = 2 ** min(block_size(8), 16 * table.n_variables**2).bit_length()
        self._tester = Tester(kind, min_rows_per_cell, np.zeros((n_slots, 2), dtype=np.uint64))

    def __reduce__(self) -> tuple[Any, ...]:
        return CountedTest, (self.table, self._tester.kind, self._tester.min_rows_per_cell)

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        return self._run(x, ys, np.array([given], dtype=np.int64))[0]

    def log_p_values_each(
        self, x: int, ys: Variables, givens: Sequence[Variables] | Integers
    ) -> Floats:
        return self._run(x, ys, padded(givens), paired=True)[0]

    def weakest(
        self, x: int, ys: Variables, sets: Integers, log_alpha: float, shrink: bool = False
    ) -> tuple[Floats, Integers]:
        sets = padded(sets)
        # In blocks, since Ctrl-C cannot stop a kernel.
        size = len(sets) + 1 if shrink else block_size(self.table.n_rows)
        log_p, rows = self._run(x, ys, sets[:size], log_alpha=log_alpha, shrink=shrink)
        for start in range(size, len(sets), size):
            left = np.flatnonzero(log_p < log_alpha)
            found = self._run(x, np.take(ys, left), sets[start : start + size], log_alpha=log_alpha)
            weaker = found[0] > log_p[left]
            log_p[left[weaker]], rows[left[weaker]] = found[0, weaker], found[1, weaker] + start
        return log_p, rows.astype(np.int64)

    def outcome(self, x: int, y: int, given: Variables) -> Outcome:
        tests, found = Tests(int(x), np.array([y], np.int64), padded([given])), np.zeros((5, 1))
        uncached = self._tester._replace(cache=np.zeros((1, 2), dtype=np.uint64))
        run_tests(*self.table.arrays.arguments(), uncached, tests, found)
        log_p, _, statistic, freedom, n_rows = found[:, 0].tolist()
        smaller = min(self.table.n_states[x], self.table.n_states[y])
        cramers_v = (statistic / max(n_rows * (smaller - 1), 1)) ** 0.5
        return Outcome(statistic, log_p, freedom, float(cramers_v))

    def _run(self, x: int, ys: Variables, sets: Integers, **options: Any) -> Floats:
        tests = Tests(int(x), np.ascontiguousarray(ys, np.int64), sets, **options)
        found = np.empty((2, len(ys)))
        run_tests(*self.table.arrays.arguments(), self._tester, tests, found)
        return found
