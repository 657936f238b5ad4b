"""A graph's hidden nodes: which they are, their kinds, and their columns of gaps.

A kind is kept as a role of its node, since pgmpy's copies of a DAG keep nothing else.
"""

import re
from collections.abc import Hashable, Mapping

import networkx as nx

from pgmx._running import notice
from pgmx.algorithms.hidden.columns import BIN_EDGES, Kind, with_hidden
from pgmx.data.arguments import check_count
from pgmx.data.dataset import Dataset
from pgmx.data.fields import Field
from pgmx.data.names import check_known, list_names, name_order
from pgmx.data.schema import Schema
from pgmx.data.table import Reading
from pgmx.exceptions import DataWarning

HiddenStates = Mapping[Hashable, int] | None
_LATENT, _SPREADS, _CLASSES = "latents", "acts_on_spread", re.compile(r"has_(\d+)_classes")
# Of a hidden class. Each step of EM works out every child under each of them.
MOST_STATES = 100
# With fewer rows, a column of numbers is only its few values.
_FEWEST_ROWS = 10


def latents_of(graph: nx.Graph) -> list[Hashable]:
    return [node for node, own in graph.nodes.items() if _LATENT in own.get("roles", ())]


def mark(graph: nx.DiGraph, kinds: Mapping[Hashable, Kind]) -> None:
    """Make these nodes latent, and of these kinds."""
    for name, kind in kinds.items():
        roles = {r for r in graph.nodes[name].get("roles", ()) if not _CLASSES.fullmatch(r)}
        roles = roles - {_SPREADS} | {_LATENT}
        if kind != Kind():
            roles.add(_SPREADS if kind.spreads else f"has_{kind.n_states}_classes")
        graph.nodes[name]["roles"] = roles


def declare(
    reading: Reading, graph: nx.DiGraph, hidden_states: HiddenStates
) -> tuple[Dataset, Schema, dict[Hashable, Kind]]:
    """The table and its schema, with a column of gaps for each hidden node; and their kinds.

    Those are the graph's latents, and the empty columns that have children.
    """
    schema, table, latents = reading.schema, reading.table, latents_of(graph)
    check_known([node for node in graph if node not in latents], table.index, "variable in dag")
    empty = {n for n, gaps in zip(schema.names, reading.facts["gaps"], strict=True) if gaps == 1}
    names = {*latents, *(name for name in empty if name in graph and graph.out_degree(name))}
    names_in_order = sorted(names, key=name_order)
    stated = _checked(hidden_states, names)
    if not names:
        return table, schema, {}
    if childless := [name for name in names_in_order if not graph.out_degree(name)]:
        raise ValueError(
            f"The rows say nothing of a hidden node without children: {list_names(childless)}."
        )
    if (n_rows := round(table.row_counts.sum())) < _FEWEST_ROWS:
        raise ValueError(f"Hidden nodes need at least {_FEWEST_ROWS} rows, not {n_rows}.")
    if filled := [name for name in names_in_order if name in table.index and name not in empty]:
        notice(
            f"These columns are the graph's latents, so their cells are left aside: "
            f"{list_names(filled)}. To learn from the cells, take them out of latents.",
            DataWarning,
        )
    fields, kinds = {field.name: field for field in schema.fields}, {}
    for name in names_in_order:
        own = () if name not in empty or fields[name].is_ignored else fields[name].states or ()
        kind = Kind(len(own)) if len(own) > 1 else _marked_kind(graph, name)
        kinds[name] = kind = Kind(stated[name]) if name in stated else kind
        if not kind.n_states:
            fields[name] = Field(name, "float64", bin_edges=tuple(BIN_EDGES.tolist()), span=(-4, 4))
        elif kind.n_states != len(own):
            fields[name] = Field(name, "int64", tuple(range(kind.n_states)))
    observed = table.select([v for v, name in enumerate(table.names) if name not in names])
    return with_hidden(observed, kinds), Schema(list(fields.values())), kinds


def _checked(hidden_states: HiddenStates, hidden: set[Hashable]) -> dict[Hashable, int]:
    if hidden_states is None:
        return {}
    if not isinstance(hidden_states, Mapping):
        raise TypeError(
            "hidden_states must be a dict from each hidden class to its number of states, "
            f"not {hidden_states!r}."
        )
    if others := [name for name in hidden_states if name not in hidden]:
        raise ValueError(
            f"hidden_states names {list_names(others)}, which the graph does not have as hidden. "
            "Declare hidden nodes with DAG(edges, latents=...)."
        )
    for name, n_states in hidden_states.items():
        check_count(n_states, f"hidden_states[{name!r}]", least=2)
        if n_states > MOST_STATES:
            raise ValueError(f"hidden_states[{name!r}] is past the limit of {MOST_STATES} states.")
    return {name: int(n_states) for name, n_states in hidden_states.items()}


def _marked_kind(graph: nx.DiGraph, name: Hashable) -> Kind:
    roles = graph.nodes[name].get("roles", ())
    counts = [int(found[1]) for role in roles if (found := _CLASSES.fullmatch(role))]
    return Kind(min(max(counts, default=0), MOST_STATES), _SPREADS in roles)
