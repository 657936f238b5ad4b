"""The exact E-step for probability tables: expected counts (Lauritzen 1995).

All rows share one elimination of the variables that have gaps, in which a known cell is a
likelihood of zeros and a one. So the cost does not grow with the number of patterns of gaps.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.families.table import as_array, count
from pgmx.algorithms.gaps.rows import MOST_STEPS, Gaps, Models
from pgmx.algorithms.inference.potentials import Potential, aligned
from pgmx.algorithms.inference.tables.count_propagation import beliefs, summed_onto
from pgmx.algorithms.inference.tables.elimination import eliminate
from pgmx.algorithms.inference.tables.elimination_order import elimination_order
from pgmx.algorithms.log_weights import log_sum
from pgmx.data.rows.canonical import merged, sorted_rows

# Cells over all rows: in one step, past which sampling is quicker, and in all steps.
_STEP_CELLS, _TOTAL_CELLS = 30_000_000, 1_000_000_000


class ExpectedCounts:
    """A `Filling` whose rows are the cells of each table. Raises TooLarge if they cost too much."""

    most_steps: int | None

    def __init__(self, gaps: Gaps):
        # With weights for counts, equal rows merge whatever their sampling weights.
        table = merged(sorted_rows(replace(gaps.table, counts=gaps.table.row_weights)))
        self._gaps = gaps = replace(gaps, table=table, values=list(table.codes))
        self._sizes, self._open = table.n_states.tolist(), np.flatnonzero(gaps.is_open)
        self._scopes = {
            c: tuple(v for v in gaps.family(c) if v in gaps.gappy) for c in gaps.incomplete
        }
        scopes, budget = self._scopes.values(), _STEP_CELLS // len(self._open)
        hidden = {variable for scope in scopes for variable in scope}
        self._order, self._row_cells = elimination_order(scopes, self._sizes, [hidden], budget)
        self.most_steps = min(MOST_STEPS, _TOTAL_CELLS // (self._row_cells * len(self._open)))
        self._fixed, self._rows = {}, dict[int, Rows]()
        for child in gaps.incomplete:
            rows = gaps.rows(child, gaps.counted(child) & ~gaps.is_open)
            shape = [self._sizes[v] for v in gaps.family(child)]
            self._fixed[child] = count([rows.values, *rows.parent_values], shape, rows.weights)

    def rows(self, child: int) -> Rows:
        return self._rows[child]

    def update(self, models: Models, is_last: bool = False) -> None:
        gaps, totals = self._gaps, {child: own.copy() for child, own in self._fixed.items()}
        logs = {c: np.log(as_array(models[c], own.shape)).ravel() for c, own in totals.items()}
        for block in blocks(len(self._open), self._row_cells):
            rows = self._open[block]
            cells = {child: self._cells(child, rows) for child in totals}
            potentials = [
                Potential(scope, logs[child][cells[child]] * gaps.informative(child)[rows])
                for child, scope in self._scopes.items()
            ]
            buckets, _ = eliminate([*potentials, *self._likelihoods(rows)], self._order, log_sum)
            joints = list(beliefs([bucket.conditional() for bucket in buckets]))[::-1]
            for child, scope in self._scopes.items():
                joint = next(own for own in joints if own.scope[0] in scope)
                kept = tuple(v for v in joint.scope if v in scope)
                belief = aligned(Potential(kept, summed_onto(joint, scope)), scope)
                shares = belief * (gaps.table.row_weights * gaps.counted(child))[rows]
                total = totals[child].reshape(-1)
                total += np.bincount(cells[child].ravel(), shares.ravel(), len(total))
        for child, counts in totals.items():
            self._rows[child] = gaps.rows_of(child, seen := counts.nonzero(), counts[seen])

    def _cells(self, child: int, rows: np.ndarray) -> np.ndarray:
        """[state of each variable with gaps, row]: the cell of the child's table."""
        scope, cells = self._scopes[child], np.zeros(len(rows), np.intp)
        for v in self._gaps.family(child):
            states = self._gaps.values[v][rows]
            if v in scope:
                states = aligned(Potential((v,), np.arange(self._sizes[v])[:, None]), scope)
            cells = cells * self._sizes[v] + states
        return cells

    def _likelihoods(self, rows: np.ndarray) -> Iterator[Potential]:
        table = self._gaps.table
        for v in self._order:
            differs = table.codes[v, rows] != np.arange(self._sizes[v])[:, None]
            yield Potential((v,), np.where(table.known[v, rows] & differs, -np.inf, 0))
