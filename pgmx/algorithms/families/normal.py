"""A normal regression of a number's location and spread, on a scale that the data choose.

Location and spread are fitted in turn, as in Rigby and Stasinopoulos (2005). Every scale is judged
by the likelihood of the same values, in their own units. Where the residuals are not normal, their
own distribution takes its place.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.linear import LEAST_SPREAD, NORMAL_NOISE
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.regressions import Conditional, Regression, Warp
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.marginals import Marginal, normal_scale, power_scale, straight_scale
from pgmx.algorithms.regression.selection import INTERCEPT, Form, select, strongest
from pgmx.algorithms.regression.stepwise import Stepwise
from pgmx.algorithms.regression.terms import as_predictor, design, product_terms, single_terms
from pgmx.algorithms.regression.variables import Variable

_FLAT = 1e12  # a prior variance that leaves least squares as it is
_BASE = Form((INTERCEPT,), (_FLAT,))
# In nats: of a nonlinear scale, of a term of the spread, and of a skewed parent's line on such a
# scale, which grows quickly where there are few rows to check it.
_SCALE_COST, _SPREAD_COST, _SKEWED_LINE_COST = 4, 3, 4
# What a curve costs besides where the family looks Gaussian, since it forfeits the closed form.
_GAUSSIAN_MARGIN = 3
# Slopes are shrunk if there are fewer rows than this for each, or a worse condition number.
_ROWS_A_SLOPE, _COLLINEAR = 5, 1e7
# Rounds of the alternating fit. More take longer, and move it little.
_SELECTIONS, _TRIAL_STEPS, _FINAL_STEPS, _SPREAD_STEPS = 2, 2, 4, 3
# Outliers lose their pull a step at a time, so a fit goes on while its spread shrinks so much.
_MOST_EXTRA_STEPS, _SHRINKING = 8, 0.05
# Residuals with this much more kurtosis than chance allows are weighted as Student's t would.
_HEAVY_KURTOSIS, _STUDENT_FREEDOM = 5, 5
# The least spread of a repeated value, as a share of the step to the next value.
_LEAST_OF_A_STEP = 0.1
# More follow the residuals' shape more closely, and their chance too.
_NOISE_KNOTS = 13
# A line that moves the child by less than these shares of its spread, or of its whole deviation,
# stops where the data does. Otherwise an absurd value of a hidden parent could explain any outlier.
_WEAK_OF_SPREAD, _WEAK_OF_DEVIATION = 0.7, 0.1
# Past the data, the chance of a residual falls as a power of its size: steeply up to the first of
# these multiples, so that simulated rows look real, and slowly from there.
_TAIL_KNOTS = np.array([1.35, 2.2, 5, 12, 40, 200, 2e3, 5e4, 3e6])
_TAIL_LOGS = -13 * np.log(_TAIL_KNOTS[0]) - 5 * np.log(_TAIL_KNOTS / _TAIL_KNOTS[0])


class RegressionForm(NamedTuple):
    scale: str
    location: Form
    spread: Form
    is_draft: bool = False


class Normal(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is not None and not (child.support.whole or len(child.masses))

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """On the likeliest scale. States may change the intercept, the slopes and the spread."""
        targets, losses = np.array([s.column for s in search.number.scales]), search.scale_losses
        fits = [search.select([target], parents) for target in targets]
        gains = np.array([gain for gain, _ in fits]) - losses[:, None]
        if not (has_states := search.has_states[parents].any(axis=1)).any():
            return gains.max(axis=0)
        # A parent that only spreads the child leaves every scale level, so the first is tried too.
        best, rows = gains.argmax(axis=0), np.arange(len(parents))
        chosen = np.array([terms for _, terms in fits])[best, rows]
        found = search.stratified(targets[best], parents, chosen, has_states, own_variances=True)
        return np.maximum(gains[best, rows], found - losses[best])

    def rough_gains(self, search: Stepwise, parents: Integers) -> Floats:
        gains = np.array([search.select([s.column], parents)[0] for s in search.number.scales])
        return (gains - search.scale_losses[:, None]).max(axis=0)

    def draft(self, rows: Rows) -> Proposal:
        """On the scale on which the child alone is nearest to normal."""
        marginal = Marginal(rows.values, rows.weights)
        scale = "normal scores" if marginal.is_skewed() else "linear"
        location = _additive(rows, _required(rows))
        return Proposal(RegressionForm(scale, location, _BASE, True), -math.inf)

    def choose(self, rows: Rows) -> Proposal:
        parents, required = rows.bases, _required(rows)
        trial, marginal = _additive(rows, required), Marginal(rows.values, rows.weights)
        spread_trial = _BASE.plus(single_terms(parents, ["states", "trend", "jump"]), 0.05)
        designs = _design(rows, trial), _design(rows, spread_trial)
        fits = [
            self._start(rows, marginal, name).run(trial, spread_trial, *designs, _TRIAL_STEPS)
            for name in _scale_names(marginal)
        ]
        fit = max(fits, key=Fit.score)

        curved, interacting = strongest(parents, trial, designs[0], fit.coefficients[None])
        skewed_lines = single_terms([own for own in parents if "log" in own], ["line"])
        if not fit.scale.is_straight:
            skewed_lines = [term._replace(cost=_SKEWED_LINE_COST) for term in skewed_lines]
        candidates = [*skewed_lines, *single_terms(parents, ["log", "root", "states"])]
        candidates += single_terms(curved, ["jump", "square", "curve", "detail"])
        candidates += product_terms(interacting)
        spreads = single_terms(curved, ["states", "trend", "jump", "curve"])
        spreads = [term._replace(cost=max(term.cost, _SPREAD_COST)) for term in spreads]
        if fit.scale.is_straight and not (skewed_lines or fit.is_heavy or fit.support.whole):
            candidates, spreads = (
                [t._replace(cost=t.cost + _GAUSSIAN_MARGIN * (t.cost > 0)) for t in terms]
                for terms in (candidates, spreads)
            )
        designs = _design(rows, required.plus(candidates, 1)), _design(rows, _BASE.plus(spreads, 1))
        for _ in range(_SELECTIONS):
            location, first = select(required, candidates, designs[0], *fit.location_problem())
            fit.fit_location(location, first)
            discount = fit.overdispersion()
            precisions, targets = (part / discount for part in fit.spread_problem())
            spread, second = select(_BASE, spreads, designs[1], precisions, targets)
            fit.fit_spread(spread, second)
        price = (len(first) + len(second)) * np.log(fit.n_rows) / 2
        return Proposal(RegressionForm(fit.scale.name, location, spread), fit.score() - price)

    def fit(self, rows: Rows, form: RegressionForm) -> LocalModel:
        name, location, spread, is_draft = form
        fit = self._start(rows, Marginal(rows.values, rows.weights), name)
        fit.is_plain = len(spread.terms) == 1 and min(location.variances) == _FLAT
        n_steps = _TRIAL_STEPS if is_draft else _FINAL_STEPS
        fit.run(location, spread, _design(rows, location), _design(rows, spread), n_steps)
        regression = Regression(
            fit.scale,
            as_predictor(location.terms, fit.coefficients[None], fit.covariance[None] * rows.doubt),
            as_predictor(spread.terms, fit.spread_coefficients[None]),
            fit.noise()[0],
            fit.support,
        )
        if not regression.is_gaussian_in([p.index for p in rows.parents if p.is_number]):
            regression = regression._replace(
                noise=_with_heavy_tails(regression.noise, fit.n_rows),
            )
        return rows.model(regression=regression)

    def _start(self, rows: Rows, marginal: Marginal, scale: str) -> "Fit":
        return Fit(rows, marginal, scale_of(marginal, scale))


def _design(rows: Rows, form: Form) -> Floats:
    return design(form.terms, rows.columns, len(rows.values))


def _required(rows: Rows) -> Form:
    """A line for each parent that is not skewed, shrunk only where the rows do not settle it."""
    lines = single_terms([own for own in rows.bases if "log" not in own], ["line"])
    information = gram(_design(rows, _BASE.plus(lines, 1)), rows.weights)
    has_rows = rows.weights.sum() > _ROWS_A_SLOPE * len(lines)
    return _BASE.plus(
        lines, _FLAT if has_rows and np.linalg.cond(information) < _COLLINEAR else 0.3
    )


def _additive(rows: Rows, required: Form) -> Form:
    """A shrunk curve or effect for each parent."""
    parents = rows.bases
    form = required.plus(single_terms(parents, ["states", "log", "jump"]), 1.0)
    form = form.plus(single_terms([own for own in parents if "log" in own], ["line"]), 1.0)
    form = form.plus(single_terms(parents, ["curve"]), 0.02)
    return form.plus(single_terms(parents, ["square"]), 0.1)


def _scale_names(marginal: Marginal) -> list[str]:
    names = ["linear", "normal scores"] if len(marginal.values) > 2 else ["linear"]
    return names if marginal.logs is None else [*names, "log", "square root"]


def scale_of(marginal: Marginal, name: str) -> Warp:
    if name == "linear" or len(marginal.values) < 3:
        return straight_scale(marginal)
    return normal_scale(marginal) if name == "normal scores" else power_scale(marginal, name)


def _with_heavy_tails(noise: Warp, n_rows: float) -> Warp:
    """The same noise as far out as so many rows can show it, and with Pareto tails from there.

    Under normal tails one outlying cell would outvote all the other evidence in its row.
    """
    x, y = noise.x, noise.y
    if noise.is_straight:
        y = ndtri(1 / np.clip(n_rows, 200, 5000)) * np.array([1, -1])
        x = noise.inverse(y)
    centre = (x[0] + x[-1]) / 2
    reach = (x[-1] - centre) * _TAIL_KNOTS
    left, right = (ndtri_exp(log_ndtr(z) + _TAIL_LOGS) for z in (y[0], -y[-1]))
    return Warp(
        noise.name, np.r_[centre - reach[::-1], x, centre + reach], np.r_[left[::-1], y, -right]
    )


class Fit:
    """The state of the alternating fit on one scale."""

    is_plain = False  # ordinary least squares
    is_heavy = False  # residuals are weighted as Student's t would weigh them
    is_coarse = False  # rounding hides the shape of the noise

    def __init__(self, rows: Rows, marginal: Marginal, scale: Warp):
        assert rows.child.support is not None
        self.values, self.weights, self.support = rows.values, rows.weights, rows.child.support
        self.scale, self.n_rows = scale, rows.weights.sum()
        self.scaled = self.response = scale(rows.values)
        self.location, self.log_spread = np.zeros((2, len(self.weights)))
        self.rounding: Floats | float = 0.0  # the variance of a response that is known as rounded
        self.inflation = np.ones(len(self.weights))
        # Rows with one value are easily fitted exactly, and their spread would shrink to nothing.
        steps = marginal.resolution(rows.values) ** 2 - self.support.whole
        slopes = np.exp(2 * scale.with_log_slope(rows.values)[1])
        self.least_square = np.maximum(steps, 0) * slopes * _LEAST_OF_A_STEP**2 + LEAST_SPREAD**2

    def run(
        self, location: Form, spread: Form, first: Floats, second: Floats, n_steps: int
    ) -> "Fit":
        for step in range(n_steps + _MOST_EXTRA_STEPS):
            before = self.log_spread
            self.fit_location(location, first)
            self.fit_spread(spread, second)
            if step + 1 >= n_steps and self.mean(before - self.log_spread) < _SHRINKING:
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
        self.covariance = covariance = np.linalg.inv(information + np.diag(prior))
        self.coefficients = covariance @ (design @ targets[0])
        self.location = self.coefficients @ design
        # A fit is nearer to its own rows than to new ones, the more so the more they pull on it.
        if self.is_plain:
            self.inflation[:] = self.n_rows / max(self.n_rows - len(prior), 0.5)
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
        # An outlier would otherwise throw the step far past the optimum.
        scores = np.minimum(squares, 25) - 1
        targets = self.weights * (information * self.log_spread + scores)
        return (information * self.weights)[None], targets[None]

    def overdispersion(self) -> float:
        """How much more the spread's scores vary than under normal noise, as outliers make them."""
        precisions, targets = self.spread_problem()
        return max(2 * self.mean((targets[0] / precisions[0] - self.log_spread) ** 2), 1)

    def fit_spread(self, form: Form, design: Floats) -> None:
        covariance = np.linalg.inv(gram(design, 2 * self.weights) + np.diag(form.precisions))
        for _ in range(_SPREAD_STEPS if len(design) > 1 else 1):
            self.spread_coefficients = covariance @ (design @ self.spread_problem()[1][0])
            self.log_spread = self.spread_coefficients @ design
            self.spread_coefficients[0] += self._rescale()
        self.update_response()
        squares, n_rows = self._squares(), self.n_rows
        kurtosis = self.mean(squares**2) / max(self.mean(squares) ** 2, 1e-300)
        self.is_heavy |= (
            kurtosis > _HEAVY_KURTOSIS + 3 * np.sqrt(24 / n_rows) and not self.is_coarse
        )

    def update_response(self) -> None:
        """The E-step, for a family that does not see its response exactly."""

    def noise(self) -> tuple[Warp, float]:
        """The residuals' map to a normal, and its log-likelihood less what its knots cost."""
        residuals = (self.scaled - self.location) * np.exp(-self.log_spread)
        # Residuals this close are ties, and a knot between them would be a spike.
        seen = Marginal(np.round(residuals * np.sqrt(self.inflation), 2), self.weights)
        options = [NORMAL_NOISE]
        if len(seen.values) > _NOISE_KNOTS and not self.is_coarse:
            if self.is_heavy:
                options = [straight_scale(seen)]
                options[0] = Warp("normal", options[0].x, options[0].y)
            options.append(normal_scale(seen, "empirical", _NOISE_KNOTS))
        scores = [self._log_likelihood(noise) - self._knot_cost(noise) for noise in options]
        return options[int(np.argmax(scores))], max(scores)

    def score(self) -> float:
        cost = self._knot_cost(self.scale) if self.scale.name == "normal scores" else 0
        return self.noise()[1] - cost - _SCALE_COST * (not self.scale.is_straight)

    def _knot_cost(self, warp: Warp) -> float:
        return (len(warp.x) - 2) * np.log(self.n_rows) / 2

    def _log_likelihood(self, noise: Warp) -> float:
        nothing = as_predictor([INTERCEPT], np.zeros((1, 1)))
        regression = Regression(self.scale, nothing, nothing, noise, self.support)
        given = Conditional(regression, self.location, self.log_spread)
        return float(self.weights @ given.log_density(self.values))

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values / self.n_rows)

    def _squares(self) -> Floats:
        squares = self.inflation * (self.response - self.location) ** 2 + self.rounding
        return (squares + self.least_square) * np.exp(-2 * self.log_spread)

    def _rescale(self) -> float:
        """Move the spread's intercept to its optimum, or towards it for heavy tails."""
        squares = self._squares()
        if self.is_heavy:
            squares = squares * (_STUDENT_FREEDOM + 1) / (_STUDENT_FREEDOM + squares)
        shift = np.log(self.mean(squares)) / 2
        self.log_spread = self.log_spread + shift
        return shift
