"""Markov boundaries: IAMB (Algorithm 6), its random form KIAMB, and IAMB-FDR.

Each is exact for distributions with the Composition property, given correct tests.
"""

import math

import numpy as np

from pgmx.algorithms.protocols import Floats, IndependenceTest, Integers, Variables

METHODS = ("iamb", "iamb-fdr", "kiamb")
# The share of the dependent candidates among which KIAMB picks the best.
_KIAMB_SHARE = 0.8


def check_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(f"Unknown Markov boundary method {method!r}. Choose from {METHODS}.")


def markov_boundary(
    test: IndependenceTest,
    target: int,
    candidates: Variables,
    alpha: float,
    method: str = "kiamb",
    seed: int = 0,
) -> list[int]:
    """A Markov boundary of `target` among `candidates`, in increasing order."""
    check_method(method)
    others = np.asarray(candidates, dtype=np.int64)
    others = others[others != target]
    if method == "iamb-fdr":
        return iamb_fdr(test, target, others, alpha)
    return _iamb(test, target, others, alpha, _KIAMB_SHARE if method == "kiamb" else 1, seed)


def _iamb(
    test: IndependenceTest, target: int, outsiders: Integers, alpha: float, share: float, seed: int
) -> list[int]:
    log_alpha = math.log(alpha)
    rng = np.random.default_rng(seed)
    boundary: list[int] = []
    while True:
        log_p = test.log_p_values(target, outsiders, boundary)
        dependent = np.flatnonzero(log_p < log_alpha)
        if not len(dependent):
            break
        if share < 1:
            dependent = rng.permutation(dependent)[: max(1, int(share * len(dependent)))]
        best = dependent[log_p[dependent].argmin()]
        boundary.append(int(outsiders[best]))
        outsiders = np.delete(outsiders, best)
    while boundary:
        members = np.array(boundary)
        log_p = _given_the_rest(test, target, members, members)
        if log_p.max() < log_alpha:
            break
        boundary.pop(log_p.argmax())
    return sorted(boundary)


def iamb_fdr(test: IndependenceTest, target: int, candidates: Integers, alpha: float) -> list[int]:
    """IAMB with the Benjamini-Yekutieli bound on false discoveries (Peña 2008)."""
    if not len(candidates):
        return []
    ranks = np.arange(1, len(candidates) + 1)
    thresholds = np.log(alpha * ranks / (len(ranks) * (1 / ranks).sum()))
    boundary: list[int] = []
    outsiders = candidates.tolist()
    visited: set[frozenset[int]] = {frozenset()}
    while True:
        ys = np.array(boundary + outsiders)
        log_p = _given_the_rest(test, target, ys, ys[: len(boundary)])
        order = log_p.argsort(kind="stable")
        passes = log_p[order] <= thresholds
        misplaced = order[passes == (order >= len(boundary))].tolist()
        failing = [boundary[i] for i in reversed(misplaced) if i < len(boundary)]
        passing = [outsiders[i - len(boundary)] for i in misplaced if i >= len(boundary)]
        # The procedure can cycle, so it never returns to an earlier boundary.
        for y in failing + passing:
            if (changed := frozenset(boundary) ^ {y}) not in visited:
                break
        else:
            return sorted(boundary)
        visited.add(changed)
        source, destination = (outsiders, boundary) if y in changed else (boundary, outsiders)
        source.remove(y)
        destination.append(y)


def _given_the_rest(test: IndependenceTest, target: int, ys: Integers, members: Integers) -> Floats:
    """Test each y given the members other than itself."""
    return test.log_p_values_each(target, ys, np.where(ys[:, None] == members, -1, members))
