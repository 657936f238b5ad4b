"""The score of a table of states and numbers: each child takes the family that gains most."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import entropy

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.families.base import Family
from pgmx.algorithms.families.table import CountedScore
from pgmx.algorithms.protocols import Floats, Integers, Mask, Score
from pgmx.algorithms.regression import gains
from pgmx.algorithms.regression.further_terms import add_further_terms, boundary, leading
from pgmx.algorithms.regression.gram import N_WAVES, GramColumns, covariances
from pgmx.algorithms.regression.stepwise import Stepwise, Terms
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import distinct_rows
from pgmx.kernels.tables import Formula

# All Gram matrices together: 400 MB.
MOST_GRAM_CELLS = 50_000_000
K = {"pair": 0.025, "final": 0.003, "rows": 2000, "budget": 150}
# With fewer rows, a child gets no regression.
_FEWEST_SAMPLES = 6
# In nats: how far least squares may leave a parent short of its price, for its family to be fitted.
_LENIENCE = 1.5
# A table over bins shows what least squares misses, with up to so many parents.
_MOST_BINNED = 2


_GAINS = {
    "Normal": gains.normal_gains,
    "Rounded": gains.rounded_gains,
    "Hurdle": gains.hurdle_gains,
}
_GAINS |= {"Ordinal": gains.ordinal_gains, "Multinomial": gains.logit_gains}


class TooWide(ValueError):
    """The Gram matrices would not fit."""


class BestFamilyScore(Score):
    """A regression's gain is added to the score of the child's table without parents."""

    # Fits are rounded by the batch, so its pieces must not depend on the number of threads.
    is_thread_safe = False

    def __init__(self, table: Dataset, formula: Formula, families: Sequence[Family] = FAMILIES):
        self.table, self._formula, self._all = table, formula, families
        self._tables = CountedScore(table.binned(quiet=True), formula)
        # Sorted, so that rounding depends neither on the order of rows nor on how they are counted.
        self._columns = columns = _columns_within_budget(distinct_rows(table))
        terms = Terms(columns)
        searches = _searches(terms, own_rows=False)
        fits = {v: own.among_all(leading(columns, v)) for v, own in searches.items()}
        self._boundaries = {v: boundary(columns, fit) for v, fit in fits.items()}
        self._leaks = _shared_information(terms)
        self._told = np.zeros(table.n_variables + 1)
        for v, fit in fits.items():
            self._told[v] = min(fit.gains.sum(), table.n_samples)
        if columns.n_waves:
            add_further_terms(columns, searches, fits)
        self._searches = _searches(
            terms if len(terms.roles) == len(columns.terms) else Terms(columns)
        )
        self._families = {
            v: [family for family in families if family.suits(search.child)]
            for v, search in self._searches.items()
        }
        everyone = np.arange(table.n_variables + 1)  # the last is padding
        self._is_ordered = np.isin(everyone, list(columns.numbers))
        self._is_number = self._is_ordered & np.isin(everyone, list(table.numbers))
        self._has_table = np.array([own.support is None for own in columns.variables])
        self._alone = self._tables.families(everyone[:-1], *_no_parents(table.n_variables))
        # Among very many pairs, chance alone would pay the usual price of a parent.
        self._surcharge = max(formula.parent_cost - math.log(table.n_samples) / 2, 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return BestFamilyScore, (self.table, self._formula, self._all)

    def neighbours(self) -> Mapping[int, list[int]]:
        return {v: self._boundaries.get(v, []) for v in self.table.varying.tolist()}

    def thinned(self, seed: int) -> Score:
        rows = self._columns.table
        if rows.n_rows <= 1.5 * K["rows"]:
            return self
        few = rows.subsampled(np.random.default_rng(seed), K["rows"] / rows.row_counts.sum())
        return BestFamilyScore(few, self._formula, self._all)

    def is_promising(
        self, children: Integers, bases: Integers, extras: Integers, charges: Floats | float = 0
    ) -> Mask:
        promising, parents = np.ones(len(children), bool), np.column_stack([bases, extras])
        rows = np.flatnonzero(self._is_mixed(children, parents) & (extras >= 0))
        children, parents = children[rows], parents[rows]
        prices = self.penalty(children, parents[:, -1:]) + self._surcharge
        prices += np.broadcast_to(charges, len(promising))[rows]
        gains = _added(self._least_squares, children, parents)
        is_worth = gains > prices + self._formula.parent_cost - _LENIENCE
        few = np.flatnonzero(~is_worth & ((parents >= 0).sum(axis=1) <= _MOST_BINNED))
        is_worth[few] = _added(self._in_tables, children[few], parents[few]) > prices[few]
        promising[rows] = is_worth
        return promising

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        parents = np.column_stack([bases, extras])
        is_mixed, scores = self._is_mixed(children, parents), np.full(len(children), -np.inf)
        is_table = self._has_table[children] & ~self._is_number[parents].any(axis=1) | ~is_mixed
        scores[is_table] = self._in_tables(children[is_table], parents[is_table])
        if is_mixed.any():
            regressed = self._regressed(children[is_mixed], np.sort(parents[is_mixed], axis=1))
            scores[is_mixed] = np.maximum(scores[is_mixed], regressed)
        surcharges = is_mixed * (parents >= 0).sum(axis=1) * self._surcharge
        return scores - surcharges - self.penalty(children, parents)

    def penalty(self, children, parents):
        c = K["pair"] * self._leaks[children[:, None], parents] + K["final"] * np.minimum(
            self._told[children[:, None]], self._told[parents]
        )
        return c.sum(axis=1)

    def _is_mixed(self, children: Integers, parents: Integers) -> Mask:
        has_order = self._is_ordered[parents].any(axis=1) | self._is_ordered[children]
        return np.asarray(has_order & (parents >= 0).any(axis=1))

    def _in_tables(self, children: Integers, parents: Integers) -> Floats:
        if not len(children):
            return np.empty(0)
        return self._tables.families(children, parents[:, :-1].copy(), parents[:, -1].copy())

    def _regressed(self, children: Integers, parents: Integers) -> Floats:
        # A child's table takes in its parents that are states, if the child is too.
        in_table = ~self._is_ordered[parents] & ~self._is_ordered[children, None] & (parents >= 0)
        in_table &= ~np.isin(parents, self._columns.pooled)
        scores, with_table = self._alone[children], in_table.any(axis=1)
        states = np.where(in_table, parents, -1)[with_table]
        scores[with_table] = self._in_tables(children[with_table], states)
        scores -= ((parents >= 0) & ~in_table).sum(axis=1) * self._formula.parent_cost
        for search, rows in self._by_child(children):
            found = (
                _GAINS.get(type(own).__name__, own.gains)(search, parents[rows])
                for own in self._families[search.child.index]
            )
            scores[rows] += np.max([gains for gains in found if gains is not None] or [0], axis=0)
        return scores

    def _least_squares(self, children: Integers, parents: Integers) -> Floats:
        gains = np.zeros(len(children))
        for search, rows in self._by_child(children):
            own = self._columns.columns_of[search.child.index]
            gains[rows] = search.select(
                own[:1] if search.child.is_ordered else own, parents[rows]
            ).gains
        return gains

    def _by_child(self, children: Integers) -> Iterator[tuple[Stepwise, Integers]]:
        ranking = children.argsort(kind="stable")
        for rows in np.split(ranking, np.flatnonzero(np.diff(children[ranking])) + 1):
            if len(rows) and (search := self._searches.get(int(children[rows[0]]))):
                yield search, rows


def _added(
    score: Callable[[Integers, Integers], Floats], children: Integers, parents: Integers
) -> Floats:
    """What the last parent adds to each family. A run of families with one base scores it once."""
    is_new = np.ones(len(children), bool)
    is_new[1:] = (children[1:] != children[:-1]) | (parents[1:, :-1] != parents[:-1, :-1]).any(1)
    bases = parents[is_new]
    bases[:, -1] = -1
    scores = score(np.append(children, children[is_new]), np.vstack([parents, bases]))
    return scores[: len(children)] - scores[len(children) - 1 + is_new.cumsum()]


def _no_parents(n_families: int) -> tuple[Integers, Integers]:
    return np.empty((n_families, 0), np.int64), np.full(n_families, -1)


def _columns_within_budget(table: Dataset) -> GramColumns:
    for n_waves in (N_WAVES, 0):
        if len(table.varying) ** 2 <= MOST_GRAM_CELLS:
            columns = GramColumns(table, n_waves)
            if len(columns.terms) ** 2 <= MOST_GRAM_CELLS:
                return columns
    raise TooWide(
        f"The table's {table.n_variables:,} columns are too many for regressions. "
        "Pass n_bins= to learn from it as discrete."
    )


def _searches(terms: Terms, own_rows: bool = True) -> dict[int, Stepwise]:
    """Each child's regression, on the rows where it is known and was not set.

    Without `own_rows`, or the memory for it, all share one matrix. A gap in the child then stands
    at its mean, where it says nothing.
    """
    columns, table = terms.columns, terms.columns.table
    children = sorted(v for v in (*columns.numbers, *columns.levels) if columns.columns_of[v])
    counted = {v: table.counted(v) for v in children}
    n_matrices = len({rows.tobytes() for rows in counted.values()})
    has_room = own_rows and n_matrices * terms.moments.size <= MOST_GRAM_CELLS
    matrices: dict[bytes, Floats] = {}
    searches = {}
    for v, rows in counted.items():
        codes = table.codes[v, rows]
        if columns.weights @ rows >= _FEWEST_SAMPLES and codes.min() < codes.max():
            in_matrix = rows | (not has_room)
            if (key := in_matrix.tobytes()) not in matrices:
                matrices[key] = covariances(
                    terms.moments - columns.moments(np.flatnonzero(~in_matrix))
                    if in_matrix.mean() > 0.5
                    else columns.moments(np.flatnonzero(in_matrix))
                )
            removed = np.flatnonzero(in_matrix & table.was_set(v) & own_rows)
            searches[v] = Stepwise(terms, v, rows, matrices[key], removed)
    return searches


def _shared_information(terms: Terms) -> Floats:
    """(variables, variables and the padding): about the nats that each tells of each other."""
    table, squares = terms.columns.table, covariances(terms.moments) ** 2
    variances = np.sqrt(squares.diagonal()) + 1e-12
    squares /= variances
    squares /= variances[:, None]
    used = np.flatnonzero(terms.counts)
    for axis in (0, 1):
        squares = np.maximum.reduceat(squares, terms.starts[used], axis)
    entropies = np.array(
        [
            entropy(np.bincount(table.codes[v], table.row_weights))
            if v not in terms.columns.numbers
            else entropy(terms.columns.numbers[v].marginal.weights)
            for v in used
        ]
    )
    nats = np.minimum(
        -np.log(np.maximum(1 - squares, 1e-8)) / 2, np.minimum.outer(entropies, entropies)
    )
    shared = np.zeros((table.n_variables, table.n_variables + 1))
    shared[np.ix_(used, used)] = table.n_samples * nats
    return shared
