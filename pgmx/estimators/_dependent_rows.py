"""What a search for a graph needs where rows depend on each other."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.dependent_rows.trends import on_steady_scales
from pgmx.algorithms.dependent_rows.weighing import WeighedScore
from pgmx.algorithms.families.trend import Trend
from pgmx.algorithms.independence.weighed import chance_gains
from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset

ScoreOf = Callable[[Dataset], Score]
Learner = Callable[[Dataset, Any, Constraints], list[Edge]]


def weighed_scores(score_of: ScoreOf, table: Dataset) -> ScoreOf:
    """The scores of `table`, and of what is drawn from it, with their evidence weighed."""
    if not table.is_dependent:
        return score_of
    charges = chance_gains(table)
    return lambda rows: WeighedScore(score_of(rows), charges)


def over_time(learn: Learner) -> Learner:
    """With lags, search on scales where the series are steady, and give the present's parents.

    Edges within the past serve only to fill its gaps.
    """

    @wraps(learn)
    def learn_present(table: Dataset, settings: Any, constraints: Constraints) -> list[Edge]:
        if not table.n_lags:
            return learn(table, settings, constraints)
        edges = learn(on_steady_scales(table), settings, constraints)
        trend, kept = Trend(table), []
        variables = [Variable(table, v) for v in range(table.n_variables)]
        for v in (v for v in range(table.n_variables) if not table.lags[v]):
            parents = [u for u, child in edges if child == v]
            spurious = trend.spurious_parents(variables[v], [variables[u] for u in parents])
            kept += [(u, v) for u in parents if u not in spurious or (u, v) in constraints.required]
        return sorted(kept)

    return learn_present
