"""What a search is told: a user's `ExpertKnowledge`, the order of time, and exact relations."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, cast

import networkx as nx
import numpy as np
from pgmpy.causal_discovery import ExpertKnowledge

from pgmx.algorithms.columns.relations import find_relations
from pgmx.algorithms.dependent_rows.trends import wandering_series
from pgmx.algorithms.protocols import Edge, Floats, Integers
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.arguments import check_count
from pgmx.data.dataset import Dataset
from pgmx.data.names import check_known
from pgmx.data.rows.lags import is_lagged
from pgmx.kernels.orders import MOST_CANDIDATES


def read_knowledge(
    knowledge: ExpertKnowledge | None, max_indegree: int | None, table: Dataset
) -> Constraints:
    if max_indegree is not None:
        check_count(max_indegree, "max_indegree", least=0)
    n_variables = table.n_variables
    limit = MOST_CANDIDATES if max_indegree is None else min(max_indegree, MOST_CANDIDATES)
    if knowledge is None:
        return _in_time(Constraints(n_variables, limit, regimes=table.regimes), table)
    if not isinstance(knowledge, ExpertKnowledge):
        raise TypeError(
            f"expert_knowledge must be pgmpy's ExpertKnowledge, not {type(knowledge).__name__}."
        )

    def numbered(role: str) -> Integers | None:
        edges = _edges(getattr(knowledge, role), role, table)
        return np.array(edges) @ (n_variables, 1) if edges else None

    constraints = Constraints(
        n_variables,
        limit,
        required=tuple(_edges(knowledge.required_edges, "required_edges", table)),
        forbidden=numbered("forbidden_edges"),
        search_space=numbered("search_space"),
        tiers=_tiers(knowledge.temporal_order, table),
        regimes=table.regimes,
    )
    _check_consistent(constraints, table.names)
    return _in_time(constraints, table)


def with_relations(constraints: Constraints, table: Dataset) -> Constraints:
    """An exact relation's edges are required, unless the user's knowledge rules one of them out."""
    if table.is_discrete:
        return constraints
    graph = nx.DiGraph(constraints.required)
    for child, parents in find_relations(table):
        wider = nx.compose(graph, nx.DiGraph([(parent, child) for parent in parents]))
        is_allowed = constraints.allows(np.array(parents), np.full(len(parents), child)).all()
        has_room = wider.in_degree(child) <= constraints.max_indegree
        if is_allowed and has_room and nx.is_directed_acyclic_graph(wider):
            graph = wider
    added = sorted(set(graph.edges) - set(constraints.required))
    return replace(constraints, required=(*constraints.required, *added))


def _in_time(constraints: Constraints, table: Dataset) -> Constraints:
    """With lags, no edge leads into the past. What never changes follows only from itself."""
    if not table.n_lags:
        return constraints
    lags, names = table.lags, cast(Any, table.names)
    barred = (
        (lags[:, None] == 0) & (lags < 0) if table.has_gaps else np.tile(lags < 0, (len(lags), 1))
    )
    for v in np.flatnonzero(lags == 0).tolist():
        copies = [table.index[names[v][0], -lag] for lag in range(1, table.n_lags + 1)]
        rows = table.known[v] & table.known[copies[0]]
        if (table.column(v) == table.column(copies[0]))[rows].all():
            barred[copies], barred[:, [v, *copies]] = True, True
            barred[copies[0], v] = False
    for u, v in constraints.required:
        if lags[v]:
            raise ValueError(
                f"The required edge {names[u], names[v]} must end in the present, at lag 0."
            )
        barred[u, v] = False
    barred.flat[[] if constraints.forbidden is None else constraints.forbidden] = True
    constraints = replace(constraints, forbidden=np.flatnonzero(barred))
    # Other series that wander could stand in for its own past, but only within the table.
    walks = [(table.index[n, -1], table.index[n, 0]) for n in wandering_series(table)]
    n_required = Counter(child for _, child in constraints.required)
    walks = [
        (u, v)
        for u, v in walks
        if constraints.allows(np.array([u]), np.array([v]))[0]
        and n_required[v] < constraints.max_indegree
    ]
    return replace(constraints, required=tuple(sorted({*constraints.required, *walks})))


def _edges(edges: Iterable[Any], role: str, table: Dataset) -> list[Edge]:
    edges = sorted(edges, key=repr)
    if odd := [edge for edge in edges if not isinstance(edge, tuple | list) or len(edge) != 2]:
        raise TypeError(f"{role} must hold (source, target) pairs, not {odd[0]!r}.")
    if table.n_lags:
        own_pasts = _own_pasts(edges, table) if role == "search_space" else []
        edges = [*own_pasts, *(pair for u, v in edges for pair in _with_lags(u, v, role, table))]
    names = dict.fromkeys(name for edge in edges for name in edge)
    check_known(names, table.index, f"variable in {role}")
    return sorted({(table.index[u], table.index[v]) for u, v in edges})


def _present(name: Hashable, table: Dataset) -> Hashable:
    """With lags, a column's name stands for its present."""
    is_column = (name, 0) in table.index or not is_lagged(name)
    return (name, 0) if table.n_lags and is_column else name


