"""The first values of a graph's hidden variables.

From values that are random, EM would stay where each hidden variable means nothing. These are drawn
from the posterior of a quick model instead, at the best of several starts.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from pgmx.algorithms.gaps.rows import Gaps, with_values
from pgmx.algorithms.hidden.classes import Cells, fit_classes
from pgmx.algorithms.hidden.columns import (
    MOST_ROWS,
    correlations_of,
    informative,
    scores_of,
    with_hidden,
)
from pgmx.algorithms.hidden.factors import Factors
from pgmx.algorithms.hidden.graphs import kinds_of
from pgmx.algorithms.least_squares import less_lines
from pgmx.algorithms.log_weights import choose
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# Of a mixture, and of numbers that share children. Each more lowers the odds of a poor optimum.
_N_STARTS = 10


def gaps_of(table: Dataset, graph: nx.DiGraph, rng: np.random.Generator) -> Gaps:
    """Of a `numbered` graph, with a start for each hidden node."""
    kinds = kinds_of(graph)
    table = with_hidden(table, {object(): kind for kind in kinds.values()})
    parents = [tuple(sorted(graph.pred[v])) for v in range(len(graph))]
    spreading = [v for v, kind in kinds.items() if kind.spreads]
    return started(Gaps.of(table, parents, rng), rng, spreading)


def started(gaps: Gaps, rng: np.random.Generator, spreading: Collection[int] = ()) -> Gaps:
    """The gaps with a start for each hidden variable. Those in `spreading` act on spreads."""
    if not gaps.hidden:
        return gaps
    graph, table = gaps.graph, gaps.table
    numbers = [v for v in gaps.hidden if v in table.numbers and v not in spreading]
    order = reversed(list(nx.topological_sort(graph)))
    classes = [v for v in order if v in gaps.hidden and v not in table.numbers]
    for v in classes:
        table = with_values(table, _class(table, graph, v, rng))
    table = with_values(table, _numbers(table, graph, numbers, rng))
    # A class above hidden numbers, and no column, can be found only from their draws.
    for v in (v for v in classes if not table.known[v].any()):
        table = with_values(table, _class(table, graph, v, rng))
    for v in spreading:
        if children := informative(table, sorted(graph[v])):
            sizes = residual_sizes(table, graph, children)
            [values] = spread_factor(sizes, table.row_weights).draw(sizes, rng)
            table = with_values(table, {v: values})
    drawn = {v: table.column(v).copy() for v in gaps.hidden if table.known[v].all()}
    return replace(gaps, values=[drawn.get(v, own) for v, own in enumerate(gaps.values)])


def _class(
    table: Dataset, graph: nx.DiGraph, v: int, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    if not (children := informative(table, sorted(graph[v]))):
        return {}
    # Numbers that are parents of its children come in by their correlations within each class.
    others = {p for child in children for p in graph.predecessors(child)} - {v}
    numbers = informative(table, sorted(others.intersection(table.numbers) - {*children}))
    cells = Cells.of(table, children + numbers)
    if states := informative(table, sorted(others.difference(table.numbers, children))):
        levels = Cells.of(table, states).levels  # whose effects the class would find again
        for column, known in zip(cells.numbers, cells.known, strict=True):
            column[:] = known * less_lines(column, levels, known)
    if correlated := bool(others & table.numbers.keys()) and len(cells.numbers) > 1:
        cells = cells.without_gaps(rng)
    few = cells.take(rng.permutation(table.n_rows)[:MOST_ROWS])
    mixture = fit_classes(few, int(table.n_states[v]), correlated, _N_STARTS, rng)
    largest_first = mixture.log_joint(cells)[np.argsort(-mixture.log_shares)]
    return {v: choose(largest_first, rng.random(table.n_rows))}


def _numbers(
    table: Dataset, graph: nx.DiGraph, hidden: Sequence[int], rng: np.random.Generator
) -> dict[int, np.ndarray]:
    families = {*hidden, *(child for v in hidden for child in graph[v])}
    blanket = families.union(*map(graph.predecessors, families)).difference(hidden)
    if not (observed := informative(table, sorted(blanket))):
        return {}
    scores = scores_of(table, observed)
    correlations = correlations_of(scores, table.row_weights)
    place = {v: position for position, v in enumerate([*observed, *hidden])}
    edges = [(place[u], place[v]) for u, v in graph.subgraph(place).edges]
    below = np.array([np.isin(observed, _nearest_below(graph, v, hidden)) for v in hidden])
    leading = [np.linalg.eigh(correlations * np.outer(own, own))[1][:, -1] for own in below]
    starts = [np.array(leading)]
    if below.sum(axis=0).max() > 1:
        starts[0] += below * rng.normal(0, 0.1, below.shape)  # equal guesses would stay equal
        starts += [below * rng.standard_normal(below.shape) for _ in range(_N_STARTS - 1)]
    fits = [Factors.along(correlations, own).fitted(edges, table.n_samples) for own in starts]
    best = max(fits, key=lambda fit: fit.log_likelihood)
    # Each rises with the child that it is most correlated with.
    loadings, drawn = below * (best.weights @ correlations), best.draw(scores, rng)
    drawn[loadings.max(axis=1) < -loadings.min(axis=1)] *= -1
    return dict(zip(hidden, drawn, strict=True))


def _nearest_below(graph: nx.DiGraph, v: int, hidden: Collection[int]) -> list[int]:
    """The observed children, or with none those of the hidden children."""
    own = [child for child in graph[v] if child not in hidden]
    return own or [u for child in graph[v] for u in _nearest_below(graph, child, hidden)]


def spread_factor(sizes: Floats, weights: Floats) -> Factors:
    """One number behind all of the `residual_sizes`, which rises with them."""
    guess = Factors.along(correlations_of(sizes, weights), np.ones((1, len(sizes))))
    return guess.fitted([(len(sizes), child) for child in range(len(sizes))], weights.sum())


def residual_sizes(table: Dataset, graph: nx.DiGraph, children: Sequence[int]) -> Floats:
    """[child, row]: how far each is from what its known parents predict, standardized.

    Near the end of a scale any child is close to it, so what the prediction explains is taken off.
    """
    variables = informative(table, sorted({*children}.union(*map(graph.predecessors, children))))
    scores = dict(zip(variables, scores_of(table, variables), strict=True))
    sizes = np.full((len(children), table.n_rows), np.nan)
    for own, child in zip(sizes, children, strict=True):
        rows = ~np.isnan(scores[child])
        values, weights = scores[child][rows], table.row_weights[rows]
        parents = [np.nan_to_num(scores[p][rows]) for p in graph.pred[child] if p in scores]
        mean = values - less_lines(values, parents, weights)
        size = less_lines(np.abs(values - mean), [mean, mean**2], weights)
        own[rows] = size / (size.std() or 1)
    return sizes
