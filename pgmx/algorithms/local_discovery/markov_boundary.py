"""Markov boundaries: IAMB, its random form KIAMB, and IAMB-FDR.

Each is exact for distributions with the Composition property, given correct tests.

IAMB is from Tsamardinos, Aliferis and Statnikov, "Algorithms for large scale Markov blanket
discovery", FLAIRS 2003; KIAMB from Peña, Nilsson, Björkegren and Tegnér, "Towards scalable and data
efficient learning of Markov boundaries", 2007; and IAMB-FDR from Peña, "Learning Gaussian graphical
models of gene networks with false discovery rate control", EvoBIO 2008.
"""

import math
from functools import lru_cache

import numpy as np

from pgmx.algorithms.protocols import Floats, IndependenceTest, Integers, Variables

METHODS = ("iamb", "iamb-fdr", "kiamb")
# The share of the dependent candidates among which KIAMB picks the best. Less finds more of
# the boundaries where there are several, and admits more false members on the way.
_KIAMB_SHARE = 0.8
# Where rows run short, IAMB-FDR can swap members through exponentially many boundaries. After this
# many removals it ends as IAMB does, which is still exact: it only grows, then only shrinks.
_MOST_REMOVALS = 8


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
    drop_early: bool = False,
) -> list[int]:
    """A Markov boundary of `target` among `candidates`, in increasing order.

    With `drop_early`, IAMB and KIAMB set a candidate aside once it is independent, until none is
    left (Borboudakis and Tsamardinos, "Forward-backward selection with early dropping", 2019).
    They also remove several members for each pass over them.
    """
    check_method(method)
    others = np.asarray(candidates, dtype=np.int64)
    others = others[others != target]
    if method == "iamb-fdr":
        return iamb_fdr(test, target, others, alpha)
    share = _KIAMB_SHARE if method == "kiamb" else 1
    return _iamb(test, target, others, alpha, share, seed, drop_early)


def _iamb(
    test: IndependenceTest,
    target: int,
    outsiders: Integers,
    alpha: float,
    share: float,
    seed: int,
    drop_early: bool,
) -> list[int]:
    log_alpha = math.log(alpha)
    rng = np.random.default_rng(seed)
    boundary: list[int] = []
    tried = outsiders
    while True:
        log_p = test.log_p_values(target, tried, boundary)
        dependent = promising = np.flatnonzero(log_p < log_alpha)
        if not len(dependent):
            if len(tried) == len(outsiders):
                break
            tried = outsiders
            continue
        if share < 1:
            dependent = rng.permutation(dependent)[: max(1, int(share * len(dependent)))]
        best = dependent[log_p[dependent].argmin()]
        boundary.append(int(tried[best]))
        outsiders = outsiders[outsiders != tried[best]]
        tried = tried[promising[promising != best]] if drop_early else outsiders
    while boundary:
        log_p = _given_the_rest(test, target, np.array(boundary), len(boundary))
        if log_p.max() < log_alpha:
            break
        suspects = [boundary[i] for i in np.argsort(-log_p, kind="stable") if log_p[i] >= log_alpha]
        boundary.remove(suspects[0])
        for member in suspects[1:] if drop_early else ():
            rest = [other for other in boundary if other != member]
            if test.log_p_values(target, [member], rest)[0] >= log_alpha:
                boundary = rest
    return sorted(boundary)


def iamb_fdr(test: IndependenceTest, target: int, candidates: Integers, alpha: float) -> list[int]:
    """IAMB with the Benjamini-Yekutieli bound on false discoveries (Peña 2008)."""
    if not len(candidates):
        return []
    thresholds = _log_thresholds(len(candidates), alpha)
    ys, size = candidates.tolist(), 0  # the boundary comes first
    boundary: frozenset[int] = frozenset()
    visited = {boundary}
    n_removed, grown = 0, False
    while True:
        log_p = _given_the_rest(test, target, np.array(ys), size)
        order = log_p.argsort(kind="stable")
        misplaced = order[(log_p[order] <= thresholds) == (order >= size)].tolist()
        leaving = [i for i in reversed(misplaced) if i < size]
        joining = [i for i in misplaced if i >= size]
        if n_removed < _MOST_REMOVALS:
            # The worst member that fails leaves, or else the best outsider that passes joins.
            # That can cycle, so an earlier boundary is never taken again.
            moves = (i for i in leaving + joining if boundary ^ {ys[i]} not in visited)
        else:
            grown = grown or not joining
            moves = (i for i in (leaving if grown else joining))
        if (moved := next(moves, None)) is None:
            return sorted(boundary)
        boundary ^= {ys[moved]}
        visited.add(boundary)
        n_removed += moved < size
        size = len(boundary)
        ys.insert(size - 1 if ys[moved] in boundary else size, ys.pop(moved))


@lru_cache(maxsize=256)
def _log_thresholds(n_tests: int, alpha: float) -> Floats:
    ranks = np.arange(1, n_tests + 1)
    return np.log(alpha * ranks / (n_tests * (1 / ranks).sum()))


def _given_the_rest(test: IndependenceTest, target: int, ys: Integers, size: int) -> Floats:
    """Test each y given the first `size` of them, itself apart."""
    givens = np.empty((len(ys), size), dtype=np.int64)
    givens[:] = ys[:size]
    givens.flat[: size * size : size + 1] = -1
    return test.log_p_values_each(target, ys, givens)
