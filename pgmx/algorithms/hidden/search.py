"""Find hidden causes: propose them, keep those that pay, and check them on held-out rows."""

from collections.abc import Callable, Collection

import networkx as nx
import numpy as np

from pgmx.algorithms.hidden.columns import correlations_of, informative, scores_of
from pgmx.algorithms.hidden.graphs import Rules, kinds_of
from pgmx.algorithms.hidden.kinds import with_classes
from pgmx.algorithms.hidden.numbers import NumberSearch
from pgmx.algorithms.hidden.selection import numbered, selected
from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset
from pgmx.data.numeric.normality import is_gaussian
from pgmx.data.rows.canonical import distinct_rows

N_STEPS = 4
# Each copy of a counted row needs a draw of its own. Past this many, the counts are scaled down.
_MOST_COPIES = 100_000


def find_hidden(
    table: Dataset,
    edges: Collection[Edge],
    constraints: Constraints,
    score_of: Callable[[Dataset], Score],
    seed: int,
    on_step: Callable[[], object] = lambda: None,
) -> nx.DiGraph:
    """From the `edges` that were learned without any. Hidden nodes follow the columns."""
    plain = nx.empty_graph(table.n_variables, nx.DiGraph)
    plain.add_edges_from(sorted(edges))
    rules, rng = Rules(constraints, plain), np.random.default_rng(seed)
    table = distinct_rows(table).expanded(_MOST_COPIES)
    if not edges:
        return plain
    varying, correlations = informative(table, range(len(plain))), np.eye(len(plain))
    scores = scores_of(table, varying)
    correlations[np.ix_(varying, varying)] = correlations_of(scores, table.row_weights)
    # About so many rows are complete for a pair of columns.
    n_samples = table.n_samples * np.mean(~np.isnan(scores)) ** 2
    proposal = NumberSearch(correlations, n_samples, rules).run()
    on_step()
    if is_gaussian(table):  # its correlations say it all
        return numbered(proposal.graph) if kinds_of(proposal.graph) else plain
    graph = with_classes(table, proposal, rules, rng)
    on_step()
    if kinds_of(graph):
        graph = selected(table, graph, rules, score_of, rng)
    on_step()
    return numbered(graph) if kinds_of(graph) else plain
