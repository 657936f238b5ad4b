"""Multinomial logistic regression, with its terms chosen by marginal likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from pgmx.algorithms.local_models.distributions import Logit, log_softmax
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

_BASE = Form((INTERCEPT,), (25.0,))
_MOST_SELECTIONS = 3
_RESTARTS, _STEPS = 6, 12
_TOLERANCE = 0.01  # nats
# States x rows x columns squared. Past it, products are not offered.
_MOST_WORK = 2e10


class _Fit(NamedTuple):
    form: Form
    coefficients: Floats  # [output, function]
    outputs: Floats  # [output, row]
    log_evidence: float


class LogitProblem:
    """The rows of one family. Two states have one output, and more have one each."""

    def __init__(self, states: np.ndarray, n_states: int, columns: Columns, weights: Floats):
        self.columns, self.weights = columns, weights
        self.is_state = states == np.arange(n_states)[:, None]
        self.kept = slice(1, 2) if n_states == 2 else slice(None)
        counts = np.log(self.is_state @ weights + 0.5)
        log_odds = counts[1:] - counts[0] if n_states == 2 else counts - counts.mean()
        self.start = log_odds[:, None].repeat(len(states), axis=1)

    def choose(self, parents: Sequence[Bases]) -> tuple[Form, float]:
        """The best form, and its log marginal likelihood by Laplace's approximation."""
        form = _BASE.plus(single_terms(parents, ["trend", "states"]), 1.0)
        first = self._design(form)
        best = fit = self._fit(form, first, self.start)
        curved, interacting = strongest(parents, form, first, fit.coefficients)
        candidates = single_terms(parents, ["line", "log", "states"])
        candidates += single_terms(curved, ["jump", "square", "curve", "detail"])
        products = list(product_terms(interacting))
        if self.start.size * sum(term.size for term in candidates + products) ** 2 < _MOST_WORK:
            candidates += products
        everything = self._design(_BASE.plus(candidates, 1))
        best = best._replace(log_evidence=-np.inf)
        for _ in range(_MOST_SELECTIONS):
            fit = self._fit(
                *select(_BASE, candidates, everything, *self._working(fit.outputs)), fit.outputs
            )
            gain = fit.log_evidence - best.log_evidence
            best = fit if gain > 0 else best
            if gain < 2:
                break
        return best.form, best.log_evidence

    def fit(self, form: Form) -> Logit:
        fit = self._fit(form, self._design(form), self.start)
        return Logit(as_predictor(form.terms, fit.coefficients))

    def _design(self, form: Form) -> Floats:
        return design(form.terms, self.columns, len(self.weights))

    def _working(self, outputs: Floats) -> tuple[Floats, Floats]:
        """The precisions and weighted responses of a Newton step on each output alone."""
        chances = np.exp(log_softmax(outputs))[self.kept]
        precisions = self.weights * (chances * (1 - chances) + 1e-6)
        residuals = self.weights * (self.is_state[self.kept] - chances)
        return precisions, precisions * outputs + residuals

    def _fit(self, form: Form, design: Floats, outputs: Floats) -> _Fit:
        """L-BFGS from near `outputs`, in coordinates that make each output's Hessian the identity.

        Newton's method would cost the cube of the number of states.
        """
        prior, weighted = form.precisions, self.is_state * self.weights

        def loss(coefficients: Floats) -> tuple[float, Floats]:
            logs = log_softmax(coefficients @ design)
            residuals = (np.exp(logs) * self.weights - weighted)[self.kept]
            shrunk = coefficients * prior
            value = np.vdot(shrunk, coefficients) / 2 - np.vdot(weighted, logs)
            return value, residuals @ design.T + shrunk

        def whitened_loss(step: Floats, start: Floats, roots: Floats) -> tuple[float, Floats]:
            value, gradient = loss(start + (step.reshape(len(roots), 1, -1) @ roots)[:, 0])
            return value, (roots @ gradient[..., None]).ravel()

        coefficients = None
        for _ in range(_RESTARTS):
            precisions, _ = self._working(outputs)
            hessians = np.array([gram(design, own) for own in precisions]) + np.diag(prior)
            roots = np.linalg.inv(np.linalg.cholesky(hessians))
            if coefficients is None:
                moments = (precisions * outputs) @ design.T
                coefficients = ((roots @ moments[..., None]).transpose(0, 2, 1) @ roots)[:, 0]
            options = {"maxiter": _STEPS, "gtol": np.sqrt(_TOLERANCE / coefficients.size)}
            result = minimize(
                whitened_loss,
                np.zeros(coefficients.size),
                (coefficients, roots),
                "L-BFGS-B",
                jac=True,
                options=options,
            )
            coefficients = coefficients + (result.x.reshape(len(roots), 1, -1) @ roots)[:, 0]
            outputs = coefficients @ design
            if result.jac @ result.jac < 2 * _TOLERANCE:
                break
        assert coefficients is not None
        occam = np.log(np.diagonal(roots, axis1=1, axis2=2) * np.sqrt(prior)).sum()
        costs = sum(term.cost for term in form.terms)
        return _Fit(form, coefficients, outputs, occam - result.fun - costs)
