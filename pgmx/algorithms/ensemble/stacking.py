"""Weigh a few terms by maximum likelihood, with a Gaussian prior around default weights.

The terms are held-out predictions, so the weights both choose between learners and calibrate
them. With few rows, the defaults prevail.
"""

import numpy as np
from scipy.special import softmax

_MOST_STEPS, _MOST_HALVINGS = 25, 12
_SMALL_GAIN = 0.02  # in nats


def fit_softmax(
    terms: np.ndarray,
    y: np.ndarray,
    allowed: np.ndarray,
    default: np.ndarray,
    precision: float,
    start: np.ndarray,
) -> np.ndarray:
    """Weights for p(class) ∝ exp(weights · terms), from `terms` (k, rows, classes)."""
    if not len(y):
        return default
    flat, rows = terms.reshape(len(terms), -1), np.arange(len(y))
    observed = terms[:, rows, y].sum(axis=1)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.where(allowed, np.tensordot(weights, terms, 1), -np.inf)
        probabilities = softmax(scores, axis=1)
        loss = -np.log(probabilities[rows, y] + 1e-300).sum()
        return loss + precision / 2 * np.sum((weights - default) ** 2), probabilities

    weights = start
    loss, probabilities = evaluate(weights)
    for _ in range(_MOST_STEPS):
        weighted = terms * probabilities
        means = weighted.sum(axis=2)
        gradient = means.sum(axis=1) - observed + precision * (weights - default)
        hessian = weighted.reshape(flat.shape) @ flat.T - means @ means.T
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
    terms: np.ndarray, y: np.ndarray, default: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Weights for logit p(y) = weights · terms, from `terms` (k, rows)."""
    weights = default
    for _ in range(_MOST_STEPS):
        p = sigmoid(weights @ terms)
        gradient = terms @ (p - y) + precision * (weights - default)
        step = np.linalg.solve((terms * (p * (1 - p))) @ terms.T + np.diag(precision), gradient)
        # A full Newton step overshoots where the probabilities are near 0 or 1.
        weights = weights - step / max(1, np.abs(step).max())
        if step @ gradient < _SMALL_GAIN:
            break
    return weights


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Never quite 0 or 1."""
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def soft_log(estimates: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The log of an estimate of a probability that may be zero or negative. At zero, of `floor`."""
    return np.log(floor) + np.arcsinh(estimates / (2 * floor))
