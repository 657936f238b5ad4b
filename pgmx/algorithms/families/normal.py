"""A normal regression of a number's location and spread, on a scale that the data choose.

The scale is chosen first, and then the terms. Where the residuals are not normal, their own
distribution takes its place.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pgmx.algorithms.columns.bases import skewed
from pgmx.algorithms.columns.scales import with_heavy_tails
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.scaling import Scale, best_scale, scale_score, start
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Term
from pgmx.algorithms.local_models.regressions import Regression, Support, Warp
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.fit.extrapolation import extrapolated
from pgmx.algorithms.regression.fit.location_scale import (
    GAUSSIAN_MARGIN,
    LocationScale,
    Progress,
)
from pgmx.algorithms.regression.fit.selection import (
    FLAT,
    INTERCEPT,
    MOST_SELECTIONS,
    SETTLED,
    Form,
    select,
    strongest,
)
from pgmx.algorithms.regression.fit.terms import candidate_terms, main_terms, single_terms
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.search.residual_gains import residual_gains
from pgmx.algorithms.regression.search.stepwise import Stepwise

_BASE = Form((INTERCEPT,), (FLAT,))
_SPREAD_COST = 3  # nats, of a term of the spread
# Slopes are shrunk if there are fewer rows than this for each, or a worse condition number.
_ROWS_A_SLOPE, _COLLINEAR = 5, 1e7
# A bound is real if so many rows would otherwise have passed it. Zero is the likelier beforehand.
_ROWS_PAST_A_BOUND, _ROWS_PAST_ZERO = 5, 0.001


class RegressionForm(NamedTuple):
    scale: Scale
    location: Form
    spread: Form
    progress: Progress | None = None
    """Where its fit starts. A draft has none."""


class Normal(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is not None and not (child.support.is_discrete or len(child.masses))

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """On the likeliest scale. The parents may change the spread, and states the slopes."""
        fit = search.on_best_scale(parents)
        return fit.gains + residual_gains(search, parents, fit)

    def draft(self, rows: Rows) -> Proposal:
        """On the scale on which the child alone is nearest to normal."""
        scale = Scale("normal scores" if rows.marginal.is_skewed() else "linear")
        location = _additive(rows, _required(rows))
        return Proposal(RegressionForm(scale, location, _BASE), -math.inf)

    def choose(self, rows: Rows) -> Proposal:
        return rows.once(best_regression)[0]

    def fit(self, rows: Rows, form: RegressionForm) -> LocalModel:
        scale, location, spread, progress = form
        fit = start(rows, scale).run(location, spread, rows.design, progress)
        noise = fit.noise()[0]
        if progress and not (fit.scale.is_straight and noise.is_straight):
            fit.match_means(location, rows.design(location), noise)
        regression = fit.regression(location, spread, rows.doubt)._replace(noise=noise)
        if not regression.is_gaussian_in([p.index for p in rows.parents if p.is_number]):
            regression = regression._replace(noise=with_heavy_tails(noise, fit.n_rows))
        if progress:
            regression = continued(regression, rows, math.exp(fit.mean(fit.log_spread)))
        if regression.widening and scale.name == "linear" and not len(rows.child.masses):
            regression = regression._replace(support=_evident(fit, regression.noise))
        return rows.model(regression=regression)


def best_regression(rows: Rows) -> tuple[Proposal, LocationScale]:
    required = _required(rows)
    trial = _additive(rows, required)
    spread = _BASE.plus(single_terms(rows.bases, ["states", "trend", "jump"]), 0.05)
    scale, fit = best_scale(rows, trial, spread)
    location = spread = _BASE
    if rows.bases:
        candidates, spreads = _candidates(rows, trial, fit)
        first = rows.design(required.plus(candidates, 1))
        second = rows.design(_BASE.plus(spreads, 1))
        numbers = [parent.index for parent in rows.parents if parent.is_number]
        for _ in range(MOST_SELECTIONS):
            before = fit.location_problem()
            location, chosen = select(required, candidates, first, *before, numbers)
            fit.fit_location(location, chosen)
            precisions, targets = (part / fit.overdispersion() for part in fit.spread_problem())
            spread, chosen = select(_BASE, spreads, second, precisions, targets)
            fit.fit_spread(spread, chosen)
            if fit.mean(np.log(fit.location_problem()[0] / before[0])[0] ** 2) < SETTLED**2:
                break
    price = 2 * fit.n_parameters + len(spread.precisions) * math.log(fit.n_rows) / 2
    form = RegressionForm(scale, location, spread, fit.progress())
    return Proposal(form, scale_score(fit, rows, scale) - price), fit


def _candidates(rows: Rows, trial: Form, fit: LocationScale) -> tuple[list[Term], list[Term]]:
    """For the location, beside the required lines, and for the spread."""
    parents, skewed_parents = rows.bases, skewed(rows.bases)
    curved, interacting = strongest(parents, trial, rows.design(trial), fit.coefficients[None])
    residuals = ((fit.response - fit.location) * np.exp(-fit.log_spread)).clip(-3, 3)
    optional = single_terms(skewed_parents, ["line", "root"])
    optional += single_terms([own for own in parents if "trend" in own], ["states"])
    optional += candidate_terms(curved, interacting, rows.columns, rows.weights, residuals[None])
    spreads = single_terms(curved, ["states", "trend", "jump", "square", "curve"])
    is_normal = fit.scale.is_straight and fit.freedom == math.inf and not fit.support.is_discrete
    gaussian = {p.index for p in rows.parents if p.is_number and is_normal and not skewed_parents}

    def priced(terms: list[Term], least: float) -> list[Term]:
        margins = (GAUSSIAN_MARGIN * bool(gaussian.intersection(term.parents)) for term in terms)
        return [
            t._replace(cost=max(t.cost, least) + m) for t, m in zip(terms, margins, strict=True)
        ]

    kept = main_terms(skewed_parents + [own for own in parents if "line" not in own])
    return kept + priced(optional, 0), priced(spreads, _SPREAD_COST)


def continued(regression: Regression, rows: Rows, spread: float) -> Regression:
    """With its course past the parents' data."""
    parents, is_straight = {p.index: p for p in rows.parents}, regression.scale.name == "linear"
    location, widening = extrapolated(regression.location, parents, spread, is_straight)
    return regression._replace(location=location, widening=widening)


