"""Random graphs, sampled networks and a d-separation oracle."""

from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np

from benchmarks import common
from pgmx.algorithms.independence.base import BatchTest

sample = common.sample
example_network = cache(common.example_network)


def random_dag(n_nodes, n_edges, seed):
    """A DAG on 0..n-1 whose order is not that of its numbers."""
    rng = np.random.default_rng(seed)
    pairs = list(combinations(rng.permutation(n_nodes).tolist(), 2))
    dag = nx.empty_graph(n_nodes, create_using=nx.DiGraph)
    dag.add_edges_from(pairs[i] for i in rng.permutation(len(pairs))[:n_edges])
    return dag


def oracle_test(dag):
    """d-separation as a pgmpy-style test function."""
    graph = nx.DiGraph(dag)

    @cache
    def separated(pair, given):
        return nx.is_d_separator(graph, *pair, set(given))

    return lambda X, Y, Z=(), significance_level=None: separated(frozenset((X, Y)), frozenset(Z))


class Oracle(BatchTest):
    """d-separation in a DAG on integers, as the algorithms ask for it."""

    def __init__(self, dag):
        self.separated = oracle_test(dag)

    def log_p_values(self, x, ys, given):
        given = [int(z) for z in given]
        return np.array([0 if self.separated(int(x), int(y), given) else -np.inf for y in ys])
