"""The distribution of one variable given its parents.

Every variable is a mixture of *parts*, each an increasing map of one standard normal draw. A
*choice* picks the part. States and point masses are constant parts, and come first; regressions
follow. Log-densities are in the variable's own units: a probability for a state, a point mass or a
whole number, and a density otherwise. A number that does not apply is NaN, and is a point mass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import ndtr, ndtri

from pgmx.algorithms.local_models.predictors import Column, Columns, Predictor
from pgmx.algorithms.local_models.regressions import UNSEEN, Conditional, Regression
from pgmx.algorithms.log_weights import choose, log_sum
from pgmx.algorithms.protocols import Floats

Parents = Sequence[tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class ProbabilityTable:
    parents: tuple[int, ...]
    probabilities: Floats  # [state, state of each parent]
    totals: Floats | None = None  # [state of each parent]: the rows and the prior behind them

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

    def drawn(self, rng: np.random.Generator) -> "ProbabilityTable":
        """From a Dirichlet. Its gamma draws are made in logs, since small ones underflow."""
        if self.totals is None:
            return self
        counts = self.probabilities * self.totals + 1e-300
        logs = np.log(rng.gamma(counts + 1)) - rng.exponential(size=counts.shape) / counts
        chances = np.exp((logs - logs.max(axis=0)).clip(min=-200))
        return ProbabilityTable(self.parents, chances / chances.sum(axis=0))


class Logit(NamedTuple):
    """A softmax of the predictor's outputs. A single output is the log-odds of the second state."""

    predictor: Predictor

    def log_probabilities(self, columns: Columns, ndim: int) -> Floats:
        return log_softmax(self.predictor(columns, ndim))

    def log_probability(self, states: np.ndarray, columns: Columns) -> Floats:
        logs = self.log_probabilities(columns, states.ndim)
        return np.take_along_axis(logs, states[None], axis=0)[0]

    def drawn(self, rng: np.random.Generator) -> "Logit":
        return Logit(self.predictor.drawn(rng))


class Nested(NamedTuple):
    """A choice whose last option is split again: point masses or the rest, and then its parts."""

    outer: ProbabilityTable | Logit
    inner: Logit

    def log_probabilities(self, columns: Columns, ndim: int) -> Floats:
        outer, inner = (own.log_probabilities(columns, ndim) for own in self)
        return np.array(np.broadcast_arrays(*outer[:-1], *(outer[-1] + inner)))

    def log_probability(self, states: np.ndarray, columns: Columns) -> Floats:
        return np.take_along_axis(self.log_probabilities(columns, states.ndim), states[None], 0)[0]

    def drawn(self, rng: np.random.Generator) -> "Nested":
        return Nested(self.outer.drawn(rng), self.inner.drawn(rng))


def log_softmax(outputs: Floats) -> Floats:
    if len(outputs) == 1:
        outputs = np.concatenate([np.zeros_like(outputs), outputs])
    return outputs - log_sum(outputs)


