"""The tests that users hold: pgmpy's interface, by column name, and safe under threads."""

import math
import threading
from collections.abc import Collection, Hashable
from typing import Any, ClassVar

import pandas as pd

from pgmx._compat import BaseCITest
from pgmx._stored import Stored
from pgmx.algorithms.independence.base import BatchTest
from pgmx.algorithms.independence.correlation import CorrelationTest
from pgmx.algorithms.independence.counted import CountedTest
from pgmx.algorithms.independence.mixed import ResidualTest
from pgmx.algorithms.independence.weighed import weighed
from pgmx.algorithms.protocols import Outcome
from pgmx.data.dataset import Dataset
from pgmx.data.frames import snapshot
from pgmx.data.reading.report import without_notices
from pgmx.data.table import encode, encode_mixed, encode_numbers
from pgmx.kernels import independence


class _Latest(threading.local):
    """pgmpy reads a test's result from its attributes, so each thread keeps its own."""

    outcome: Outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return _Latest, ()


class NamedTest(Stored, BaseCITest):
    """What the public tests share."""

    _kind: ClassVar[int]
    _encode = staticmethod(encode)

    def __init__(
        self, data: pd.DataFrame, *, groups: Any = None, time: Any = None, independent: bool = False
    ):
        # Cloning needs the arguments themselves, and a pickle needs them as they are now.
        self.data, self.groups, self.time, self.independent = data, groups, time, independent
        given = {"data": data, "groups": groups, "time": time, "independent": independent}
        self._arguments = {name: snapshot(value) for name, value in given.items()}
        super().__init__(use_cache=False)
        self._latest, self._table = _Latest(), self._encode(**given)
        self._batch = weighed(self._batch_test(self._table), self._table)

    def _state(self) -> dict[str, Any]:
        return self._arguments

    def _restore(self, state: dict[str, Any]) -> None:
        with without_notices():
            NamedTest.__init__(self, **state)

    @classmethod
    def _batch_test(cls, table: Dataset, min_rows_per_cell: int = 0) -> BatchTest:
        return CountedTest(table, cls._kind, min_rows_per_cell)

    def run_test(
        self, X: Hashable, Y: Hashable, Z: Collection[Hashable] = ()
    ) -> tuple[float, float]:
        """The statistic and the p-value for "X is independent of Y given Z".

        Also sets `statistic_`, `p_value_`, `log_p_value_`, `dof_` and `effect_size_`, for the
        calling thread. Where rows depend on each other, only the p-value allows for that.

        Parameters
        ----------
        X, Y : column names
        Z : collection of column names

        Returns
        -------
        statistic, p_value : float

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
        >>> round(GSq(df).run_test("a", "b")[0], 2)
        27.73
        """
        table = self._table
        (x, y), given = table.variables([X, Y]), sorted(set(table.variables(Z)))
        if x == y or x in given or y in given:
            raise ValueError(f"X, Y and Z must not overlap: {X!r}, {Y!r} and {list(Z)!r}.")
        self._latest.outcome = self._batch.outcome(x, y, given)
        return self.statistic_, self.p_value_

    def is_independent(
        self,
        X: Hashable,
        Y: Hashable,
        Z: Collection[Hashable] = (),
        significance_level: float = 0.05,
    ) -> bool:
        """Whether the p-value is at least `significance_level`.

        Parameters
        ----------
        X, Y : column names
        Z : collection of column names
        significance_level : float

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
        >>> GSq(df).is_independent("a", "b")
        False
        """
        return self.run_test(X, Y, Z)[1] >= significance_level

    statistic_ = property(lambda self: self._latest.outcome.statistic)
    log_p_value_ = property(lambda self: self._latest.outcome.log_p_value)
    p_value_ = property(lambda self: math.exp(self.log_p_value_))
    dof_ = property(lambda self: self._latest.outcome.dof)
    effect_size_ = property(lambda self: self._latest.outcome.effect_size)