def _evident(fit: LocationScale, noise: Warp) -> Support:
    """The support, without a bound where the parents explain why the values stop short of it."""
    given, (lowest, highest) = fit.given(noise), (fit.support.lowest, fit.support.highest)
    edges = np.array([[lowest], [highest]]) + np.array([[-0.5], [0.5]]) * fit.support.step
    below, above = ndtr(given.to_normal(edges) * [[1], [-1]]) @ fit.weights
    is_zero = 0 <= lowest <= fit.support.step or 0 < lowest < fit.values.min()
    return replace(
        fit.support,
        lowest=lowest if below >= (_ROWS_PAST_ZERO if is_zero else _ROWS_PAST_A_BOUND) else -np.inf,
        highest=highest if above >= _ROWS_PAST_A_BOUND else np.inf,
    )


def _required(rows: Rows) -> Form:
    """A line for each parent that is not skewed, shrunk only where the rows do not settle it."""
    lines = single_terms([own for own in rows.bases if "slope" not in own], ["line"])
    information = gram(rows.design(_BASE.plus(lines, 1)), rows.weights)
    has_rows = rows.weights.sum() > _ROWS_A_SLOPE * len(lines)
    return _BASE.plus(lines, FLAT if has_rows and np.linalg.cond(information) < _COLLINEAR else 0.3)


def _additive(rows: Rows, required: Form) -> Form:
    """A shrunk curve or effect for each parent."""
    parents = rows.bases
    form = required.plus(single_terms(parents, ["states", "jump"]), 1.0)
    form = form.plus(single_terms(skewed(parents), ["trend", "line"]), 1.0)
    form = form.plus(single_terms(parents, ["curve"]), 0.02)
    return form.plus(single_terms(parents, ["square"]), 0.1)
