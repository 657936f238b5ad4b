"""A regression: an increasing map, set by the parents, from a standard normal draw to a number."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from pgmx._memory import blocks
from pgmx.algorithms.local_models.predictors import Columns, Predictor
from pgmx.algorithms.protocols import Floats

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
UNSEEN = -10.0
"""The log-probability of what the table rules out. A row that holds it can still be answered."""
# A mean is a sum over these normal draws. They reach far, since a tail may be heavy.
_NODES = np.linspace(-5.5, 5.5, 89)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
# A step without an end to its decimals, such as a twelfth, is written with this many.
_MOST_DECIMALS = 12


@dataclass(frozen=True, eq=False)
class Warp:
    """An increasing map through the points (x, y): straight between them, and beyond the ends.

    Where it is flat, it leaves out the values that a point mass has taken.
    """

    name: str
    x: Floats
    y: Floats

    @cached_property
    def slopes(self) -> Floats:
        return np.diff(self.y) / np.diff(self.x)

    @cached_property
    def _log_slopes(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.slopes)

    @property
    def is_straight(self) -> bool:
        return len(self.x) == 2

    @cached_property
    def _is_identity(self) -> bool:
        return np.array_equal(self.x, self.y)

    def __call__(self, x: Floats) -> Floats:
        if self._is_identity:
            return x
        piece = 0 if self.is_straight else self.x[1:-1].searchsorted(x)
        return self.y[piece] + self.slopes[piece] * (x - self.x[piece])

    def with_log_slope(self, x: Floats) -> tuple[Floats, Floats]:
        if self._is_identity:
            return x, self._log_slopes[0]
        piece = 0 if self.is_straight else self.x[1:-1].searchsorted(x)
        return self.y[piece] + self.slopes[piece] * (x - self.x[piece]), self._log_slopes[piece]

    def inverse(self, y: Floats) -> Floats:
        if self._is_identity:
            return y
        piece = 0 if self.is_straight else self.y[1:-1].searchsorted(y)
        return self.x[piece] + (y - self.y[piece]) / self.slopes[piece]


NORMAL_NOISE = Warp("normal", np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@dataclass(frozen=True)
class Support:
    """The values that a regression gives. What it would put past a bound goes to that bound.

    They lie on `origin` plus multiples of `step`, unless that is zero. They are *discrete* if the
    likelihood counts that rounding. A finer step only rounds the draws.
    """

    is_discrete: bool = False
    lowest: float = -np.inf
    highest: float = np.inf
    step: float = 0.0
    origin: float = 0.0

    @cached_property
    def _decimals(self) -> int:
        ends = np.array([self.step, self.origin])
        exact = (n for n in range(_MOST_DECIMALS) if (ends.round(n) == ends).all())
        return next(exact, _MOST_DECIMALS)

    @property
    def log_unit(self) -> float:
        """Whole numbers have a probability. Others have a density, which is that over the step."""
        return np.log(self.step) if self._decimals else 0.0

    def rounded(self, values: Floats) -> Floats:
        if not self.step:
            return values
        on_step = self.origin + self.step * np.rint((values - self.origin) / self.step)
        return on_step.round(self._decimals) if self._decimals else on_step


class Anchor(NamedTuple):
    """A parent that bounds its child, which is modelled as their ratio or their difference."""

    parent: int
    is_upper: bool
    is_ratio: bool


class Regression(NamedTuple):
    """scale(value) = location + exp(log_spread) * residual, where noise(residual) is normal.

    Discrete values are rounded from that, as in Kowal and Canale (2020).
    """

    scale: Warp
    location: Predictor
    log_spread: Predictor
    noise: Warp
    support: Support
    anchor: Anchor | None = None
    widening: Predictor | None = None
    """The error of extrapolating, in spreads: a table for each parent, zero within its data."""
    is_exact: bool = False
    """Whether the value is the location. A tiny spread keeps its density finite, and sloping."""

    def given(self, columns: Columns, ndim: int) -> "Conditional":
        log_spread = self.log_spread(columns, ndim)[0]
        if self.widening and (errors := _extrapolation_errors(self.widening, columns)):
            total = reduce(np.add, errors)
            outside = np.flatnonzero(total > 0)
            total.put(outside, np.log1p(total.take(outside) ** 2) / 2)
            log_spread = log_spread + total
        bound = columns[self.anchor.parent].numbers if self.anchor else None
        return Conditional(self, self.location(columns, ndim)[0], log_spread, bound)

    def is_gaussian_in(self, hidden: Collection[int]) -> bool:
        """Whether it is normal, with a mean linear in `hidden` and a spread that ignores them.

        That holds as far as their data went, which is where a closed form can be trusted.
        """
        curves = self.location.is_nonlinear_in(hidden) or self.log_spread.is_nonlinear_in(hidden)
        curves |= any(parent in hidden for parent in self.log_spread.slopes)
        is_normal = self.scale.is_straight and self.noise.is_straight
        return is_normal and not (curves or self.support.is_discrete or self.anchor)

    def drawn(self, rng: np.random.Generator) -> "Regression":
        location, log_spread = self.location.drawn(rng), self.log_spread.drawn(rng)
        return self._replace(location=location, log_spread=log_spread)


def _extrapolation_errors(widening: Predictor, columns: Columns) -> list[Floats]:
    """For each parent with values outside its data. Only those few values are looked up."""
    found = []
    for (parent,), (table,), _ in widening.lookups:
        values, knots = columns[parent].numbers, columns[parent].knots
        assert knots is not None
        within = knots[table == 0]
        if len(outside := np.flatnonzero((values < within[0]) | (values > within[-1]))):
            found.append(errors := np.zeros(values.shape))
            errors.put(outside, np.interp(values.take(outside), knots, table))
    return found


class Conditional(NamedTuple):
    """A regression, once its parents' values are known."""

    regression: Regression
    location: Floats
    log_spread: Floats
    bound: Any = None  # the anchor's values

    @property
    def bounds(self) -> tuple[Any, Any]:
        support, anchor = self.regression.support, self.regression.anchor
        if anchor is None:
            return support.lowest, support.highest
        if anchor.is_upper:
            return np.minimum(support.lowest, self.bound), np.minimum(support.highest, self.bound)
        return np.maximum(support.lowest, self.bound), np.maximum(support.highest, self.bound)

    def to_normal(self, values: Floats) -> Floats:
        """The draw that gives these values, before any rounding or bound."""
        scaled = self.regression.scale(self.relative(values))
        return self.regression.noise((scaled - self.location) * np.exp(-self.log_spread))

    def unrounded(self, normal: Floats) -> Floats:
        """What these draws give, before any rounding or bound."""
        scale, _, _, noise, _, anchor, _, is_exact = self.regression
        residuals = 0 * normal if is_exact else noise.inverse(normal)
        values = scale.inverse(self.location + np.exp(self.log_spread) * residuals)
        if anchor:
            return values * self._unit if anchor.is_ratio else values + self.bound
        return values

    def from_normal(self, normal: Floats) -> Floats:
        support, values = self.regression.support, self.unrounded(normal)
        if support.is_discrete:
            values = support.rounded(values)
        if self.bound is None and (support.lowest, support.highest) == (-np.inf, np.inf):
            return values
        return values.clip(*self.bounds)

    def normal_below(self, values: Floats) -> Floats:
        """The z for which P(X <= value) is Phi(z), at any real value."""
        support, (lowest, highest), edges = self.regression.support, self.bounds, values
        if support.is_discrete:
            nearest = support.rounded(values)
            edges = nearest + np.where(nearest > values, -0.5, 0.5) * support.step
        inside = np.where(values < lowest, -np.inf, self.to_normal(edges))
        return np.where(values >= highest, np.inf, inside)

    def normal_cell(self, values: Floats) -> tuple[Floats, Floats]:
        """The ends of the draws that are rounded to each discrete value."""
        half, (lowest, highest) = self.regression.support.step / 2, self.bounds
        low, high = values - half, values + half
        return (
            self.to_normal(np.where(np.abs(values - lowest) < half, -np.inf, low)),
            self.to_normal(np.where(np.abs(values - highest) < half, np.inf, high)),
        )

    def log_density(self, values: Floats) -> Floats:
        """Past a bound it goes on falling, so that a sampler can climb back."""
        scale, _, _, noise, support, anchor, *_ = self.regression
        if support.is_discrete:
            logs = log_normal_mass(*self.normal_cell(values)) - support.log_unit
        else:
            scaled, log_slope = scale.with_log_slope(self.relative(values))
            normal, log_noise_slope = noise.with_log_slope(
                (scaled - self.location) * np.exp(-self.log_spread)
            )
            if anchor and anchor.is_ratio:
                log_slope = log_slope - np.log(self._unit)
            logs = log_slope - LOG_ROOT_2PI + log_noise_slope - self.log_spread - 0.5 * normal**2
        if anchor:
            is_past = values > self.bound if anchor.is_upper else values < self.bound
            logs = logs + is_past * UNSEEN
        return logs

    def mean(self) -> Floats:
        if self.regression.is_gaussian_in(()) and np.isinf(self.bounds).all():
            return self.from_normal(np.zeros(1))
        shape = np.broadcast(self.location, self.log_spread, *self.bounds).shape
        nodes, total = _NODES.reshape(-1, *[1] * len(shape)), np.zeros(shape)
        for block in blocks(len(nodes), 32 * total.size):  # that stay in the processor's cache
            total += np.tensordot(_NODE_WEIGHTS[block], self.from_normal(nodes[block]), 1)
        return total

    def relative(self, values: Floats) -> Floats:
        """What the scale is applied to."""
        if (anchor := self.regression.anchor) is None:
            return values
        return values / self._unit if anchor.is_ratio else values - self.bound

    @property
    def _unit(self) -> Floats:
        return np.maximum(self.bound, 1e-100)  # a share of nothing is nothing


def log_normal_mass(low: Floats, high: Floats) -> Floats:
    """log P(low < N(0, 1) < high), also far out in a tail."""
    low, high = np.minimum(low, -high), np.minimum(high, -low)  # the left tail keeps its digits
    mass = ndtr(high) - ndtr(low)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.maximum(mass, 0))
        if (far := (mass < 1e-290) & (low < high)).any():
            upper = log_ndtr(high[far])
            logs[far] = upper + np.log(-np.expm1(log_ndtr(low[far]) - upper))
    return logs
