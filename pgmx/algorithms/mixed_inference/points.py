"""A posterior as weighted points, from quadrature or from sampling."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgmx.algorithms.decision.combinations import all_combinations
from pgmx.algorithms.decision.distributions import Powerset
from pgmx.algorithms.inference.potentials import finite_or_zero, log_sum
from pgmx.algorithms.mixed_inference.components import Network
from pgmx.algorithms.protocols import Floats

# Up to this many combinations of states are all listed, for all rows at once.
_MOST_LISTED = 1024


@dataclass(frozen=True, eq=False)
class Points:
    network: Network
    values: Mapping[int, np.ndarray]  # [row, point]
    log_weights: Floats  # they sum to the probability of the evidence
    is_sample: bool
    widths: Floats | None = None  # on a grid of whole numbers, how many each point stands for

    def take(self, rows: np.ndarray) -> "Points":
        values = {v: points[rows] for v, points in self.values.items()}
        widths = None if self.widths is None else self.widths[rows]
        return Points(self.network, values, self.log_weights[rows], self.is_sample, widths)

    def log_total(self) -> Floats:
        return log_sum(self.log_weights.T)

    @cached_property
    def weights(self) -> Floats:
        return np.exp(self.log_weights - finite_or_zero(self.log_total())[:, None])

    @cached_property
    def effective_size(self) -> Floats:
        return self.weights.sum(axis=1) / np.maximum((self.weights**2).sum(axis=1), 1e-300)

    def mean(self, variable: int) -> Floats:
        return (self.weights * self.values[variable]).sum(axis=1)

    def quantiles(self, variable: int, levels: Floats) -> Floats:
        """Each point's weight is spread over its width, or else halfway to its neighbours."""
        model, order = self.network.models[variable], self.values[variable].argsort(axis=1)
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

    def draw(self, n: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
        """From the posterior of the one row."""
        if not self.is_sample:
            return {v: self.quantiles(v, rng.random(n))[0] for v in self.values}
        # Even steps through a shuffled sample repeat as few points as can be.
        order = rng.permutation(self.weights.shape[1])
        cumulative = self.weights[0, order].cumsum()
        steps = (rng.permutation(n) + rng.random()) / n * cumulative[-1]
        chosen = order[cumulative.searchsorted(steps)]
        return {v: points[0, chosen] for v, points in self.values.items()}

    def shares(self, states: np.ndarray, n_states: int) -> np.ndarray:
        """[row, state]: the weight of the points in each state."""
        cells = states + n_states * np.arange(len(states))[:, None]
        totals = np.bincount(cells.ravel(), self.weights.ravel(), len(states) * n_states)
        return totals.reshape(-1, n_states)

    def powersets(self, labels: Sequence[int]) -> Iterator[Powerset]:
        """The distribution of these states, for successive rows."""
        sizes = np.array([self.network.sizes[label] for label in labels])
        states = [self.values[label] for label in labels]
        if (n_cells := math.prod(sizes.tolist())) <= _MOST_LISTED:
            cells = np.ravel_multi_index(tuple(states), sizes.tolist())
            yield Powerset(all_combinations(sizes), self.shares(cells, n_cells), sizes)
            return
        # Combinations without weight give every row as many to rank.
        rest, spare = np.arange(_MOST_LISTED), np.empty((_MOST_LISTED, len(sizes)), int)
        for position, size in enumerate(sizes):
            rest, spare[:, position] = np.divmod(rest, size)
        for row, weights in enumerate(self.weights):
            combinations = np.vstack([np.column_stack([own[row] for own in states]), spare])
            yield Powerset.merging(combinations, np.pad(weights, (0, len(spare)))[None], sizes)
