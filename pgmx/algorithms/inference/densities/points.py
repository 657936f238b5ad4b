"""The posteriors of some problems as weighted points, from a list, a grid or a sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pgmx.algorithms.decision.combinations import distinct_rows, shares
from pgmx.algorithms.decision.distributions import Powerset, choose
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.top_k import TIE_DECIMALS
from pgmx.algorithms.inference.densities.problems import Problems
from pgmx.algorithms.inference.samples import RELIABLE_COUNT, standard_error
from pgmx.algorithms.log_weights import log_sum, normalised
from pgmx.algorithms.protocols import Floats


@dataclass(frozen=True, eq=False)
class Points:
    """An answer for a label has a row for each problem that hides it."""

    problems: Problems
    values: Floats  # [problem, slot, point]
    log_weights: Floats  # [problem, point]; they sum to the probability of the evidence
    # How many independent draws would be as precise. Infinite if exact.
    size: Floats | float = math.inf
    labels: Sequence[int] = ()

    @cached_property
    def weights(self) -> Floats:
        return normalised(self.log_weights)

    @property
    def error(self) -> Floats:
        states = [v for v in self.labels if self.problems.sizes[v]]
        return standard_error(self.size, np.asarray(self.problems.hidden[:, states].any(axis=1)))

    def log_total(self) -> Floats:
        return log_sum(self.log_weights.T)

    def marginals(self) -> list[np.ndarray]:
        return [self._marginal(v) for v in self.labels]

    def estimates(self) -> list[np.ndarray]:
        """The most probable combination of the states, and the mean of each number."""
        sizes = self.problems.sizes
        found = {
            v: self._marginal(v).round(TIE_DECIMALS).argmax(axis=1) if sizes[v] else self._mean(v)
            for v in self.labels
        }
        states = [v for v in self.labels if sizes[v]]
        if (has_several := self.problems.hidden[:, states].sum(axis=1) > 1).any():
            best = np.full(len(self.problems), -1)
            best[has_several] = self._modes(states, np.flatnonzero(has_several))
            for v in states:
                which, slots = self._places(v)
                found[v] = np.where(
                    best[which] < 0, found[v], self.values[which, slots, best[which]]
                )
        return list(found.values())

    def quantiles(self, levels: Floats) -> list[Floats]:
        return [self._quantiles(v, levels) for v in self.labels]

    def draw(self, size: Any, rng: np.random.Generator) -> list[np.ndarray]:
        """`size` is a number of draws, which all problems make alike, or (problems, draws)."""
        uniforms, weights = np.atleast_2d(rng.random(size)), self.weights
        order = np.arange(weights.shape[1])
        if np.isfinite(self.size).all():  # even steps through a shuffled sample seldom repeat
            order, n = rng.permutation(order), uniforms.shape[1]
            uniforms = (uniforms.argsort(axis=1) + rng.random((len(uniforms), 1))) / n
        drawn = self._draw_around(order[choose(weights[:, order], uniforms)], size, rng)
        return list(map(self.problems.typed, self.labels, drawn))

    # The next three need every problem to hide every label.

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._powerset(k).best(k)

    def counts(self, positive: np.ndarray) -> CountDistribution:
        return self._powerset().counts(positive)

    def joint(self) -> np.ndarray:
        return self._powerset().joint()

    def _places(self, variable: int) -> tuple[np.ndarray, np.ndarray]:
        """The problems that hide it, and its slot in each."""
        which = np.flatnonzero(self.problems.hidden[:, variable])
        return which, self.problems.slots[which, variable]

    def _marginal(self, variable: int) -> Floats:
        at = self._places(variable)
        return shares(self.values[at], self.weights[at[0]], self.problems.sizes[variable])

    def _where_applicable(self, variable: int) -> tuple[Floats, Floats]:
        """A number's points and weights where it applies. NaN where it more likely does not."""
        at = self._places(variable)
        values, weights = self.values[at], self.weights[at[0]]
        if not (is_nan := np.isnan(values)).any():
            return values, weights
        weights = weights * ~is_nan
        totals = weights.sum(axis=1, keepdims=True)
        spare = np.where(is_nan, -np.inf, values).max(axis=1, keepdims=True)
        values = np.where(totals < 0.5, np.nan, np.where(is_nan, spare, values))
        return values, weights / totals.clip(min=0.5)

    def _mean(self, variable: int) -> Floats:
        return np.einsum("pk,pk->p", *self._where_applicable(variable))

    def _quantiles(self, variable: int, levels: Floats) -> Floats:
        values, weights = self._where_applicable(variable)
        return np.take_along_axis(values, locate(values, weights, levels)[0], axis=1)

    def _draw_around(
        self, chosen: np.ndarray, size: Any, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """For each label, draws from what the chosen points [problem, draw] stand for."""
        for which, slots in map(self._places, self.labels):
            yield self.values[which[:, None], slots[:, None], chosen[which]]

    def _modes(self, states: Sequence[int], which: np.ndarray) -> np.ndarray:
        """A point with the likeliest combination, or -1 where the sample is too thin to tell."""
        problems, codes = self.problems.take(which), np.zeros_like(self.weights[which], np.int64)
        for v in states:
            own = np.flatnonzero(problems.hidden[:, v])
            values = self.values[which[own], problems.slots[own, v]].astype(np.int64)
            codes[own] = codes[own] * (problems.sizes[v] | 1) + values  # odd, so it may wrap around
        order = codes.argsort(axis=1)
        is_new = np.diff(np.take_along_axis(codes, order, axis=1), axis=1) != 0
        kinds = np.pad(is_new, ((0, 0), (1, 0))).cumsum(axis=1)
        totals = shares(kinds, np.take_along_axis(self.weights[which], order, 1), order.shape[1])
        is_best = kinds == totals.round(TIE_DECIMALS).argmax(axis=1)[:, None]
        sizes = np.broadcast_to(self.size, len(self.problems))[which]
        is_reliable = totals.max(axis=1) * sizes >= RELIABLE_COUNT
        return np.where(is_reliable, order[np.arange(len(which)), is_best.argmax(axis=1)], -1)

    def _powerset(self, least: int = 0) -> Powerset:
        """Combinations without weight make it list `least`, so that all rows have as many."""
        sizes, rest, columns = self.problems.sizes[list(self.labels)], np.arange(least), []
        for v, size in zip(self.labels, sizes, strict=True):
            rest, spare = np.divmod(rest, size)
            columns.append(np.append(self.values[self._places(v)].astype(np.intp), spare))
        combinations, places = distinct_rows(np.column_stack(columns))
        places = places[: self.weights.size].reshape(self.weights.shape)
        return Powerset(combinations, shares(places, self.weights, len(combinations)), sizes)


Solutions = Iterator[tuple[np.ndarray, Points]]
"""Some of the problems that a method was given, with their posteriors, until all are solved."""


def evaluate(problems: Problems) -> Solutions:
    """Problems that hide nothing are one point. Their densities share the parents' columns."""
    children, logs = problems.among(problems.counted), np.zeros((1, len(problems)))
    read = {v for child in children for v in (child, *problems.models[child].parents)}
    columns = problems.columns({v: problems.values[None, :, v] for v in read})
    for v in children:
        found = problems.models[v].log_density(columns[v].values, columns)
        np.add(logs, found, out=logs, where=problems.counted[:, v])
    yield np.arange(len(problems)), Points(problems, np.zeros((len(problems), 0, 1)), logs.T)


def locate(values: Floats, weights: Floats, levels: Floats) -> tuple[np.ndarray, Floats]:
    """[problem, level]: the point that holds each quantile, and the share of it that lies below."""
    order, rows = values.argsort(axis=1), np.arange(len(values))[:, None]
    cumulative = weights[rows, order].cumsum(axis=1)
    at = np.minimum([row.searchsorted(levels) for row in cumulative], order.shape[1] - 1)
    beyond = (cumulative[rows, at] - levels) / weights[rows, order[rows, at]].clip(min=1e-300)
    return order[rows, at], 1 - beyond.clip(0, 1)
