"""Weigh a few terms by maximum likelihood, with a Gaussian prior around default weights.

The terms are held-out predictions, so the weights both choose between learners and calibrate
them. With few rows, the defaults prevail.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

_MOST_STEPS, _MOST_HALVINGS = 25, 12
_SMALL_GAIN = 0.02  # in nats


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


def fit_softmax(
    choices: Choices, default: np.ndarray, precision: float, start: np.ndarray
) -> np.ndarray:
    """Weights for p(class) ∝ exp(weights · terms)."""
    terms, _, observed, sample_weight = choices
    if not len(observed):
        return default
    flat, (rows, classes) = terms.reshape(len(terms), -1), np.nonzero(observed)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = choices.probabilities(weights)
        loss = -sample_weight @ np.log(np.bincount(rows, probabilities[rows, classes]) + 1e-300)
        return loss + precision / 2 * np.sum((weights - default) ** 2), probabilities

    weights = start
    loss, probabilities = evaluate(weights)
    for _ in range(_MOST_STEPS):
        posterior = probabilities[rows, classes] + 1e-300
        posterior *= (sample_weight / np.bincount(rows, posterior))[rows]
        weighted = terms * (probabilities * sample_weight[:, None])
        sums = weighted.sum(axis=2)
        gradient = sums.sum(axis=1) - terms[:, rows, classes] @ posterior
        gradient += precision * (weights - default)
        hessian = weighted.reshape(flat.shape) @ flat.T - (sums / sample_weight) @ sums.T
        step = np.linalg.solve(hessian + precision * np.eye(len(terms)), gradient)
        if step @ gradient < _SMALL_GAIN:
            break
        for _ in range(_MOST_HALVINGS):
            lower, probabilities = evaluate(weights - step)
            if lower < loss:
                break
            step /= 2
        else:
            break
        weights, loss = weights - step, lower
    return weights


def fit_logistic(
    terms: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray,
    default: np.ndarray,
    precision: np.ndarray,
) -> np.ndarray:
    """Weights for logit p(y) = weights · terms, from `terms` (k, rows)."""
    weights = default
    for _ in range(_MOST_STEPS):
        p = sigmoid(weights @ terms)
        gradient = terms @ (sample_weight * (p - y)) + precision * (weights - default)
        hessian = (terms * (sample_weight * p * (1 - p))) @ terms.T
        step = np.linalg.solve(hessian + np.diag(precision), gradient)
        # A full Newton step overshoots where the probabilities are near 0 or 1.
        weights = weights - step / max(1, np.abs(step).max())
        if step @ gradient < _SMALL_GAIN:
            break
    return weights


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Never quite 0 or 1."""
    return 1 / (1 + np.exp(-np.minimum(np.maximum(logits, -30), 30)))


def soft_log(estimates: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The log of an estimate of a probability that may be zero or negative. At zero, of `floor`."""
    return np.log(floor) + np.arcsinh(estimates / (2 * floor))
