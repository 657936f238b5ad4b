"""What a search for a graph needs where rows depend on each other."""

from collections.abc import Callable

from pgmx.algorithms.dependent_rows.weighing import WeighedScore
from pgmx.algorithms.protocols import Score
from pgmx.ci_tests.weighed import chance_gains
from pgmx.data.dataset import Dataset

ScoreOf = Callable[[Dataset], Score]


def weighed_scores(score_of: ScoreOf, table: Dataset) -> ScoreOf:
    """The scores of `table`, and of what is drawn from it, with their evidence weighed."""
    if not table.is_dependent:
        return score_of
    charges = chance_gains(table)
    return lambda rows: WeighedScore(score_of(rows), charges)
