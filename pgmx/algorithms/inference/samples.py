"""How precise weighted draws are, for the samplers of tables and of densities alike.

Precision is an *effective size*: the number of independent draws that would vary as little. The
weights alone tell it only if the draws are independent. Resampled copies are worth less than that,
and evenly spread points more. But both come in *groups* that are independent of each other: the
copies of one first draw (Chan and Lai 2013), or the replicates of a Sobol sequence. So the spread
among the groups measures it.

Weights are [sample, draw], and sum to one. `groups` is [draw, group], of zeros and ones, and may be
sparse.
"""

from typing import Any

import numpy as np

from pgmx.algorithms.protocols import Floats

THIN_SIZE = 30  # a smaller sample cannot tell its own error
RELIABLE_COUNT = 10  # a share that rests on so few draws is off by a third
EVEN_CHANCE = 0.25  # its variance, against which that of any probability is measured


def plain_size(weights: Floats) -> Floats:
    """As the weights alone tell it (Kish 1965)."""
    return weights.sum(axis=1) / np.einsum("pk,pk->p", weights, weights).clip(min=1e-300)


def size_of_total(weights: Floats, groups: Any) -> Floats:
    even = 1 / groups.shape[1]
    return (1 - even) / ((weights @ groups - even) ** 2).sum(axis=1).clip(min=1e-300)


def size_of_means(values: Floats, weights: Floats, groups: Any, floors: Floats | float) -> Floats:
    """[sample, variable], from values [sample, variable, draw]. Variances are at least `floors`."""
    deviations = values - values @ weights[..., None]
    parts = deviations * weights[:, None]
    variances = np.maximum(np.einsum("psk,psk->ps", parts, deviations), floors + 1e-300)
    squares = ((parts.reshape(-1, weights.shape[1]) @ groups) ** 2).sum(axis=1)
    # Deviations from the sample's own mean are too small, by the weight that groups have in it.
    freedom = 1 - ((weights @ groups) ** 2).sum(axis=1, keepdims=True)
    return freedom / (squares.reshape(variances.shape) / variances).clip(min=1e-300)


def standard_error(size: Floats | float, is_probability: np.ndarray | bool) -> Floats:
    """Or else of a log-total, or of a mean in its own standard deviations. Infinite if unknown."""
    variances = np.where(is_probability, EVEN_CHANCE, 1) / np.maximum(size, 1)
    return np.where(size < THIN_SIZE, np.inf, np.sqrt(variances))
