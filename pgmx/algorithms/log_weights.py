"""Sums, shares and draws from weights that are held as logarithms."""

import numpy as np


def log_sum(values: np.ndarray) -> np.ndarray:
    """Sum over the first axis, in logs. SciPy's `logsumexp` takes several times longer."""
    peak = finite_or_zero(values.max(axis=0))
    shifted = values - peak
    with np.errstate(divide="ignore"):
        return np.log(np.exp(shifted, out=shifted).sum(axis=0)) + peak


def finite_or_zero(log_values: np.ndarray) -> np.ndarray:
    """A safe divisor: 0 / 0 then stays 0."""
    return np.where(log_values > -np.inf, log_values, 0.0)


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Weights that sum to one along the last axis, unless all are zero."""
    weights = np.exp(log_weights - finite_or_zero(log_weights.max(axis=-1, keepdims=True)))
    return weights / weights.sum(axis=-1, keepdims=True).clip(min=1)


def choose(log_weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """The option, along the first axis, that each uniform number falls on.

    Each draw may have weights of its own, over a few options. For many draws from one long list,
    `decision.distributions.choose` searches instead.
    """
    cumulative = np.exp(log_weights - finite_or_zero(log_weights.max(axis=0))).cumsum(axis=0)
    return (cumulative[:-1] <= uniforms * cumulative[-1]).sum(axis=0, dtype=np.int32)
