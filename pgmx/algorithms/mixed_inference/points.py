"""A posterior as weighted points, from quadrature or from sampling."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgmx.algorithms.decision.combinations import all_combinations
from pgmx.algorithms.decision.distributions import Powerset, choose
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.batches import concatenate
from pgmx.algorithms.inference.potentials import finite_or_zero, log_sum
from pgmx.algorithms.mixed_inference.problems import Component
from pgmx.algorithms.protocols import Floats

# Up to this many combinations of states are all listed, for all rows at once.
_MOST_LISTED = 1024
# A sample cannot tell its own error below this effective size, or this share of the one wanted.
_THIN_SIZE, _THIN_SHARE = 30, 0.1
# A combination of states that fewer samples hold is no likelier than many that were never drawn.
_SAMPLES_FOR_A_MODE = 8


@dataclass(frozen=True, eq=False)
class Points:
    component: Component
    values: Mapping[int, np.ndarray]  # [row, point]
    log_weights: Floats  # they sum to the probability of the evidence
    widths: Floats | None = None  # on a grid of whole numbers, how many each point stands for
    wanted_size: int = 0  # the effective size that a sample aimed at; 0 for a grid

    def take(self, rows: np.ndarray) -> "Points":
        values = {v: points[rows] for v, points in self.values.items()}
        widths = None if self.widths is None else self.widths[rows]
        return replace(self, values=values, log_weights=self.log_weights[rows], widths=widths)

    @cached_property
    def weights(self) -> Floats:
        return np.exp(self.log_weights - finite_or_zero(self.log_total())[:, None])

    @cached_property
    def effective_size(self) -> Floats:
        return self.weights.sum(axis=1) / np.maximum((self.weights**2).sum(axis=1), 1e-300)

    @property
    def error(self) -> Floats | float:
        """The standard error of a probability, of a log-total, or of a standardised mean."""
        if not self.wanted_size:
            return 0.0
        deviation = 0.5 if any(self._n_states) else 1.0
        enough = max(_THIN_SIZE, _THIN_SHARE * min(self.wanted_size, 1_000))
        size = self.effective_size
        return np.where(size < enough, np.inf, deviation / np.sqrt(size.clip(min=1)))

    def log_total(self) -> Floats:
        return log_sum(self.log_weights.T)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        states, scores = concatenate([each.best(k) for each in self._powersets(k)])
        if self.component.task is Task.MODES:
            is_rare = np.exp(scores) * self.effective_size[:, None] < _SAMPLES_FOR_A_MODE
            alone = np.column_stack([marginal.argmax(axis=1) for marginal in self.marginals()])
            states = np.where(is_rare[..., None], alone[:, None], states)
        return states, scores

    def marginals(self) -> list[np.ndarray]:
        pairs = zip(self.component.labels, self._n_states, strict=True)
        return [self.shares(self.values[label], size) for label, size in pairs]

    def counts(self, positive: np.ndarray) -> CountDistribution:
        return CountDistribution(*concatenate([p.counts(positive) for p in self._powersets()]))

    def joint(self) -> np.ndarray:
        return np.concatenate([each.joint() for each in self._powersets()])

    def means(self) -> list[Floats]:
        return [(self.weights * self.values[v]).sum(axis=1) for v in self.component.labels]

    def quantiles(self, levels: Floats) -> list[Floats]:
        return [self._quantiles(label, levels) for label in self.component.labels]

    def draw(self, n: int, rng: np.random.Generator) -> list[np.ndarray]:
        if not self.wanted_size:
            return self.quantiles(rng.random(n))
        # Even steps through a shuffled sample repeat as few points as can be.
        order = rng.permutation(self.weights.shape[1])
        steps = (rng.permutation(n) + rng.random()) / n
        chosen = order[choose(self.weights[:, order], steps[None])]
        return [np.take_along_axis(self.values[v], chosen, axis=1) for v in self.component.labels]

    def shares(self, states: np.ndarray, n_states: int) -> np.ndarray:
        """[row, state]: the weight of the points in each state."""
        cells = states + n_states * np.arange(len(states))[:, None]
        totals = np.bincount(cells.ravel(), self.weights.ravel(), len(states) * n_states)
        return totals.reshape(-1, n_states)

    @property
    def _n_states(self) -> list[int]:
        return [self.component.sizes[label] for label in self.component.labels]

    def _quantiles(self, variable: int, levels: Floats) -> Floats:
        """Each point's weight is spread over its width, or else halfway to its neighbours."""
        model, order = self.component.models[variable], self.values[variable].argsort(axis=1)
        rows = np.arange(len(order))[:, None]
        values, weights = self.values[variable][rows, order], self.weights[rows, order]
        cumulative, last = weights.cumsum(axis=1), order.shape[1] - 1
        at = np.minimum([row.searchsorted(levels) for row in cumulative], last)
        own = values[rows, at]
        low, high = ((own + values[rows, (at + step).clip(0, last)]) / 2 for step in (-1, 1))
        if self.widths is not None:
            half = self.widths[rows, order[rows, at]] / 2 - 1e-6  # so that rounding stays inside
            low, high = own - half, own + half
        beyond = (cumulative[rows, at] - levels) / np.maximum(weights[rows, at], 1e-300)
        found = np.where(np.isin(own, model.masses), own, high - beyond.clip(0, 1) * (high - low))
        return np.rint(found) if model.regression and model.regression.support.whole else found

    def _powersets(self, least: int = 1) -> Iterator[Powerset]:
        """The labels' distribution for successive rows, over `least` combinations or more."""
        sizes, n_cells = np.array(self._n_states), math.prod(self._n_states)
        states = [self.values[label] for label in self.component.labels]
        if n_cells <= max(least, _MOST_LISTED):
            cells = np.ravel_multi_index(tuple(states), self._n_states)
            yield Powerset(all_combinations(sizes), self.shares(cells, n_cells), sizes)
            return
        # Combinations without weight give every row as many to rank.
        rest, spare = np.arange(least), np.empty((least, len(sizes)), int)
        for position, size in enumerate(sizes):
            rest, spare[:, position] = np.divmod(rest, size)
        for row, weights in enumerate(self.weights):
            combinations = np.vstack([np.column_stack([own[row] for own in states]), spare])
            yield Powerset.merging(combinations, np.pad(weights, (0, len(spare)))[None], sizes)
