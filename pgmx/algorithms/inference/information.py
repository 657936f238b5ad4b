"""The mutual information of each candidate with the joint of many variables.

It is the mean, over the outcomes of those variables, of how far the candidate's distribution moves
once the outcome is known. Each outcome becomes a row of evidence, so one batch serves them all.
Given all the variables, a candidate depends on those around it alone, and only their outcomes need
listing. Where even those are too many, outcomes are drawn, and each is still solved exactly.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import rel_entr

from pgmx.algorithms.inference.factors import split_query
from pgmx.algorithms.inference.posterior import Posterior


def information_gains(posterior: Posterior, candidates: Sequence[int]) -> dict[int, float]:
    """For the one row of `posterior`, whose `errors` then hold the largest among the gains'."""
    planner, sizes = posterior.planner, posterior.planner.network.sizes
    width = len(posterior.evidence.variables) + len(posterior.query)
    width += sum(sizes[v] for v in candidates)

    def n_outcomes(variables: Sequence[int]) -> int:
        return math.prod(sizes[v] for v in variables)

    groups = {tuple(posterior.query): list(candidates)}
    if n_outcomes(posterior.query) > min(planner.n_samples, planner.max_cells // width):
        groups = _by_boundary(posterior, candidates)
    gains, sampled = dict[int, float](), []
    for variables, members in groups.items():
        if not variables:
            gains |= dict.fromkeys(members, 0.0)
        elif n_outcomes(variables) * width <= planner.max_cells:
            gains |= _summed(posterior.of(variables), members)
        else:
            sampled += members
    if sampled:
        return gains | _sampled(posterior, sampled)
    if not any(groups):
        posterior.marginals()  # impossible evidence is refused here too
    return gains


def _by_boundary(
    posterior: Posterior, candidates: Sequence[int]
) -> dict[tuple[int, ...], list[int]]:
    """The candidates, by the queried variables that separate them from the other queried ones."""
    network, groups = posterior.planner.network, defaultdict(list)
    known = {*posterior.evidence.observed(), *posterior.query}
    for candidate in candidates:
        *_, factor = split_query(network, [candidate], known)
        around = {v for index in factor.potentials for v in network.potentials[index].scope}
        groups[tuple(v for v in posterior.query if v in around)].append(candidate)
    return groups


def _summed(posterior: Posterior, candidates: Sequence[int]) -> dict[int, float]:
    (joint,) = posterior.joint()
    outcomes, weights = np.argwhere(joint > 0), joint[joint > 0]
    tables = _conditionals(posterior, outcomes, candidates)
    return {
        candidate: max(0.0, float(weights @ _divergences(table, weights @ table)))
        for candidate, table in zip(candidates, tables, strict=True)
    }


def _sampled(posterior: Posterior, candidates: Sequence[int]) -> dict[int, float]:
    """The conditionals average to the known marginal, which makes them control variates."""
    n_samples = posterior.planner.n_samples
    outcomes = np.vstack(posterior.draw(n_samples)).T
    marginals = posterior.of(candidates).marginals()
    tables = _conditionals(posterior, outcomes, candidates)
    gains, variance = {}, 1 / n_samples**2  # an outcome rarer than one in `n_samples` goes unseen
    for candidate, table, (marginal,) in zip(candidates, tables, marginals, strict=True):
        divergences = _divergences(table, marginal)
        controls = (table - marginal)[:, 1:]
        centred = controls - controls.mean(axis=0)
        slopes = np.linalg.lstsq(centred.round(12), divergences - divergences.mean(), rcond=None)[0]
        corrected = divergences - controls @ slopes
        gains[candidate] = max(0.0, float(corrected.mean()))
        variance = max(variance, corrected.var() / n_samples)
    posterior.errors[:] = np.hypot(posterior.errors, math.sqrt(variance))
    return gains


def _conditionals(
    posterior: Posterior, outcomes: np.ndarray, candidates: Sequence[int]
) -> list[np.ndarray]:
    """For each candidate, [outcome, state]."""
    if not candidates:
        return []
    rows = posterior.evidence.take(np.zeros(len(outcomes), np.intp))
    given = posterior.given(rows.with_columns(posterior.query, outcomes)).of(candidates)
    tables = given.marginals()
    posterior.errors[:] = np.maximum(posterior.errors, given.errors.max())
    return tables


def _divergences(conditionals: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    positive = marginal.clip(min=np.finfo(float).tiny)  # it may have underflowed
    return rel_entr(conditionals, positive).sum(axis=1)
