"""A multinomial logit: states given any parents."""

import math
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.columns.bases import skewed
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.local_models.predictors import Lookup, Predictor, as_predictor
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.fit.selection import (
    INTERCEPT,
    MOST_SELECTIONS,
    SETTLED,
    Form,
    select,
    strongest,
)
from pgmx.algorithms.regression.fit.terms import candidate_terms, main_terms, single_terms
from pgmx.algorithms.regression.likelihoods import log_likelihood
from pgmx.algorithms.regression.logit import MultinomialLikelihood, OrdinalLikelihood, gram, ridge
from pgmx.algorithms.regression.pooling import Levels
from pgmx.algorithms.regression.search.refit import Refit
from pgmx.algorithms.regression.search.stepwise import Stepwise

# The intercepts' prior keeps that of a state that was never seen finite.
_BASE = Form((INTERCEPT,), (25.0,))
_TOLERANCE = 0.1  # nats
# States x rows x columns squared: a few seconds. Past it, interactions are not offered.
_MOST_WORK = 2e10
# More would take longer to fit than the search that the draft serves.
_MOST_DRAFT_COEFFICIENTS = 2000
# Effects of pooled parents are fitted until a step moves the likelihood by this much a row.
_MOST_POOLING_STEPS, _POOLING_TOLERANCE = 12, 1e-3
# Past this a logit is too slow for a search, and least squares on one-hot columns stands in for it.
_MOST_SCORED_OUTCOMES = 6
MOST_OUTCOMES = 64
"""A logit's time and memory are rows times outcomes."""


class LogitForm(NamedTuple):
    terms: Form
    start: tuple[Floats, Floats] | None = None
    """The likelihood's own parameters, and the coefficients. A draft has none."""


