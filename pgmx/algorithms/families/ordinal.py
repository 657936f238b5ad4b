"""Ordered states: a logit in which neighbouring states share their parents' effects.

A state's logit is a level of its own, plus its normal score times an index of the parents, which
makes an adjacent-category logit. The fit adds a weaker index for the score's square, by which
parents move the spread, as in a person's taste for extreme answers.
"""

import numpy as np

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Rows
from pgmx.algorithms.families.logit import MOST_OUTCOMES, LogitProblem, Multinomial
from pgmx.algorithms.families.normal import Normal
from pgmx.algorithms.local_models.predictors import Predictor, as_predictor
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.algorithms.regression.fit.selection import INTERCEPT, Form
from pgmx.algorithms.regression.logit import OrdinalLikelihood
from pgmx.algorithms.regression.search.refit import Refit
from pgmx.algorithms.regression.search.stepwise import Stepwise


class Ordinal(Multinomial):
    def suits(self, child: Variable) -> bool:
        return child.support is None and child.is_ordered

    def gains(self, search: Stepwise, parents: Integers) -> Floats:
        """Where ties are few they change next to nothing, and least squares gives the gains."""
        if not search.child.marginal.is_tied:
            return Normal().gains(search, parents)
        return search.once(_one_index).gains(parents)

    def problem(self, rows: Rows) -> LogitProblem:
        return _OrdinalProblem(rows) if rows.n_options > 2 else super().problem(rows)


def _one_index(search: Stepwise) -> Refit:
    marginal, scores = search.number.marginal, search.number.scales[0].column
    places, n_values = marginal.positions, len(marginal.values)
    return Refit(search, [scores], lambda at, own: OrdinalLikelihood(places[at], n_values, own))


class _OrdinalProblem(LogitProblem):
    """Its outputs are the indices. Of very many states, neighbours share a logit."""

    def __init__(self, rows: Rows):
        self._masses = np.bincount(rows.options, rows.weights, rows.n_options) + 0.5
        self._groups = np.arange(rows.n_options)
        if rows.n_options > MOST_OUTCOMES:
            self._groups = self._groups * MOST_OUTCOMES // rows.n_options
        groups = self._groups[rows.options]
        likelihood = OrdinalLikelihood(groups, self._groups[-1] + 1, rows.weights, n_indices=2)
        self._within = np.log(self._masses / np.bincount(self._groups, self._masses)[self._groups])
        self._scores, logs = likelihood.scores, np.log(likelihood.masses + 0.5)
        super().__init__(rows, likelihood, logs - logs.mean(), np.zeros(2))

    def evidence(self, form: Form, design: Floats) -> float:
        of_logits = np.log1p((self._masses - 0.5) / form.precisions[0]).sum() / 2
        within = (self._masses - 0.5) @ self._within
        return super().evidence(form, design) + within - of_logits

    def predictor(
        self, form: Form, design: Floats, coefficients: Floats, loadings: Floats | None = None
    ) -> Predictor:
        members = np.eye(len(self.own))[self._groups]
        variances = self.rows.doubt / (self._masses @ members)
        own = as_predictor([INTERCEPT], self.own[:, None], variances[:, None, None], members)
        own = own._replace(intercept=own.intercept + self._within)
        scores = members @ self._scores.T
        return super().predictor(form, design, coefficients, scores).plus(own)
