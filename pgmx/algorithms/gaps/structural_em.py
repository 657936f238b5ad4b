"""A stochastic structural EM (Friedman 1998): search, draw the gaps from the result, search again.

The first search reads a gap as a state of its own, or as its column's mean. That alone would add
edges from stand-ins for a missing parent.
"""

import math
from collections.abc import Callable

import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.families.table import Table
from pgmx.algorithms.gaps.em import completed
from pgmx.algorithms.gaps.rows import Gaps
from pgmx.algorithms.protocols import ChargedScore, Edge, Floats, Integers, Score
from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.data.rows.canonical import distinct_rows

# Each costs a search.
_ROUNDS = 2
# A pair known in a larger share of the rows may also earn its edge beside other parents.
_SELDOM_KNOWN = 0.15
# Of the tables that cells are drawn from. Under a lighter prior, chance in a sparse cell spreads.
_PRIOR_ROWS = 10
# Each copy of a counted row needs a draw of its own. Past this many, the counts are scaled down.
_MOST_COPIES = 1_000_000
# Less than BIC's unit, as most cells of a large table are empty and cannot fit noise.
_INTERACTION_UNIT = 1.5


def structural_em(
    score_of: Callable[[Dataset], Score],
    table: Dataset,
    search: Callable[[Score, bool], list[Edge]],
    seed: int,
    published: bool = False,
) -> list[Edge]:
    """`search(score, draft)` may be rough for a draft. A `published` count pays no charge."""
    score = score_of(table)
    if score.reads_gaps or not table.has_gaps:
        return search(score, False)
    edges, table = search(score, True), distinct_rows(score.table).expanded(_MOST_COPIES)
    if charge := not (published and table.is_discrete):
        edges = [edge for edge in edges if _is_shown(score, table, *edge)]
    for step in range(_ROUNDS):
        del score  # its Gram matrices are large
        score = score_of(_completed(table, edges, np.random.default_rng(seed + step)))
        edges = search(DrawnScore(score, table) if charge else score, step < _ROUNDS - 1)
    return edges


def _is_shown(score: Score, table: Dataset, u: int, v: int) -> bool:
    """An edge that few rows show must pay on them what a complete pair would, in one direction.

    BIC asks less of few rows, and the draws would make their chance pattern a strong one.
    """
    share = np.average(table.known[u] & table.known[v], weights=table.row_weights)
    if not 0 < share < _SELDOM_KNOWN:
        return bool(share)
    children, parents = np.array([u, v, u, v]), np.array([v, u, -1, -1])
    scores = score.families(children, np.empty((4, 0), np.int64), parents)
    return bool((scores[:2] - scores[2:]).max() > -np.log(share) / 2)


def _completed(table: Dataset, edges: list[Edge], rng: np.random.Generator) -> Dataset:
    """Each round starts from the cells that were seen, so no edge feeds on earlier guesses."""
    parents: list[tuple[int, ...]] = [() for _ in table.names]
    for parent, child in sorted(edges):
        parents[child] += (parent,)
    tables = Table(_PRIOR_ROWS, most_cells=MAX_TABLE_CELLS / 10)  # all are held at once
    with one_blas_thread():
        return completed(Gaps.of(table, parents, rng), [tables, *FAMILIES], rng)


class DrawnScore(ChargedScore):
    """A score of a completed table, which pays for the cells that were drawn.

    If a parameter was estimated from a share s of the rows, the draws repeat its error in the
    others, and its chance gain is 1 / s times the usual one. So it pays BIC's penalty that many
    times. The surcharge is a sum over the pairs and triples of a family, so equivalent graphs still
    score alike.
    """

    def __init__(self, score: Score, with_gaps: Dataset):
        super().__init__(score)
        table = with_gaps
        weights, known = table.row_weights, table.known
        incomplete = np.flatnonzero(~known.all(axis=1))
        # Complete variables, and the padding, share the last place.
        self._places = np.full(table.n_variables + 1, len(incomplete))
        self._places[incomplete] = np.arange(len(incomplete))
        known = np.vstack([known[incomplete], np.ones(table.n_rows, bool)]).astype(np.float32)
        together = np.maximum((known * weights.astype(np.float32)) @ known.T, 1)
        self._inverse_shares = together[-1, -1] / together
        self._unit, self._naming = math.log(table.n_samples) / 2, math.log(len(table.varying) or 1)
        freedom = [
            np.count_nonzero(np.bincount(c)[:n]) - 1
            for c, n in zip(table.codes, table.n_states, strict=True)
        ]
        self._freedom = np.append(np.maximum(freedom, 0), 0)
        self._freedom[[*table.numbers, *table.ordered]] = 1
        self._is_state = ~np.isin(np.arange(len(self._freedom)), [*table.numbers, *table.ordered])

    def charges(self, children: Integers, parents: Integers) -> Floats:
        places, freedom = self._places[parents], self._freedom[parents]
        with_child = self._inverse_shares[self._places[children, None], places].astype(float)
        parameters = self._freedom[children, None] * freedom
        # BIC's unit and the cost of naming a parent, for the rows that there really are.
        units = np.maximum(self._unit - np.log(with_child) / 2, 1)
        surcharge = ((with_child - 1) * (parameters * units + self._naming * (parents >= 0))).sum(1)
        interacting = freedom * self._is_state[parents] * self._is_state[children, None]
        for a in range(parents.shape[1]):
            for b in range(a):
                between = self._inverse_shares[places[:, a], places[:, b]]
                inverse = np.sqrt(with_child[:, a] * with_child[:, b] * between)
                n_parameters = self._freedom[children] * interacting[:, a] * interacting[:, b]
                surcharge += (inverse - 1) * n_parameters * _INTERACTION_UNIT
        return np.asarray(surcharge)
