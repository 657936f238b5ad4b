"""A user's `ExpertKnowledge`, checked and put into numbers. It is read, never changed."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx
import numpy as np
from pgmpy.causal_discovery import ExpertKnowledge

from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.structure.constraints import Constraints, Edge
from pgmx.algorithms.structure.parent_sets import MOST_CANDIDATES
from pgmx.data.dataset import Dataset
from pgmx.data.names import check_known
from pgmx.data.roles import check_count


def read_knowledge(
    knowledge: ExpertKnowledge | None, max_indegree: int | None, table: Dataset
) -> Constraints:
    if max_indegree is not None:
        check_count(max_indegree, "max_indegree", least=0)
    n_variables = table.n_variables
    limit = MOST_CANDIDATES if max_indegree is None else min(max_indegree, MOST_CANDIDATES)
    if knowledge is None:
        return Constraints(n_variables, limit, regimes=table.regimes)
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
    return constraints


def _edges(edges: Iterable[Any], role: str, table: Dataset) -> list[Edge]:
    edges = sorted(edges, key=repr)
    if odd := [edge for edge in edges if not isinstance(edge, tuple | list) or len(edge) != 2]:
        raise TypeError(f"{role} must hold (source, target) pairs, not {odd[0]!r}.")
    names = dict.fromkeys(name for edge in edges for name in edge)
    check_known(names, table.index, f"variable in {role}")
    return sorted({(table.index[u], table.index[v]) for u, v in edges})


def _tiers(temporal_order: Iterable[Iterable[Hashable]], table: Dataset) -> Floats | None:
    tiers = np.full(table.n_variables, np.nan)
    for tier, names in enumerate(temporal_order):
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
