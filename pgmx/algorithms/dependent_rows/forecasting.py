"""Run a dynamic network forward: over the last steps that were seen, and then the steps to come.

Cells that were seen are evidence about the gaps beside them, and cells that are planned are set.
A few variables with states get the exact forward algorithm, and anything else a particle filter.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.special import ndtri, softmax

from pgmx._memory import blocks
from pgmx._running import progress_bar
from pgmx.algorithms.inference.simulation import draw_forwards
from pgmx.algorithms.local_models.distributions import LocalModel, as_graph
from pgmx.algorithms.protocols import Floats

# Cells times groups times steps: the exact algorithm then takes a second or two.
_MOST_EXACT_WORK = 5e7
# NumPy's limit, less the groups' axis.
_MOST_AXES = 31

Cells = Mapping[int, Floats]
"""For some present variables, (groups, steps) of state numbers or numbers, and NaN for none."""


class Dynamics(NamedTuple):
    models: Sequence[LocalModel]
    past: Mapping[int, tuple[int, int]]
    """For each variable of the past: the present one that it was, and how many steps ago."""

    @property
    def order(self) -> list[int]:
        return list(nx.topological_sort(as_graph([model.parents for model in self.models])))

    @property
    def depths(self) -> dict[int, int]:
        """For each present variable, parents first: how many of its earlier steps are read."""
        depths = {v: 0 for v in self.order if v not in self.past}
        for parent in {p for v in depths for p in self.models[v].parents if p in self.past}:
            series, lag = self.past[parent]
            depths[series] = max(depths[series], lag)
        return depths


class Forecast(NamedTuple):
    dynamics: Dynamics
    cells: Cells
    """The past from which it starts, the steps that were seen since, and the plans."""
    n_lags: int
    n_ahead: int
    n_samples: int
    seed: int

    def summaries(
        self, asked: Collection[int], levels: Floats, show_progress: bool
    ) -> tuple[dict[int, Floats], bool]:
        """(groups × steps, ...) of probabilities, or of a mean and quantiles; and if exact."""
        models, (n_groups, length) = self.dynamics.models, next(iter(self.cells.values())).shape
        depths = self.dynamics.depths
        sizes = [len(models[v].constants) for v in depths for _ in range(depths[v] + 1)]
        is_exact = len(sizes) <= _MOST_AXES and all(model.knots is None for model in models)
        is_exact &= math.prod(sizes) * n_groups * length <= _MOST_EXACT_WORK
        widths = {
            v: models[v].n_parts if models[v].knots is None else 1 + len(levels) for v in asked
        }
        found = {v: np.empty((n_groups, self.n_ahead, width)) for v, width in widths.items()}
        n_cells = math.prod(sizes) if is_exact else self.n_samples * len(models)
        with progress_bar(n_groups * self.n_ahead, "Forecasting", show_progress) as bar:
            for block in blocks(n_groups, n_cells):
                part = self._replace(cells={v: own[block] for v, own in self.cells.items()})
                for k, step in enumerate((_exact_steps if is_exact else _sampled_steps)(part)):
                    for v in asked:
                        own = step[v] if is_exact else _summary(step[v], models[v], levels)
                        found[v][block, k] = own
                    bar.update(block.stop - block.start)
        return {v: own.reshape(-1, widths[v]) for v, own in found.items()}, is_exact


def _summary(draws: Floats, model: LocalModel, levels: Floats) -> Floats:
    if model.knots is None:
        return np.array([np.bincount(own, minlength=model.n_parts) / len(own) for own in draws])
    applying = [own[~np.isnan(own)] if (own == own).any() else own for own in draws]
    return np.array([[own.mean(), *np.quantile(own, levels)] for own in applying])


def _exact_steps(forecast: Forecast) -> Iterator[Cells]:
    """For each step ahead, each variable's probabilities: (groups, states)."""
    dynamics, cells, first, n_ahead, *_ = forecast
    models, depths = dynamics.models, dynamics.depths
    axes = [(v, lag) for v, depth in depths.items() for lag in range(depth + 1)]
    grids = np.ix_(np.zeros(1, int), *(models[v].constants for v, _ in axes))[1:]
    states = dict(zip(axes, grids, strict=True))
    places = {**dynamics.past, **{v: (v, 0) for v in depths}}
    columns = {v: models[v].column(states[at]) for v, at in places.items() if at in states}
    tables = {v: np.exp(models[v].log_density(states[v, 0], columns)) for v in depths}
    n_groups, n_steps = next(iter(cells.values())).shape

    def known(v: int, lag: int, step: int) -> tuple[Any, Any]:
        cell = cells[v][:, step].reshape(-1, *[1] * len(axes)) if v in cells else np.nan
        return ~np.isnan(cell), states[v, lag] == cell

    belief, n_seen = np.ones((n_groups, *[1] * len(axes))), n_steps - n_ahead
    for v, lag in (at for at in axes if at[1]):
        root = next((models[p] for p, at in dynamics.past.items() if at == (v, lag)), None)
        prior = 1 if root is None or root.parents else np.exp(root.log_density(states[v, lag], {}))
        belief = belief * np.where(*known(v, lag, first - lag), prior)
    for step in range(first, n_steps):
        for v, table in tables.items():
            is_known, agrees = known(v, 0, step)
            belief = belief * np.where(is_known, agrees * (table if step < n_seen else 1), table)
        belief /= belief.sum(axis=tuple(range(1, belief.ndim)), keepdims=True)
        if step >= n_seen:
            every = set(range(1, belief.ndim))
            yield {v: belief.sum(axis=tuple(every - {1 + axes.index((v, 0))})) for v in depths}
        oldest = tuple(1 + axes.index(at) for at in depths.items())
        aged = [len(models[v].constants) if lag else 1 for v, lag in axes]
        belief = belief.sum(axis=oldest).reshape(n_groups, *aged)


