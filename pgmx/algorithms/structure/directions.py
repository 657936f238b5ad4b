"""Which arrows of a learned DAG neither the data nor the user's knowledge settled.

An arrow is unsettled if a rival DAG, in which it is reversed, fits about as well. An equivalent DAG
does, unless a number's curve tells the two apart. And a collider, with all that follows from it,
may rest on so little that moving or dropping one edge gives such a rival.
"""

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgmx.algorithms.dependent_rows.worth import worth_of_rows
from pgmx.algorithms.protocols import Edge, Integers, Score, padded
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.equivalence import parents_after_reversal, reversible_edges
from pgmx.algorithms.structure.search import ROWS_FOR_ORDERS
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import distinct_rows

# A collider needs odds of 20 to 1, and with numbers so many more nats for each root of the rows:
# the usual lead of one equivalent DAG over another.
_LOG_ODDS, _NOISE = math.log(20), 0.1
# No family is quite right, so either of two equivalent DAGs may lead by its lesser misfit: by up to
# 0.04 nats a row on heavy tails or a steep logit. A curve that tells them apart gives 0.1 to 0.5.
_MISFIT = 0.05
# Regressions are compared on the search's rows, and again on so many for the arrows still in doubt.
_MOST_ROWS = 10_000
# An edge shares its rows with others if it keeps this share of its own. Less is quicker, and
# settles fewer arrows.
_ENOUGH_COMPLETE = 0.75


class _Family(NamedTuple):
    child: int
    parents: frozenset[int]
    newcomers: tuple[int, ...] = ()
    """Of all those that a rival's families list, it takes the one that gains most, if any does."""


Rivals = dict[Edge, list[list[_Family]]]
"""Each rival has the families in which it differs from the DAG. The first names every variable."""


class _Lead(NamedTuple):
    """Of the DAG over an edge's best rival, on so many independent rows."""

    nats: float
    n_samples: float

    def settles_equivalents(self) -> bool:
        """The root is two standard errors (Vuong 1989), if rows differ by half a nat."""
        return self.nats > _MISFIT * self.n_samples + math.sqrt(self.n_samples)

    def is_slight(self, noise: float) -> bool:
        return self.nats < _LOG_ODDS + noise * math.sqrt(self.n_samples)


def unsettled_edges(
    table: Dataset,
    edges: Collection[Edge],
    constraints: Constraints,
    score_of: Callable[[Dataset], Score],
) -> set[Edge]:
    """The edges that point the other way in some DAG that fits about as well."""
    dag, known = nx.DiGraph(sorted(edges)), constraints.fixed_directions(edges)
    reversible = reversible_edges(edges, known)
    rivals = _near_rivals(dag, set(edges) - reversible - set(known), constraints)
    for edge in sorted(reversible) if table.numbers else ():
        rival = parents_after_reversal(dag, edge, reversible)
        if not table.numbers.keys().isdisjoint(rival):
            rivals[edge] = [[_Family(*family) for family in rival.items()]]
    leads = dict(_leads(table, dag, rivals, score_of, ROWS_FOR_ORDERS))
    known += [edge for edge in reversible & leads.keys() if leads[edge].settles_equivalents()]
    noise = _NOISE * bool(table.numbers)
    doubted = [edge for edge in rivals if edge not in reversible and leads[edge].is_slight(noise)]
    if table.numbers and table.n_samples > ROWS_FOR_ORDERS:
        again = _leads(table, dag, {edge: rivals[edge] for edge in doubted}, score_of, _MOST_ROWS)
        doubted = [edge for edge, lead in again if lead.is_slight(noise)]
    return reversible_edges(edges, known, doubted)


def _near_rivals(dag: nx.DiGraph, edges: set[Edge], constraints: Constraints) -> Rivals:
    """Each edge reversed. One other edge into its ends may go, or give way to a new one."""
    parents = {v: frozenset(dag.pred[v]) for v in dag}
    ancestors: dict[int, frozenset[int]] = {}
    for v in nx.topological_sort(dag):
        ancestors[v] = parents[v].union(*(ancestors[parent] for parent in parents[v]))

    def allowed(sources: frozenset[int], target: int) -> tuple[int, ...]:
        ordered = np.array(sorted(sources), np.int64)
        return tuple(ordered[constraints.allows(ordered, np.array(target))].tolist())

    rivals, required = {}, set(constraints.required)
    for u, v in sorted(edges):
        if any(u in ancestors[parent] for parent in parents[v]):
            continue  # reversing it would close a cycle
        turned = [_Family(u, parents[u] | {v}), _Family(v, parents[v] - {u})]
        at_u = _Family(u, turned[0].parents, allowed(parents[v] - parents[u] - {u}, u))
        at_v = _Family(v, turned[1].parents, allowed(parents[u] - parents[v], v))
        rivals[u, v] = [turned] + [
            [_Family(own.child, own.parents - {p}, own.newcomers), other]
            for own, other in ((at_u, at_v), (at_v, at_u))
            for p in own.parents - {v}
            if (p, own.child) not in required
        ]
    return rivals


