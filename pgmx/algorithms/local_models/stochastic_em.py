"""The E-step for any network: Markov chains over the missing cells (Celeux and Diebolt 1985)."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from scipy.special import ndtr, ndtri

from pgmx.algorithms.local_models.distributions import LocalModel, close_up, pick
from pgmx.algorithms.local_models.observations import Observations
from pgmx.algorithms.local_models.predictors import Columns
from pgmx.algorithms.protocols import Floats

# A short table gets several chains for each row with gaps, so that their noise averages out.
_WANTED_CHAINS, _MOST_CHAINS_A_ROW = 3_000, 5
_N_PROPOSALS = 8
_SHORTEST_STEP = 0.003  # of the spread that a number has given its parents
_CELLS_AT_ONCE = 1 << 17


class Chains:
    """`data` holds a row for each chain, with its present draws at the gaps."""

    BURN_IN = 6  # sweeps before the draws are worth fitting to

    def __init__(self, data: Observations, rng: np.random.Generator):
        open_weights = data.weights * (data.needed & ~data.known).any(axis=0)
        per_weight = min(_WANTED_CHAINS / open_weights.sum(), _MOST_CHAINS_A_ROW)
        copies = np.maximum(np.rint(open_weights * per_weight), 1).astype(int)
        rows = np.arange(len(copies)).repeat(copies)
        self.data, self._rng = data.take(rows, (data.weights / copies)[rows]), rng
        self._order = [v for v in nx.topological_sort(data.graph) if v in data.gappy]
        self._n_sweeps = 0
        for v in self._order:
            values, known = self.data.values[v], self.data.known[v]
            values[~known] = rng.choice(values[known], np.sum(~known)) if known.any() else 0

    def sweep(self, models: Sequence[LocalModel]) -> None:
        """Draw each missing cell again, given the rest of its row."""
        self._n_sweeps += 1
        for v in self._order:
            rows = np.flatnonzero(self.data.needed[v] & ~self.data.known[v])
            step = _CELLS_AT_ONCE // _N_PROPOSALS
            for start in range(0, len(rows), step):
                self._redraw(v, rows[start : start + step], models)

    def pooled(self, models: Sequence[LocalModel], n_sweeps: int) -> Observations:
        """The draws of several sweeps, as one table of the same total weight."""
        n_rows = len(self.data.weights)
        weights = np.tile(self.data.weights / n_sweeps, n_sweeps)
        pool = self.data.take(np.tile(np.arange(n_rows), n_sweeps), weights)
        for sweep in range(n_sweeps):
            self.sweep(models)
            for v in self._order:
                pool.values[v][sweep * n_rows : (sweep + 1) * n_rows] = self.data.values[v]
        return pool

    def _redraw(self, variable: int, rows: np.ndarray, models: Sequence[LocalModel]) -> None:
        data, model = self.data, models[variable]
        children = list(data.graph.successors(variable))
        blanket = {v for child in (variable, *children) for v in data.family(child)}
        columns = {v: models[v].column(data.values[v][None, rows]) for v in blanket}
        if model.knots is None and model.choice is not None:
            log_weights = model.choice.log_probabilities(columns, 2)[:, 0]
            options: np.ndarray = np.arange(len(log_weights))[:, None]
        else:
            # Choosing among fresh draws and the present value leaves the posterior unchanged.
            present, log_weights = data.values[variable][rows], np.zeros((_N_PROPOSALS, 1))
            if self._n_sweeps % 2 or model.regression is None:
                options = model.draw(columns, (_N_PROPOSALS, len(rows)), self._rng)
            else:
                options = self._nearby(model, present, columns)
            options[0] = present
        columns[variable] = model.column(options)
        for child in children:
            listens = (data.needed[child] & ~data.forced(child))[rows]
            logs = models[child].log_density(columns[child].values, columns)
            log_weights = log_weights + np.where(listens, logs, 0)
        chosen = pick(log_weights, self._rng.random(len(rows)))
        data.values[variable][rows] = np.take_along_axis(options, chosen[None], axis=0)[0]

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
