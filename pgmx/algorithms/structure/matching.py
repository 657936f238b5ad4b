"""Fill gaps by chained equations with predictive mean matching, where numbers are involved.

van Buuren, "Flexible imputation of missing data", 2018, chapters 3 and 4.
"""

from collections.abc import Callable, Collection, Sequence

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.structure.constraints import Edge

_SWEEPS, _N_DONORS, _MOST_DIMENSIONS = 8, 5, 4
_ROWS_A_REGRESSOR, _MOST_REGRESSORS = 10, 60


def markov_blankets(n_variables: int, edges: Collection[Edge]) -> list[list[int]]:
    """Each variable's parents and children, then its spouses."""
    graph = nx.empty_graph(n_variables, nx.DiGraph)
    graph.add_edges_from(edges)
    moral = nx.moral_graph(graph)
    return [
        sorted(moral[v], key=lambda u: (not graph.has_edge(u, v) and not graph.has_edge(v, u), u))
        for v in range(n_variables)
    ]


def match_donors(
    donors: dict[int, Integers],
    blankets: dict[int, list[int]],
    terms: Callable[[int], Sequence[range]],
    values: Callable[[Sequence[int], Integers], Floats],
    weights: Callable[[int], Floats],
    seed: int,
) -> None:
    """Draw new donors for the gaps of each variable in `blankets`, given its blanket.

    `donors[v][row]` is the row whose value of v stands in that row: itself, unless it has a gap.
    `terms(v)` lists v's blocks of columns, `values` reads columns in rows, and `weights(v)` is zero
    in the rows that v's regression may not use.
    """
    rng = np.random.default_rng(seed)
    for v in list(blankets) * _SWEEPS:
        own, rows = weights(v), np.arange(len(donors[v]))
        gaps, known = np.flatnonzero(donors[v] != rows), np.flatnonzero(own)
        if not (len(gaps) and len(known)):
            continue
        ranked = [(k, u, term) for u in blankets[v] for k, term in enumerate(terms(u))]
        room, design = min(len(known) // _ROWS_A_REGRESSOR, _MOST_REGRESSORS), [np.ones(len(rows))]
        for k, u, term in sorted(ranked, key=lambda item: item[0]):
            if len(design) + len(term) <= (room if k else len(known) // 3):
                design.extend(values(term, donors.get(u, rows)))
        regressors = np.array(design)
        weighted = regressors[:, known] * own[known]
        products = weighted @ regressors[:, known].T, weighted @ values(terms(v)[0], known).T
        means = regressors.T @ np.linalg.lstsq(*products, rcond=1e-10)[0]
        donors[v][gaps] = known[_nearest(means[known], means[gaps], own[known], rng)]


def _nearest(
    offered: Floats, wanted: Floats, weights: Floats, rng: np.random.Generator
) -> NDArray[np.intp]:
    """For each wanted point, one of the nearest offered, drawn by weight."""
    if offered.shape[1] > _MOST_DIMENSIONS:
        axes = np.linalg.eigh(np.cov(offered.T))[1][:, -_MOST_DIMENSIONS:]
        offered, wanted = offered @ axes, wanted @ axes
    # Without the jitter, all rows of one stratum would share the same few donors.
    offered, wanted = (points + rng.uniform(0, 1e-7, points.shape) for points in (offered, wanted))
    near = KDTree(offered).query(wanted, np.arange(min(_N_DONORS, len(offered))) + 1)[1]
    picks = (np.log(weights[near]) + rng.gumbel(size=near.shape)).argmax(axis=1)
    nearest: NDArray[np.intp] = near[np.arange(len(near)), picks]
    return nearest