def _sampled_steps(forecast: Forecast) -> Iterator[Cells]:
    """For each step ahead, each variable's draws: (groups, samples)."""
    dynamics, cells, first, n_ahead, n_samples, seed = forecast
    models, depths, rng = dynamics.models, dynamics.depths, _Stratified(np.random.PCG64(seed))
    n_groups, n_steps = next(iter(cells.values())).shape
    shape, n_seen = (n_groups, n_samples), n_steps - n_ahead

    def known_or(drawn: np.ndarray, v: int, step: int) -> np.ndarray:
        cell = cells[v][:, step, None] if v in cells else np.nan
        return np.broadcast_to(np.where(np.isnan(cell), drawn, cell).astype(drawn.dtype), shape)

    prior = dict(draw_forwards({}, models, dynamics.order, (1, n_samples), rng))
    earlier = {
        v: [known_or(prior[v], v, first - lag) for lag in range(1, depth + 1)]
        for v, depth in depths.items()
    }
    for step in range(first, n_steps):
        past = {p: at for p, at in dynamics.past.items() if at[1] <= depths[at[0]]}
        columns = {p: models[p].column(earlier[v][lag - 1]) for p, (v, lag) in past.items()}
        log_weights = np.zeros(shape)
        for v in depths:
            values = known_or(models[v].draw(columns, (1, n_samples), rng), v, step)
            if step < n_seen and v in cells:
                is_seen = ~np.isnan(cells[v][:, step, None])
                log_weights += np.where(is_seen, models[v].log_density(values, columns), 0)
            columns[v] = models[v].column(values)
        earlier = {v: [columns[v].values, *own][: len(own)] for v, own in earlier.items()}
        if step >= n_seen:
            yield {v: columns[v].values for v in depths}
        else:
            kept = _resampled(log_weights)
            earlier = {
                v: [np.take_along_axis(x, kept, 1) for x in own] for v, own in earlier.items()
            }


def _resampled(log_weights: Floats) -> np.ndarray:
    """Systematic resampling, which leaves equal weights alone."""
    n_samples = log_weights.shape[1]
    totals = softmax(np.nan_to_num(log_weights, nan=-1e300, neginf=-1e300), axis=1).cumsum(axis=1)
    levels = (np.arange(n_samples) + 0.5) / n_samples
    return np.array([own.searchsorted(levels) for own in totals]).clip(max=n_samples - 1)


class _Stratified(np.random.Generator):
    """A Latin hypercube: each draw has every quantile once, so that means are nearly exact."""

    def random(self, size: Any = None, *arguments: Any, **options: Any) -> Any:
        return (self.permutation(size[-1]).reshape(size) + 0.5) / size[-1]

    def standard_normal(self, size: Any = None, *arguments: Any, **options: Any) -> Any:
        return ndtri(self.random(size))