def _leads(
    table: Dataset,
    dag: nx.DiGraph,
    rivals: Rivals,
    score_of: Callable[[Dataset], Score],
    most_rows: int,
) -> Iterator[tuple[Edge, _Lead]]:
    """Scores of different rows do not compare, so each edge gets the rows complete for its own."""
    if not rivals:
        return
    if not table.has_gaps:  # so the search's own score may answer, from what it remembers
        score = score_of(table).thinned(most_rows if table.numbers else table.n_rows)
        yield from _scored(score, list(range(table.n_variables)), dag, rivals)
        return
    if table.numbers and table.n_samples > most_rows:
        share = most_rows / table.n_samples
        table = distinct_rows(table).subsampled(np.random.default_rng(0), share)
    for rows, group in _by_rows(table, rivals):
        members = sorted(set().union(*(_members(own[0]) for own in group.values())))
        if not len(rows):
            yield from ((edge, _Lead(0, 0)) for edge in group)
        else:
            yield from _scored(score_of(table.select(members).take(rows)), members, dag, group)


def _by_rows(table: Dataset, rivals: Rivals) -> Iterator[tuple[Integers, Rivals]]:
    """Groups of edges, with the rows that are complete for them all. Each group costs a score."""
    complete = {e: table.known[list(_members(own[0]))].all(axis=0) for e, own in rivals.items()}
    sizes = {edge: table.row_counts @ rows for edge, rows in complete.items()}
    left = sorted(rivals, key=sizes.__getitem__)
    while left:
        rows, group = complete[left[0]], {}
        for edge in left:
            if table.row_counts @ (both := rows & complete[edge]) >= _ENOUGH_COMPLETE * sizes[edge]:
                rows, group[edge] = both, rivals[edge]
        left = [edge for edge in left if edge not in group]
        yield np.flatnonzero(rows), group


def _members(rival: list[_Family]) -> set[int]:
    return {v for family in rival for v in (family.child, *family.parents)}


def _scored(
    score: Score, variables: list[int], dag: nx.DiGraph, rivals: Rivals
) -> Iterator[tuple[Edge, _Lead]]:
    """`variables` are those of the DAG that the score's table holds."""
    table, place = score.table, {v: k for k, v in enumerate(variables)}
    present = {
        edge: [_Family(child, frozenset(dag.pred[child])) for child, *_ in own[0]]
        for edge, own in rivals.items()
    }
    graphs = [graph for edge, own in rivals.items() for graph in (present[edge], *own)]
    families = list(dict.fromkeys(family for graph in graphs for family in graph))
    scores, gains = _scores_and_gains(score, families, place)

    def total(graph: list[_Family]) -> float:
        return sum(scores[family] for family in graph) + max(gains[family] for family in graph)

    worth = np.broadcast_to(1.0, (len(place), len(place)))
    if table.is_dependent:
        worth = worth_of_rows(table, np.array([table.column(v) for v in place.values()], float))
    for (u, v), own in rivals.items():
        share, lead = worth[place[u], place[v]], total(present[u, v]) - max(map(total, own))
        yield (u, v), _Lead(share * lead, share * table.n_samples)


def _scores_and_gains(
    score: Score, families: list[_Family], place: dict[int, int]
) -> list[dict[_Family, float]]:
    """Each family's score, and what its best newcomer adds."""
    sizes = np.array([1 + len(family.newcomers) for family in families])
    children = np.array([place[family.child] for family in families])
    bases = padded([sorted(place[parent] for parent in family.parents) for family in families])
    extras = np.array([place.get(v, -1) for family in families for v in (-1, *family.newcomers)])
    found = score.families(children.repeat(sizes), bases.repeat(sizes, axis=0), extras)
    firsts = sizes.cumsum() - sizes
    scores, best = found[firsts], np.maximum.reduceat(found, firsts)
    return [dict(zip(families, own.tolist(), strict=True)) for own in (scores, best - scores)]
