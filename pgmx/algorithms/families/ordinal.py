"""Ordered states: a logit in which neighbouring states share their parents' effects.

A state's logit is a level of its own, plus its normal score times an index of the parents, which
makes an adjacent-category logit. The fit adds a weaker index for the score's square, by which
parents move the spread, as in a person's taste for extreme answers.
"""

from functools import partial

import numpy as np

from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.families.logit import MOST_OUTCOMES, TOLERANCE, LogitProblem, Multinomial
from pgmx.algorithms.local_models.predictors import Predictor
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.gains import ordinal_gains
from pgmx.algorithms.regression.logit import Design, softmax
from pgmx.algorithms.regression.marginals import Marginal
from pgmx.algorithms.regression.newton import Derivatives, maximize
from pgmx.algorithms.regression.selection import INTERCEPT, Form
from pgmx.algorithms.regression.stepwise import Stepwise
from pgmx.algorithms.regression.terms import as_predictor
from pgmx.algorithms.regression.variables import Variable


class Ordinal(Multinomial):
    def suits(self, child: Variable) -> bool:
        return child.support is None and child.is_ordered

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        return ordinal_gains(search, parents)

    def problem(self, rows: Rows) -> LogitProblem:
        return _OrdinalProblem(rows) if rows.n_options > 2 else super().problem(rows)


class _Likelihood:
    """A point holds each state's level, and then the coefficients of each index."""

    def __init__(self, states: np.ndarray, n_states: int, weights: Floats):
        self.weights, self.masses = weights, np.bincount(states, weights, n_states).astype(float)
        # Half a row each gives the states that were not seen a place too.
        normal = Marginal(np.arange(n_states, dtype=float), self.masses + 0.5).normal_scores
        self.scores = np.array([normal, (normal**2 - 1) / 2])
        self.observed = self.scores[:, states]

    def moments(self, levels: Floats, indices: Floats) -> tuple[Design, ...]:
        """Each row's chances and log-normalizer, and the means and covariances of its scores."""
        chances, logs = softmax(levels[:, None] + self.scores.T @ indices, False)
        means, products = self.scores @ chances, (self.scores[:, None] * self.scores) @ chances
        return chances, logs, means, products - means[:, None] * means

    def derivatives(
        self, design: Design, point: Floats, offsets: Floats | float = 0.0
    ) -> Derivatives:
        n, weights = len(self.masses), self.weights
        levels, indices = point[:n], point[n:].reshape(-1, len(design)) @ design + offsets
        chances, logs, means, covariances = self.moments(levels, indices)
        weighted = chances * weights
        expected, residuals = weighted.sum(axis=1), weights * (self.observed - means)
        across = np.hstack(
            [
                (weighted * (s[:, None] - m)) @ design.T
                for s, m in zip(self.scores, means, strict=True)
            ]
        )
        information = np.empty((len(point), len(point)))
        information[:n, :n] = np.diag(expected) - weighted @ chances.T
        information[:n, n:], information[n:, :n] = across, across.T
        of_indices = (design * (weights * covariances)[:, :, None]) @ design.T
        information[n:, n:] = of_indices.swapaxes(1, 2).reshape(len(point) - n, -1)
        value = self.masses @ levels + weights @ ((self.observed * indices).sum(axis=0) - logs)
        return value, np.append(self.masses - expected, residuals @ design.T), information


class _OrdinalProblem(LogitProblem):
    """Its outputs are the indices. Of very many states, neighbours share a logit."""

    def __init__(self, rows: Rows):
        self._masses = np.bincount(rows.options, rows.weights, rows.n_options) + 0.5
        self._groups = np.arange(rows.n_options)
        if rows.n_options > MOST_OUTCOMES:
            self._groups = self._groups * MOST_OUTCOMES // rows.n_options
        groups = self._groups[rows.options]
        self.likelihood = _Likelihood(groups, self._groups[-1] + 1, rows.weights)
        self._within = np.log(self._masses / np.bincount(self._groups, self._masses)[self._groups])
        logs = np.log(self.likelihood.masses + 0.5)
        self._logits = logs - logs.mean()
        self._start(rows, np.zeros(2))

    def precisions_and_scores(self) -> tuple[Floats, Floats]:
        _, _, means, covariances = self.likelihood.moments(self._logits, self.outputs)
        variances = np.maximum(np.einsum("iir->ir", covariances), 1e-6)
        return self.weights * variances, self.weights * (self.likelihood.observed - means)

    def _maximize(self, form: Form, design: Floats, start: Floats) -> Floats:
        """The states' own logits have the prior of the intercept."""
        n = len(self._logits)
        derivatives = partial(self.likelihood.derivatives, design, offsets=self.offsets)
        ridge = np.append(np.full(n, form.precisions[0]), np.tile(form.precisions, 2))
        optimum = maximize(derivatives, np.append(self._logits, start), ridge, TOLERANCE)
        self._logits, coefficients = optimum.point[:n], optimum.point[n:].reshape(2, -1)
        self.outputs, self.value = coefficients @ design + self.offsets, optimum.value
        return coefficients

    def evidence(self, form: Form, design: Floats) -> float:
        of_logits = np.log1p((self._masses - 0.5) / form.precisions[0]).sum() / 2
        within = (self._masses - 0.5) @ self._within
        return super().evidence(form, design) + within - of_logits

    def predictor(
        self, form: Form, design: Floats, coefficients: Floats, loadings: Floats | None = None
    ) -> Predictor:
        members = np.eye(len(self._logits))[self._groups]
        variances = self.rows.doubt / (self._masses @ members)
        own = as_predictor([INTERCEPT], self._logits[:, None], variances[:, None, None], members)
        own = own._replace(intercept=own.intercept + self._within)
        scores = members @ self.likelihood.scores.T
        return super().predictor(form, design, coefficients, scores).plus(own)
