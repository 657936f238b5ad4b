"""Find hidden causes: propose them, keep those that pay, and check them on held-out rows."""

from collections.abc import Callable, Collection
from dataclasses import replace

import networkx as nx
import numpy as np

from pgmx.algorithms.dependent_rows.trends import on_steady_scales
from pgmx.algorithms.dependent_rows.worth import worth_of_rows
from pgmx.algorithms.hidden.columns import correlations_of, informative, scores_of
from pgmx.algorithms.hidden.graphs import Rules, columns_below, kinds_of
from pgmx.algorithms.hidden.held_out import Advance, holds_up
from pgmx.algorithms.hidden.kinds import with_classes
from pgmx.algorithms.hidden.numbers import NumberSearch
from pgmx.algorithms.hidden.selection import numbered, selected
from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.data.dataset import Dataset
from pgmx.data.numeric.normality import is_gaussian
from pgmx.data.rows.canonical import distinct_rows

# The usual percent of the time for numbers, kinds, the score and the held-out rows.
_SHARES = 10, 10, 20, 60
N_STEPS = sum(_SHARES)
# Each step inverts the correlation matrix of so many columns.
MOST_COLUMNS = 1_000
# Each copy of a counted row needs a draw of its own. Past this many, the counts are scaled down.
_MOST_COPIES = 100_000
ScoreOf = Callable[[Dataset], Score]


def find_hidden(
    table: Dataset,
    edges: Collection[Edge],
    constraints: Constraints,
    score_of: ScoreOf,
    seed: int,
    on_step: Advance,
) -> nx.DiGraph:
    """From the `edges` that were learned without any. Hidden nodes follow the columns."""
    rules, rng = _rules(table, edges, constraints), np.random.default_rng(seed)
    table = distinct_rows(on_steady_scales(table) if table.n_lags else table).expanded(_MOST_COPIES)
    graph = _paying(table, rules, score_of, rng, on_step)
    if not kinds_of(graph) or is_gaussian(table):
        return graph
    is_kept = holds_up(table, graph, rules.plain, rng, lambda done: on_step(int(_SHARES[3] * done)))
    return graph if is_kept else rules.plain


def common_causes(
    table: Dataset, edges: Collection[Edge], missing: Collection[Edge], score_of: ScoreOf, seed: int
) -> list[list[int]]:
    """The groups of variables among which a hidden cause explains several `missing` edges."""
    graph, ends = nx.DiGraph([*edges, *missing]), {v for edge in missing for v in edge}
    kept = sorted(ends.union(*(nx.all_neighbors(graph, v) for v in ends)))
    if len(missing) < 2 or len(kept) > MOST_COLUMNS:
        return []
    graph = nx.relabel_nodes(graph.subgraph(kept), {v: place for place, v in enumerate(kept)})
    table = distinct_rows(table.select(kept)).expanded(_MOST_COPIES)
    rules = _rules(table, graph.edges, Constraints(len(kept), len(kept)))
    found = _paying(table, rules, score_of, np.random.default_rng(seed), lambda _: None)
    causes = [v for v, kind in kinds_of(found).items() if not kind.spreads]
    groups = [[kept[child] for child in columns_below(found, v)] for v in causes]
    return [group for group in groups if sum({*edge} <= {*group} for edge in missing) > 1]


def _rules(table: Dataset, edges: Collection[Edge], constraints: Constraints) -> Rules:
    plain = nx.empty_graph(constraints.n_variables, nx.DiGraph)
    plain.add_edges_from(sorted(edges))
    roots = {*np.flatnonzero(table.lags).tolist(), *table.ids, *table.always_set}
    return Rules(constraints, plain, tuple(v for v in roots if not plain.in_degree(v)))


def _paying(
    table: Dataset,
    rules: Rules,
    score_of: ScoreOf,
    rng: np.random.Generator,
    on_step: Advance,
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
    proposal = NumberSearch(correlations, n_samples, rules).run()
    graph = proposal.graph
    on_step(_SHARES[0])
    if not is_gaussian(table):  # where it is, its correlations say it all
        graph = with_classes(table, proposal, rules, rng)
        on_step(_SHARES[1])
        graph = selected(table, graph, rules, score_of, rng) if kinds_of(graph) else plain
        on_step(_SHARES[2])
    return numbered(graph) if kinds_of(graph) else plain
