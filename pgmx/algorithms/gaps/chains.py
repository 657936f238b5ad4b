"""The E-step for any network: Markov chains over the missing cells (Celeux and Diebolt 1985)."""

from collections.abc import Iterable
from dataclasses import replace

import networkx as nx
import numpy as np
from scipy.special import ndtr, ndtri

from pgmx._memory import blocks
from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.gaps.rows import Gaps, Models
from pgmx.algorithms.inference.potentials import choose
from pgmx.algorithms.local_models.distributions import LocalModel, Logit, close_up
from pgmx.algorithms.local_models.predictors import Column, Columns
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# A short table gets several chains for each row with gaps, so that their noise averages out.
_WANTED_CHAINS, _MOST_CHAINS_A_ROW = 3_000, 5
# Sweeps before the draws are worth fitting to, and between two fits.
_BURN_IN, _SWEEPS = 6, 2
# The last fit is to the draws of several sweeps, as far as they stay within so many rows.
_POOLED_SWEEPS, _MOST_POOLED_ROWS = 4, 50_000
# For a number's next value. More mix faster, and each costs a density of every child.
_N_PROPOSALS = 8
_SHORTEST_STEP = 0.003  # of the spread that a number has given its parents
# A drawn row that the first fit finds this many nats less likely than any of its own rows comes
# from a chain that has not settled. Fitted to, it would widen the tails and breed more such rows.
_UNSETTLED = 15


