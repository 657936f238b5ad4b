"""Very many states given any parents, by Bayes' rule from a model of the parents given the state.

Numbers are normal around each state's shrunk mean, with one covariance (linear discriminant
analysis), and other parents have a table each (naive Bayes). The result is a logit, which took one
pass over the rows.
"""

import math

import numpy as np

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.logit import MOST_OUTCOMES
from pgmx.algorithms.families.table import count
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.local_models.predictors import Lookup, Predictor, as_predictor
from pgmx.algorithms.regression.dirichlet import learn_prior, posterior_means
from pgmx.algorithms.regression.fit.terms import design, single_terms
from pgmx.algorithms.regression.logit import gram
from pgmx.algorithms.regression.pooling import level_sums, shrinkage

# Of a standardized parent within the states, which is zero if they decide it.
_LEAST_VARIANCE = 1e-6


class Discriminant(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is None and not child.is_ordered and child.n_options > MOST_OUTCOMES

    def choose(self, rows: Rows) -> Proposal:
        """It yields to a table, which is the only other family of such a child."""
        return Proposal(None, -math.inf)

    def fit(self, rows: Rows, form: None) -> LocalModel:
        counts = count([rows.options], [rows.n_options], rows.weights)
        logs, lookups = np.log(posterior_means(counts, learn_prior(counts)[0])), []
        for parent, values in zip(rows.parents, rows.parent_values, strict=True):
            if not parent.is_number:
                shape = parent.n_options, rows.n_options
                counts = count([values, rows.options], shape, rows.weights)
                given = posterior_means(counts, learn_prior(counts)[0])
                lookups.append(Lookup((parent.index,), np.log(given).T.copy()))
        return rows.model(Logit(_of_numbers(rows).plus(Predictor(logs, {}, tuple(lookups)))))


def _of_numbers(rows: Rows) -> Predictor:
    terms = single_terms([parent.bases for parent in rows.parents if parent.is_number], ["trend"])
    if not terms:
        return Predictor(np.zeros(rows.n_options), {}, ())
    states, weights = rows.options, rows.weights
    values = design(terms, rows.columns, len(weights))
    centre = values @ weights / weights.sum()
    values -= centre[:, None]
    sizes = count([states], [rows.n_options], weights)
    sums = level_sums(states, rows.n_options, weights, values)
    residuals = values - (sums / np.maximum(sizes, 1e-300))[:, states]
    within = gram(residuals, weights) / max(weights.sum() - np.count_nonzero(sizes), 1)
    variances, axes = np.linalg.eigh(within)
    whitening = axes.T / np.sqrt(variances.clip(min=_LEAST_VARIANCE))[:, None]
    means = np.array([shrinkage(sizes, own).variances * own for own in whitening @ sums])
    slopes = means.T @ whitening
    intercept = -(means**2).sum(axis=0) / 2 - slopes @ centre
    return as_predictor(terms, slopes).plus(Predictor(intercept, {}, ()))
