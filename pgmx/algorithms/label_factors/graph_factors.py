"""Label factors read off a graph (Theorems 5.4 and 5.10 of the thesis, with hidden variables).

Labels are independent given the observed variables exactly where those variables separate them
in an undirected graph: a Markov network itself, or the moral graph of the ancestors of the labels
and the observed variables in a DAG. So a factor is what stays connected once the observed nodes
are taken out, and its features are the observed nodes that it touches.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import combinations

import networkx as nx


def read_factors(
    cliques: Iterable[Collection[Hashable]],
    labels: Sequence[Hashable],
    observed: Sequence[Hashable],
) -> tuple[list[list[Hashable]], list[list[Hashable]], nx.Graph]:
    """The factors in the graph made of `cliques`, their features and links, in the order given.

    Two labels are linked if a path joins them whose inner nodes are all hidden.
    """
    label_rank = {label: rank for rank, label in enumerate(labels)}
    feature_rank = {feature: rank for rank, feature in enumerate(observed)}
    graph = nx.Graph()
    graph.add_nodes_from(labels)
    for clique in cliques:
        graph.add_edges_from(combinations(clique, 2))
    unobserved = graph.subgraph(node for node in graph if node not in feature_rank)

    links = nx.empty_graph(labels)
    links.add_edges_from(graph.subgraph(labels).edges)
    hidden = unobserved.subgraph(node for node in unobserved if node not in label_rank)
    for region in nx.connected_components(hidden):
        touched = sorted(nx.node_boundary(unobserved, region), key=label_rank.__getitem__)
        links.add_edges_from(combinations(touched, 2))

    factors = [
        sorted(component, key=label_rank.__getitem__)
        for component in nx.connected_components(links)
    ]
    features = []
    for factor in factors:
        region = nx.node_connected_component(unobserved, factor[0])
        features.append(sorted(nx.node_boundary(graph, region), key=feature_rank.__getitem__))
    return factors, features, links
