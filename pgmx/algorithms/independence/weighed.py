"""Tests on rows that depend on each other."""

from pgmx.algorithms.dependent_rows.weighing import LEVEL, Weighing
from pgmx.algorithms.independence.base import BatchTest
from pgmx.algorithms.independence.counted import CountedTest
from pgmx.algorithms.local_discovery.parents_children import LocalSearch, parents_children
from pgmx.algorithms.protocols import Floats, IndependenceTest, Outcome, Variables
from pgmx.data.dataset import Dataset
from pgmx.kernels.independence import SEMI_PARAMETRIC

# Each more multiplies the tests, and a pair that they leave joined still has to convince the score.
_MOST_GIVEN = 3
# In nats. To waive a smaller charge is not worth the tests.
_SLIGHT = 2


class WeighedTest(BatchTest):
    """Any test, with its evidence weighed."""

    def __init__(self, test: BatchTest, weighing: Weighing):
        self.test, self._weighing = test, weighing

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        return self._weighing.log_p_values(self.test.log_p_values(x, ys, given), x, ys, given)

    def outcome(self, x: int, y: int, given: Variables) -> Outcome:
        log_p = float(self.log_p_values(x, [y], given)[0])
        return self.test.outcome(x, y, given)._replace(log_p_value=log_p)


def weighed(test: BatchTest, table: Dataset) -> BatchTest:
    return WeighedTest(test, Weighing.of(table)) if table.is_dependent else test


def unweighed(test: IndependenceTest) -> IndependenceTest:
    return test.test if isinstance(test, WeighedTest) else test


class _AnyDependence(BatchTest):
    """The three tests of a weighing alone. Bins stand for any dependence that is not linear."""

    def __init__(self, table: Dataset, weighing: Weighing):
        self._counted = CountedTest(table.binned(quiet=True), SEMI_PARAMETRIC)
        self._weighing = weighing

    def log_p_values(self, x: int, ys: Variables, given: Variables) -> Floats:
        return self._weighing.strongest(self._counted.log_p_values(x, ys, given), x, ys, given)


def chance_gains(table: Dataset) -> Floats:
    """What a score must pay for each pair: nothing if weighed tests find the two neighbours."""
    weighing = Weighing.of(table)
    test = _AnyDependence(table, weighing)
    search = LocalSearch(test, table.varying, LEVEL, _MOST_GIVEN, "iapc", "iamb")
    charges = weighing.charges()
    for x in table.varying.tolist():
        if charges[x].max() > _SLIGHT and not table.lags[x]:
            neighbours = parents_children(search, x)
            charges[x, neighbours] = charges[neighbours, x] = 0
    return charges
