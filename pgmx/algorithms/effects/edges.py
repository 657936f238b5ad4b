"""The size of a fitted network's edges, from rows that it simulates and draws of its parameters."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.spatial import KDTree
from scipy.special import logsumexp, softmax

from pgmx._memory import blocks
from pgmx.algorithms.inference.simulation import draw_forwards
from pgmx.algorithms.least_squares import less_lines
from pgmx.algorithms.local_models.distributions import LocalModel, as_graph
from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.protocols import Floats

# Simulated rows: in all, for an estimate, and for each draw of the parameters.
_POOL, _ROWS, _FEW_ROWS = 10_000, 2_000, 16
# They give a standard error to about 6%.
_DRAWS = 150
# More follow the other parents less closely. The information cannot pass their logarithm.
_NEIGHBOURS = 128
_CURVE_POINTS = 40
# Steps. More would carry a growing series far past its table.
_WARM_UP = 20

Rows = Mapping[int, np.ndarray]


class Size(NamedTuple):
    measure: int
    states: tuple[int, int] | None
    """The state that is compared, and its reference. None for a slope."""
    effect: float
    error: float


class Curve(NamedTuple):
    places: np.ndarray
    means: Floats
    """[measure, place]"""
    draws: Floats
    """[draw of the parameters, measure, place], spread as the error is. NaN without one."""


@dataclass(frozen=True, eq=False)
class Simulated:
    models: Sequence[LocalModel]
    measures: Sequence[Floats]
    """Of each variable with states, [measure, state]. A state past those does not apply."""
    quantities: Mapping[int, Floats]
    """The states' values, for the variables whose effect is a slope."""
    spans: Mapping[int, tuple[float, float]]
    """Of each number, in the table."""
    past: Mapping[int, tuple[int, int]]
    """Of a dynamic network: each lagged variable's present one, and how many steps back it is."""
    hidden: Collection[int]
    n_samples: float
    seed: int

    @cached_property
    def pool(self) -> Rows:
        """A dynamic network knows how its lags go together only by running for some steps."""
        models, rng = dict(enumerate(self.models)), np.random.default_rng(self.seed)
        rows = self._forward(models, rng, {})
        if self.past:
            steps = [{now: rows[v] for v, (now, _) in self.past.items()}]
            steps *= max(back for _, back in self.past.values())
            for _ in range(_WARM_UP):
                past = {v: steps[-back][now] for v, (now, back) in self.past.items()}
                rows = self._forward(models, rng, past)
                kept = {v: rows[v].clip(*self.spans.get(v, (0, None))) for v in steps[0]}
                steps = [*steps[1:], kept]
        return rows

    @cached_property
    def _graph(self) -> nx.DiGraph:
        return as_graph([model.parents for model in self.models])

    def size(self, child: int, parent: int) -> Size:
        """The slope of the curve over the parent's values, or its rise between two states.

        Of several measures and states, it takes those that a sample would tell apart best.
        """
        values = self.pool[parent][self._applies(parent, self.pool[parent])]
        places, states = self.places(parent), None
        if parent in self.spans or parent in self.quantities:
            if not np.ptp(places := _quantiles(values)):  # nearly all are one value
                places = _quantiles(np.unique(values))
            _, means, draws = self.curve(child, parent, places)
            numbers = self.quantities[parent][places] if parent in self.quantities else places
            factors = np.linalg.pinv((numbers - numbers.mean())[:, None])[0]
            measure = int(np.abs(means @ factors).argmax())
        else:
            _, means, draws = self.curve(child, parent, places)
            shares = np.bincount(values, minlength=len(places)) / len(values)
            away = (means - (means @ shares)[:, None]) * np.sqrt(shares)
            measure = int(np.ptp(away, axis=1).argmax())
            ranked = away[measure].argsort(kind="stable")[[0, -1]]
            states = int(ranked.max()), int(ranked.min())
            factors = 1.0 * (places == states[0]) - (places == states[1])
        return Size(measure, states, means[measure] @ factors, np.std(draws[:, measure] @ factors))

    def curve(self, child: int, parent: int, places: np.ndarray) -> Curve:
        """The child's mean at these values of one parent, averaged over the other parents."""
        fitted, rng = self.models[child], self._rng()

        def means(model: LocalModel, n_rows: int) -> Floats:
            rows = {v: self.pool[v][None, :n_rows] for v in model.parents}
            columns = self._columns({**rows, parent: places[:, None]})
            if child in self.spans:
                found = model.mean(columns, 2)[None]
            else:
                logs = model.given(columns, 2).log_weights[: self.measures[child].shape[1]]
                found = np.tensordot(self.measures[child], softmax(logs, axis=0), 1)
            return np.broadcast_to(found.mean(axis=2), (len(found), len(places)))

        draws = np.array([means(fitted.drawn(rng), _FEW_ROWS) for _ in range(_DRAWS)])
        centre = means(fitted, _ROWS // 4)
        # The fit took the draws of hidden ends for data. As with any error of measurement, they
        # tell less by their reliability, and a number's unit is an estimate too.
        shares = {v: self._reliability(v, child) for v in (parent, child) if v in self.hidden}
        unit = sum(0.5 / share for v, share in shares.items() if v in self.spans)
        stretches = rng.normal(0, math.sqrt(unit / self.n_samples), (_DRAWS, 1, 1))
        draws /= math.sqrt(math.prod(shares.values()))
        draws += stretches * (centre - centre.mean(axis=1, keepdims=True))
        return Curve(places, centre, draws * (fitted.has_posterior or np.nan))

    def _reliability(self, hidden: int, child: int) -> float:
        """The share of its variance that its children tell: for a number, all but `child`."""
        options = _quantiles(self.pool[hidden])
        rows = {v: values[None, : _ROWS // 4] for v, values in self.pool.items()}
        columns = self._columns(rows | {hidden: options[:, None]})
        logs = np.zeros((len(options), 1))
        for v in set(self._graph[hidden]) - ({child} if hidden in self.spans else set()):
            logs = logs + self.models[v].log_density(rows[v], columns)
        features = options[None] if hidden in self.spans else options == np.c_[np.unique(options)]
        chances = softmax(logs, axis=0)
        left = (features**2 @ chances - (features @ chances) ** 2).sum(axis=0).mean()
        return float(max(1 - left / (features.var(axis=1).sum() or 1), 1 / self.n_samples))

    def places(self, v: int) -> np.ndarray:
        """Its states, or even steps over nearly all its values."""
        if v not in self.spans:
            return np.arange(self.measures[v].shape[1])
        low, high = np.nanquantile(self.pool[v], [0.005, 0.995]).clip(*self.spans[v])
        return np.linspace(low, high, _CURVE_POINTS)

    def association(self, target: int, source: int) -> Curve:
        """One variable's mean where another is seen at each value, with nothing held."""
        needed = {target, source}.union(*(nx.ancestors(self._graph, v) for v in (target, source)))
        places = self.places(source)
        if source in self.spans:
            places = np.unique(np.nanquantile(self.pool[source], np.linspace(0.03, 0.97, 15)))

        def means(models: Mapping[int, LocalModel]) -> Floats:
            rows = self._forward(models, self._rng(), {v: self.pool[v] for v in self.past})
            kept = self._applies(source, rows[source]) & self._applies(target, rows[target])
            near = ((places[1:] + places[:-1]) / 2).searchsorted(rows[source][kept])
            values = rows[target][kept]
            own = self.measures[target][:, values] if self.measures[target].size else [values]
            sums = np.array([np.bincount(near, w, len(places)) for w in (None, *own)])
            return np.asarray(sums[1:] / np.where(sums[0], sums[0], np.nan))

        rng = np.random.default_rng([self.seed, 2])
        fitted = {v: self.models[v] for v in sorted(needed)}
        draws = [means({v: fitted[v].drawn(rng) for v in fitted}) for _ in range(_DRAWS // 3)]
        is_known = all(model.has_posterior for model in fitted.values())
        return Curve(places, means(fitted), np.array(draws) * (is_known or np.nan))

    def information(self, child: int, parent: int) -> float:
        """Their mutual information given the other parents, in nats.

        Each row's density is set against its mean over the values that the parent takes in rows
        with nearly the same other parents.
        """
        model, pool, own = self.models[child], self.pool, self.models[parent]
        others = [self._coordinates(v) for v in model.parents if v != parent]
        # Rows that tie are told apart at random.
        points = np.column_stack([*others, self._rng().random(_POOL) * 1e-6])
        near = KDTree(points).query(points[:_ROWS], _NEIGHBOURS)[1]
        rivals = pool[parent][near]
        if others and parent in self.spans and not len(own.masses):  # moved along their trend
            trend = pool[parent] - less_lines(pool[parent], others)
            rivals = rivals + (trend[:_ROWS, None] - trend[near])
        total = 0.0
        for block in blocks(_ROWS, _NEIGHBOURS * model.n_parts):
            rows = {v: pool[v][block, None] for v in model.parents} | {parent: rivals[block]}
            logs = model.log_density(pool[child][block, None], self._columns(rows))
            total += (logs[:, 0] - logsumexp(logs, axis=1, b=1 / logs.shape[1])).sum()
        return max(total / _ROWS, 0.0)

    def _rng(self) -> np.random.Generator:
        """Independent of the pool's."""
        return np.random.default_rng([self.seed, 1])

    def _coordinates(self, v: int) -> Floats:
        """Standard scores; states lie further apart than any."""
        if v not in self.spans:
            return 100.0 * self.pool[v]
        numbers = self.models[v].column(self.pool[v]).numbers
        return np.asarray((numbers - numbers.mean()) / (numbers.std() or 1))

    def _applies(self, v: int, values: np.ndarray) -> np.ndarray:
        return values < self.measures[v].shape[1] if self.measures[v].size else ~np.isnan(values)

    def _columns(self, rows: Rows) -> dict[int, Column]:
        return {v: self.models[v].column(values) for v, values in rows.items()}

    def _forward(
        self, models: Mapping[int, LocalModel], rng: np.random.Generator, given: Rows
    ) -> Rows:
        order = filter(models.__contains__, nx.topological_sort(self._graph))
        drawn = draw_forwards(given, models, order, (_POOL,), rng)
        return {v: np.broadcast_to(values, _POOL) for v, values in drawn}


def _quantiles(values: np.ndarray) -> np.ndarray:
    levels = (np.arange(_CURVE_POINTS) + 0.5) / _CURVE_POINTS
    return np.asarray(np.quantile(values, levels, method="inverted_cdf"))
