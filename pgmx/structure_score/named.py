"""The scores that users hold: pgmpy's interface, by column name, and safe under threads."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.structure_score import BaseStructureScore

from pgmx.data.moments import encode_numbers
from pgmx.data.table import Table, encode
from pgmx.structure_score.counted import CountedScore, Formula
from pgmx.structure_score.gaussian import GaussianScore

StateNames = Mapping[Hashable, Sequence[Hashable]] | None


class NamedScore(BaseStructureScore):
    """What the public scores share."""

    _tags: dict[str, Any] = {"supported_datatype": "discrete"}

    # pgmpy's own __init__ would copy the table, and add a cache that cannot be pickled.
    def __init__(self, data: pd.DataFrame, state_names: StateNames = None):
        self.data, self.state_names = data, state_names
        self._batch = self._batch_score(self._encode(), **self._options())
        self.variables = list(data.columns)

    def __getstate__(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)

    def _encode(self) -> Table:
        return encode(self.data, state_names=self.state_names)

    def _options(self) -> dict[str, float]:
        return {}

    @classmethod
    def _batch_score(cls, table: Table, **options: float) -> CountedScore | GaussianScore:
        return CountedScore(table, cls._formula(table, **options))

    @staticmethod
    def _formula(table: Table) -> Formula:
        return Formula()

    def local_score(self, variable: Hashable, parents: Collection[Hashable] = ()) -> float:
        """The score of `variable` with these `parents`. Higher is better."""
        table = self._batch.table
        child, members = table.variables([variable]), sorted(set(table.variables(parents)))
        if child[0] in members:
            raise ValueError(f"{variable!r} cannot be its own parent.")
        family = np.array(child), np.array([members], dtype=np.int64), np.array([-1])
        return float(self._batch.families(*family)[0])


class BDeu(NamedScore):
    """The Bayesian Dirichlet equivalent uniform score, `"bdeu"`.

    Its prior spreads `equivalent_sample_size` rows evenly over each table.
    """

    _tags = {"name": "bdeu", "is_parameteric": True}

    def __init__(
        self, data: pd.DataFrame, equivalent_sample_size: float = 10, state_names: StateNames = None
    ):
        if not 0 < equivalent_sample_size < math.inf:
            raise ValueError(
                f"equivalent_sample_size must be positive, not {equivalent_sample_size!r}."
            )
        self.equivalent_sample_size = equivalent_sample_size
        super().__init__(data, state_names)

    def _options(self) -> dict[str, float]:
        return {"equivalent_sample_size": self.equivalent_sample_size}

    @staticmethod
    def _formula(table: Table, equivalent_sample_size: float = 10) -> Formula:
        return Formula(table_prior=equivalent_sample_size)


class K2(NamedScore):
    """The Bayesian Dirichlet score with a prior of one row in each cell, `"k2"`."""

    _tags = {"name": "k2"}

    @staticmethod
    def _formula(table: Table) -> Formula:
        return Formula(cell_prior=1)


class LogLikelihood(NamedScore):
    """The maximal log-likelihood, `"ll-d"`. No parent lowers it, so set `max_indegree`."""

    _tags = {"name": "ll-d"}


class AIC(NamedScore):
    """The log-likelihood less 1 for each free parameter, `"aic-d"`."""

    _tags = {"name": "aic-d"}

    @staticmethod
    def _formula(table: Table) -> Formula:
        return Formula(parameter_cost=1)


class BIC(NamedScore):
    """The log-likelihood less log(rows) / 2 for each free parameter, `"bic-d"`."""

    _tags = {"name": "bic-d"}

    @staticmethod
    def _formula(table: Table) -> Formula:
        return Formula(parameter_cost=math.log(table.n_rows) / 2)


class MDL(NamedScore):
    """`BIC` less log(columns) for each node and each edge, `"mdl"`."""

    _tags = {"name": "mdl"}

    @staticmethod
    def _formula(table: Table) -> Formula:
        naming = math.log(table.n_variables)
        return BIC._formula(table)._replace(parent_cost=naming, node_cost=naming)


class BICGauss(NamedScore):
    """BIC of a linear Gaussian network, `"bic-g"`. Every column is read as continuous."""

    _tags = {"name": "bic-g", "supported_datatype": "continuous"}

    def _encode(self) -> Table:
        return encode_numbers(self.data)

    @classmethod
    def _batch_score(cls, table: Table, **options: float) -> GaussianScore:
        return GaussianScore(table)
