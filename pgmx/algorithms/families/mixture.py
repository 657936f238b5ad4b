"""A mixture of normal regressions, whose weights depend on the parents (Jacobs et al. 1991).

It holds what one regression cannot: several modes, or a rare large value that a parent makes more
likely. Each part has a multiple of the best single regression, and a few terms of its own. Parts
are split one at a time, and refitted by EM, for as long as the evidence grows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.normal import best_regression, continued, start, with_heavy_tails
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.local_models.predictors import Predictor, Term
from pgmx.algorithms.local_models.regressions import NORMAL_NOISE, Conditional, Regression
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.location_scale import LocationScale
from pgmx.algorithms.regression.marginals import CROWD
from pgmx.algorithms.regression.selection import INTERCEPT
from pgmx.algorithms.regression.terms import as_predictor, design, main_terms, single_terms
from pgmx.algorithms.regression.variables import Variable

# Each part slows inference as much as a regression does.
_MOST_PARTS = 8
# Nats a row that a part must gain for one more to be tried.
_WORTHWHILE = 0.02
# Steps of EM: for each way to split, and at most for the best. It ends at this gain, in nats a row.
_TRIAL_STEPS, _MOST_STEPS, _TOLERANCE = 2, 20, 0.0005
# In nats: what a part costs besides its coefficients, for the choice of a split.
_PART_COST = 4
# Of a part's own terms: more columns than this are too slow, and only the main terms are kept.
_MOST_COLUMNS = 30
# The prior variances of the intercept and of the single regression's multiple: in a location, in a
# log-spread and in the weights. Those of the other terms are fitted.
_LOCATION_PRIOR, _SPREAD_PRIOR, _WEIGHT_PRIOR = (4.0, 1.0), (4.0, 0.25), (25.0, 4.0)


class MixtureForm(NamedTuple):
    base: Regression
    terms: tuple[Term, ...]
    parts: "_Parts"


class Mixture(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is not None and not len(child.masses)

    def draft(self, rows: Rows) -> None:
        return None

    def choose(self, rows: Rows) -> Proposal | None:
        (form, rival), fit = rows.once(best_regression)
        is_normal = form.scale.name != "normal scores" and fit.noise()[0].is_straight
        if is_normal or form.scale.anchor or fit.n_rows < 8 * CROWD:
            return None
        if form.scale.name == "normal scores":  # it would close the gaps between the modes
            is_amount = rows.marginal.logs is not None and rows.marginal.is_skewed()
            fit = start(rows, form.scale._replace(name="log" if is_amount else "linear"))
            fit.run(
                form.location, form.spread, rows.design(form.location), rows.design(form.spread), 2
            )
        location, log_spread = fit.predictors(form.location, form.spread, rows.doubt)
        base = fit.shell.regression._replace(location=location, log_spread=log_spread)
        terms = main_terms(rows.bases) + single_terms(rows.bases, ["jump"])
        curves = single_terms(rows.bases, ["square", "curve"])
        if sum(term.size for term in terms + curves) <= _MOST_COLUMNS:
            terms += curves
        problem = _Problem(rows, base, tuple(terms), fit)
        # What the single regression paid for its scale and terms, the mixture pays too.
        price = (
            fit.noise()[1] - rival if form.scale.name != "normal scores" else 2 * fit.n_parameters
        )
        parts = problem.improved(problem.first(), 1)
        best = parts
        while len(parts.shares) < _MOST_PARTS:
            trials = [problem.improved(own, _TRIAL_STEPS) for own in problem.splits(parts)]
            before, parts = parts, max(trials, key=lambda own: own.evidence)
            parts = problem.improved(
                parts, _MOST_STEPS, rival + price if len(before.shares) < 2 else -math.inf
            )
            gain = parts.evidence - before.evidence
            best = parts if parts.evidence > best.evidence else best
            if not gain > max(rival + price - parts.evidence, _WORTHWHILE * fit.n_rows):
                break
        if len(best.shares) < 2:
            return None
        evidence = best.evidence + problem.rounding_gain(best) - price
        return Proposal(
            MixtureForm(base, problem.terms, best._replace(shares=best.shares[:, :0])), evidence
        )

    def fit(self, rows: Rows, form: MixtureForm) -> LocalModel:
        base, terms, parts = form
        shell = Conditional(base, np.zeros(1), np.zeros(1))
        problem = _Problem(
            rows, base, terms, LocationScale(shell, rows.values, rows.weights, rows.marginal, {})
        )
        parts = problem.improved(problem.expected(parts), _TRIAL_STEPS, is_final=True)
        return problem.model(parts)


class _Parts(NamedTuple):
    """Coefficients are [part, function]: the intercept, the single regression, and the terms."""

    shares: Floats  # [part, row]: the chance that a row is in each, given its value
    locations: Floats
    spreads: Floats
    gates: Floats  # the logits of the parts' weights
    variances: Floats  # [2, function]: the priors of the locations and of the gates
    covariances: tuple[Floats, ...] = ()
    evidence: float = -math.inf


class _Problem:
    def __init__(self, rows: Rows, base: Regression, terms: tuple[Term, ...], fit: LocationScale):
        self.rows, self.base, self.terms, self.weights = rows, base, terms, rows.weights
        ones = np.ones(len(rows.weights))
        location, self.log_spread = (
            p(rows.columns, 1)[0] * ones for p in (base.location, base.log_spread)
        )
        own = design([INTERCEPT, *terms], rows.columns, len(ones))
        self.design = np.vstack([ones, location, own[1:]])
        self.centre = fit.mean(self.log_spread)
        self.spread_design = np.array([ones, self.log_spread - self.centre])
        self.residuals, self.least = fit.scaled - location, fit.least_square
        self.log_slopes = (
            base.scale.with_log_slope(rows.values)[1]
            + math.log(base.support.step or 1) * base.support.is_discrete
            - base.support.is_discrete * base.support.log_unit
        )
        if base.support.step:
            self.least = (
                self.least
                + (base.support.step * np.exp(base.scale.with_log_slope(rows.values)[1])) ** 2 / 12
            )
        self.groups = np.repeat(np.arange(2 + len(terms)), [1, 1, *(term.size for term in terms)])

    def first(self) -> _Parts:
        zeros = np.zeros((1, len(self.design)))
        variances = np.array([np.full(zeros.size, 0.1), np.ones(zeros.size)])
        variances[:, :2] = _LOCATION_PRIOR, _WEIGHT_PRIOR
        return _Parts(np.ones((1, len(self.weights))), zeros, np.zeros((1, 2)), zeros, variances)

    def splits(self, parts: _Parts) -> Iterator[_Parts]:
        """Of the part that is least normal: by the residuals' sign, by their size, and by value."""
        errors = (self.residuals - parts.locations @ self.design) * np.exp(
            -self._log_spreads(parts.spreads)
        )
        weights = parts.shares * self.weights
        sizes, squares = weights.sum(axis=1), errors * errors
        skews, kurtoses = (
            (weights * squares * each).sum(axis=1) / sizes for each in (errors, squares)
        )
        part = int((sizes * (skews**2 + (kurtoses - 3) ** 2 / 4)).argmax())
        values = self.residuals + self.design[1]
        sides = [errors[part] > 0, squares[part] > 3]
        sides += [values > weights[part] @ values / sizes[part]] if self.terms else []
        for side in sides:
            shares = np.vstack([parts.shares, parts.shares[part] * (0.02 + 0.96 * side)])
            shares[part] -= shares[-1]
            doubled = [np.vstack([own, own[part]]) for own in parts[1:4]]
            doubled[2][[part, -1], 0] += np.log((shares[[part, -1]] @ self.weights) / sizes[part])
            variances = np.maximum(parts.variances, self.first().variances)
            yield _Parts(shares, doubled[0], doubled[1], doubled[2], variances)

    def improved(
        self, parts: _Parts, n_steps: int, goal: float = -math.inf, is_final: bool = False
    ) -> _Parts:
        """By EM, which gives up when its pace would not reach the `goal`."""
        for step in range(n_steps):
            new = self.expected(self._maximized(parts))
            # A part of a few rows would hold their values.
            if (new.shares @ self.weights).min() < 2 * CROWD and not is_final:
                return parts
            gain, parts = new.evidence - parts.evidence, new
            if gain < max(
                _TOLERANCE * self.weights.sum(), (goal - new.evidence) / (2 * (n_steps - step))
            ):
                break
        return parts

    def expected(self, parts: _Parts) -> _Parts:
        """The E-step. The evidence that comes in is less than zero by the coefficients' price."""
        log_spreads, logits = self._log_spreads(parts.spreads), parts.gates @ self.design
        squares = (self.residuals - parts.locations @ self.design) ** 2 + self.least
        logs = logits - log_spreads - squares * np.exp(-2 * log_spreads) / 2
        shares, totals = _softmax(logs)
        likelihood = self.weights @ (
            totals - _softmax(logits)[1] + self.log_slopes - math.log(2 * math.pi) / 2
        )
        return parts._replace(shares=shares, evidence=parts.evidence + likelihood)

    def _maximized(self, parts: _Parts) -> _Parts:
        """The M-step: least squares for the locations, and a step of Newton's for the rest."""
        design, weights, n_parts = self.design, parts.shares * self.weights, len(parts.shares)
        precisions = weights * np.exp(-2 * self._log_spreads(parts.spreads))
        sums = (precisions * self.residuals) @ design.T
        locations, of_locations, price = _ridge(design, precisions, sums, parts.variances[0])

        squares = (self.residuals - locations @ design) ** 2 + self.least
        scaled = (precisions * squares).sum(axis=1, keepdims=True) + 1e-9
        # Each coefficient that a part's rows settle takes one of them from its spread.
        settled = 1 - of_locations.diagonal(axis1=1, axis2=2) / parts.variances[0]
        sizes = weights.sum(axis=1, keepdims=True)
        ratios = scaled / np.maximum(
            sizes - 2 * settled.sum(axis=1, keepdims=True), sizes / 4 + 1e-9
        )
        shifted = parts.spreads + np.log(ratios) / 2 * [1, 0]
        scores = np.minimum(precisions * squares / ratios, 25 * weights) - weights
        scores -= weights * scores.sum(axis=1, keepdims=True) / (sizes + 1e-9)
        sums = (2 * weights * (shifted @ self.spread_design) + scores) @ self.spread_design.T
        spreads, of_spreads, more = _ridge(
            self.spread_design, 2 * weights, sums, np.array(_SPREAD_PRIOR)
        )

        # A step on each logit alone overshoots, by at most the factor of two that this takes back.
        logits = parts.gates @ design
        chances = _softmax(logits)[0]
        precisions = 2 * self.weights * (chances * (1 - chances) + 1e-9)
        sums = (precisions * logits + weights - chances * self.weights) @ design.T
        gates, of_gates, most = _ridge(design, precisions, sums, parts.variances[1])
        moves = np.abs((gates - parts.gates) @ design).max()
        gates = parts.gates + (gates - parts.gates) / max(moves / 10, 1)

        # Each term's prior is fitted as in MacKay (1992), so that one that is not needed is free.
        variances = parts.variances.copy()
        for own, means, covariances in zip(
            variances, (locations, gates), (of_locations, of_gates), strict=True
        ):
            settled = (1 - covariances.diagonal(axis1=1, axis2=2) / own).sum(axis=0)
            squares = np.bincount(self.groups, (means**2).sum(axis=0))
            own[2:] = (squares / (np.bincount(self.groups, settled) + 1e-9)).clip(1e-8, 1e3)[
                self.groups
            ][2:]
        price += more + most * (n_parts - 1) / n_parts + _PART_COST * (n_parts - 1)
        return _Parts(
            parts.shares,
            locations,
            spreads,
            gates,
            variances,
            (of_locations, of_spreads, of_gates),
            -price,
        )

    def _log_spreads(self, spreads: Floats) -> Floats:
        return self.log_spread + spreads @ self.spread_design

    def rounding_gain(self, parts: _Parts) -> float:
        """The likelihood of the values as they are rounded, less that which EM took for it."""
        logits, logs = parts.gates @ self.design, []
        pairs = zip(
            parts.locations @ self.design + self.design[1],
            self._log_spreads(parts.spreads),
            strict=True,
        )
        logs = [Conditional(self.base, *pair).log_density(self.rows.values) for pair in pairs]
        exact = self.weights @ (_softmax(logits + logs)[1] - _softmax(logits)[1])
        return float(exact - self.expected(parts._replace(evidence=0)).evidence)

    def model(self, parts: _Parts) -> LocalModel:
        rows, base, regressions = self.rows, self.base, []
        of_locations, of_spreads, of_gates = (rows.doubt * own for own in parts.covariances)
        for part in range(len(parts.shares)):
            own = slice(part, part + 1)
            location = self._predictor(parts.locations[own] + (self.groups == 1), of_locations[own])
            shift, slope = parts.spreads[own].T
            level = as_predictor(
                [INTERCEPT], (shift - slope * self.centre)[None], of_spreads[own, :1, :1]
            )
            log_spread, noise = (
                base.log_spread.times(1 + slope).plus(level),
                with_heavy_tails(NORMAL_NOISE, self.weights.sum()),
            )
            regression = base._replace(location=location, log_spread=log_spread, noise=noise)
            regressions.append(continued(regression, rows, math.exp(self.centre + shift[0])))
        gates = parts.gates
        if len(gates) == 2:
            gates, of_gates = np.diff(gates, axis=0), 2 * of_gates.sum(axis=0, keepdims=True)
        choice = Logit(self._predictor(gates, of_gates))
        return LocalModel(
            rows.indices, choice, tuple(regressions), rows.child.knots, rows.child.masses
        )

    def _predictor(self, coefficients: Floats, covariances: Floats) -> Predictor:
        """The single regression's multiple is taken as known: the other terms hold the doubt."""
        own = np.flatnonzero(self.groups != 1)
        precisions = np.linalg.inv(covariances)[:, own[:, None], own]
        terms = as_predictor(
            [INTERCEPT, *self.terms], coefficients[:, own], np.linalg.inv(precisions)
        )
        return self.base.location.times(coefficients[:, 1]).plus(terms)


def _ridge(
    design: Floats, precisions: Floats, sums: Floats, variances: Floats
) -> tuple[Floats, Floats, float]:
    """Each part's coefficients and their covariance, and what all cost by Laplace's method."""
    information = (precisions[:, None] * design) @ design.T
    information += (
        np.eye(len(design)) * np.maximum(1 / variances, 1e-11 * information.max(axis=2))[:, None]
    )
    covariances = np.linalg.inv(information)
    coefficients = (covariances @ sums[..., None])[..., 0]
    volumes = np.linalg.slogdet(information)[1] + np.log(variances).sum()
    return coefficients, covariances, float(volumes.sum() + (coefficients**2 / variances).sum()) / 2


def _softmax(logs: Floats) -> tuple[Floats, Floats]:
    largest = logs.max(axis=0)
    chances = np.exp(np.maximum(logs - largest, -40))
    totals = chances.sum(axis=0)
    return chances / totals, largest + np.log(totals)