class GSq(NamedTest):
    """The G-test, `"g_sq"`, without a continuity correction.

    Degrees of freedom count the rows and columns that occur in each stratum. With none left, the
    p-value is 1. The effect size is Cramér's V.

    Parameters
    ----------
    data : pandas.DataFrame
    groups, time, independent
        As for `pgmx.estimators.H2PC`. Rows that depend on each other count as less evidence.

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(GSq(df).run_test("a", "b")[0], 2)
    27.73
    """

    _tags = {"name": "g_sq", "data_types": ("discrete",)}
    _kind = independence.G_TEST


class ChiSquare(NamedTest):
    """Pearson's chi-square test, `"chi_square"`, with the degrees of freedom of `GSq`.

    Parameters
    ----------
    data : pandas.DataFrame
    groups, time, independent
        As for `pgmx.estimators.H2PC`. Rows that depend on each other count as less evidence.

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(ChiSquare(df).run_test("a", "b")[0], 2)
    20.0
    """

    _tags = {"name": "chi_square", "data_types": ("discrete",)}
    _kind = independence.CHI_SQUARE


class PermutationGSq(NamedTest):
    """The semi-parametric G-test, `"permutation_g_sq"`, for sparse tables.

    Its degrees of freedom are the mean of G over all permutations within strata. That mean is
    computed, not sampled, so the test has no seed.

    Parameters
    ----------
    data : pandas.DataFrame
    groups, time, independent
        As for `pgmx.estimators.H2PC`. Rows that depend on each other count as less evidence.

    References
    ----------
    Tsamardinos and Borboudakis (2010). Permutation testing improves Bayesian network learning.
    ECML PKDD.

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(PermutationGSq(df).run_test("a", "b")[0], 2)
    27.73
    """

    _tags = {"name": "permutation_g_sq", "data_types": ("discrete",)}
    _kind = independence.SEMI_PARAMETRIC


class FisherZ(NamedTest):
    """Fisher's z test of partial correlation, `"fisher_z"`. Every column is read as continuous.

    Parameters
    ----------
    data : pandas.DataFrame
    groups, time, independent
        As for `pgmx.estimators.H2PC`. Rows that depend on each other count as less evidence.

    Examples
    --------
    >>> import pandas as pd
    >>> test = FisherZ(pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [1, 3, 2, 5, 4]}))
    >>> test.is_independent("a", "b"), round(test.effect_size_, 2)
    (True, 0.8)
    """

    _tags = {"name": "fisher_z", "data_types": ("continuous",)}
    _encode = staticmethod(encode_numbers)

    @classmethod
    def _batch_test(cls, table: Dataset, min_rows_per_cell: int = 0) -> CorrelationTest:
        return CorrelationTest(table)


class MixedTest(NamedTest):
    """A test for any mix of numbers and states, `"mixed"`, which skew and curves do not fool.

    X and Y are each regressed on Z, and the test asks whether their residuals go together, in a
    line or in a curve. States alone get `PermutationGSq`. Columns are read as `H2PC` reads them.
    The effect size is a partial correlation.

    Parameters
    ----------
    data : pandas.DataFrame
    groups, time, independent
        As for `pgmx.estimators.H2PC`. Rows that depend on each other count as less evidence.

    References
    ----------
    Shah and Peters (2020). The hardness of conditional independence testing and the generalised
    covariance measure. Annals of Statistics 48(3).

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 500))
    >>> test = MixedTest(pd.DataFrame({"x": z**2 + u, "y": abs(z) + v > 1, "z": z}))
    >>> test.is_independent("x", "y"), test.is_independent("x", "y", ["z"])
    (False, True)
    """

    _tags = {"name": "mixed", "data_types": ("discrete", "continuous", "mixed")}
    _encode = staticmethod(encode_mixed)

    @classmethod
    def _batch_test(cls, table: Dataset, min_rows_per_cell: int = 0) -> ResidualTest:
        return ResidualTest(table, min_rows_per_cell)
