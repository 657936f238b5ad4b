"""The size of a fitted network's edges, from rows that it simulates and draws of its parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.spatial import KDTree
from scipy.special import logsumexp, softmax

from pgmx._memory import blocks
from pgmx.algorithms.local_models.distributions import LocalModel, as_graph
from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.protocols import Floats

# Simulated rows: in all, for an estimate, and for its error, which is repeated for each draw.
_POOL, _ROWS, _FEW_ROWS = 10_000, 2_000, 100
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
    errors: Floats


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
    seed: int

    @cached_property
    def pool(self) -> Rows:
        """A dynamic network knows how its lags go together only by running for some steps."""
        models, rng = dict(enumerate(self.models)), np.random.default_rng(self.seed)
        rows = _forward(models, self._order, rng, {})
        if self.past:
            steps = [{now: rows[v] for v, (now, _) in self.past.items()}]
            steps *= max(back for _, back in self.past.values())
            for _ in range(_WARM_UP):
                past = {v: steps[-back][now] for v, (now, back) in self.past.items()}
                rows = _forward(models, self._order, rng, past)
                steps = [*steps[1:], {now: self._in_span(now, rows[now]) for now in steps[0]}]
        return rows

    @cached_property
    def _order(self) -> list[int]:
        return list(nx.topological_sort(as_graph([model.parents for model in self.models])))

    def sizes(self, child: int) -> list[Size]:
        """For each parent, the change in the child's mean, with the other parents held."""
        model = self.models[child]
        choices = [self._clearest(child, parent) for parent in model.parents]

        def effects(n_rows: int) -> Callable[[LocalModel], Floats]:
            pairs = zip(model.parents, choices, strict=True)
            parts = [self._probe(child, parent, states, n_rows) for parent, (_, states) in pairs]
            rows = {p: np.concatenate([own[p] for own, _ in parts]) for p in model.parents}
            factors = np.array([own for _, own in parts])
            picked = [measure for measure, _ in choices], np.arange(len(parts))
            return lambda model: (
                self._means(child, model, rows).reshape(-1, *factors.shape)[picked] * factors
            ).sum(axis=1)

        errors = self._errors(model, effects(_FEW_ROWS))
        found = zip(choices, effects(_ROWS)(model).tolist(), errors.tolist(), strict=True)
        return [Size(*choice, effect, error) for choice, effect, error in found]

    def curve(self, child: int, parent: int) -> Curve:
        """The child's mean at values of one parent, averaged over the other parents."""
        places, model = self._places(parent), self.models[child]
        means = self._averaged(child, parent, places, _ROWS)(model)
        errors = self._errors(model, self._averaged(child, parent, places, _FEW_ROWS // 4))
        return Curve(places, means, errors)

    def association(self, target: int, source: int) -> Curve:
        """One variable's mean where another is seen at each value, with nothing held."""
        graph = as_graph([model.parents for model in self.models])
        needed = {target, source} | nx.ancestors(graph, target) | nx.ancestors(graph, source)
        order, places = [v for v in self._order if v in needed], self._places(source)
        if self.models[source].knots is not None:
            places = np.unique(np.nanquantile(self.pool[source], np.linspace(0.03, 0.97, 15)))

        def means(models: Mapping[int, LocalModel]) -> Floats:
            rows = _forward(models, order, self._rng(), {v: self.pool[v] for v in self.past})
            kept = self._applies(source, rows[source]) & self._applies(target, rows[target])
            near = ((places[1:] + places[:-1]) / 2).searchsorted(rows[source][kept])
            values = rows[target][kept]
            own = self.measures[target][:, values] if self.measures[target].size else [values]
            sums = np.array([np.bincount(near, w, len(places)) for w in (None, *own)])
            return np.asarray(sums[1:] / np.where(sums[0], sums[0], np.nan))

        rng, fitted = np.random.default_rng([self.seed, 2]), {v: self.models[v] for v in order}
        draws = [means({v: fitted[v].drawn(rng) for v in order}) for _ in range(_DRAWS // 3)]
        is_known = all(model.has_posterior for model in fitted.values())
        return Curve(places, means(fitted), np.std(draws, axis=0) * (1 if is_known else np.nan))

    def information(self, child: int, parent: int) -> float:
        """Their mutual information given the other parents, in nats.

        Each row's density is set against its mean over the values that the parent takes in rows
        with nearly the same other parents.
        """
        model, pool, own = self.models[child], self.pool, self.models[parent]
        if model.is_exact:
            return np.inf
        others = [self._coordinates(v) for v in model.parents if v != parent]
        # Rows that tie are told apart at random.
        points = np.column_stack([*others, self._rng().random(_POOL) * 1e-6])
        near = KDTree(points).query(points[:_ROWS], _NEIGHBOURS)[1]
        rivals = pool[parent][near]
        if others and own.knots is not None and not len(own.masses):  # moved along their trend
            design = np.column_stack([*others, np.ones(_POOL)])
            trend = design @ np.linalg.lstsq(design, pool[parent])[0]
            rivals = rivals + (trend[:_ROWS, None] - trend[near])
        total = 0.0
        for block in blocks(_ROWS, _NEIGHBOURS * model.n_parts):
            rows = {v: pool[v][block, None] for v in model.parents} | {parent: rivals[block]}
            columns = {v: self.models[v].column(values) for v, values in rows.items()}
            logs = model.log_density(pool[child][block, None], columns)
            total += (logs[:, 0] - logsumexp(logs, axis=1, b=1 / logs.shape[1])).sum()
        return max(total / _ROWS, 0.0)

    def _in_span(self, v: int, values: np.ndarray) -> np.ndarray:
        return values.clip(*self.spans[v]) if v in self.spans else values

    def _rng(self) -> np.random.Generator:
        """Independent of the pool's."""
        return np.random.default_rng([self.seed, 1])

    def _coordinates(self, v: int) -> Floats:
        """Standard scores; states lie further apart than any."""
        if self.models[v].knots is None:
            return 100.0 * self.pool[v]
        numbers = self.models[v].column(self.pool[v]).numbers
        return np.asarray((numbers - numbers.mean()) / (numbers.std() or 1))

    def _applies(self, v: int, values: np.ndarray) -> np.ndarray:
        return values < self.measures[v].shape[1] if self.measures[v].size else ~np.isnan(values)

    def _places(self, v: int) -> np.ndarray:
        if self.models[v].knots is None:
            return np.arange(self.measures[v].shape[1])
        return np.linspace(
            *self._in_span(v, np.nanquantile(self.pool[v], [0.005, 0.995])), _CURVE_POINTS
        )

    def _means(self, child: int, model: LocalModel, rows: Rows) -> Floats:
        """[measure, row]"""
        columns = {v: self.models[v].column(values) for v, values in rows.items()}
        if model.knots is not None:
            means = model.mean(columns, 1)[None]
        else:
            logs = model.given(columns, 1).log_weights[: self.measures[child].shape[1]]
            means = self.measures[child] @ softmax(logs, axis=0)
        return np.broadcast_to(means, (len(means), len(rows[model.parents[0]])))

    def _averaged(
        self, child: int, parent: int, places: np.ndarray, n_rows: int
    ) -> Callable[[LocalModel], Floats]:
        rows = {v: np.tile(self.pool[v][:n_rows], len(places)) for v in self.models[child].parents}
        rows[parent] = places.repeat(n_rows)
        return lambda model: (
            self._means(child, model, rows).reshape(-1, len(places), n_rows).mean(axis=2)
        )

    def _clearest(self, child: int, parent: int) -> tuple[int, tuple[int, int] | None]:
        """The measure, and the pair of the parent's states, that a sample would tell apart best."""
        model, places = self.models[child], self._places(parent)
        if self.models[parent].knots is not None or parent in self.quantities:
            rows, factors = self._probe(child, parent, None, _ROWS)
            return int(np.abs(self._means(child, model, rows) @ factors).argmax()), None
        means = self._averaged(child, parent, places, _FEW_ROWS)(model)
        rarity = 1 / (np.bincount(self.pool[parent], minlength=len(places))[places] + 1e-9)
        # Of many states, only those furthest from the average can be in the best pair.
        away = (means - (means @ (1 / rarity))[:, None] / (1 / rarity).sum()) / np.sqrt(rarity)
        ends = np.sort([away.argmin(axis=1), away.argmax(axis=1)], axis=0)
        measure = int(np.ptp(away, axis=1).argmax())
        first, last = ends[:, measure].tolist()
        return measure, (last, first) if first < last else (len(places) - 1, 0)

    def _probe(
        self, child: int, parent: int, states: tuple[int, int] | None, n_rows: int
    ) -> tuple[Rows, Floats]:
        """Rows, and the factors that make an effect of the child's means in them.

        Each row comes with two values of the parent. For a slope they are drawn, and the factors
        are those of least squares.
        """
        rows = {v: np.tile(self.pool[v][:n_rows], 2) for v in self.models[child].parents}
        if states is not None:
            rows[parent] = np.repeat(states, n_rows)
            return rows, np.repeat([1, -1], n_rows) / n_rows
        values = np.sort(self.pool[parent][self._applies(parent, self.pool[parent])])
        # Evenly spaced in rank, so that few rows still span the parent's values.
        ranks = ((np.arange(2 * n_rows) + 0.5) * len(values) / (2 * n_rows)).astype(int)
        rows[parent] = self._rng().permutation(values[ranks])
        numbers = (
            self.quantities[parent][rows[parent]] if parent in self.quantities else rows[parent]
        )
        steps = numbers[:n_rows] - numbers[n_rows:]
        return rows, np.concatenate([steps, -steps]) / (steps @ steps or np.nan)

    def _errors(self, model: LocalModel, answer: Callable[[LocalModel], Floats]) -> Floats:
        if not model.has_posterior:
            return answer(model) * np.nan
        rng = self._rng()
        return np.asarray(np.std([answer(model.drawn(rng)) for _ in range(_DRAWS)], axis=0))


def _forward(
    models: Mapping[int, LocalModel], order: Sequence[int], rng: np.random.Generator, given: Rows
) -> Rows:
    columns: dict[int, Column] = {}
    for v in order:
        values = given[v] if v in given else models[v].draw(columns, (_POOL,), rng)
        columns[v] = models[v].column(np.broadcast_to(values, _POOL))
    return {v: column.values for v, column in columns.items()}
