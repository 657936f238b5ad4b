"""A multinomial logit: states given any parents."""

import math

import numpy as np

from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.local_models.predictors import Predictor
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.logit import (
    LogitGain,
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
# The intercepts' prior keeps that of a state that was never seen finite.
_BASE = Form((INTERCEPT,), (25.0,))
# Terms are chosen again at the new fit, at most so often, while that gains so many nats.
_MOST_SELECTIONS, _LEAST_GAIN = 3, 2
TOLERANCE = 0.1  # nats
# States x rows x columns squared: a few seconds. Past it, interactions are not offered.
_MOST_WORK = 2e10
# More would take longer to fit than the search that the draft serves.
_MOST_DRAFT_COEFFICIENTS = 2000


class Multinomial(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is None and not child.is_ordered

    def is_iterative(self, child: Variable) -> bool:
        return True

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """Of the numbers, given the parents that are states, whose gain a table gives."""
        [targets] = search.columns.columns_of(search.child.index)
        gains, chosen = search.select(targets, parents, given_states=True)
        if len(targets) < _MOST_SEARCHED_OUTCOMES:
            return search.refit(_likelihood, targets, parents, chosen, given_states=True)
        return np.minimum(gains, -log_likelihood(np.bincount(_levels(search), search.weights)))

    def rough_gains(self, search: Stepwise, parents: Integers) -> Floats:
        """Of all the parents, states too. Least squares flatters, so a number must earn it."""
        gains, chosen = search.select(search.columns.columns_of(search.child.index)[0], parents)
        return np.where((chosen * ~search.has_states[parents]).any(axis=1), gains, 0)

    def draft(self, rows: Rows) -> Proposal:
        """An additive form. A child of very many states gets only the terms that it can afford.

        Its priors are weak: the search pays for the noise in drawn cells, and would lose an edge
        that the draws had also shrunk.
        """
        form, room = _BASE, _MOST_DRAFT_COEFFICIENTS // rows.child.n_options
        for names, variance in (["trend", "states"], 25.0), (["jump", "curve"], 1.0):
            for term in single_terms(rows.bases, names):
                if term.size <= room:
                    form, room = form.plus([term], variance), room - term.size
        return Proposal(form, -math.inf)

    def choose(self, rows: Rows) -> Proposal:
        problem, parents = self.problem(rows), rows.bases
        form = _BASE.plus(single_terms(parents, ["trend", "states"]), 1.0)
        first = problem.design(form)
        curved, interacting = strongest(parents, form, first, problem.fit(form, first))
        candidates = single_terms(parents, ["line", "log", "states"])
        candidates += single_terms(curved, ["jump", "square", "curve", "detail"])
        products = list(product_terms(interacting))
        if problem.outputs.size * sum(t.size for t in candidates + products) ** 2 < _MOST_WORK:
            candidates += products
        everything, best = problem.design(_BASE.plus(candidates, 1)), Proposal(form, -math.inf)
        for _ in range(_MOST_SELECTIONS):
            form, chosen = select(_BASE, candidates, everything, *problem.working())
            problem.fit(form, chosen)
            evidence = problem.evidence(form, chosen) - sum(term.cost for term in form.terms)
            gain = evidence - best.evidence
            best = Proposal(form, evidence) if gain > 0 else best
            if gain < _LEAST_GAIN:
                break
        return best

    def fit(self, rows: Rows, form: Form) -> LocalModel:
        problem = self.problem(rows)
        coefficients = problem.fit(form, problem.design(form))
        return rows.model(Logit(problem.predictor(form, coefficients)))

    def problem(self, rows: Rows) -> "LogitProblem":
        return LogitProblem(rows)


def _levels(search: Stepwise) -> Integers:
    return search.columns.terms.levels[search.child.index]


def _likelihood(search: Stepwise) -> LogitGain:
    return LogitGain(_levels(search)[search.rows], search.weights[search.rows])


class LogitProblem:
    """A logit's rows, and its present `outputs` (outputs, rows), from which the next fit starts.

    Two states have one output. More have one each, so that the prior treats them alike.
    """

    def __init__(self, rows: Rows):
        self.columns, self.weights, self.value = rows.columns, rows.weights, -math.inf
        self.n_states = rows.child.n_options
        self.indicators = rows.options == np.arange(self.n_states)[:, None]
        logs = np.log(self.indicators @ rows.weights + 0.5)
        self.is_binary, log_odds = len(logs) == 2, logs - logs.mean()
        if self.is_binary:
            self.indicators, log_odds = self.indicators[1:], np.diff(logs)
        self.outputs = log_odds[:, None].repeat(len(rows.weights), axis=1)

    def design(self, form: Form) -> Floats:
        return design(form.terms, self.columns, len(self.weights))

    def working(self) -> tuple[Floats, Floats]:
        """The precisions and weighted responses of a Newton step on each output alone."""
        chances = softmax(self.outputs, self.is_binary)[0]
        precisions = self.weights * (chances * (1 - chances) + 1e-6)
        return precisions, precisions * self.outputs + self.weights * (self.indicators - chances)

    def fit(self, form: Form, design: Floats) -> Floats:
        """The coefficients (outputs, functions)."""
        problem, start = (design, self.indicators, self.weights), self.nearest(form, design)
        optimum = fit_logit(*problem, form.precisions, start, TOLERANCE, self.is_binary)
        self.outputs, self.value = optimum.point @ design, optimum.value
        return optimum.point

    def nearest(self, form: Form, design: Floats) -> Floats:
        """The coefficients that come nearest to the present outputs."""
        information = gram(design, self.weights) + np.diag(form.precisions)
        return np.linalg.solve(information, design @ (self.outputs * self.weights).T).T

    def evidence(self, form: Form, design: Floats) -> float:
        """Of the last fit, by Laplace's approximation, taking each output alone.

        Of one for each state, the rows settle all but one, and those that much more closely.
        """
        settled = min((self.n_states - 1) / len(self.outputs), 1)
        ratios = np.array([gram(design, own) for own in self.working()[0]]) / form.precisions
        logs = np.linalg.slogdet(ratios / settled + np.eye(len(design)))[1]
        return self.value - settled * logs.sum() / 2

    def predictor(self, form: Form, coefficients: Floats) -> Predictor:
        return as_predictor(form.terms, coefficients)