class Multinomial(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is None and not child.is_ordered and child.n_options <= MOST_OUTCOMES

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """Of the numbers, given the parents that are states, whose gain a table gives."""
        targets = search.columns.columns_of[search.child.index]
        if len(targets) < _MOST_SCORED_OUTCOMES:
            return search.once(_logit).gains(parents, given_states=True)
        masses = np.bincount(search.columns.levels[search.child.index], search.weights)
        gains = search.select(targets, parents, given_states=True).gains
        return np.minimum(gains, -log_likelihood(masses))

    def draft(self, rows: Rows) -> Proposal:
        """An additive form. A child of very many states gets only the terms that it can afford.

        Its priors are weak: the search pays for the noise in drawn cells, and would lose an edge
        that the draws had also shrunk.
        """
        form, room = _BASE, _MOST_DRAFT_COEFFICIENTS // rows.n_options
        for names, variance in (["trend", "states"], 25.0), (["jump", "curve"], 1.0):
            for term in single_terms(rows.bases, names):
                if term.size <= room:
                    form, room = form.plus([term], variance), room - term.size
        return Proposal(LogitForm(form), -math.inf)

    def choose(self, rows: Rows) -> Proposal:
        problem, parents = self.problem(rows), rows.bases
        form = _BASE.plus(single_terms(parents, ["trend", "states"]), 1.0)
        first = rows.design(form)
        curved, interacting = strongest(parents, form, first, problem.fit(form, first))
        candidates = main_terms(parents)
        candidates += single_terms(skewed(parents), ["line"])
        candidates += single_terms([own for own in parents if "trend" in own], ["states"])
        precisions, scores = problem.precisions_and_scores()
        residuals = scores / np.maximum(rows.weights, 1e-300)
        further = candidate_terms(curved, interacting, rows.columns, rows.weights, residuals)
        if precisions.size * sum(term.size for term in candidates + further) ** 2 > _MOST_WORK:
            further = [term for term in further if len(term.bases) == 1]
        candidates += further
        everything = rows.design(_BASE.plus(candidates, 1))
        for _ in range(MOST_SELECTIONS):
            before, (precisions, targets) = problem.outputs, problem.working()
            form, chosen = select(_BASE, candidates, everything, precisions, targets)
            coefficients = problem.fit(form, chosen)
            if np.average((problem.outputs - before) ** 2, weights=precisions) < SETTLED**2:
                break
        evidence = problem.evidence(form, chosen) - sum(max(t.cost, 0) for t in form.terms)
        return Proposal(LogitForm(form, (problem.own, coefficients)), evidence)

    def fit(self, rows: Rows, form: LogitForm) -> LocalModel:
        problem, (terms, start) = self.problem(rows), form
        design = rows.design(terms)
        if start:
            problem.own, problem.outputs = start[0], start[1] @ design
        return rows.model(Logit(problem.predictor(terms, design, problem.fit(terms, design))))

    def problem(self, rows: Rows) -> "LogitProblem":
        """Two states have one output. More have one each, so that the prior treats them alike."""
        is_binary = rows.n_options == 2
        likelihood = MultinomialLikelihood(rows.options, rows.n_options, rows.weights, is_binary)
        logs = np.log(likelihood.masses + 0.5)
        outputs = np.diff(logs) if is_binary else logs - logs.mean()
        return LogitProblem(rows, likelihood, np.empty(0), outputs)


def _logit(search: Stepwise) -> Refit:
    child, columns = search.child.index, search.columns
    levels, targets = columns.levels[child], columns.columns_of[child]
    n_levels = 1 + len(targets)
    return Refit(search, targets, lambda at, own: MultinomialLikelihood(levels[at], n_levels, own))


class LogitProblem:
    """A logit's rows, and its present `outputs` (outputs, rows), from which the next fit starts.

    `own` are the likelihood's own parameters.
    """

    def __init__(
        self,
        rows: Rows,
        likelihood: MultinomialLikelihood | OrdinalLikelihood,
        own: Floats,
        outputs: Floats,
    ):
        self.likelihood, self.own = likelihood, own
        self.rows, self.weights, self.value = rows, rows.weights, -math.inf
        self.outputs = outputs[:, None].repeat(len(rows.weights), axis=1)
        self.levels = [Levels(rows.pooled) for _ in outputs]
        self.offsets = np.zeros((len(outputs), 1))  # what the pooled parents add to the outputs
        # Of an output for each state, the rows settle all but one, and those that much closer.
        self.settled = min((rows.n_options - 1) / len(outputs), 1)

    def precisions_and_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """For each output and row, minus the second derivative and the first."""
        return self.likelihood.by_row(self.own, self.outputs)

    def working(self) -> tuple[Floats, Floats]:
        """The precisions and weighted responses of a Newton step on each output's terms alone."""
        precisions, scores = self.precisions_and_scores()
        return precisions, precisions * (self.outputs - self.offsets) + scores

    def fit(self, form: Form, design: Floats) -> Floats:
        """The coefficients (outputs, functions). Pooled effects are fitted in turn with them."""
        coefficients = self._maximize(form, design, self.nearest(form, design))
        for _ in range(_MOST_POOLING_STEPS if self.rows.pooled else 0):
            (precisions, scores), before = self.precisions_and_scores(), self.value
            for levels, own, targets in zip(
                self.levels, precisions, precisions * self.outputs + scores, strict=True
            ):
                levels.step(self.settled, design, own, targets, form.precisions)
            self.offsets = np.array([levels.offset for levels in self.levels])
            coefficients = self._maximize(form, design, coefficients)
            if abs(self.value - before) < _POOLING_TOLERANCE * self.weights.sum():
                break
        return coefficients

    def _maximize(self, form: Form, design: Floats, start: Floats) -> Floats:
        """The likelihood's own parameters have the prior of the intercept."""
        n_own, offsets = len(self.own), self.offsets if self.offsets.any() else None
        prior = np.append(np.full(n_own, form.precisions[0]), np.tile(form.precisions, len(start)))
        problem = design, np.append(self.own, start), prior, _TOLERANCE
        point, self.value, _ = self.likelihood.maximum(*problem, offsets=offsets)
        self.own, coefficients = point[:n_own], point[n_own:].reshape(start.shape)
        self.outputs = coefficients @ design + self.offsets
        return coefficients

    def nearest(self, form: Form, design: Floats) -> Floats:
        """The coefficients that come nearest to the present outputs."""
        nearest = ridge(design, self.weights, self.outputs - self.offsets, form.precisions)
        return nearest - nearest.mean(axis=0) if self.settled < 1 else nearest

    def _information(self, form: Form, design: Floats) -> Floats:
        own = np.array([gram(design, each) for each in self.precisions_and_scores()[0]])
        return own / self.settled + np.diag(form.precisions)

    def evidence(self, form: Form, design: Floats) -> float:
        """Of the last fit, by Laplace's approximation, taking each output alone."""
        logs = np.linalg.slogdet(self._information(form, design) / form.precisions)[1]
        return self.value - self.settled * (logs.sum() / 2 + sum(own.price for own in self.levels))

    def predictor(
        self, form: Form, design: Floats, coefficients: Floats, loadings: Floats | None = None
    ) -> Predictor:
        """With `loadings` [state, output], the states' logits are made of the outputs."""
        covariances = np.linalg.inv(self._information(form, design)) * self.rows.doubt
        lookups = []
        for each in zip(*(levels.lookups() for levels in self.levels), strict=True):
            values, errors = (np.vstack(part) for part in list(zip(*each, strict=True))[1:])
            if loadings is not None:
                values, errors = loadings @ values, np.sqrt(loadings**2 @ errors**2)
            lookups.append(Lookup(each[0].parents, values, errors))
        terms = as_predictor(form.terms, coefficients, covariances, loadings)
        return terms.plus(Predictor(np.zeros_like(terms.intercept), {}, tuple(lookups)))
