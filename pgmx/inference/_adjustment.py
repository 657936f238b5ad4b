"""What a graph allows an effect to be adjusted for."""

from collections.abc import Collection, Hashable

import networkx as nx
from pgmpy.base import DAG
from pgmpy.identification import Adjustment

from pgmx.data.names import check_known, list_names, name_order
from pgmx.data.rows.lags import Timeline
from pgmx.models._arrows import Arrows
from pgmx.models._factorization_graphs import edges_by_kind
from pgmx.models._marked_network import arrows_of


def adjustment_set(
    graph: nx.Graph,
    treatment: Hashable,
    outcome: Hashable,
    columns: Collection[Hashable],
    chosen: Collection[Hashable] | None,
) -> list[Hashable]:
    """All that cannot descend from the treatment or the outcome; or `chosen`, if it is valid.

    A learned graph drops weak edges, so the least set that it asks for would drop weak confounders.
    """
    arrows, hidden = _read(graph)
    observed = [node for node in graph if node not in hidden]
    if Timeline.of(graph) and treatment not in graph:
        raise ValueError(
            "dag has lags, and an effect is estimated between columns. Make the lagged columns "
            "with shift and name them in adjust_for=, or use the network's forecast with do=."
        )
    check_known(observed, columns, "column in dag (a node without one belongs in dag.latents)")
    check_known([treatment, outcome], observed, "variable to dag")
    causes = arrows.sure_causes(treatment)
    if outcome in causes:
        raise ValueError(
            f"In dag, {outcome!r} is a cause of {treatment!r}, which rules out an effect the other "
            "way. If that is wrong, learn the graph with a temporal_order in expert_knowledge=, or "
            "pass adjust_for= in its place."
        )
    arrows.check([treatment], [outcome])
    effects = arrows.possible_effects(treatment) | arrows.possible_effects(outcome, causes)
    dag = nx.DiGraph([*arrows.edges, (treatment, outcome)])
    dag.add_nodes_from(graph)
    if chosen is None:
        allowed = set(observed) - effects
        # Conditioning on a common effect of hidden causes opens a path. Ancestors never need to.
        candidates = [allowed, allowed & nx.ancestors(dag, outcome)]
    elif wrong := sorted(effects.intersection(chosen), key=name_order):
        raise ValueError(
            f"In dag, {list_names(wrong)} may be changed by {treatment!r} or {outcome!r}, so "
            "adjusting would bias the effect. Drop that from adjust_for."
        )
    else:
        candidates = [set(chosen)]
    for candidate in candidates:
        if _blocks_back_doors(dag, treatment, outcome, candidate):
            return sorted(candidate, key=name_order)
    if chosen is not None:
        raise ValueError(
            f"In dag, adjust_for leaves a back-door path from {treatment!r} to {outcome!r} open. "
            "Leave adjust_for out, to have the graph choose."
        )
    open_paths = nx.moral_graph(dag.subgraph(nx.ancestors(dag, outcome)))
    open_paths.remove_nodes_from(candidates[-1])
    culprits = hidden & nx.node_connected_component(open_paths, treatment)
    raise ValueError(
        f"No adjustment identifies the effect of {treatment!r} on {outcome!r}: in dag, they are "
        f"confounded by the hidden {list_names(sorted(culprits, key=name_order))}."
    )


def _read(graph: nx.Graph) -> tuple[Arrows, set[Hashable]]:
    """A PDAG's undirected edges are unsettled, and a bidirected edge is a hidden common cause."""
    if not isinstance(graph, nx.DiGraph):
        raise TypeError(f"dag must be a DAG, a PDAG or an ADMG, not {type(graph).__name__}.")
    directed, bidirected, undirected = edges_by_kind(graph)
    common = {" <-> ".join(sorted(map(str, pair))): pair for pair in bidirected}
    edges = [*directed, *((cause, end) for cause, pair in common.items() for end in pair)]
    if undirected:
        edges = list(graph.to_dag().edges())
    if not nx.is_directed_acyclic_graph(nx.DiGraph(edges)):
        raise ValueError("dag must be acyclic.")
    marked = {*undirected, *arrows_of(graph).unsettled}.intersection(edges)
    return Arrows(edges, marked), {*getattr(graph, "latents", ()), *common}


def _blocks_back_doors(
    dag: nx.DiGraph, treatment: Hashable, outcome: Hashable, given: set[Hashable]
) -> bool:
    # pgmpy would read a name that is a tuple as several.
    names = {node: str(number) for number, node in enumerate(dag)}
    model = DAG([(names[u], names[v]) for u, v in dag.edges])
    model.add_nodes_from(names.values())
    roles = {"exposures": [treatment], "outcomes": [outcome], "adjustment": given & names.keys()}
    for role, nodes in roles.items():
        model.with_role(role, [names[node] for node in nodes], inplace=True)
    return bool(Adjustment().validate(model))
