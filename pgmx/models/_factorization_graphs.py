"""Each class of graph, read by its own rule of separation.

Labels are separated where they are in an undirected graph, given here by its cliques. For a DAG
that is the moral graph of the ancestors. A bidirected edge is a hidden parent of its two ends,
which turns m-separation into d-separation (Richardson and Spirtes 2002).
"""

from collections.abc import Collection, Hashable, Sequence
from itertools import chain, combinations
from typing import Any

import networkx as nx
from pgmpy.base import ADMG, DAG, PDAG, AncestralBase, UndirectedGraph
from pgmpy.models import ClusterGraph

from pgmx._running import notice
from pgmx.algorithms.label_factors.graph_factors import read_factors
from pgmx.data.arguments import check_roles, name_list
from pgmx.data.names import list_names
from pgmx.exceptions import ModelWarning
from pgmx.models._marked_network import conditioned_on
from pgmx.models.mixed.hidden import latents_of

Edges = list[tuple[Hashable, Hashable]]


def read_model(model: Any, labels: Any, observed: Any) -> tuple[list[Any], list[Any], nx.Graph]:
    """The factors, their features and their links. Refuses a class whose rule is not known."""
    from_pgmpy = any(base.__module__.startswith("pgmpy.") for base in type(model).__mro__)
    known = (ADMG, DAG, PDAG, AncestralBase, UndirectedGraph) if from_pgmpy else nx.Graph
    if not isinstance(model, known):
        raise TypeError(
            f"Cannot read independences off a {type(model).__name__}. Expected a Bayesian or "
            "Markov network, a DAG, PDAG, MAG or ADMG, or a factor or cluster graph."
        )
    variables = set().union(*model) if isinstance(model, ClusterGraph) else set(model)
    labels, observed = name_list(labels, "labels"), name_list(observed, "observed")
    check_roles(labels, observed, variables)
    if latents := [name for name in latents_of(model) if name in observed]:
        message = f"The model's latents stay hidden, though observed names {list_names(latents)}."
        notice(message, ModelWarning)
        observed = [name for name in observed if name not in latents]
    cliques = _cliques(model, labels + observed)
    hidden = set().union(*cliques).difference(observed)
    if needed := [name for name in conditioned_on(model) if name in hidden]:
        raise ValueError(
            f"The network is conditional: it knows nothing of how {list_names(needed)} are "
            "distributed, so they must be observed."
        )
    return read_factors(cliques, labels, observed)


def _cliques(model: nx.Graph, relevant: Sequence[Hashable]) -> list[list[Hashable]]:
    """The cliques of a graph that separates the `relevant` variables just as `model` does."""
    # A variable with one state carries nothing between its neighbours.
    constant = _one_state_variables(model)
    if isinstance(model, ClusterGraph):
        return [[v for v in cluster if v not in constant] for cluster in model]
    directed, bidirected, undirected = (
        [edge for edge in edges if constant.isdisjoint(edge)] for edges in edges_by_kind(model)
    )
    if isinstance(model, PDAG):
        directed, undirected = directed + _orient(directed, undirected), []
    dag = nx.DiGraph(directed)
    dag.add_nodes_from(model)
    if not nx.is_directed_acyclic_graph(dag):
        cycle = list_names(source for source, _ in nx.find_cycle(dag))
        raise ValueError(f"The graph is not a DAG: it has a cycle through {cycle}.")
    for ends in bidirected:
        hidden_cause = object()
        dag.add_edges_from((hidden_cause, end) for end in ends)
    if pointed := [v for v in dict.fromkeys(v for e in undirected for v in e) if dag.in_degree(v)]:
        raise ValueError(
            f"The {type(model).__name__} is not ancestral: an undirected edge and an arrowhead "
            f"meet at {list_names(pointed)}."
        )
    ancestors = chain(*nx.bfs_layers(nx.reverse_view(dag), list(relevant)))
    return [*([node, *dag.predecessors(node)] for node in ancestors), *map(list, undirected)]


def edges_by_kind(graph: nx.Graph) -> tuple[Edges, Edges, Edges]:
    """The directed, bidirected and undirected edges. Copies in networkx keep pgmpy's marks."""
    directed, bidirected, undirected = [], [], []
    for u, v, attributes in graph.edges(data=True):
        if isinstance(attributes.get("marks"), dict):
            marks = attributes["marks"].get(u), attributes["marks"].get(v)
        elif attributes.get("type") == "bidirected":
            marks = ">", ">"
        elif graph.is_directed() and not (isinstance(graph, PDAG) and graph.has_edge(v, u)):
            marks = "-", ">"
        else:
            marks = "-", "-"
        match marks:
            case ("-", "-"):
                undirected.append((u, v))
            case (">", ">"):
                bidirected.append((u, v))
            case ("-", ">") | (">", "-"):
                directed.append((u, v) if marks[1] == ">" else (v, u))
            case _:
                raise ValueError(
                    f"The {type(graph).__name__} has the marks {marks} on its edge {(u, v)}. Only "
                    "tails and arrowheads can be read: for a PAG, pass one of its MAGs."
                )
    return directed, bidirected, undirected


def _orient(directed: Edges, undirected: Edges) -> Edges:
    """Directions that add no v-structure, so that any choice is equivalent (Dor and Tarsi 1992)."""
    arrows, lines, oriented = nx.DiGraph(directed), nx.Graph(undirected), []
    skeleton = nx.Graph(directed + undirected)
    arrows.add_nodes_from(skeleton)
    lines.add_nodes_from(skeleton)

    def may_come_last(node: Hashable) -> bool:
        return not arrows.out_degree(node) and all(
            skeleton.has_edge(u, v)
            for u, v in combinations(skeleton[node], 2)
            if u in lines[node] or v in lines[node]
        )

    while lines.edges:
        if not (last := next(([node] for node in skeleton if may_come_last(node)), None)):
            raise ValueError("The PDAG stands for no DAG: it needs a cycle or a new v-structure.")
        oriented += [(neighbour, last[0]) for neighbour in lines[last[0]]]
        for graph in (arrows, lines, skeleton):
            graph.remove_nodes_from(last)
    return oriented


def _one_state_variables(model: nx.Graph) -> set[Hashable]:
    tables: Collection[Any] = getattr(model, "cpds", None) or getattr(model, "factors", ())
    return {
        variable
        for table in tables
        if hasattr(table, "cardinality")
        for variable, n_states in zip(table.variables, table.cardinality, strict=True)
        if n_states == 1
    }
