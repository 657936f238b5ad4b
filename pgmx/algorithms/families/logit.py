"""A multinomial logit: states given any parents."""

import math
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.rounded import Rounded
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.logit import (
    LogitGain,
    diagonal_blocks,
    fit_logit,
    gram,
    log_likelihood,
    softmax,
)
from pgmx.algorithms.regression.selection import INTERCEPT, Form, select, strongest
from pgmx.algorithms.regression.stepwise import Stepwise
from pgmx.algorithms.regression.terms import as_predictor, design, product_terms, single_terms
from pgmx.algorithms.regression.variables import Variable

# Past this a logit is too slow for a search, and least squares on one-hot columns stands in for it.
_MOST_SEARCHED_OUTCOMES = 6
_BASE = Form((INTERCEPT,), (25.0,))
# Terms are chosen again at the new fit, at most so often, while that gains so many nats.
_MOST_SELECTIONS, _LEAST_GAIN = 3, 2
_TOLERANCE = 0.1  # nats
# States x rows x columns squared: a few seconds. Past it, interactions are not offered.
_MOST_WORK = 2e10


class Multinomial(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is None

    def is_iterative(self, child: Variable) -> bool:
        return not child.is_ordered or Rounded().is_iterative(child)

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """Of the numbers, given the parents that are states, whose gain a table gives."""
        if search.child.is_ordered:
            return Rounded().gains(search, parents)
        [targets] = search.columns.columns_of(search.child.index)
        gains, chosen = search.select(targets, parents, given_states=True)
        if len(targets) < _MOST_SEARCHED_OUTCOMES:
            return search.refit(_likelihood, targets, parents, chosen, given_states=True)
        return np.minimum(gains, -log_likelihood(np.bincount(_levels(search), search.weights)))

    def rough_gains(self, search: Stepwise, parents: Integers) -> Floats:
        """Of all the parents, states too. Least squares flatters, so a number must earn it."""
        if search.child.is_ordered:
            return Rounded().rough_gains(search, parents)
        gains, chosen = search.select(search.columns.columns_of(search.child.index)[0], parents)
        return np.where((chosen * ~search.has_states[parents]).any(axis=1), gains, 0)

    def draft(self, rows: Rows) -> Proposal:
        form = _BASE.plus(single_terms(rows.bases, ["trend", "states"]), 1.0)
        return Proposal(form.plus(single_terms(rows.bases, ["jump", "curve"]), 0.1), -math.inf)

    def choose(self, rows: Rows) -> Proposal:
        problem, parents = _Problem(rows), rows.bases
        form = _BASE.plus(single_terms(parents, ["trend", "states"]), 1.0)
        first = problem.design(form)
        fit = problem.fit(form, first, problem.start)
        curved, interacting = strongest(parents, form, first, fit.coefficients)
        candidates = single_terms(parents, ["line", "log", "states"])
        candidates += single_terms(curved, ["jump", "square", "curve", "detail"])
        products = list(product_terms(interacting))
        if fit.outputs.size * sum(term.size for term in candidates + products) ** 2 < _MOST_WORK:
            candidates += products
        everything, best = problem.design(_BASE.plus(candidates, 1)), Proposal(form, -math.inf)
        for _ in range(_MOST_SELECTIONS):
            form, chosen = select(_BASE, candidates, everything, *problem.working(fit.outputs))
            fit = problem.fit(form, chosen, fit.outputs)
            gain = fit.evidence - best.evidence
            best = Proposal(form, fit.evidence) if gain > 0 else best
            if gain < _LEAST_GAIN:
                break
        return best

    def fit(self, rows: Rows, form: Form) -> LocalModel:
        problem = _Problem(rows)
        fit = problem.fit(form, problem.design(form), problem.start)
        return rows.model(Logit(as_predictor(form.terms, fit.coefficients)))


def _levels(search: Stepwise) -> Integers:
    return search.columns.terms.levels[search.child.index]


def _likelihood(search: Stepwise) -> LogitGain:
    return LogitGain(_levels(search)[search.rows], search.weights[search.rows])


class _Fit(NamedTuple):
    coefficients: Floats  # [output, function]
    outputs: Floats  # [output, row]
    evidence: float


class _Problem:
    """Two states have one output. More have one each, so that the prior treats them alike."""

    def __init__(self, rows: Rows):
        self.columns, self.weights, self.is_binary = rows.columns, rows.weights, False
        self.indicators = rows.options == np.arange(rows.child.n_options)[:, None]
        logs = np.log(self.indicators @ rows.weights + 0.5)
        log_odds = logs - logs.mean()
        if len(logs) == 2:
            self.is_binary, self.indicators, log_odds = True, self.indicators[1:], np.diff(logs)
        self.start = log_odds[:, None].repeat(len(rows.weights), axis=1)

    def design(self, form: Form) -> Floats:
        return design(form.terms, self.columns, len(self.weights))

    def working(self, outputs: Floats) -> tuple[Floats, Floats]:
        """The precisions and weighted responses of a Newton step on each output alone."""
        chances = softmax(outputs, self.is_binary)[0]
        precisions = self.weights * (chances * (1 - chances) + 1e-6)
        return precisions, precisions * outputs + self.weights * (self.indicators - chances)

    def fit(self, form: Form, design: Floats, near: Floats) -> _Fit:
        """From outputs `near` its own. The evidence is Laplace's, taking each output alone."""
        prior = form.precisions
        information = gram(design, self.weights) + np.diag(prior)
        start = np.linalg.solve(information, design @ (near * self.weights).T).T
        problem = design, self.indicators, self.weights, prior
        optimum = fit_logit(*problem, start, _TOLERANCE, self.is_binary)
        occam = np.linalg.slogdet(diagonal_blocks(optimum) / prior + np.eye(len(prior)))[1].sum()
        evidence = optimum.value - occam / 2 - sum(term.cost for term in form.terms)
        return _Fit(optimum.point, optimum.point @ design, evidence)
