"""The score of a table of states and numbers: each child takes the family that gains most."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pgmx.algorithms.families import FAMILIES
from pgmx.algorithms.families.base import Family
from pgmx.algorithms.families.table import CountedScore
from pgmx.algorithms.protocols import Floats, Integers, Mask, Score
from pgmx.algorithms.regression.search.children import Children, by_child, least_squares_gains
from pgmx.algorithms.regression.search.misfit import misfit_nats
from pgmx.data.dataset import Dataset
from pgmx.data.rows.canonical import distinct_rows
from pgmx.kernels.tables import Formula

# In nats: how far least squares may leave a parent short of its price, and still be fitted.
_LENIENCE = 1.5
# A table over bins shows what least squares misses, with up to so many parents.
_MOST_BINNED = 2


class BestFamilyScore(Score):
    """A regression's gain is added to the score of the child's table without parents."""

    # Fits are rounded by the batch, so its pieces must not depend on the number of threads.
    is_thread_safe = False

    def __init__(self, table: Dataset, formula: Formula, families: Sequence[Family] = FAMILIES):
        self.table, self._formula, self._all = table, formula, families
        self._known: dict[tuple[int, ...], float] = {}
        self._thinned: dict[int, Score] = {}
        self._tables = CountedScore(table.binned(quiet=True), formula)
        # Sorted, so that rounding depends neither on the order of rows nor on how they are counted.
        self._children = Children(distinct_rows(table))
        columns = self._children.columns
        self._families = [[f for f in families if f.suits(own)] for own in columns.variables]
        self._has_table = np.array([own.support is None for own in columns.variables])
        everyone = np.arange(table.n_variables + 1)  # the last is padding
        self._is_ordered = np.isin(everyone, list(columns.numbers))
        self._is_number = self._is_ordered & np.isin(everyone, list(table.numbers))
        self._is_factor = np.isin(everyone, list(columns.levels))
        self._alone = self._in_tables(everyone[:-1], np.full((table.n_variables, 1), -1))
        # A parent has many chances to pay BIC's unit: in its terms, and among very many pairs.
        unit = math.log(table.n_samples) / 2
        self._price = formula.parent_cost + max(formula.parent_cost - unit, 1)
        misfit = table.n_samples * misfit_nats(self._children)
        self._misfit = np.pad(np.maximum(misfit - unit - self._price, 0), (0, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return BestFamilyScore, (self.table, self._formula, self._all)

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        parents = np.column_stack([bases, extras])
        is_mixed, scores = self._is_mixed(children, parents), np.full(len(children), -np.inf)
        is_table = self._has_table[children] & ~self._is_number[parents].any(axis=1)
        # A child of very many states has no regression, so a table over bins stands in for it.
        is_table |= ~is_mixed | ~(self._is_factor | self._is_ordered)[children]
        scores[is_table] = self._in_tables(children[is_table], parents[is_table])
        if is_mixed.any():
            regressed = self._remembered(children[is_mixed], np.sort(parents[is_mixed], axis=1))
            scores[is_mixed] = np.maximum(scores[is_mixed], regressed)
        return scores - self._misfit[children[:, None], parents].sum(axis=1)

    def neighbours(self) -> Mapping[int, list[int]]:
        return {v: self._children.boundaries.get(v, []) for v in self.table.varying.tolist()}

    def is_promising(
        self, children: Integers, bases: Integers, extras: Integers, charges: Floats | float = 0
    ) -> Mask:
        """By least squares, or else by a table over bins, which sees any shape."""
        parents, bars = np.column_stack([bases, extras]), charges + self._misfit[children, extras]
        is_doubtful = self._is_mixed(children, parents) & (extras >= 0)
        least_squares = partial(least_squares_gains, self._children.searches)
        added = _added(least_squares, children[is_doubtful], parents[is_doubtful])
        is_doubtful[is_doubtful] = added - self._price + _LENIENCE < bars[is_doubtful]
        few = is_doubtful & ((parents >= 0).sum(axis=1) <= _MOST_BINNED)
        is_doubtful[few] = _added(self._in_tables, children[few], parents[few]) < bars[few]
        return np.asarray(~is_doubtful)

    def draft(self) -> Score:
        return _LeastSquaresScore(self, self._children, self._misfit + self._price)

    def thinned(self, n_rows: int, seed: int = 0) -> Score:
        rows = self._children.columns.table
        if rows.n_rows <= 1.5 * n_rows:  # a second score would cost what it saves
            return self
        if seed or n_rows not in self._thinned:
            few = rows.subsampled(np.random.default_rng(seed), n_rows / rows.row_counts.sum())
            score = BestFamilyScore(few, self._formula, self._all)
            # The first draw is asked for again, to judge the arrows. Each holds large matrices.
            return score if seed else self._thinned.setdefault(n_rows, score)
        return self._thinned[n_rows]

    def _is_mixed(self, children: Integers, parents: Integers) -> Mask:
        has_order = self._is_ordered[parents].any(axis=1) | self._is_ordered[children]
        has_order |= np.isin(parents, self._children.columns.pooled).any(axis=1)  # as its means
        return np.asarray(has_order & (parents >= 0).any(axis=1))

    def _in_tables(self, children: Integers, parents: Integers) -> Floats:
        if not len(children):
            return np.empty(0)
        return self._tables.families(children, parents[:, :-1].copy(), parents[:, -1].copy())

    def _remembered(self, children: Integers, parents: Integers) -> Floats:
        rows = np.column_stack([children, parents]).tolist()
        keys = [tuple(v for v in row if v >= 0) for row in rows]
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            scores = self._regressed(children[at := list(new.values())], parents[at])
            self._known.update(zip(new, scores.tolist(), strict=True))
        return np.array([self._known[key] for key in keys])

    def _regressed(self, children: Integers, parents: Integers) -> Floats:
        # A child's table takes in its parents that are states, if the child is too.
        in_table = self._is_factor[parents] & ~self._is_ordered[children, None]
        scores, with_table = self._alone[children], in_table.any(axis=1)
        states = np.where(in_table, parents, -1)[with_table]
        scores[with_table] = self._in_tables(children[with_table], states)
        scores -= ((parents >= 0) & ~in_table).sum(axis=1) * self._price
        for search, places in by_child(self._children.searches, children):
            suited = self._families[search.child.index]
            found = [family.gains(search, parents[places]) for family in suited]
            if scored := [gains for gains in found if gains is not None]:
                scores[places] += np.max(scored, axis=0)
        return scores


class _LeastSquaresScore(Score):
    """With each gap at its column's mean. Its graph errs by having more edges."""

    def __init__(self, score: Score, children: Children, prices: Floats):
        self.table, self._score, self._prices = score.table, score, prices
        self._searches = children.with_gaps_at_means()

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        parents = np.column_stack([bases, extras])
        prices = (self._prices[children[:, None], parents] * (parents >= 0)).sum(axis=1)
        return np.asarray(least_squares_gains(self._searches, children, parents) - prices)

    def neighbours(self) -> Mapping[int, list[int]] | None:
        return self._score.neighbours()

    def is_promising(
        self, children: Integers, bases: Integers, extras: Integers, charges: Floats | float = 0
    ) -> Mask:
        gains = partial(least_squares_gains, self._searches)
        added = _added(gains, children, np.column_stack([bases, extras]))
        return np.asarray((added > charges + self._prices[children, extras]) | (extras < 0))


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
