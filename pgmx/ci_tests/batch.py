"""From whatever a user passes as `ci_test=` to a test that the algorithms can ask."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from pgmpy.ci_tests import get_ci_test

from pgmx._compat import BaseCITest
from pgmx.algorithms.independence.base import BatchTest
from pgmx.algorithms.independence.weighed import weighed
from pgmx.algorithms.protocols import Floats, Variables
from pgmx.algorithms.regression.normality import is_gaussian
from pgmx.ci_tests.named import ChiSquare, FisherZ, GSq, MixedTest, PermutationGSq
from pgmx.data.dataset import Dataset
from pgmx.data.names import check_known
from pgmx.data.rows.pgmpy_frames import to_frame

TESTS = {
    test.get_class_tag("name"): test
    for test in (GSq, ChiSquare, PermutationGSq, FisherZ, MixedTest)
}

# pgmpy's tests keep their latest result in attributes, so only one may run at a time.
_FOREIGN_LOCK = threading.RLock()


def batch_test(
    ci_test: Any,
    table: Dataset,
    *,
    default: str = "permutation_g_sq",
    min_rows_per_cell: int = 0,
    significance_level: float = 0.05,
) -> BatchTest:
    """A name, a pgmx or pgmpy test, or a function, as a test of `table`'s variables.

    A pgmx test object chooses the statistic, which then runs on `table`. `significance_level`
    matters only to functions, which give a verdict and no p-value.
    """
    test = _chosen_test(ci_test, table, default, min_rows_per_cell, significance_level)
    return weighed(test, table)


def _chosen_test(
    ci_test: Any, table: Dataset, default: str, min_rows_per_cell: int, significance_level: float
) -> BatchTest:
    if ci_test is None:
        ci_test = "fisher_z" if is_gaussian(table) else "mixed" if table.numbers else default
    if isinstance(ci_test, str):
        ci_test = TESTS.get(ci_test.lower()) or type(get_ci_test(ci_test, data=to_frame(table)))
    if (ci_test if isinstance(ci_test, type) else type(ci_test)) in TESTS.values():
        return ci_test._batch_test(table, min_rows_per_cell)
    if isinstance(ci_test, type):
        ci_test = ci_test(to_frame(table, ci_test))
    if not callable(ci_test):
        raise TypeError(f"ci_test must be a name, a test or a function, not {ci_test!r}.")
    if (data := getattr(ci_test, "data", None)) is not None:
        check_known(table.names, set(data.columns), "to the data of ci_test")
    return _ForeignTest(ci_test, table.names, significance_level)


def has_own_data(ci_test: Any) -> bool:
    """Whether the test reads its own table, whichever it is asked about."""
    return not isinstance(ci_test, str | type | None) and type(ci_test) not in TESTS.values()


class _ForeignTest(BatchTest):
    """A pgmpy test, or a function `(X, Y, Z, significance_level) -> independent`."""

    def __init__(self, test: Callable[..., Any], names: Sequence[Hashable], alpha: float):
        self._test, self._names, self._alpha = test, names, alpha

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        names = self._names
        conditions = [names[z] for z in sorted(given)]
        with _FOREIGN_LOCK:
            return np.array([self._log_p(names[x], names[y], conditions) for y in ys], dtype=float)

    def _log_p(self, x: Hashable, y: Hashable, given: list[Hashable]) -> float:
        independent = self._test(x, y, list(given), significance_level=self._alpha)
        p_value = (
            getattr(self._test, "p_value_", None) if isinstance(self._test, BaseCITest) else None
        )
        if p_value is None:
            return 0.0 if independent else -math.inf
        if math.isnan(p_value):  # pgmpy's answer to a table with nothing to test
            return 0.0
        return math.log(p_value) if p_value > 0 else -math.inf
