"""Which score a search gets, and how it is run again on completed tables where there are gaps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgmx._blas import one_blas_thread
from pgmx.algorithms.protocols import FamilyScore, Floats
from pgmx.algorithms.structure.constraints import Edge
from pgmx.algorithms.structure.imputation import impute
from pgmx.algorithms.structure.matching import markov_blankets, match_donors
from pgmx.algorithms.structure.screening import WithinBlankets, total_score
from pgmx.data.dataset import Dataset
from pgmx.data.numeric.bases import Bases
from pgmx.data.rows.canonical import distinct_rows
from pgmx.structure_score.batch import batch_score, default_score, has_own_data
from pgmx.structure_score.gaps import ImputedScore
from pgmx.structure_score.gaussian import GaussianScore
from pgmx.structure_score.mixed import MixedFamilyScore

if TYPE_CHECKING:
    from pgmx.estimators._structure_learning import Settings

_EM_ROUNDS = 2
_SELDOM_KNOWN = 0.15  # as a share of the rows
# A search over orders needs ten times the fits of a climb, so in a long table it gets these rows.
_ROWS_FOR_ORDER = 3000
# Large families for each child in a search over orders. More finds better orders in dense graphs.
_ROUGH_RATION, _EXACT_RATION = 2500, 300
# Each copy of a counted row needs a draw of its own. Past this many, the counts are scaled down.
_MOST_COPIES = 1_000_000


class Searches(NamedTuple):
    whole: Callable[[FamilyScore, int, int, float | None], list[Edge]]
    """The learner's own search, given a score, seed, effort and ration of large families."""
    climb: Callable[[FamilyScore, list[Edge], list[Edge]], list[Edge]]
    """A tabu search, given a score, a skeleton and the graph to start from."""


def search_with_score(table: Dataset, settings: "Settings", searches: Searches) -> list[Edge]:
    """Search with the chosen score. With gaps, this is a stochastic structural EM."""
    method = settings.scoring_method
    if method is None and not (settings.refine or table.numbers):
        table = replace(table, ordered=frozenset())  # the published algorithm knows only states

    def score_of(table: Dataset) -> FamilyScore:
        return (
            default_score(table, settings.refine) if method is None else batch_score(method, table)
        )

    def search_on(score: FamilyScore, with_gaps: Dataset | None, is_last: bool) -> list[Edge]:
        def charged(score: FamilyScore) -> FamilyScore:
            return score if with_gaps is None else ImputedScore(score, with_gaps)

        effort = settings.effort if is_last else 1
        if not (settings.refine and isinstance(score, MixedFamilyScore)):
            return searches.whole(charged(score), settings.seed, effort, None)
        if not is_last:
            return searches.whole(charged(score.screening()), settings.seed, effort, _ROUGH_RATION)
        with one_blas_thread():
            found = [_screened(score, charged, searches, settings.seed + k) for k in range(effort)]
            return max(found, key=partial(total_score, charged(score), table.n_variables))

    score = score_of(table)
    is_mixed = isinstance(score, MixedFamilyScore)
    reads_gaps = isinstance(score, GaussianScore) or has_own_data(method)
    imputes = table.has_gaps and not reads_gaps and (is_mixed or not table.all_continuous)
    edges = search_on(score, None, is_last=not imputes)
    if not imputes:
        return edges
    if is_mixed and settings.refine:
        edges = _without_faint_edges(score, table, edges)
    del score
    if not is_mixed:
        table = replace(table, numbers={}, ordered=frozenset())
    table = distinct_rows(table).expanded(_MOST_COPIES)
    with_gaps = table if settings.refine or is_mixed else None  # published, no cell is charged for
    for draw in range(_EM_ROUNDS):
        score = score_of(_completed(table, edges, settings.seed + draw))
        edges = search_on(score, with_gaps, is_last=draw == _EM_ROUNDS - 1)
    return edges


def _screened(
    score: MixedFamilyScore,
    charged: Callable[[FamilyScore], FamilyScore],
    searches: Searches,
    seed: int,
) -> list[Edge]:
    """Find Markov blankets by least squares, and then the graph within them by exact fits."""
    table = score.distinct
    first = score.screening() if score.reads_rows else score
    start = searches.whole(charged(first), seed, 1, _ROUGH_RATION)
    blankets = markov_blankets(table.n_variables, start)
    skeleton = [(u, v) for u, blanket in enumerate(blankets) for v in blanket if u < v]
    if first is score:
        return searches.climb(charged(score), skeleton, start)
    ordering = score
    if table.n_rows > 2 * _ROWS_FOR_ORDER:
        rng = np.random.default_rng(seed)
        ordering = score.on(table.subsampled(rng, _ROWS_FOR_ORDER / table.row_counts.sum()))
    start = searches.whole(WithinBlankets(charged(ordering), blankets), seed, 1, _EXACT_RATION)
    return searches.climb(charged(score), skeleton, start)


def _without_faint_edges(score: FamilyScore, table: Dataset, edges: list[Edge]) -> list[Edge]:
    """Drop an edge that few rows show, unless it pays in full on them in one direction.

    Screening is lenient, and draws from so few donors would make a chance pattern a strong one.
    """
    known = table.codes < table.n_states[:, None]

    def is_faint(u: int, v: int) -> bool:
        share = np.average(known[u] & known[v], weights=table.weights)
        if not 0 < share < _SELDOM_KNOWN:
            return not share
        children, parents = np.array([u, v, u, v]), np.array([v, u, -1, -1])
        scores = score.families(children, np.empty((4, 0), np.int64), parents)
        # BIC asks less of few rows. This raises its bar to that of a complete pair.
        return bool((scores[:2] - scores[2:]).max() <= -np.log(share) / 2)

    return [edge for edge in edges if not is_faint(*edge)]


def _completed(table: Dataset, edges: list[Edge], seed: int) -> Dataset:
    """The table with its gaps drawn: from tables among states, and by matching near numbers."""
    known = table.codes < table.n_states[:, None]

    def weights(variable: int) -> Floats:
        return table.row_weights * table.counted(variable)

    codes = impute(table.codes, table.n_states, edges, weights, seed)
    if table.is_discrete:
        return replace(table, codes=codes)
    rng, bases = np.random.default_rng(seed), Bases(table)
    donors = {
        v: _rows_alike(table.codes[v], codes[v], rng)
        for v in np.flatnonzero(known.any(axis=1) & ~known.all(axis=1)).tolist()
    }
    blankets = {
        v: blanket
        for v, blanket in enumerate(markov_blankets(table.n_variables, edges))
        if v in donors and bases.columns_of(v) and bases.numbers.keys() & {v, *blanket}
    }
    match_donors(donors, blankets, bases.columns_of, bases.values, weights, seed)
    for v, rows in donors.items():
        codes[v] = table.codes[v, rows]
    numbers = {v: x[donors[v]] if v in donors else x for v, x in table.numbers.items()}
    return replace(table, codes=codes, numbers=numbers)


def _rows_alike(codes: np.ndarray, drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each gap, a random row that has the code which was drawn for it; else the row itself."""
    by_code = codes.argsort(kind="stable")
    first, past = (codes[by_code].searchsorted(drawn, side) for side in ("left", "right"))
    return np.where(codes == drawn, np.arange(len(codes)), by_code[rng.integers(first, past)])
