"""One row's chain as a network in which each label has only a few earlier labels as parents.

A label's parents all lie in the family of one earlier label. The network is then a junction tree:
inference on it is cheap, and every family has the joint distribution that the chain gives it, up to
the error of sampling.
"""

from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.combinations import UNKNOWN
from pgmx.algorithms.decision.expected_loss import even_uniforms
from pgmx.algorithms.multilabel.chain import Chain

_N_PATHS = 10_000  # a marginal's standard error is then under 0.005


class Conditional(NamedTuple):
    label: int
    parents: list[int]
    table: np.ndarray  # (states, combinations of the parents, the last of which changes fastest)


def project(chain: Chain, most_combinations: int) -> list[Conditional]:
    """No label's parents have more combinations than this."""
    order, n_states = chain.order, chain.n_states[chain.order]
    uniforms = even_uniforms(_N_PATHS, len(order), np.random.default_rng(0))
    paths = chain.sample(uniforms).transpose(2, 0, 1)[order]
    is_conditioned = (chain.known != UNKNOWN).any()
    states, sizes = paths[:, 0], np.zeros((1, _N_PATHS))
    standardized = states - states.mean(axis=1, keepdims=True)
    standardized /= np.maximum(np.linalg.norm(standardized, axis=1, keepdims=True), 1)
    families: list[list[int]] = []
    found = []
    for step, label in enumerate(order.tolist()):
        # The link varies less than the states drawn from it, but cannot see a later known label.
        if is_conditioned:
            probabilities = 1.0 * (states[step] == np.arange(n_states[step])[:, None])
        else:
            probabilities = chain.link(step, paths[:step], sizes)[:, 0]
        sizes += paths[step] > 0
        strengths = ((standardized[:step] @ probabilities.T) ** 2).sum(axis=1)
        offers = [_strongest(f, strengths, n_states, most_combinations) for f in families]
        parents = max(offers, key=lambda offer: strengths[offer].sum(), default=[])
        families.append([*parents, step])
        table = _mean_given(probabilities, states[parents], n_states[parents])
        found.append(Conditional(label, order[parents].tolist(), table))
    return found


def _strongest(
    family: list[int], strengths: np.ndarray, n_states: np.ndarray, most_combinations: int
) -> list[int]:
    ranked = sorted(family, key=lambda step: -strengths[step])
    return ranked[: np.count_nonzero(n_states[ranked].cumprod() <= most_combinations)]


def _mean_given(probabilities: np.ndarray, states: np.ndarray, n_states: np.ndarray) -> np.ndarray:
    """The link's mean over the paths with each combination, or over all paths if none has it."""
    cells = np.zeros(_N_PATHS, dtype=np.intp)
    for own, n in zip(states, n_states, strict=True):
        cells = cells * n + own
    totals = np.array([np.bincount(cells, p, n_states.prod()) for p in probabilities])
    totals[:, ~totals.any(axis=0)] = probabilities.mean(axis=1, keepdims=True)
    return totals / totals.sum(axis=0)
