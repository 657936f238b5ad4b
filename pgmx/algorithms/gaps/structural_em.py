"""A stochastic structural EM (Friedman 1998): search, draw the gaps from the result, search again.

The first search reads a gap as a state of its own, or as its column's mean, and so adds edges from
stand-ins for a missing parent. That makes it a good graph to draw from, as draws weaken whatever
their graph leaves out. The next search removes those edges, and pays for the cells that were drawn.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.stats import entropy

from pgmx._blas import one_blas_thread
from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.families.table import Table
from pgmx.algorithms.gaps.em import completed
from pgmx.algorithms.gaps.rows import Gaps
from pgmx.algorithms.protocols import ChargedScore, Edge, Floats, Integers, Score, parents_of
from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.data.rows.canonical import distinct_rows

# Of the tables that cells are drawn from. Under a lighter prior, chance in a sparse cell spreads.
_PRIOR_ROWS = 10
# Each copy of a counted row needs a draw of its own. Past this many, the counts are scaled down.
MOST_COPIES = 1_000_000
# Less than BIC's unit, as most cells of a large table are empty and cannot fit noise.
_INTERACTION_UNIT = 1.5


def structural_em(
    score_of: Callable[[Dataset], Score],
    table: Dataset,
    search: Callable[[Score, bool], list[Edge]],
    seed: int,
    published: bool = False,
) -> list[Edge]:
    """`search(score, is_draft)` may spend less on a draft. A `published` count pays no charge."""
    score = score_of(table)
    if score.reads_gaps or not table.has_gaps:
        return search(score, False)
    table = distinct_rows(score.table).expanded(MOST_COPIES)
    # Where most pairs of cells have a draw, those repeat the first graph's false edges.
    is_thin = np.average(table.known[table.varying].mean(axis=0), weights=table.weights) ** 2 < 0.5
    for step in range(2 if is_thin else 1):
        edges = search(score.draft(), True)
        del score  # its Gram matrices are large
        score = score_of(_completed(table, edges, np.random.default_rng(seed + step)))
        if not (published and table.is_discrete):
            score = DrawnScore(score, table)
    return search(score, False)


def _completed(table: Dataset, edges: list[Edge], rng: np.random.Generator) -> Dataset:
    parents = [tuple(own) for own in parents_of(sorted(edges), table.n_variables)]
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

    def __init__(self, score: Score, table: Dataset):
        """`table` still has its gaps."""
        super().__init__(score)
        weights, known = table.row_weights, table.known
        incomplete = np.flatnonzero(~known.all(axis=1))
        # Complete variables, and the padding, share the last place.
        self._places = np.full(table.n_variables + 1, len(incomplete))
        self._places[incomplete] = np.arange(len(incomplete))
        known = np.vstack([known[incomplete], np.ones(table.n_rows, bool)]).astype(np.float32)
        together = np.maximum((known * weights.astype(np.float32)) @ known.T, 1)
        self._inverse_shares = together[-1, -1] / together
        self._unit, self._naming = math.log(table.n_samples) / 2, math.log(len(table.varying))
        self._freedom = np.append(np.ones(table.n_variables), 0)
        self._is_state = np.zeros(table.n_variables + 1, bool)
        for v in set(range(table.n_variables)).difference(table.numbers, table.ordered):
            # Rare states leave their cells empty, so states count by their perplexity.
            masses = np.bincount(table.codes[v], weights)[: table.n_states[v]] + 1e-9
            self._freedom[v], self._is_state[v] = max(math.expm1(entropy(masses)), 1), True

    def charges(self, children: Integers, parents: Integers) -> Floats:
        places, freedom = self._places[parents], self._freedom[parents]
        with_child = self._inverse_shares[self._places[children, None], places].astype(float)
        prices = self._freedom[children, None] * freedom * self._unit + self._naming * (
            parents >= 0
        )
        charges: Floats = ((with_child - 1) * prices).sum(axis=1)
        interacting = freedom * self._is_state[parents] * self._is_state[children, None]
        for a in range(parents.shape[1]):
            for b in range(a):
                between = self._inverse_shares[places[:, a], places[:, b]]
                inverse = np.sqrt(with_child[:, a] * with_child[:, b] * between)
                n_parameters = self._freedom[children] * interacting[:, a] * interacting[:, b]
                charges += (inverse - 1) * n_parameters * _INTERACTION_UNIT
        return charges
