"""The distribution of one variable given its parents.

Every variable is drawn in up to two steps. A *choice* picks a state; for a number it picks one of
its point masses, or the rest. A *regression* then turns a standard normal draw into that rest.
Log-densities are in the variable's own units: a probability for a state, a point mass or a whole
number, and a density otherwise.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import log_ndtr, ndtr

from pgmx.algorithms.inference.potentials import choose, log_sum
from pgmx.algorithms.local_models.predictors import Column, Columns, Predictor
from pgmx.algorithms.protocols import Floats

Parents = Sequence[tuple[int, ...]]
LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class ProbabilityTable:
    parents: tuple[int, ...]
    probabilities: Floats  # [state, state of each parent]

    @cached_property
    def _logs(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities)

    def log_probabilities(self, columns: Columns, ndim: int) -> Floats:
        """[state, ...]."""
        states = np.arange(len(self.probabilities)).reshape(-1, *[1] * ndim)
        return self.log_probability(states, columns)

    def log_probability(self, states: np.ndarray, columns: Columns) -> Floats:
        return self._logs[(states, *(columns[parent].values for parent in self.parents))]


class Logit(NamedTuple):
    """A softmax of the predictor's outputs. A single output is the log-odds of the second state."""

    predictor: Predictor

    def log_probabilities(self, columns: Columns, ndim: int) -> Floats:
        return log_softmax(self.predictor(columns, ndim))

    def log_probability(self, states: np.ndarray, columns: Columns) -> Floats:
        logs = self.log_probabilities(columns, states.ndim)
        return np.take_along_axis(logs, states[None], axis=0)[0]


def log_softmax(outputs: Floats) -> Floats:
    if len(outputs) == 1:
        outputs = np.concatenate([np.zeros_like(outputs), outputs])
    return outputs - log_sum(outputs)


@dataclass(frozen=True, eq=False)
class Warp:
    """An increasing map through the points (x, y): straight between them, and beyond the ends."""

    name: str
    x: Floats
    y: Floats

    @cached_property
    def slopes(self) -> Floats:
        return np.diff(self.y) / np.diff(self.x)

    @property
    def is_straight(self) -> bool:
        return len(self.x) == 2

    def __call__(self, x: Floats) -> Floats:
        return self.with_log_slope(x)[0]

    def with_log_slope(self, x: Floats) -> tuple[Floats, Floats]:
        piece = 0 if self.is_straight else self.x[1:-1].searchsorted(x)
        return self.y[piece] + self.slopes[piece] * (x - self.x[piece]), np.log(self.slopes)[piece]

    def inverse(self, y: Floats) -> Floats:
        piece = 0 if self.is_straight else self.y[1:-1].searchsorted(y)
        return self.x[piece] + (y - self.y[piece]) / self.slopes[piece]


class Support(NamedTuple):
    """The values that a regression gives. What it would put past a bound goes to that bound."""

    whole: bool
    lowest: float
    highest: float

    def interval(self, values: Floats) -> tuple[Floats, Floats]:
        """The numbers that are rounded to each whole one."""
        return (
            np.where(values == self.lowest, -np.inf, values - 0.5),
            np.where(values == self.highest, np.inf, values + 0.5),
        )


class Regression(NamedTuple):
    """scale(value) = location + exp(log_spread) * residual, where noise(residual) is normal.

    Whole numbers are rounded from that, as in Kowal and Canale (2020).
    """

    scale: Warp
    location: Predictor
    log_spread: Predictor
    noise: Warp
    support: Support

    def given(self, columns: Columns, ndim: int) -> "Conditional":
        return Conditional(self, self.location(columns, ndim)[0], self.log_spread(columns, ndim)[0])

    def is_gaussian_in(self, hidden: Collection[int]) -> bool:
        """Whether it is normal, with a mean linear in `hidden` and a spread that ignores them."""
        curves = self.location.is_nonlinear_in(hidden) or self.log_spread.is_nonlinear_in(hidden)
        is_normal = self.scale.is_straight and self.noise.is_straight
        return is_normal and not (curves or self.support.whole)


class Conditional(NamedTuple):
    """A regression, once its parents' values are known."""

    regression: Regression
    location: Floats
    log_spread: Floats

    def to_normal(self, values: Floats) -> Floats:
        residuals = (self.regression.scale(values) - self.location) * np.exp(-self.log_spread)
        return self.regression.noise(residuals)

    def from_normal(self, normal: Floats) -> Floats:
        scale, _, _, noise, (whole, lowest, highest) = self.regression
        values = scale.inverse(self.location + np.exp(self.log_spread) * noise.inverse(normal))
        return np.clip(np.rint(values) if whole else values, lowest, highest)

    def log_density(self, values: Floats) -> Floats:
        scale, _, _, noise, support = self.regression
        if support.whole:
            return log_normal_mass(*map(self.to_normal, support.interval(values)))
        scaled, log_slope = scale.with_log_slope(values)
        normal, log_noise_slope = noise.with_log_slope(
            (scaled - self.location) * np.exp(-self.log_spread)
        )
        return (log_slope - LOG_ROOT_2PI - self.log_spread) + log_noise_slope - 0.5 * normal**2


