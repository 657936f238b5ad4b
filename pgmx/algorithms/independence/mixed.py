"""A test for any mix of numbers and states: the covariance of what two regressions leave."""

from collections import defaultdict
from typing import Any

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.independence.base import BatchTest
from pgmx.algorithms.independence.counted import CountedTest
from pgmx.algorithms.independence.covariance_measure import LOG_OTHER_SHARE, Conditions
from pgmx.algorithms.protocols import Floats, Outcome, Variables
from pgmx.algorithms.regression.search.gram import GramColumns
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import distinct_rows
from pgmx.kernels.independence import SEMI_PARAMETRIC

# With many rows, what a coarse curve leaves of a condition would pass for dependence.
_N_WAVES = 15


class ResidualTest(BatchTest):
    """States alone get a G-test. Each test uses the rows complete for its variables."""

    def __init__(self, table: Dataset, min_rows_per_cell: int = 0):
        self.table, self._min_rows_per_cell = table, min_rows_per_cell
        self._counted = CountedTest(table.binned(quiet=True), SEMI_PARAMETRIC, min_rows_per_cell)
        self._columns = GramColumns(distinct_rows(table), _N_WAVES, is_robust=True)
        self._cache: dict[tuple[int, ...], Outcome] = {}
        # Variables that cost a test no rows can share one regression.
        self._complete = {v for v in range(table.n_variables) if table.testable([v]).all()}

    def __reduce__(self) -> tuple[Any, ...]:
        return ResidualTest, (self.table, self._min_rows_per_cell)

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        ys, numbers = np.asarray(ys, np.int64), self._columns.numbers
        # Bins do not block a path, so a G-test holds only where the conditions are states.
        in_strata = not any(z in numbers for z in given)
        log_p = self._counted.log_p_values(x, ys, given) if in_strata else np.zeros(len(ys))
        mixed = [i for i, y in enumerate(ys) if x in numbers or y in numbers or not in_strata]
        outcomes = self._outcomes(int(x), ys[mixed].tolist(), sorted(map(int, given)))
        regressed = [outcome.log_p_value for outcome in outcomes]
        log_p[mixed] = np.minimum(regressed, log_p[mixed] - LOG_OTHER_SHARE)
        return log_p

    def outcome(self, x: int, y: int, given: Variables) -> Outcome:
        if not any(v in self._columns.numbers for v in (x, y, *given)):
            return self._counted.outcome(x, y, given)
        [outcome] = self._outcomes(x, [y], sorted(given))
        return outcome._replace(log_p_value=float(self.log_p_values(x, [y], given)[0]))

    def _outcomes(self, x: int, ys: list[int], given: list[int]) -> list[Outcome]:
        if len(self._cache) > block_size(25):  # an outcome takes about 200 bytes
            self._cache = {}
        cache, numbers = self._cache, self._columns.numbers
        together: dict[bool, dict[tuple[int, ...], int]] = defaultdict(dict)
        keys = [(min(x, y), max(x, y), *given) for y in ys]
        for y, key in zip(ys, keys, strict=True):
            if key in cache:
                continue
            are_states = x not in numbers and y not in numbers
            if {x, y} <= self.table.always_set:  # neither has a parent
                cache[key] = Outcome(0, 0, 0, 0)
            elif y in self._complete:
                together[are_states][key] = y
            else:
                [cache[key]] = self._regression([x, y], given, are_states).tests(x, [y])
        for are_states, group in together.items():
            outcomes = self._regression([x], given, are_states).tests(x, list(group.values()))
            cache.update(zip(group, outcomes, strict=True))
        return [cache[key] for key in keys]

    def _regression(self, tested: list[int], given: list[int], are_states: bool) -> Conditions:
        rows = np.flatnonzero(self._columns.table.testable(tested, given))
        return Conditions(self._columns, rows, given, are_states)