def _with_lags(source: Hashable, target: Hashable, role: str, table: Dataset) -> list[Any]:
    """A source that is a column stands for all its lags; or, if it is required, for the latest."""
    child = _present(target, table)
    if (parent := _present(source, table)) == source:
        return [(parent, child)]
    pairs = [((source, -lag), child) for lag in range(table.n_lags + 1) if (source, -lag) != child]
    return pairs[:1] if role == "required_edges" else pairs


def _own_pasts(edges: Iterable[Any], table: Dataset) -> list[Any]:
    """A search space that names columns leaves each free to follow its own past."""
    if all(_present(source, table) == source for source, _ in edges):
        return []
    return [(name, (name[0], 0)) for name in cast(Any, table.names) if name[1]]


def _tiers(temporal_order: Iterable[Iterable[Hashable]], table: Dataset) -> Floats | None:
    tiers = np.full(table.n_variables, np.nan)
    for tier, names in enumerate(temporal_order):
        names = names if isinstance(names, str) else [_present(name, table) for name in names]
        check_known(names, table.index, "variable in temporal_order")
        for name in names:
            if tiers[table.index[name]] < tier:
                raise ValueError(f"temporal_order has {name!r} in two tiers.")
            tiers[table.index[name]] = tier
    return None if np.isnan(tiers).all() else tiers


def _check_consistent(constraints: Constraints, names: tuple[Hashable, ...]) -> None:
    graph = nx.DiGraph(constraints.required)
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [repr(names[u]) for u, _ in nx.find_cycle(graph)]
        raise ValueError(f"required_edges form a cycle: {' -> '.join([*cycle, cycle[0]])}.")
    tiers = constraints.tiers
    for u, v in constraints.required:
        edge, number = (names[u], names[v]), u * constraints.n_variables + v
        if constraints.forbidden is not None and number in constraints.forbidden:
            raise ValueError(f"The edge {edge} is both required and forbidden.")
        if constraints.search_space is not None and number not in constraints.search_space:
            raise ValueError(f"The required edge {edge} is outside search_space.")
        if tiers is not None:
            for later in sorted({v, *nx.descendants(graph, v)}):
                if tiers[u] > tiers[later]:
                    raise ValueError(
                        f"required_edges lead from {names[u]!r} to {names[later]!r}, "
                        "against temporal_order."
                    )
    for child, count in Counter(v for _, v in constraints.required).items():
        if count > constraints.max_indegree:
            raise ValueError(
                f"required_edges give {names[child]!r} {count} parents, and max_indegree allows "
                f"{constraints.max_indegree}."
            )
