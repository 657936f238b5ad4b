"""The E-step for any network: Markov chains over the missing cells (Celeux and Diebolt 1985)."""

from collections.abc import Iterable
from dataclasses import replace

import networkx as nx
import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.gaps.rows import Gaps, Models
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.local_models.predictors import Column, Columns
from pgmx.algorithms.log_weights import choose
from pgmx.algorithms.protocols import Floats
from pgmx.data.dataset import Dataset

# So that their noise averages out, a short table gets several chains for each row with gaps, and
# the last fit pools several sweeps, until there are so many chains and pooled rows.
_MOST_REPEATS, _WANTED_CHAINS, _MOST_POOLED_ROWS = 4, 3_000, 50_000
# Between two fits, after a first one that replaces the guesses. More are slower, and no better.
_SWEEPS = 2
# For a number's next value. More mix faster, and each costs a density of every child.
_N_PROPOSALS = 3
# A nearby proposal's step, as a share of the spread that a number has given its parents, is drawn
# between this and 1. Less suits children that pin it down more tightly, and wastes proposals.
_LEAST_STEP = 0.05
# A drawn row that the first fit finds this many nats less likely than any of its own rows comes
# from a chain that has not settled. Fitted to, it would widen the tails and breed more such rows.
_UNSETTLED = 15


class Chains:
    """A `Filling` with a row for each chain, whose guesses are its present draws."""

    most_steps: int | None = None

    def __init__(self, gaps: Gaps, n_chains: np.ndarray, rng: np.random.Generator):
        self._given, self._rng, self._n_sweeps = gaps, rng, 0
        self._gaps = self._drawn = gaps.split(n_chains)
        self._order = [v for v in nx.topological_sort(gaps.graph) if v in gaps.gappy]
        self._informative = {v: self._gaps.informative(v) for v in gaps.touched}
        self._first: Models = {}
        self._least: dict[int, float] = {}

    @classmethod
    def for_fitting(cls, gaps: Gaps, rng: np.random.Generator) -> "Chains":
        weights = gaps.table.row_weights * gaps.is_open
        per_weight = min(_WANTED_CHAINS / weights.sum(), _MOST_REPEATS)
        return cls(gaps, np.maximum(np.rint(weights * per_weight), 1).astype(int), rng)

    def update(self, models: Models, is_last: bool = False) -> None:
        for _ in range(_SWEEPS + (not self._n_sweeps) - is_last):
            self._sweep(models)
        self._drawn = self._pooled(models) if is_last else self._gaps
        _standardize(self._drawn)
        self._first = self._first or dict(models)

    def rows(self, child: int) -> Rows:
        rows, first = self._drawn.rows(child, self._drawn.counted(child)), self._first[child]
        if not first.regressions:
            return rows
        if child not in self._least:
            own = self._given.first_rows(child)
            self._least[child] = first.log_density(own.values, own.columns).min() - _UNSETTLED
        is_settled = first.log_density(rows.values, rows.columns) > self._least[child]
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
                codes[v, ~known] = codes[v, known][first[nearest]]
                gaps.values[v][~known] = seen[nearest]
                if v in numbers:
                    numbers[v] = gaps.values[v].copy()
        return replace(table, codes=codes, numbers=numbers)

    def _pooled(self, models: Models) -> Gaps:
        """The draws of several sweeps, as one table of the same total weight."""
        n_rows = self._gaps.table.n_rows
        n_sweeps = int(np.clip(_MOST_POOLED_ROWS // n_rows, 1, _MOST_REPEATS))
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
            logits = [models[u] for u in gaps.graph[v] if isinstance(models[u].choice, Logit)]
            n_parts = max((own.n_parts for own in logits), default=1)
            for block in blocks(len(rows), max(models[v].n_parts, _N_PROPOSALS + 1) * n_parts):
                self._redraw(v, rows[block], models)

    def _columns(self, variables: Iterable[int], rows: np.ndarray) -> dict[int, Column]:
        gaps = self._gaps
        return {v: gaps.variables[v].column(gaps.values[v][None, rows]) for v in variables}

    def _log_likelihoods(
        self, variable: int, options: np.ndarray, rows: np.ndarray, columns: Columns, models: Models
    ) -> Floats:
        """[option, row]: of the variable's children."""
        gaps, total = self._gaps, np.zeros((len(options), len(rows)))
        columns = {**columns, variable: gaps.variables[variable].column(options)}
        for child in gaps.graph.successors(variable):
            logs = models[child].log_density(columns[child].values, columns)
            tells = self._informative[child][rows]
            if self._n_sweeps == 1 and child not in gaps.hidden:  # its gaps hold mere guesses
                tells = tells & gaps.table.known[child, rows]
            np.add(total, logs, out=total, where=tells)
        return total

    def _redraw(self, variable: int, rows: np.ndarray, models: Models) -> None:
        gaps, model = self._gaps, models[variable]
        blanket = {v for child in (variable, *gaps.graph[variable]) for v in gaps.family(child)}
        columns = self._columns(blanket, rows)
        # A hidden number has many children, so that fresh draws would seldom suit them.
        is_near = bool(model.regressions) and (variable in gaps.hidden or self._n_sweeps % 2 == 0)
        if model.knots is None:
            log_priors = model.given(columns, 2).log_weights[:, 0]
            options: np.ndarray = np.arange(len(log_priors))[:, None]
        else:
            # Choosing among fresh draws and the present value leaves the posterior unchanged.
            log_priors, shape = np.zeros((1, 1)), (_N_PROPOSALS, len(rows))
            if is_near:
                proposals = self._nearby(variable, model, columns)
            else:
                proposals = model.draw(columns, shape, self._rng)
            options = np.vstack([columns[variable].values, np.broadcast_to(proposals, shape)])
        logs = log_priors + self._log_likelihoods(variable, options, rows, columns, models)
        chosen = choose(logs, self._rng.random(len(rows)))
        gaps.values[variable][rows] = np.take_along_axis(options, chosen[None], axis=0)[0]

    def _nearby(self, variable: int, model: LocalModel, columns: Columns) -> Floats:
        """Proposals for a number that its children pin down, where fresh draws would all miss.

        Two autoregressive steps, by way of a shared centre, keep them exchangeable with the present
        value under the variable's own distribution.
        """
        given, rng = model.given(columns, 2), self._rng
        normal, parts = given.variates(columns[variable].values, rng)
        step = _LEAST_STEP ** rng.random(n_rows := normal.shape[1])
        for n in (1, _N_PROPOSALS):
            normal = np.sqrt(1 - step**2) * normal + step * rng.standard_normal((n, n_rows))
        return given.from_normal(normal, parts)


def _standardize(gaps: Gaps) -> None:
    """Give each hidden number a mean of 0 and a deviation of 1.

    The rows leave both open, so EM would let them drift, and this also speeds it (Liu et al. 1998).
    """
    for v in gaps.hidden:
        if v in gaps.table.numbers and (weights := gaps.table.row_weights * gaps.needed[v]).any():
            values = gaps.values[v]
            values -= np.average(values, weights=weights)
            values /= np.sqrt(np.average(values**2, weights=weights)) or 1