@dataclass(frozen=True, eq=False)
class LocalModel:
    """States have a `choice` alone. A number has `knots`, and a choice if it has several parts."""

    parents: tuple[int, ...]
    choice: ProbabilityTable | Logit | Nested | None
    regressions: tuple[Regression, ...] = ()
    knots: Floats | None = None
    masses: Floats = field(default_factory=lambda: np.empty(0))
    stand_in: float | None = None  # what its children read for NaN, which is then the first mass

    @cached_property
    def constants(self) -> np.ndarray:
        """The value of each constant part."""
        if self.knots is not None or not isinstance(self.choice, ProbabilityTable | Logit):
            return self.masses
        if isinstance(self.choice, ProbabilityTable):
            return np.arange(len(self.choice.probabilities))
        return np.arange(max(len(self.choice.predictor.intercept), 2))

    @property
    def n_parts(self) -> int:
        return len(self.constants) + len(self.regressions)

    @property
    def step(self) -> float:
        """Between the regressions' values, where those are discrete. Else zero."""
        return next((r.support.step for r in self.regressions if r.support.is_discrete), 0.0)

    @property
    def is_exact(self) -> bool:
        """Whether it is a number that its parents fix."""
        return any(regression.is_exact for regression in self.regressions)

    @property
    def has_posterior(self) -> bool:
        """Whether `drawn` varies. Files of the first format hold only the estimates."""
        if self.regressions:
            return self.is_exact or bool(self.regressions[0].location.uncertainties)
        if isinstance(self.choice, Logit):
            return bool(self.choice.predictor.uncertainties)
        return isinstance(self.choice, ProbabilityTable) and self.choice.totals is not None

    def drawn(self, rng: np.random.Generator) -> "LocalModel":
        """The same model, with parameters drawn from their approximate posterior."""
        regressions = tuple(regression.drawn(rng) for regression in self.regressions)
        return replace(self, choice=self.choice and self.choice.drawn(rng), regressions=regressions)

    def given(self, columns: Columns, ndim: int) -> "Given":
        return Given(self, columns, ndim)

    def log_density(self, values: np.ndarray, columns: Columns) -> Floats:
        if self.knots is None:
            assert self.choice is not None
            return self.choice.log_probability(values, columns)
        return self.given(columns, values.ndim).log_density(values)

    def mean(self, columns: Columns, ndim: int) -> Floats:
        return self.given(columns, ndim).mean()

    def draw(
        self, columns: Columns, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        given, parts = self.given(columns, len(shape)), np.zeros((1,) * len(shape), np.intp)
        if self.choice is not None:
            parts = choose(given.log_weights, rng.random(shape))
        if not self.regressions:
            return self.constants[parts]
        return self.rounded(given.from_normal(rng.standard_normal(shape), parts))

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Drawn values on the table's step, however fine that is."""
        if not self.regressions or not (support := self.regressions[0].support).step:
            return values
        on_step = support.rounded(values).clip(support.lowest, support.highest)
        return np.where(np.isin(values, self.masses), values, on_step)

    def column(self, values: np.ndarray) -> Column:
        return Column(values, self.knots, self.stand_in)

    @cached_property
    def is_normal(self) -> bool:
        """Whether it is normally distributed, once all its parents are known."""
        return self.choice is None and self.regressions[0].is_gaussian_in(())

    @cached_property
    def nonlinear_parents(self) -> list[int]:
        """The parents in which it is not linear Gaussian."""
        if not self.is_normal:
            return list(self.parents)
        return [p for p in self.parents if not self.regressions[0].is_gaussian_in((p,))]


class Given:
    """A local model once its parents' values are known. Arrays have `ndim` axes, and broadcast."""

    def __init__(self, model: LocalModel, columns: Columns, ndim: int):
        self.model, self._columns, self._ndim = model, columns, ndim
        self.conditionals: list[Conditional] = [r.given(columns, ndim) for r in model.regressions]
        self._n_constants = len(model.constants)

    @cached_property
    def log_weights(self) -> Floats:
        """[part, ...]."""
        if self.model.choice is None:
            return np.zeros((1,) * (1 + self._ndim))
        return self.model.choice.log_probabilities(self._columns, self._ndim)

    def from_normal(self, normal: Floats, parts: np.ndarray) -> np.ndarray:
        """The value that each part makes of a standard normal draw."""
        n = self._n_constants
        values = self.model.constants.take(parts, mode="clip") if n else None
        for part, own in enumerate(self.conditionals, n):
            drawn = own.from_normal(normal)
            values = drawn if values is None else np.where(parts == part, drawn, values)
        assert values is not None
        return values

    def to_normal(self, values: np.ndarray, parts: np.ndarray) -> Floats:
        """The z for which P(X <= value | part) is Phi(z). NaN is below no value."""
        normal = np.array(-np.inf)
        if n := self._n_constants:
            is_below = self.model.constants.take(parts, mode="clip") <= values
            normal = np.where(is_below, np.inf, -np.inf)
        for part, own in enumerate(self.conditionals, n):
            normal = np.where(parts == part, own.normal_below(values), normal)
        return normal

    def log_density(self, values: np.ndarray) -> Floats:
        model, n = self.model, self._n_constants
        if model.choice is None:
            return self.conditionals[0].log_density(values)
        if model.knots is None:
            return model.choice.log_probability(values, self._columns)
        at = mass_numbers(values, model.masses)
        if not self.conditionals:  # a value that was never seen says what the nearest would
            middles = np.nan_to_num((model.masses[1:] + model.masses[:-1]) / 2, nan=-np.inf)
            nearest = np.where(at < n, at, middles.searchsorted(values))
            return model.choice.log_probability(nearest, self._columns) + UNSEEN * (at == n)
        of_rest = reduce(np.logaddexp, self._joint_logs(values))
        if not n:
            return of_rest
        of_masses = np.take_along_axis(self.log_weights, at[None], axis=0)[0]
        return np.where(at < n, of_masses, of_rest)

    def mean(self) -> Floats:
        """Of a number, where it applies."""
        first = int(self.model.stand_in is not None)
        means = [*self.model.constants, *(own.mean() for own in self.conditionals)][first:]
        weights = np.exp(self.log_weights[first:] - log_sum(self.log_weights[first:]))
        return np.asarray(sum(weight * mean for weight, mean in zip(weights, means, strict=True)))

    def variates(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, np.ndarray]:
        """Normal draws and parts that `from_normal` takes to these numbers, drawn given them."""
        n, parts = self._n_constants, mass_numbers(values, self.model.masses)
        if len(self.conditionals) > 1:
            logs = np.array(np.broadcast_arrays(*self._joint_logs(values)))
            parts = np.where(parts < n, parts, n + choose(logs, rng.random(logs.shape[1:])))
        normal = rng.standard_normal(parts.shape)
        for part, own in enumerate(self.conditionals, n):
            if own.regression.support.is_discrete:
                low, high = (end.clip(-8, 8) for end in own.normal_cell(values))
                level = ndtr(low) + rng.random(low.shape) * (ndtr(high) - ndtr(low))
                normal = np.where(parts == part, ndtri(level).clip(low, high), normal)
            else:
                normal = np.where(parts == part, own.to_normal(values), normal)
        return normal, parts

    def _joint_logs(self, values: Floats) -> list[Floats]:
        """Of each regression and these values."""
        if self.model.stand_in is not None:
            values = np.nan_to_num(values, nan=self.model.stand_in)
        pairs = zip(self.log_weights[self._n_constants :], self.conditionals, strict=True)
        return [log_weight + own.log_density(values) for log_weight, own in pairs]


def mass_numbers(values: Floats, masses: Floats) -> np.ndarray:
    """Which point mass each value is, or their number if it is none."""
    options = np.full(values.shape, len(masses))
    for option, mass in enumerate(masses):
        options[np.isnan(values) if np.isnan(mass) else values == mass] = option
    return options


def as_graph(parents: Parents) -> nx.DiGraph:
    graph = nx.empty_graph(len(parents), nx.DiGraph)
    graph.add_edges_from((parent, child) for child, own in enumerate(parents) for parent in own)
    return graph