class Chains:
    """A `Filling` with a row for each chain, whose guesses are its present draws."""

    is_exact, n_steps = False, 15

    def __init__(self, gaps: Gaps, n_chains: np.ndarray, rng: np.random.Generator):
        self._given, self._rng, self._n_sweeps = gaps, rng, 0
        self._gaps = self._drawn = gaps.split(n_chains)
        self._order = [v for v in nx.topological_sort(gaps.graph) if v in gaps.gappy]
        self._first: Models = {}

    @classmethod
    def for_fitting(cls, gaps: Gaps, rng: np.random.Generator) -> "Chains":
        weights = gaps.table.row_weights * gaps.is_open
        per_weight = min(_WANTED_CHAINS / weights.sum(), _MOST_CHAINS_A_ROW)
        return cls(gaps, np.maximum(np.rint(weights * per_weight), 1).astype(int), rng)

    def update(self, models: Models, is_last: bool = False) -> None:
        if is_last:
            self._drawn = self._pooled(models)
            return
        for _ in range(_SWEEPS if self._first else _BURN_IN):
            self._sweep(models)
        self._first = self._first or dict(models)

    def rows(self, child: int) -> Rows:
        rows, first = self._drawn.rows(child, self._drawn.counted(child)), self._first[child]
        if first.regression is None:
            return rows
        own = self._given.first_rows(child)
        least = first.log_density(own.values, own.columns).min() - _UNSETTLED
        is_settled = first.log_density(rows.values, rows.columns) > least
        return rows if is_settled.all() or not is_settled.any() else rows.take(is_settled)

    def table(self, models: Models) -> Dataset:
        """The present draws as a table without gaps. Each becomes the nearest value seen."""
        gaps, table = self._gaps, self._gaps.table
        codes, numbers = table.codes.copy(), dict(table.numbers)
        for v in self._order:
            if len(rows := np.flatnonzero(~gaps.needed[v])):
                columns = self._columns(gaps.parents[v], rows)
                gaps.values[v][rows] = models[v].draw(columns, (1, len(rows)), self._rng)[0]
            if (known := table.known[v]).any():
                seen, first = np.unique(gaps.values[v][known], return_index=True)
                nearest = (seen[:-1] + np.diff(seen) / 2).searchsorted(gaps.values[v][~known])
                codes[v, ~known], gaps.values[v][~known] = (
                    codes[v, known][first[nearest]],
                    seen[nearest],
                )
                if v in numbers:
                    numbers[v] = gaps.values[v].copy()
        return replace(table, codes=codes, numbers=numbers)

    def _pooled(self, models: Models) -> Gaps:
        """The draws of several sweeps, as one table of the same total weight."""
        n_rows = self._gaps.table.n_rows
        n_sweeps = int(np.clip(_MOST_POOLED_ROWS // n_rows, 1, _POOLED_SWEEPS))
        pool = self._gaps.split(np.full(n_rows, n_sweeps))
        for sweep in range(n_sweeps):
            self._sweep(models)
            for v in self._order:
                pool.values[v][sweep::n_sweeps] = self._gaps.values[v]
        return pool

    def _sweep(self, models: Models) -> None:
        """Draw each missing cell again, given the rest of its row."""
        self._n_sweeps += 1
        gaps = self._gaps
        for v in self._order:
            rows = np.flatnonzero(gaps.needed[v] & ~gaps.table.known[v])
            # A child's logit is worked out for all its states, under each candidate value.
            logits = [u for u in gaps.graph.successors(v) if isinstance(models[u].choice, Logit)]
            n_states = max((gaps.variables[u].n_options for u in logits), default=1)
            for block in blocks(
                len(rows), max(gaps.variables[v].n_options, _N_PROPOSALS) * n_states
            ):
                self._redraw(v, rows[block], models)

    def _columns(self, variables: Iterable[int], rows: np.ndarray) -> dict[int, Column]:
        gaps = self._gaps
        return {v: gaps.variables[v].column(gaps.values[v][None, rows]) for v in variables}

    def _redraw(self, variable: int, rows: np.ndarray, models: Models) -> None:
        gaps, model = self._gaps, models[variable]
        children = list(gaps.graph.successors(variable))
        columns = self._columns({v for u in (variable, *children) for v in gaps.family(u)}, rows)
        if model.knots is None and model.choice is not None:
            log_weights = model.choice.log_probabilities(columns, 2)[:, 0]
            options: np.ndarray = np.arange(len(log_weights))[:, None]
        else:
            # Choosing among fresh draws and the present value leaves the posterior unchanged.
            present, log_weights = gaps.values[variable][rows], np.zeros((_N_PROPOSALS, 1))
            if self._n_sweeps % 2 or model.regression is None:
                options = model.draw(columns, (_N_PROPOSALS, len(rows)), self._rng)
            else:
                options = self._nearby(model, present, columns)
            options[0] = present
        columns[variable] = gaps.variables[variable].column(options)
        for child in children:
            logs = models[child].log_density(columns[child].values, columns)
            log_weights = log_weights + np.where(gaps.informative(child)[rows], logs, 0)
        chosen = choose(log_weights, self._rng.random(len(rows)))
        gaps.values[variable][rows] = np.take_along_axis(options, chosen[None], axis=0)[0]

    def _nearby(self, model: LocalModel, present: Floats, columns: Columns) -> Floats:
        """Proposals for a number that its children pin down, where fresh draws would all miss.

        Two autoregressive steps, by way of a shared centre, keep them exchangeable with the present
        value under the variable's own distribution.
        """
        assert model.regression is not None
        given, rng = model.regression.given(columns, 2), self._rng
        if (support := model.regression.support).whole:
            ends = support.interval(close_up(present, model.masses))
            low, high = (given.to_normal(end).clip(-8, 8) for end in ends)
            normal = ndtri(ndtr(low) + rng.random(low.shape) * (ndtr(high) - ndtr(low))).clip(
                low, high
            )
        else:
            normal = given.to_normal(present[None])
        step = _SHORTEST_STEP ** rng.random(len(present))
        for n in (1, _N_PROPOSALS):
            normal = np.sqrt(1 - step**2) * normal + step * rng.standard_normal((n, len(present)))
        nearby = model.reopen(given.from_normal(normal))
        return np.where(np.isin(present, model.masses), present, nearby)
