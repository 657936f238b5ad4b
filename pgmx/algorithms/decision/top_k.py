"""The k most probable outcomes of independent factors."""

from collections.abc import Sequence

import numpy as np

TIE_DECIMALS = 10  # log-probabilities this close are equal, whatever order they were summed in


def log(probabilities: np.ndarray) -> np.ndarray:
    """The logarithm, with no warning at zero."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def largest_first(values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of the k largest along the last axis. Ties go to the earlier place."""
    if k == 1:
        return values.argmax(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
    places = np.argsort(-values, axis=-1, kind="stable")[..., :k]
    return places, np.take_along_axis(values, places, axis=-1)


def best_sums(
    first: np.ndarray, second: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The k largest first[..., i] + second[..., j], as (i, j, sums). Both are sorted downwards."""
    # The pair (i, j) is matched or beaten by (i + 1)(j + 1) pairs, so only k log k can qualify.
    partners = np.minimum(k // np.arange(1, first.shape[-1] + 1), second.shape[-1])
    i = np.repeat(np.arange(len(partners)), partners)
    j = np.arange(len(i)) - np.repeat(partners.cumsum() - partners, partners)
    pairs, sums = largest_first(first[..., i] + second[..., j], k)
    return i[pairs], j[pairs], sums


def top_k_product(log_probabilities: Sequence[np.ndarray], k: int) -> tuple[np.ndarray, np.ndarray]:
    """The best ways to pick one column of each (rows, C_f) array, best first.

    Returns the choices (rows, k', factors) and their log-probabilities (rows, k'), where k' is k,
    or the number of ways if that is less. Impossible outcomes come last, at minus infinity.
    """
    best = np.zeros((len(log_probabilities[0]), 1))
    steps = []
    for factor in log_probabilities:
        columns, values = largest_first(factor, k)
        earlier, ranks, best = best_sums(best, values, k)
        steps.append((earlier, np.take_along_axis(columns, ranks, axis=1)))

    choices = np.empty((*best.shape, len(steps)), np.intp)
    ranks = np.broadcast_to(np.arange(best.shape[1]), best.shape)
    for position, (earlier, columns) in reversed(list(enumerate(steps))):
        choices[:, :, position] = np.take_along_axis(columns, ranks, axis=1)
        ranks = np.take_along_axis(earlier, ranks, axis=1)
    return choices, best
