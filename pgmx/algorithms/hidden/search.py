"""Find hidden causes: propose them, and check them on held-out rows."""

from collections.abc import Callable, Collection
from dataclasses import replace

import networkx as nx
import numpy as np

from pgmx._running import progress_bar
from pgmx.algorithms.dependent_rows.trends import on_steady_scales
from pgmx.algorithms.dependent_rows.worth import worth_of_rows
from pgmx.algorithms.gaps.structural_em import MOST_COPIES
from pgmx.algorithms.hidden.columns import correlations_of, informative, scores_of
from pgmx.algorithms.hidden.graphs import Rules, columns_below, kinds_of, numbered
from pgmx.algorithms.hidden.held_out import held_up
from pgmx.algorithms.hidden.kinds import with_classes, with_spread
from pgmx.algorithms.hidden.numbers import NumberSearch
from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.regression.normality import is_gaussian
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import distinct_rows

# Each step inverts the correlation matrix of so many columns.
MOST_COLUMNS = 1_000
ScoreOf = Callable[[Dataset], Score]


def find_hidden(
    table: Dataset,
    edges: Collection[Edge],
    constraints: Constraints,
    score_of: ScoreOf,
    seed: int,
    n_jobs: int | None,
    show_progress: bool,
) -> nx.DiGraph:
    """From the `edges` that were learned without any. Hidden nodes follow the columns."""
    rules, rng = _rules(table, edges, constraints), np.random.default_rng(seed)
    table = distinct_rows(on_steady_scales(table)).expanded(MOST_COPIES)
    graph = _proposed(table, rules, score_of, rng, show_progress)
    if not kinds_of(graph) or is_gaussian(table):
        return graph
    graph = with_spread(table, graph, rules, rng)
    return numbered(held_up(table, graph, rules, rng, n_jobs, show_progress))


def common_causes(
    table: Dataset, edges: Collection[Edge], missing: Collection[Edge], score_of: ScoreOf, seed: int
) -> list[list[int]]:
    """The groups of variables among which a hidden cause explains several `missing` edges."""
    graph, ends = nx.DiGraph([*edges, *missing]), {v for edge in missing for v in edge}
    kept = sorted(ends.union(*(nx.all_neighbors(graph, v) for v in ends)))
    if len(missing) < 2 or len(kept) > MOST_COLUMNS:
        return []
    graph = nx.relabel_nodes(graph.subgraph(kept), {v: place for place, v in enumerate(kept)})
    table = distinct_rows(table.select(kept)).expanded(MOST_COPIES)
    rules = _rules(table, graph.edges, Constraints(len(kept), len(kept)))
    found = _proposed(table, rules, score_of, np.random.default_rng(seed), False)
    groups = [[kept[child] for child in columns_below(found, v)] for v in kinds_of(found)]
    return [group for group in groups if sum({*edge} <= {*group} for edge in missing) > 1]


def _rules(table: Dataset, edges: Collection[Edge], constraints: Constraints) -> Rules:
    plain = nx.empty_graph(constraints.n_variables, nx.DiGraph)
    plain.add_edges_from(sorted(edges))
    roots = {*np.flatnonzero(table.lags).tolist(), *table.ids, *table.always_set}
    return Rules(constraints, plain, tuple(v for v in roots if not plain.in_degree(v)))


def _proposed(
    table: Dataset, rules: Rules, score_of: ScoreOf, rng: np.random.Generator, show_progress: bool
) -> nx.DiGraph:
    plain, varying = rules.plain, informative(table, range(table.n_variables))
    if not (is_edge := nx.to_numpy_array(plain, varying) > 0).any():
        return plain
    scores, correlations = scores_of(table, varying), np.eye(len(plain))
    if table.is_dependent and not table.n_lags:  # given its past, a row is new
        worth = worth_of_rows(table, scores)[is_edge].mean()
        table = replace(table, weights=table.row_weights * worth)
    correlations[np.ix_(varying, varying)] = correlations_of(scores, table.row_weights)
    # About so many rows are complete for a pair of columns.
    n_samples = max(table.n_samples * np.mean(~np.isnan(scores)) ** 2, 2)
    is_normal = is_gaussian(table)
    with progress_bar(2, "Hidden causes", show_progress) as bar:
        proposal = NumberSearch(correlations, n_samples, rules).run(is_checked=not is_normal)
        bar.update()
        if is_normal:  # its correlations say it all
            return numbered(proposal.graph) if kinds_of(proposal.graph) else plain
        graph = numbered(with_classes(table, proposal, rules, score_of, rng))
    if not (kinds := kinds_of(graph)):
        return plain
    # The plain search knew better away from the hidden nodes, and beside them where no line fits.
    near, found = set(kinds).union(*(graph[v] for v in kinds)), rules.bare(kinds)
    is_curved = n_samples * correlations**2 < np.log(n_samples)
    outer = [edge for edge in plain.edges if not near.issuperset(edge)]
    rules.add(found, [edge for edge in graph.edges if near.intersection(edge)])
    rules.add(found, [edge for edge in outer if near.isdisjoint(edge) or is_curved[edge]])
    return found