def log_normal_mass(low: Floats, high: Floats) -> Floats:
    """log P(low < N(0, 1) < high), also far out in a tail."""
    low, high = np.minimum(low, -high), np.minimum(high, -low)  # the left tail keeps its digits
    mass = ndtr(high) - ndtr(low)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(mass)
        if (far := (mass < 1e-290) & (low < high)).any():
            upper = log_ndtr(high[far])
            logs[far] = upper + np.log(-np.expm1(log_ndtr(low[far]) - upper))
    return logs


@dataclass(frozen=True, eq=False)
class LocalModel:
    """States have a `choice` alone. A number has `knots`, and a choice if it has point masses."""

    parents: tuple[int, ...]
    choice: ProbabilityTable | Logit | None
    regression: Regression | None = None
    knots: Floats | None = None
    masses: Floats = field(default_factory=lambda: np.empty(0))

    def log_density(self, values: np.ndarray, columns: Columns) -> Floats:
        return self._log_density(values, columns, self._given(columns, values.ndim))

    def with_normals(self, values: np.ndarray, columns: Columns) -> tuple[Floats, Floats]:
        """The log-densities, and the normal draws that give the values, or zero where none does."""
        given = self._given(columns, values.ndim)
        logs = self._log_density(values, columns, given)
        if given is None:
            return logs, np.zeros((1,) * values.ndim)
        return logs, given.to_normal(self._rest(values)) * ~np.isin(values, self.masses)

    def _given(self, columns: Columns, ndim: int) -> Conditional | None:
        return None if self.regression is None else self.regression.given(columns, ndim)

    def _rest(self, values: Floats) -> Floats:
        is_whole = self.regression is not None and self.regression.support.whole
        return close_up(values, self.masses) if is_whole else values

    def _log_density(
        self, values: np.ndarray, columns: Columns, given: Conditional | None
    ) -> Floats:
        if self.knots is None:
            assert self.choice is not None
            return self.choice.log_probability(values, columns)
        if self.choice is None:
            assert given is not None
            return given.log_density(values)
        if given is None:  # a value that was never seen counts as the nearest
            nearest = ((self.masses[1:] + self.masses[:-1]) / 2).searchsorted(values)
            return self.choice.log_probability(nearest, columns)
        options = mass_numbers(values, self.masses)
        of_rest = np.where(options == len(self.masses), given.log_density(self._rest(values)), 0)
        return self.choice.log_probability(options, columns) + of_rest

    def value(
        self, options: np.ndarray | None, normal: Floats | None, columns: Columns
    ) -> np.ndarray:
        """The value that a choice and a standard normal draw lead to."""
        if self.regression is None or normal is None:
            assert options is not None
            return options if self.knots is None else self.masses[options]
        rest = self.reopen(self.regression.given(columns, normal.ndim).from_normal(normal))
        if options is None:
            return rest
        return np.where(options == len(self.masses), rest, self.masses.take(options, mode="clip"))

    def reopen(self, rest: Floats) -> Floats:
        """Undo `close_up` on the regression's values."""
        if self.regression is None or not (self.regression.support.whole and len(self.masses)):
            return rest
        return rest + (self.masses - np.arange(len(self.masses))).searchsorted(rest, "right")

    def draw(
        self, columns: Columns, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        options = None
        if self.choice is not None:
            logs = self.choice.log_probabilities(columns, len(shape))
            options = choose(logs, rng.random(shape))
        normal = None if self.regression is None else rng.standard_normal(shape)
        return self.value(options, normal, columns)

    def column(self, values: np.ndarray) -> Column:
        return Column(values, self.knots)

    def is_gaussian_in(self, hidden: Collection[int]) -> bool:
        if self.regression is None or self.choice is not None:
            return False
        return self.regression.is_gaussian_in(hidden)


def mass_numbers(values: Floats, masses: Floats) -> np.ndarray:
    """Which point mass each value is, or their number if it is none."""
    options = np.full(values.shape, len(masses))
    for option, mass in enumerate(masses):
        options[values == mass] = option
    return options


def close_up(values: Floats, masses: Floats) -> Floats:
    """Whole numbers renumbered without the point masses, so that no value can arise twice."""
    return values - masses.searchsorted(values)


def as_graph(parents: Parents) -> nx.DiGraph:
    graph = nx.empty_graph(len(parents), nx.DiGraph)
    graph.add_edges_from((parent, child) for child, own in enumerate(parents) for parent in own)
    return graph
