"""The scores that users hold: pgmpy's interface, by column name, and safe under threads."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.structure_score import BaseStructureScore

from pgmx._stored import Stored
from pgmx.algorithms.dependent_rows.weighing import WeighedScore
from pgmx.algorithms.families.score import BestFamilyScore
from pgmx.algorithms.families.table import CountedScore, averaged_bdeu
from pgmx.algorithms.independence.weighed import chance_gains
from pgmx.algorithms.protocols import Score
from pgmx.data.dataset import Dataset
from pgmx.data.frames import snapshot
from pgmx.data.reading.report import without_notices
from pgmx.data.table import encode, encode_mixed, encode_numbers
from pgmx.kernels.tables import Formula
from pgmx.structure_score.gaussian import GaussianScore

StateNames = Mapping[Hashable, Sequence[Hashable]] | None


class NamedScore(Stored, BaseStructureScore):
    """What the public scores share."""

    _tags: dict[str, Any] = {"supported_datatype": "discrete"}
    _encode = staticmethod(encode)

    # pgmpy's own __init__ would copy the table, and add a cache that cannot be pickled.
    def __init__(
        self,
        data: pd.DataFrame,
        state_names: StateNames = None,
        *,
        groups: Any = None,
        time: Any = None,
        independent: bool = False,
    ):
        # Cloning needs the arguments themselves, and a pickle needs them as they are now.
        self.data, self.state_names = data, state_names
        self.groups, self.time, self.independent = groups, time, independent
        given = {"data": data, "groups": groups, "time": time, "independent": independent}
        self._arguments = {name: snapshot(value) for name, value in given.items()}
        table = self._encode(state_names=state_names, **given)
        self._batch = self._batch_score(table, **self._options())
        if table.is_dependent:
            self._batch = WeighedScore(self._batch, chance_gains(table))
        self.variables = [name for name in self._arguments["data"].columns if name in table.index]

    def _state(self) -> dict[str, Any]:
        return self.get_params(deep=False) | self._arguments

    def _restore(self, state: dict[str, Any]) -> None:
        taken = {name: state[name] for name in self.get_param_names() if name in state}
        with without_notices():
            type(self).__init__(self, **taken)

    def _options(self) -> dict[str, float]:
        return {}

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        raise NotImplementedError

    def local_score(self, variable: Hashable, parents: Collection[Hashable] = ()) -> float:
        """The score of `variable` with these `parents`. Higher is better.

        Where rows depend on each other, a parent pays what it could gain by chance.

        Parameters
        ----------
        variable : column name
        parents : collection of column names

        Examples
        --------
        >>> import pandas as pd
        >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
        >>> round(K2(df).local_score("a", ["b"]), 2)
        -4.8
        """
        table = self._batch.table
        child, members = table.variables([variable]), sorted(set(table.variables(parents)))
        if child[0] in members:
            raise ValueError(f"{variable!r} cannot be its own parent.")
        family = np.array(child), np.array([members], dtype=np.int64), np.array([-1])
        return float(self._batch.families(*family)[0])


class BDeu(NamedScore):
    """The Bayesian Dirichlet equivalent uniform score, `"bdeu"`.

    Its prior spreads `equivalent_sample_size` rows evenly over each table.

    Parameters
    ----------
    data : pandas.DataFrame
    equivalent_sample_size : float
    state_names : dict, optional
        The states of some columns, including any that the data lacks.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    References
    ----------
    Heckerman, Geiger and Chickering (1995). Learning Bayesian networks: the combination of
    knowledge and statistical data. Machine Learning 20(3).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(BDeu(df).local_score("a", ["b"]), 2)
    -7.13
    """

    _tags = {"name": "bdeu", "is_parameteric": True}

    def __init__(
        self,
        data: pd.DataFrame,
        equivalent_sample_size: float = 10,
        state_names: StateNames = None,
        *,
        groups: Any = None,
        time: Any = None,
        independent: bool = False,
    ):
        if not 0 < equivalent_sample_size < math.inf:
            raise ValueError(
                f"equivalent_sample_size must be positive, not {equivalent_sample_size!r}."
            )
        self.equivalent_sample_size = equivalent_sample_size
        super().__init__(data, state_names, groups=groups, time=time, independent=independent)

    def _options(self) -> dict[str, float]:
        return {"equivalent_sample_size": self.equivalent_sample_size}

    @staticmethod
    def _batch_score(table: Dataset, equivalent_sample_size: float = 10) -> Score:
        return CountedScore(table, Formula(table_prior=equivalent_sample_size))


class K2(NamedScore):
    """The Bayesian Dirichlet score with a prior of one row in each cell, `"k2"`.

    Parameters
    ----------
    data : pandas.DataFrame
    state_names : dict, optional
        The states of some columns, including any that the data lacks.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    References
    ----------
    Cooper and Herskovits (1992). A Bayesian method for the induction of probabilistic networks
    from data. Machine Learning 9(4).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(K2(df).local_score("a", ["b"]), 2)
    -4.8
    """

    _tags = {"name": "k2"}

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        return CountedScore(table, Formula(cell_prior=1))


class LogLikelihood(NamedScore):
    """The maximal log-likelihood, `"ll-d"`. No parent lowers it, so set `max_indegree`.

    Parameters
    ----------
    data : pandas.DataFrame
    state_names : dict, optional
        The states of some columns, including any that the data lacks.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(LogLikelihood(df).local_score("a", ["b"]), 2)
    0.0
    """

    _tags = {"name": "ll-d"}

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        return CountedScore(table, Formula())


class AIC(NamedScore):
    """The log-likelihood less 1 for each free parameter, `"aic-d"`.

    Parameters
    ----------
    data : pandas.DataFrame
    state_names : dict, optional
        The states of some columns, including any that the data lacks.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    References
    ----------
    Akaike (1974). A new look at the statistical model identification. IEEE Transactions on
    Automatic Control 19(6).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(AIC(df).local_score("a", ["b"]), 2)
    -2.0
    """

    _tags = {"name": "aic-d"}

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        return CountedScore(table, Formula(parameter_cost=1))


class BIC(NamedScore):
    """The log-likelihood less log(rows) / 2 for each free parameter, `"bic-d"`.

    Parameters
    ----------
    data : pandas.DataFrame
    state_names : dict, optional
        The states of some columns, including any that the data lacks.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    References
    ----------
    Schwarz (1978). Estimating the dimension of a model. The Annals of Statistics 6(2).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(BIC(df).local_score("a", ["b"]), 2)
    -3.0
    """

    _tags = {"name": "bic-d"}

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        return CountedScore(table, Formula(parameter_cost=math.log(table.n_samples) / 2))


class MDL(NamedScore):
    """`BIC` less log(columns) for each node and each edge, `"mdl"`.

    Parameters
    ----------
    data : pandas.DataFrame
    state_names : dict, optional
        The states of some columns, including any that the data lacks.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    References
    ----------
    Lam and Bacchus (1994). Learning Bayesian belief networks: an approach based on the MDL
    principle. Computational Intelligence 10(3).

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"a": [0, 1] * 10, "b": [0, 1] * 10})
    >>> round(MDL(df).local_score("a", ["b"]), 2)
    -4.38
    """

    _tags = {"name": "mdl"}

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        unit, naming = math.log(table.n_samples) / 2, math.log(table.n_variables)
        formula = Formula(parameter_cost=unit, parent_cost=naming, node_cost=naming)
        return CountedScore(table, formula)


class BICGauss(NamedScore):
    """BIC of a linear Gaussian network, `"bic-g"`. Every column is read as continuous.

    Parameters
    ----------
    data : pandas.DataFrame
    state_names : ignored
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    Examples
    --------
    >>> import pandas as pd
    >>> score = BICGauss(pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [1, 3, 2, 5, 4]}))
    >>> round(score.local_score("a", ["b"]), 2)
    -8.69
    """

    _tags = {"name": "bic-g", "supported_datatype": "continuous"}

    @staticmethod
    def _encode(data: Any, state_names: StateNames = None, **rows: Any) -> Dataset:
        return encode_numbers(data, **rows)

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        return GaussianScore(table)


class MixedScore(NamedScore):
    """A score for any mix of numbers and states, `"mixed"`. It is `H2PC`'s default.

    Each family takes the best of a table and of regressions that may curve, interact and change
    their spread. Columns are read as `H2PC` reads them. Only differences between the scores
    of one variable have a meaning.

    Parameters
    ----------
    data : pandas.DataFrame
    state_names : dict, optional
        The states of some columns, including any that the data lacks.
    groups, time, independent
        As for `pgmx.estimators.H2PC`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> score = MixedScore(pd.DataFrame({"x": x, "far": x**2 + noise > 1}))
    >>> score.local_score("far", ["x"]) > score.local_score("far")
    True
    """

    _tags = {"name": "mixed", "supported_datatype": "mixed"}
    _encode = staticmethod(encode_mixed)

    @staticmethod
    def _batch_score(table: Dataset) -> Score:
        return BestFamilyScore(table, averaged_bdeu(table))
