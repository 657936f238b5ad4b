"""The fit of a number's location and spread in turn, as in Rigby and Stasinopoulos (2005)."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.columns.scales import cut_short, normal_scale, straight_scale
from pgmx.algorithms.local_models.predictors import Predictor, as_predictor
from pgmx.algorithms.local_models.regressions import (
    LOG_ROOT_2PI,
    NORMAL_NOISE,
    Conditional,
    Regression,
    Warp,
    log_normal_mass,
)
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.fit.selection import FLAT, Form, select
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.pooling import Levels

LEAST_SPREAD = 1e-6
"""Of a standardized column that is a function of its parents, whose density would be infinite."""
PARAMETER_COST = 1.5
"""In nats. One that fits only chance gains half a nat on its own rows, and loses as much on new."""
GAUSSIAN_MARGIN = 4
"""In nats: what a scale, a noise or a term costs besides where it forfeits the closed forms."""
# Outliers and rounding lose their pull a step at a time, so a fit with either goes on while its
# spread shrinks so much.
_MOST_STEPS, _SHRINKING = 10, 0.05
# Of Fisher scoring on the spread. With fewer, a heavy-tailed mean can be far off.
_SPREAD_STEPS = 3
# The least spread of a repeated value, as a share of the step to the next value.
_LEAST_OF_A_STEP = 0.1
# A rounded value is fitted as an interval if that is so many spreads wide. Else it is as a point.
_WIDE = 0.3
# More follow the residuals' shape more closely, and their chance too.
_NOISE_KNOTS = 13
# Nats that a term must gain to move the means: an error of about two and a half standard ones.
_MEAN_COST = 1.5
# The normal draws over which a row's mean is taken, while it is fitted.
_NODES = np.linspace(-4.5, 4.5, 19)[:, None]


def knot_cost(warp: Warp) -> float:
    return (len(warp.x) - 2) * PARAMETER_COST + GAUSSIAN_MARGIN * (not warp.is_straight)


class Progress(NamedTuple):
    """How far a fit has come, so that one to the same or similar rows need not start again."""

    coefficients: Floats
    spread_coefficients: Floats
    freedom: float
    effects: Mapping[int, Floats]


class LocationScale:
    """The state of the fit. `shell` is its regression without the predictors."""

    def __init__(
        self,
        shell: Conditional,
        values: Floats,
        weights: Floats,
        marginal: Marginal,
        pooled: Mapping[int, tuple[np.ndarray, int]],
    ):
        self.shell, self._marginal = shell, marginal
        self.scale, self.support = shell.regression.scale, shell.regression.support
        self.values, self.weights, self.n_rows = values, weights, weights.sum()
        self.scaled = self.scale(shell.relative(values))
        self.response, self.levels = self.scaled, Levels(pooled)
        self.location, self.log_spread = np.zeros((2, len(weights)))
        self.rounding: Floats | float = 0.0  # the variance of a response that is known as rounded
        self._noise: tuple[Floats, tuple[Warp, float]] | None = None
        self.inflation: Floats | float = 1.0
        self.freedom = math.inf  # of the Student's t by which residuals are weighted
        # Rows with one value are easily fitted exactly, and their spread would shrink to nothing.
        steps = np.diff(self.scale(marginal.values))
        steps *= np.diff(marginal.values) > 1.5 * self.support.step * self.support.is_discrete
        steps = np.pad(steps, 1, mode="edge") if len(steps) else np.zeros(2)
        least = np.minimum(steps[:-1], steps[1:]) * (marginal.sizes > 1.5) * _LEAST_OF_A_STEP
        self.least_square = np.append(least, 0)[marginal.positions] ** 2 + LEAST_SPREAD**2

    def run(
        self,
        location: Form,
        spread: Form,
        design: Callable[[Form], Floats],
        progress: Progress | None = None,
    ) -> Self:
        first, second = design(location), design(spread)
        if progress:
            self.freedom = progress.freedom
            self.levels.effects.update(progress.effects)
            self.location = progress.coefficients @ first + self.levels.offset
            self.log_spread = progress.spread_coefficients @ second
            self._update_response()
        is_plain = len(second) == 1 and min(location.variances) == FLAT and not self.levels.effects
        for _ in range(_MOST_STEPS):
            before = self.log_spread
            self.fit_location(location, first, is_plain)
            self.fit_spread(spread, second)
            is_solved = self.freedom == math.inf and not np.any(self.rounding)
            if is_solved or self.mean(before - self.log_spread) < _SHRINKING:
                break
        return self

    def progress(self) -> Progress:
        effects = dict(self.levels.effects)
        return Progress(self.coefficients, self.spread_coefficients, self.freedom, effects)

    def location_problem(self) -> tuple[Floats, Floats]:
        """Precisions and weighted responses [1, row], less the effects of pooled parents."""
        precisions = self.weights * np.exp(-2 * np.maximum(self.log_spread, np.log(1e-4)))
        if self.freedom < math.inf:
            precisions *= (self.freedom + 1) / (self.freedom + self._squares())
        return precisions[None], (precisions * (self.response - self.levels.offset))[None]

    def fit_location(self, form: Form, design: Floats, is_plain: bool = False) -> None:
        [precisions], _ = self.location_problem()
        solution = self.levels.solve(
            design, precisions, precisions * self.response, form.precisions
        )
        self.coefficients, self.covariance, self.location, leverages = solution
        self.n_parameters = leverages.sum()
        # A fit is nearer to its own rows than to new ones, the more so the more they pull on it.
        if is_plain:
            self.inflation = self.n_rows / max(self.n_rows - len(design), 0.5)
        else:
            of_one_copy = np.minimum(leverages / self.weights, leverages.clip(0.5, 0.95))
            self.inflation = (1 - of_one_copy) ** -2
        self._rescale()

    def spread_problem(self) -> tuple[Floats, Floats]:
        """Fisher scoring on the log of the spread."""
        # An outlier would otherwise throw the step far past the optimum.
        scores = np.minimum(self._tamed_squares(), 25) - 1
        return 2 * self.weights[None], (self.weights * (2 * self.log_spread + scores))[None]

    def overdispersion(self) -> float:
        """How much more the spread's scores vary than under normal noise, as outliers make them."""
        return max(self.mean((np.minimum(self._tamed_squares(), 25) - 1) ** 2) / 2, 1)

    def fit_spread(self, form: Form, design: Floats) -> None:
        covariance = np.linalg.inv(gram(design, 2 * self.weights) + np.diag(form.precisions))
        for _ in range(_SPREAD_STEPS if len(design) > 1 else 1):
            self.spread_coefficients = covariance @ (design @ self.spread_problem()[1][0])
            self.log_spread = self.spread_coefficients @ design
            self.spread_coefficients[0] += self._rescale()
        self.spread_covariance = covariance
        self._update_response()
        # Student's t has an excess kurtosis of 6 / (freedom - 4). What chance explains is none.
        squares = self._squares()
        excess = self.mean(squares * squares) / max(self.mean(squares) ** 2, 1e-300) - 3
        if (excess := excess - 3 * math.sqrt(24 / self.n_rows)) > 1:
            self.freedom = min(self.freedom, 4 + 6 / excess)

    def regression(self, location: Form, spread: Form, doubt: float) -> Regression:
        """With normal noise."""
        first = as_predictor(location.terms, self.coefficients[None], doubt * self.covariance[None])
        errors = (np.sqrt(doubt * own)[None] for own in self.levels.variances.values())
        pairs = zip(self.levels.lookups(), errors, strict=True)
        levels = Predictor(np.zeros(1), {}, tuple(own._replace(errors=e) for own, e in pairs))
        covariance = doubt * self.overdispersion() * self.spread_covariance
        second = as_predictor(spread.terms, self.spread_coefficients[None], covariance[None])
        # The scale is standardized.
        explained = 1 - self.mean((self.scaled - self.location) ** 2)
        scale = cut_short(self.scale, self._marginal.span[1], explained)
        return self.shell.regression._replace(
            scale=scale, location=first.plus(levels), log_spread=second
        )

    def noise(self) -> tuple[Warp, float]:
        """The residuals' map to a normal, and its log-likelihood less what its knots cost."""
        if self._noise is None or self._noise[0] is not self.log_spread:
            self._noise = self.log_spread, self._best_noise()
        return self._noise[1]

    def _best_noise(self) -> tuple[Warp, float]:
        residuals = (self.response - self.location) * np.exp(-self.log_spread)
        # Residuals this close are ties, and a knot between them would be a spike.
        seen = Marginal(np.round(residuals * np.sqrt(self.inflation), 2), self.weights)
        options = [NORMAL_NOISE]
        if len(seen.values) > _NOISE_KNOTS:
            options = options if self.freedom == math.inf else [straight_scale(seen, "normal")]
            options.append(normal_scale(seen, "empirical", _NOISE_KNOTS))
        scores = [
            self.weights @ self.given(noise).log_density(self.values) - knot_cost(noise)
            for noise in options
        ]
        return options[int(np.argmax(scores))], float(max(scores))

    def given(self, noise: Warp) -> Conditional:
        regression = self.shell.regression._replace(noise=noise)
        return Conditional(regression, self.location, self.log_spread, self.shell.bound)

    def match_means(self, form: Form, design: Floats, noise: Warp) -> None:
        """Move the location where the means in the values' own units are off by more than chance.

        A fit on another scale, or one that discounts outliers, aims at no mean. This is one step
        of quasi-likelihood, on the terms that earn it.
        """
        given, spread = self.given(noise), np.exp(self.log_spread)
        chances = np.exp(-(_NODES[:, 0] ** 2) / 2)
        chances /= chances.sum()
        values = given.unrounded(_NODES).clip(*given.bounds)
        means = chances @ values
        variances = chances @ (values - means) ** 2
        variances += 1e-3 * self.mean(variances) + 1e-300
        slopes = np.gradient(values, noise.inverse(_NODES[:, 0]), axis=0).T @ chances / spread
        errors = self.values - means
        precisions = self.weights / variances / max(self.mean(errors**2 / variances), 1)
        problem = (precisions * slopes**2)[None], (precisions * slopes * errors)[None]
        terms = [term._replace(cost=_MEAN_COST) for term in form.terms]
        moved, chosen = select(Form((), ()), terms, design, *problem)
        if moved.terms:
            # No move is larger than the spread, or a few outliers would shift a tight relation.
            prior = np.maximum(moved.precisions, 4 / self.mean(spread) ** 2)
            information = gram(chosen, problem[0][0]) + np.diag(prior)
            is_moved = [any(term is own for own in moved.terms) for term in terms]
            places = np.repeat(is_moved, [term.size for term in terms])
            self.coefficients[places] += np.linalg.solve(information, chosen @ problem[1][0])

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values / self.n_rows)

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """On the scale, the ends of what is rounded to each discrete value."""
        return self.shell.normal_cell(self.values)

    def _update_response(self) -> None:
        """The E-step: the mean and variance of what was rounded to each value."""
        if not self.support.is_discrete:
            return
        spread = np.exp(self.log_spread)
        rows = np.flatnonzero(self.cells[1] - self.cells[0] > _WIDE * spread)
        self.response, self.rounding = self.scaled.copy(), np.zeros(len(spread))
        location, spread = self.location[rows], spread[rows]
        low, high = ((end[rows] - location) / spread for end in self.cells)
        log_mass = log_normal_mass(low, high) + LOG_ROOT_2PI
        at_low, at_high = (np.exp(-(end**2) / 2 - log_mass) for end in (low, high))
        mean = np.clip(at_low - at_high, low, high)
        second = 1 + np.nan_to_num(low) * at_low - np.nan_to_num(high) * at_high
        self.response[rows] = location + spread * mean
        self.rounding[rows] = spread**2 * np.clip(second - mean**2, 0, 1)

    def _squares(self) -> Floats:
        squares = self.inflation * (self.response - self.location) ** 2 + self.rounding
        return (squares + self.least_square) * np.exp(-2 * self.log_spread)

    def _tamed_squares(self) -> Floats:
        squares, freedom = self._squares(), self.freedom
        return squares if freedom == math.inf else squares * (freedom + 1) / (freedom + squares)

    def _rescale(self) -> float:
        """Move the spread's intercept to its optimum, or towards it for heavy tails."""
        shift = math.log(self.mean(self._tamed_squares())) / 2
        self.log_spread = self.log_spread + shift
        return shift
