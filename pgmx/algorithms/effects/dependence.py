"""How much of a row each row is worth to an edge. A fit takes them all for independent."""

from collections.abc import Sequence

import numpy as np

from pgmx.algorithms.columns.bases import MOST_DENSE
from pgmx.algorithms.dependent_rows.worth import worth_of_rows
from pgmx.algorithms.effects.cross_fitting import design
from pgmx.algorithms.least_squares import less_lines, less_means
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset


def worth_to_edges(table: Dataset, child: int, parents: Sequence[int]) -> Floats:
    """For each parent, the worth of what the others leave of it against the child's residual."""
    worth, rows = np.ones(len(parents)), np.flatnonzero(table.counted(child, parents))
    if not (table.is_dependent and len(rows)):
        return worth
    table = table.select([child, *parents]).take(rows)
    # Very many states get no column each. Their means are taken out of the other columns instead.
    pooled = [v for v in range(table.n_variables) if table.n_states[v] > MOST_DENSE]
    pooled = [v for v in pooled if v not in table.numbers and v not in table.ordered]
    own, *columns = (design(table, [] if v in pooled else [v]).T for v in range(table.n_variables))
    for codes in (table.codes[v] for v in pooled if v):
        own, *columns = [less_means(x, codes) if x.size else x for x in (own, *columns)]
    residuals = less_lines(own, columns)
    for k, parent in enumerate(columns):
        if parent.size and own.size:
            pair = np.vstack([residuals, less_lines(parent, columns[:k] + columns[k + 1 :])])
            worth[k] = worth_of_rows(table, pair, np.array([0, len(residuals)]))[0, 1]
    return worth
