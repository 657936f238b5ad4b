"""Which arrows of a learned DAG neither the data nor the user's knowledge settled.

Equivalent DAGs of tables, or of straight lines with normal noise, fit alike. Where a number curves
or its noise is not normal, one of them may fit far better, and that settles an arrow too.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection

import networkx as nx
import numpy as np

from pgmx.algorithms.dependent_rows.worth import worth_of_rows
from pgmx.algorithms.protocols import Edge, Score, padded
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.equivalence import parents_after_reversal, reversible_edges
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import distinct_rows

# No family is quite right, so either direction may lead by its lesser misfit: by up to 0.04 nats a
# row on heavy tails or a steep logit. A curve that tells cause from effect gives 0.1 to 0.5.
_MISFIT = 0.05
# With more rows than this, chance is small beside that misfit, and they only cost time.
_MOST_ROWS = 3000

Parents = dict[int, set[int]]


def unsettled_edges(
    table: Dataset,
    edges: Collection[Edge],
    constraints: Constraints,
    score_of: Callable[[Dataset], Score],
) -> set[Edge]:
    """The edges that point the other way in an equivalent DAG that fits about as well."""
    known = constraints.fixed_directions(edges)
    reversible = reversible_edges(edges, known)
    if not table.numbers:
        return reversible
    dag = nx.DiGraph(sorted(edges))
    # Scores of different rows do not compare, so rivals are judged on the rows complete for both.
    by_rows: dict[bytes, dict[Edge, Parents]] = defaultdict(dict)
    for edge in sorted(reversible):
        rival = parents_after_reversal(dag, edge, reversible)
        if not table.numbers.keys().isdisjoint(rival):
            rows = np.all([table.counted(child, own) for child, own in rival.items()], axis=0)
            by_rows[rows.tobytes()][edge] = rival
    for key, rivals in by_rows.items():
        if len(complete := np.flatnonzero(np.frombuffer(key, bool))):
            known += _preferred(table.take(complete), dag, rivals, score_of)
    return reversible_edges(edges, known)


def _preferred(
    table: Dataset,
    dag: nx.DiGraph,
    rivals: dict[Edge, Parents],
    score_of: Callable[[Dataset], Score],
) -> list[Edge]:
    """The edges that lead their rivals by more than chance and misfit would."""
    members = {v for rival in rivals.values() for x, own in rival.items() for v in (x, *own)}
    place = {v: k for k, v in enumerate(sorted(members))}
    table = table.select(list(place))
    if table.n_samples > _MOST_ROWS:
        share = _MOST_ROWS / table.n_samples
        table = distinct_rows(table).subsampled(np.random.default_rng(0), share)
    score = score_of(table)

    def total(parents: Parents) -> float:
        children = np.array([place[child] for child in parents])
        bases = padded([sorted(place[parent] for parent in own) for own in parents.values()])
        return float(score.families(children, bases, np.full(len(children), -1)).sum())

    worth = np.ones((len(place), len(place)))
    if table.is_dependent:
        worth = worth_of_rows(table, np.array([table.column(v) for v in place.values()], float))

    def least_lead(u: int, v: int) -> float:
        """The root is two standard errors (Vuong 1989), if rows differ by half a nat."""
        return _MISFIT * table.n_samples + math.sqrt(table.n_samples / worth[place[u], place[v]])

    return [
        edge
        for edge, rival in rivals.items()
        if total({child: set(dag.pred[child]) for child in rival})
        > total(rival) + least_lead(*edge)
    ]
