"""Weigh a few terms by maximum likelihood, with a Gaussian prior around default weights.

The terms are held-out predictions, so the weights both choose between learners and calibrate
them. With few rows, the defaults prevail.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from pgmx.algorithms.regression.logit import MultinomialLikelihood
from pgmx.algorithms.regression.newton import Derivatives, maximize

STACKED_CELLS = 300_000  # rows × classes that a dozen weights are fitted on; more only take longer
_TOLERANCE = 0.01  # in nats


class Prior(NamedTuple):
    """Independent normal distributions of the terms' weights."""

    means: Any
    precisions: Any


class Choices(NamedTuple):
    """Rows that each fall in one of several classes."""

    terms: np.ndarray  # (k, rows, classes)
    allowed: np.ndarray  # (rows, classes)
    observed: np.ndarray  # (rows, classes): its own class, or those that it may be
    sample_weight: np.ndarray

    def of_rows(self, rows: np.ndarray) -> "Choices":
        terms = np.ascontiguousarray(self.terms[:, rows])
        return Choices(terms, self.allowed[rows], self.observed[rows], self.sample_weight[rows])

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        scores = np.tensordot(weights, self.terms, 1)
        return softmax(np.where(self.allowed, scores, -np.inf), axis=1)


def fit_softmax(choices: Choices, prior: Prior, start: np.ndarray) -> np.ndarray:
    """Weights for p(class) ∝ exp(weights · terms)."""
    (terms, _, observed, sample_weight), (default, precision) = choices, prior
    if not len(observed):
        return default
    flat, (rows, classes) = terms.reshape(len(terms), -1), np.nonzero(observed)

    def derivatives(offsets: np.ndarray) -> Derivatives:
        probabilities = choices.probabilities(default + offsets)
        own = probabilities[rows, classes] + 1e-300
        likelihoods = np.bincount(rows, own)
        weighted = terms * (probabilities * sample_weight[:, None])
        sums = weighted.sum(axis=2)
        gradient = terms[:, rows, classes] @ (own * (sample_weight / likelihoods)[rows])
        information = weighted.reshape(flat.shape) @ flat.T - (sums / sample_weight) @ sums.T
        return sample_weight @ np.log(likelihoods), gradient - sums.sum(axis=1), information

    return default + maximize(derivatives, start - default, precision, _TOLERANCE).point


def fit_logistic(terms: np.ndarray, y: np.ndarray, weights: np.ndarray, prior: Prior) -> np.ndarray:
    """Coefficients for logit p(y) = coefficients · terms (k, rows). `weights` are the rows'."""
    if not weights.any():
        return prior.means
    likelihood, start = MultinomialLikelihood(y.astype(np.intp), 2, weights), np.zeros(len(terms))
    offsets = prior.means @ terms
    found = likelihood.maximum(terms, start, prior.precisions, _TOLERANCE, offsets=offsets)
    return prior.means + found.point


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Never quite 0 or 1."""
    return 1 / (1 + np.exp(-np.minimum(np.maximum(logits, -30), 30)))


def soft_log(estimates: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The log of an estimate of a probability that may be zero or negative. At zero, of `floor`."""
    return np.log(floor) + np.arcsinh(estimates / (2 * floor))
