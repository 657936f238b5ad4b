"""Probability tables from rows with gaps, by EM with an exact E-step (Lauritzen 1995).

All rows share one elimination of the variables that have gaps, in which a known cell is a
likelihood of zeros and a one. So the cost does not grow with the number of patterns of gaps.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.inference.elimination import eliminate
from pgmx.algorithms.inference.elimination_order import elimination_order
from pgmx.algorithms.inference.potentials import (
    Potential,
    aligned,
    finite_or_zero,
    log_sum,
    product,
)
from pgmx.algorithms.inference.refusals import TooLarge
from pgmx.algorithms.local_models.distributions import LocalModel, ProbabilityTable
from pgmx.algorithms.local_models.observations import Observations
from pgmx.algorithms.local_models.stochastic_em import Chains
from pgmx.algorithms.protocols import Floats

# Cells over all rows: in one step, past which sampling is quicker, and in all steps.
_STEP_CELLS, _TOTAL_CELLS = 30_000_000, 1_000_000_000
_CELLS_AT_ONCE = 1 << 21
_MOST_STEPS = 500
# Nats gained in a step, for each cell of the tables. Sampling error is about half a nat for each.
_TOLERANCE = 1e-5
_SAMPLED_STEPS, _AVERAGED_STEPS = 40, 20


def fit_tables(data: Observations, sizes: Sequence[int], prior_rows: float) -> list[Floats]:
    """Each variable's table [state, state of each parent], under a BDeu prior."""
    tables = [
        smoothed(_count(data, child, sizes, data.complete(child)), prior_rows)
        for child in range(len(sizes))
    ]
    if not data.incomplete:
        return tables
    rows = _distinct_rows(data)
    try:
        expectation = _Expectation(rows, sizes)
    except TooLarge:
        return _by_sampling(rows, sizes, tables, prior_rows)
    n_cells = sum(tables[child].size for child in data.incomplete)
    for _ in range(min(_MOST_STEPS, _TOTAL_CELLS // expectation.cells)):
        gain = 0.0
        for child, counts in expectation.counts(tables).items():
            old, tables[child] = tables[child], smoothed(counts, prior_rows)
            gain += np.vdot(counts + prior_rows / counts.size, np.log(tables[child] / old))
        if gain < _TOLERANCE * n_cells:
            break
    return tables


def smoothed(counts: Floats, prior_rows: float) -> Floats:
    counts = counts + prior_rows / counts.size
    return counts / counts.sum(axis=0)


def count(family: Sequence[np.ndarray], shape: Sequence[int], weights: Floats) -> Floats:
    cells = np.ravel_multi_index(tuple(family), tuple(shape))
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float, copy=False)


def _count(data: Observations, child: int, sizes: Sequence[int], rows: np.ndarray) -> Floats:
    family = data.family(child)
    states = [data.values[v][rows] for v in family]
    return count(states, [sizes[v] for v in family], data.weights[rows])


def _distinct_rows(data: Observations) -> Observations:
    codes = np.where(data.known, np.array(data.values), -1)
    first, copy_of = first_occurrences(np.vstack([codes, *data.intervened.values()]).T)
    return data.take(first, count([copy_of], [len(first)], data.weights))


def _by_sampling(
    data: Observations, sizes: Sequence[int], tables: list[Floats], prior_rows: float
) -> list[Floats]:
    chains = Chains(data, np.random.default_rng(0))
    totals = {child: np.zeros_like(tables[child]) for child in data.incomplete}
    for step in range(_SAMPLED_STEPS):
        pairs = zip(data.parents, tables, strict=True)
        chains.sweep([LocalModel(own, ProbabilityTable(own, table)) for own, table in pairs])
        for child, total in totals.items():
            counts = _count(chains.data, child, sizes, chains.data.counted(child))
            if step >= _SAMPLED_STEPS - _AVERAGED_STEPS:
                total += counts / _AVERAGED_STEPS
            if step >= Chains.BURN_IN:
                tables[child] = smoothed(counts if step < _SAMPLED_STEPS - 1 else total, prior_rows)
    return tables


class _Expectation:
    """Expected counts of the incomplete families. Raises TooLarge if they cost too much."""

    def __init__(self, data: Observations, sizes: Sequence[int]):
        self.sizes, self.children = sizes, data.incomplete
        is_open = (data.needed & ~data.known).any(axis=0)
        self.fixed = {c: _count(data, c, sizes, data.counted(c) & ~is_open) for c in self.children}
        self.data, self.open_rows = data, np.flatnonzero(is_open)
        self.scopes = {
            c: tuple(v for v in data.family(c) if v in data.gappy) for c in self.children
        }
        hidden = {variable for scope in self.scopes.values() for variable in scope}
        budget = _STEP_CELLS // len(self.open_rows)
        self.order, cells = elimination_order(self.scopes.values(), sizes, [hidden], budget)
        self.cells = cells * len(self.open_rows)

    def counts(self, tables: Sequence[Floats]) -> dict[int, Floats]:
        totals = {child: counts.copy() for child, counts in self.fixed.items()}
        logs = {child: np.log(tables[child]).ravel() for child in self.children}
        n_parts = min(1 + self.cells // _CELLS_AT_ONCE, len(self.open_rows))
        for rows in np.array_split(self.open_rows, n_parts):
            part = self.data.take(rows, self.data.weights[rows])
            cells = {child: self._cells(part, child) for child in self.children}
            potentials = [
                Potential(self.scopes[c], logs[c][cells[c]] * (part.needed[c] & ~part.forced(c)))
                for c in self.children
            ]
            beliefs = dict(self._beliefs([*potentials, *self._likelihoods(part)]))
            for child, total in totals.items():
                scope = self.scopes[child]
                belief = _marginal(next(b for v, b in beliefs.items() if v in scope), scope)
                shares = belief * (part.weights * part.counted(child))
                total += np.bincount(cells[child].ravel(), shares.ravel(), total.size).reshape(
                    total.shape
                )
        return totals

    def _cells(self, part: Observations, child: int) -> np.ndarray:
        """[state of each variable with gaps, row]: the cell of the child's table."""
        scope, cells = self.scopes[child], np.zeros(len(part.weights), np.intp)
        for v in part.family(child):
            states = part.values[v]
            if v in scope:
                states = aligned(Potential((v,), np.arange(self.sizes[v])[:, None]), scope)
            cells = cells * self.sizes[v] + states
        return cells

    def _likelihoods(self, part: Observations) -> Iterator[Potential]:
        for v in self.order:
            ruled_out = part.known[v] & (part.values[v] != np.arange(self.sizes[v])[:, None])
            yield Potential((v,), np.where(ruled_out, -np.inf, 0))

    def _beliefs(self, potentials: list[Potential]) -> list[tuple[int, Potential]]:
        """The posterior of each bucket's variables, in the order of elimination."""
        beliefs: dict[int, Potential] = {}
        for scope, members, [message] in reversed(eliminate(potentials, self.order, log_sum)[0]):
            belief = np.exp(product(members, scope) - finite_or_zero(message.values))
            if len(scope) > 1:
                belief *= _marginal(beliefs[scope[1]], scope[1:])
            beliefs[scope[0]] = Potential(scope, belief)
        return list(reversed(beliefs.items()))


def _marginal(belief: Potential, scope: Sequence[int]) -> Floats:
    others = tuple(axis for axis, v in enumerate(belief.scope) if v not in scope)
    kept = tuple(v for v in belief.scope if v in scope)
    return aligned(Potential(kept, belief.values.sum(axis=others)), scope)
