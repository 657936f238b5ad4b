"""What a search for a graph needs where rows depend on each other."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from pgmx.algorithms.dependent_rows.trends import on_steady_scales
from pgmx.algorithms.dependent_rows.weighing import WeighedScore
from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.ci_tests.weighed import chance_gains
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
        return [(u, v) for u, v in edges if not table.lags[v]]

    return learn_present
