"""Regression of a number's location and spread, with its scale, terms and noise chosen by the data.

Location and spread are fitted in turn, as in Rigby and Stasinopoulos (2005). Every scale is judged
by the likelihood of the same values, in their own units.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.local_models.distributions import (
    LOG_ROOT_2PI,
    Conditional,
    Regression,
    Support,
    Warp,
    log_normal_mass,
)
from pgmx.algorithms.local_models.gaussian_em import LEAST_SPREAD
from pgmx.algorithms.local_models.marginals import (
    Marginal,
    normal_scores,
    power_scale,
    straight_scale,
    with_heavy_tails,
)
from pgmx.algorithms.local_models.predictors import Columns
from pgmx.algorithms.local_models.selection import INTERCEPT, Form, gram, select, strongest
from pgmx.algorithms.local_models.terms import (
    Bases,
    as_predictor,
    design,
    product_terms,
    single_terms,
)
from pgmx.algorithms.protocols import Floats

_FLAT = 1e12  # a prior variance that leaves least squares as it is
_BASE = Form((INTERCEPT,), (_FLAT,))
# In nats: of a bent scale, of a term of the spread, and of a skewed parent's line on a bent scale,
# which grows quickly where there are few rows to check it.
_SCALE_COST, _SPREAD_COST, _BENT_LINE_COST = 4, 3, 4
# What a bend costs besides where the family looks Gaussian, since it forfeits the closed form.
_GAUSSIAN_MARGIN = 3
# Slopes are shrunk if there are fewer rows than this for each, or a worse condition number.
_ROWS_A_SLOPE, _COLLINEAR = 5, 1e7
_SELECTIONS, _TRIAL_STEPS, _FINAL_STEPS, _SPREAD_STEPS = 2, 2, 4, 3
# Outliers lose their pull a step at a time, so a fit goes on while its spread shrinks so much.
_MOST_EXTRA_STEPS, _SHRINKING = 8, 0.05
# Residuals with this much more kurtosis than chance allows are weighted as Student's t would.
_HEAVY_KURTOSIS, _STUDENT_FREEDOM = 5, 5
# Where a step between whole numbers is this share of the spread, their rounding is modelled.
_COARSE = 0.5
# The least spread of a repeated value, as a share of the step to the next value.
_LEAST_OF_A_STEP = 0.1
_NOISE_KNOTS = 13
# A line that moves the child by less than these shares of its spread, or of its whole deviation,
# stops where the data does. Otherwise an absurd value of a hidden parent could explain any outlier.
_WEAK_LINE, _FAINT_LINE = 0.7, 0.1
_NORMAL = Warp("normal", np.array([0.0, 1.0]), np.array([0.0, 1.0]))


class RegressionForm(NamedTuple):
    scale: str
    location: Form
    spread: Form


class RegressionProblem:
    """The rows of one family."""

    def __init__(self, values: Floats, support: Support, columns: Columns, weights: Floats):
        self.values, self.support, self.columns, self.weights = values, support, columns, weights
        self.marginal, self.n_rows = Marginal(values, weights), weights.sum()

    def choose(self, parents: Sequence[Bases]) -> RegressionForm:
        plain = [own for own in parents if "log" not in own]
        lines = single_terms(plain, ["line"])
        information = gram(self._design(_BASE.plus(lines, 1)), self.weights)
        is_determined = (
            self.n_rows > _ROWS_A_SLOPE * len(lines) and np.linalg.cond(information) < _COLLINEAR
        )
        required = _BASE.plus(lines, _FLAT if is_determined else 0.3)
        trial = required.plus(single_terms(parents, ["states", "log", "jump"]), 1.0)
        skewed_lines = single_terms([own for own in parents if "log" in own], ["line"])
        trial = trial.plus(skewed_lines, 1.0).plus(single_terms(parents, ["curve"]), 0.02)
        trial = trial.plus(single_terms(parents, ["square"]), 0.1)
        spread_trial = _BASE.plus(single_terms(parents, ["states", "trend", "jump"]), 0.05)
        designs = self._design(trial), self._design(spread_trial)
        fits = [
            _Fit(self, scale).run(trial, spread_trial, *designs, _TRIAL_STEPS)
            for scale in self._scales()
        ]
        fit = max(fits, key=_Fit.score)

        curved, interacting = strongest(parents, trial, designs[0], fit.coefficients[None])
        if not fit.scale.is_straight:
            skewed_lines = [term._replace(cost=_BENT_LINE_COST) for term in skewed_lines]
        candidates = [*skewed_lines, *single_terms(parents, ["log", "root", "states"])]
        candidates += [
            *single_terms(curved, ["jump", "square", "curve", "detail"]),
            *product_terms(interacting),
        ]
        spreads = single_terms(curved, ["states", "trend", "jump", "curve"])
        spreads = [term._replace(cost=max(term.cost, _SPREAD_COST)) for term in spreads]
        if fit.scale.is_straight and not (skewed_lines or fit.is_heavy or self.support.whole):
            candidates, spreads = (
                [t._replace(cost=t.cost + _GAUSSIAN_MARGIN * (t.cost > 0)) for t in terms]
                for terms in (candidates, spreads)
            )
        everything = (
            self._design(required.plus(candidates, 1)),
            self._design(_BASE.plus(spreads, 1)),
        )
        for _ in range(_SELECTIONS):
            location, first = select(required, candidates, everything[0], *fit.location_problem())
            fit.fit_location(location, first)
            discount = fit.overdispersion()
            precisions, targets = (part / discount for part in fit.spread_problem())
            spread, second = select(_BASE, spreads, everything[1], precisions, targets)
            fit.fit_spread(spread, second)
        return RegressionForm(fit.scale.name, location, spread)

    def fit(self, form: RegressionForm) -> Regression:
        name, location, spread = form
        is_plain = len(spread.terms) == 1 and min(location.variances) == _FLAT
        fit = _Fit(self, self._scale(name), is_plain)
        fit.run(location, spread, self._design(location), self._design(spread), _FINAL_STEPS)
        regression = Regression(
            fit.scale,
            as_predictor(location.terms, fit.coefficients[None]),
            as_predictor(spread.terms, fit.spread_coefficients[None]),
            fit.noise()[0],
            self.support,
        )
        if regression.is_gaussian_in([p for p, c in self.columns.items() if c.knots is not None]):
            return regression
        weakest = max(_WEAK_LINE * np.exp(fit.log_spread @ self.weights / self.n_rows), _FAINT_LINE)
        return regression._replace(
            location=as_predictor(location.terms, fit.coefficients[None], weakest),
            noise=with_heavy_tails(regression.noise, self.n_rows),
        )

    def _design(self, form: Form) -> Floats:
        return design(form.terms, self.columns, len(self.values))

    def _scales(self) -> list[Warp]:
        values = self.marginal.values
        names = ["linear", "normal scores"] if len(values) > 2 else ["linear"]
        # Far from zero, a log is all but straight.
        if len(values) > 2 and 0 <= values[0] < values[-1] / 2:
            names += ["log", "square root"]
        return [self._scale(name) for name in names]

    def _scale(self, name: str) -> Warp:
        if name == "linear" or len(self.marginal.values) < 3:
            return straight_scale(self.marginal)
        if name == "normal scores":
            return normal_scores(self.marginal)
        return power_scale(self.marginal, name)


class _Fit:
    """The state of the alternating fit on one scale. A plain one is ordinary least squares."""

    def __init__(self, problem: RegressionProblem, scale: Warp, is_plain: bool = False):
        self.problem, self.scale, self.weights = problem, scale, problem.weights
        self.scaled = self.response = scale(problem.values)
        self.location, self.log_spread = np.zeros((2, len(self.weights)))
        self.rounding: Floats | float = 0.0  # the variance of a response that is known as rounded
        self.is_plain, self.inflation = is_plain, np.ones(len(self.weights))
        self.is_heavy = self.is_coarse = False
        # Rows with one value are easily fitted exactly, and their spread would shrink to nothing.
        steps = problem.marginal.resolution(problem.values) ** 2 - problem.support.whole
        slopes = np.exp(2 * scale.with_log_slope(problem.values)[1])
        self.least_square = np.maximum(steps, 0) * slopes * _LEAST_OF_A_STEP**2 + LEAST_SPREAD**2

    def run(
        self, location: Form, spread: Form, first: Floats, second: Floats, n_steps: int
    ) -> "_Fit":
        for step in range(n_steps + _MOST_EXTRA_STEPS):
            before = self.log_spread
            self.fit_location(location, first)
            self.fit_spread(spread, second)
            if step + 1 >= n_steps and self._mean(before - self.log_spread) < _SHRINKING:
                break
        return self

    def location_problem(self) -> tuple[Floats, Floats]:
        precisions = self.weights * np.exp(-2 * np.maximum(self.log_spread, np.log(1e-4)))
        if self.is_heavy:
            precisions *= (_STUDENT_FREEDOM + 1) / (_STUDENT_FREEDOM + self._squares())
        return precisions[None], (precisions * self.response)[None]

    def fit_location(self, form: Form, design: Floats) -> None:
        precisions, targets = self.location_problem()
        information = gram(design, precisions[0])
        prior = np.maximum(form.precisions, 1e-12 * information.diagonal())
        covariance = np.linalg.inv(information + np.diag(prior))
        self.coefficients = covariance @ (design @ targets[0])
        self.location = self.coefficients @ design
        # A fit is nearer to its own rows than to new ones, the more so the more they pull on it.
        if self.is_plain:
            self.inflation[:] = self.problem.n_rows / max(self.problem.n_rows - len(prior), 0.5)
        else:
            leverages = ((covariance @ design) * design).sum(axis=0) * precisions[0]
            of_one_copy = np.minimum(leverages / self.weights, leverages.clip(0.5, 0.95))
            self.inflation = (1 - of_one_copy) ** -2
        self._rescale()

    def spread_problem(self) -> tuple[Floats, Floats]:
        """Fisher scoring on the log of the spread."""
        squares, information = self._squares(), 2.0
        if self.is_heavy:
            squares = squares * (_STUDENT_FREEDOM + 1) / (_STUDENT_FREEDOM + squares)
        # A wild residual would otherwise throw the step far past the optimum.
        scores = np.minimum(squares, 25) - 1
        targets = self.weights * (information * self.log_spread + scores)
        return (information * self.weights)[None], targets[None]

    def overdispersion(self) -> float:
        """How much more the spread's scores vary than under normal noise, as outliers make them."""
        precisions, targets = self.spread_problem()
        return max(2 * self._mean((targets[0] / precisions[0] - self.log_spread) ** 2), 1)

    def fit_spread(self, form: Form, design: Floats) -> None:
        covariance = np.linalg.inv(gram(design, 2 * self.weights) + np.diag(form.precisions))
        for _ in range(_SPREAD_STEPS if len(design) > 1 else 1):
            self.spread_coefficients = covariance @ (design @ self.spread_problem()[1][0])
            self.log_spread = self.spread_coefficients @ design
            self.spread_coefficients[0] += self._rescale()
        if self.problem.support.whole:
            self._unround()
        squares, n_rows = self._squares(), self.problem.n_rows
        kurtosis = self._mean(squares**2) / max(self._mean(squares) ** 2, 1e-300)
        self.is_heavy |= (
            kurtosis > _HEAVY_KURTOSIS + 3 * np.sqrt(24 / n_rows) and not self.is_coarse
        )

    def noise(self) -> tuple[Warp, float]:
        """The residuals' map to a normal, and its log-likelihood less what its knots cost."""
        residuals = (self.scaled - self.location) * np.exp(-self.log_spread)
        # Residuals this close are ties, and a knot between them would be a spike.
        seen = Marginal(np.round(residuals * np.sqrt(self.inflation), 2), self.weights)
        options = [_NORMAL]
        if len(seen.values) > _NOISE_KNOTS and not self.is_coarse:
            if self.is_heavy:
                options = [straight_scale(seen)]
                options[0] = Warp("normal", options[0].x, options[0].y)
            options.append(normal_scores(seen, "empirical", _NOISE_KNOTS))
        scores = [self._log_likelihood(noise) - self._knot_cost(noise) for noise in options]
        return options[int(np.argmax(scores))], max(scores)

    def score(self) -> float:
        cost = self._knot_cost(self.scale) if self.scale.name == "normal scores" else 0
        return self.noise()[1] - cost - _SCALE_COST * (not self.scale.is_straight)

    def _knot_cost(self, warp: Warp) -> float:
        return (len(warp.x) - 2) * np.log(self.problem.n_rows) / 2

    def _log_likelihood(self, noise: Warp) -> float:
        nothing = as_predictor([INTERCEPT], np.zeros((1, 1)))
        regression = Regression(self.scale, nothing, nothing, noise, self.problem.support)
        given = Conditional(regression, self.location, self.log_spread)
        return float(self.weights @ given.log_density(self.problem.values))

    def _mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values / self.problem.n_rows)

    def _squares(self) -> Floats:
        squares = self.inflation * (self.response - self.location) ** 2 + self.rounding
        return (squares + self.least_square) * np.exp(-2 * self.log_spread)

    def _rescale(self) -> float:
        """Move the spread's intercept to its optimum, or towards it for heavy tails."""
        squares = self._squares()
        if self.is_heavy:
            squares = squares * (_STUDENT_FREEDOM + 1) / (_STUDENT_FREEDOM + squares)
        shift = np.log(self._mean(squares)) / 2
        self.log_spread = self.log_spread + shift
        return shift

    @cached_property
    def _interval(self) -> tuple[Floats, ...]:
        return tuple(map(self.scale, self.problem.support.interval(self.problem.values)))

    def _unround(self) -> None:
        """The E-step for whole numbers: the mean and variance of what was rounded to each."""
        spread = np.exp(self.log_spread)
        low, high = ((end - self.location) / spread for end in self._interval)
        self.is_coarse |= self._mean(high - low > _COARSE) > 0.5
        if self.is_coarse:
            self.is_heavy = False
            log_mass = log_normal_mass(low, high) + LOG_ROOT_2PI
            at_low, at_high = (np.exp(-(end**2) / 2 - log_mass) for end in (low, high))
            mean = at_low - at_high
            second = 1 + np.nan_to_num(low) * at_low - np.nan_to_num(high) * at_high
            self.response = self.location + spread * mean
            self.rounding = spread**2 * np.clip(second - mean**2, 0, 1)
