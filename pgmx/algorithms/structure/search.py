"""The default search, put together for a quick score or for a slow one.

A slow score is spared most families. Its quick draft finds a first graph. From there orders are
searched on a part of the rows, and only with the parents that a quick look finds promising. A climb
on all the rows then adds the edges that need them, and removes those of chance.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from pgmx._blas import one_blas_thread
from pgmx._running import progress_bar
from pgmx.algorithms.protocols import Edge, Score, padded, parents_of
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.joint_causes import joint_causes
from pgmx.algorithms.structure.pieces import in_pieces
from pgmx.algorithms.structure.redundancy import copied_columns
from pgmx.algorithms.structure.refinement import N_STAGES, refine
from pgmx.algorithms.structure.screening import Budgeted, Promising
from pgmx.algorithms.structure.tabu import tabu_search
from pgmx.data.dataset import Dataset

ROWS_FOR_ORDERS = 2000
"""Of a long table. Fewer are quicker, and lose weak edges' say in the directions."""
# Each child's large families, from the draft and from the slow score. Fewer are quicker, and lose
# score on dense graphs.
_DRAFT_BUDGET, _BUDGET = 1000, 200
# With so many columns for each row, swaps and later stages fit chance, and predict no better.
_WIDE_COLUMNS_A_ROW, _WIDE_STAGES = 4, 2


class Search(NamedTuple):
    table: Dataset
    hints: Mapping[int, list[int]]
    """Each variable's likely neighbours."""
    constraints: Constraints
    seed: int
    n_jobs: int | None

    def run(self, score: Score, effort: int, show_progress: bool) -> list[Edge]:
        """A slow score gets the best of `effort` searches."""
        neighbours = score.neighbours()
        n_steps = N_STAGES + effort - 1 if neighbours is None else 3 * N_STAGES * effort
        with progress_bar(n_steps, "Searching", show_progress) as bar:
            if neighbours is None:
                return self._orders(score, bar.update, effort=effort)
            with one_blas_thread():
                found = [self._in_parts(score, neighbours, bar, turn) for turn in range(effort)]
                return max(found, key=partial(_total, score))

    def _in_parts(
        self, score: Score, neighbours: Mapping[int, list[int]], bar: Any, turn: int
    ) -> list[Edge]:
        search, draft = self._replace(seed=self.seed + turn), score.draft()
        with _share_of(bar) as step:
            edges = search._orders(draft, step, _DRAFT_BUDGET)
        with _share_of(bar) as step:
            if draft is not score:
                found = search._orders(score.thinned(ROWS_FOR_ORDERS, turn), step, _BUDGET, edges)
                edges = max(found, edges, key=partial(_total, score))  # the draft had all the rows
        joined = nx.compose(nx.Graph(neighbours), nx.moral_graph(nx.DiGraph(edges)))
        skeleton = [(min(pair), max(pair)) for pair in joined.edges]
        with _share_of(bar) as step, in_pieces(score, self.n_jobs) as pieces:
            return tabu_search(
                Promising(score, pieces), skeleton, self.constraints, set(edges), step
            )

    def _orders(
        self,
        score: Score,
        step: Callable[[], object],
        budget: int | None = None,
        start: Collection[Edge] = (),
        effort: int = 1,
    ) -> list[Edge]:
        table, copies = self.table, copied_columns(score, self.constraints)
        variables = sorted(set(table.varying.tolist()) - {copy for _, copy in copies})
        hints = {v: self.hints.get(v, []) for v in variables}
        is_wide = len(table.varying) > _WIDE_COLUMNS_A_ROW * table.n_samples
        reads_no_rows = score.work < table.n_rows
        with in_pieces(score, self.n_jobs) as pieces:
            if budget:  # outside the threads, so that their pace decides nothing
                pieces = Promising(score, Budgeted(table.n_variables, budget, pieces))
            return copies + refine(
                pieces,
                hints,
                self.constraints,
                self.seed,
                step,
                effort=effort,
                n_stages=_WIDE_STAGES if is_wide else N_STAGES,
                swaps=reads_no_rows and not is_wide,
                joint_causes=partial(joint_causes, table),
                start=start,
            )


@contextmanager
def _share_of(bar: Any) -> Iterator[Callable[[], object]]:
    """Steps of the bar for a part of the search, which ends N_STAGES further on."""
    end = bar.n + N_STAGES
    yield lambda: bar.update(int(bar.n < end))
    bar.update(end - bar.n)


def _total(score: Score, edges: Collection[Edge]) -> float:
    parents = parents_of(edges, score.table.n_variables)
    children = np.arange(len(parents))
    return float(score.families(children, padded(parents), np.full(len(parents), -1)).sum())
