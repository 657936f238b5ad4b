"""The parents and children of one variable: MMPC, IAPC and HPC (Algorithms 4, 5, 7 and 8).

Under faithfulness, Y is adjacent to X exactly when no subset of a Markov blanket of X separates
them. The methods differ in how they find a blanket with tests that a finite sample can bear.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.markov_boundary import markov_boundary
from pgmx.algorithms.protocols import IndependenceTest, Integers

METHODS = ("hpc", "iapc", "mmpc", "cmmpc")
# Subsets of one size are drawn from as many of the strongest members as keep them this few.
MOST_SUBSETS = 20_000


class LocalSearch(NamedTuple):
    test: IndependenceTest
    variables: Integers
    alpha: float
    max_cond_vars: int
    method: str = "hpc"
    boundary_method: str = "iamb-fdr"
    seed: int = 0


def parents_children(search: LocalSearch, target: int) -> list[int]:
    """The neighbours of `target`, in increasing order."""
    others = search.variables[search.variables != target]
    if search.method == "hpc":
        return sorted(_hpc(search, target, others))
    if search.method == "iapc":
        return sorted(_iapc(search, target, others))
    found = sorted(_mmpc(search, target, others))
    if search.method == "mmpc":
        return found
    uncorrected = search._replace(method="mmpc")
    return [y for y in found if target in parents_children(uncorrected, y)]


def _hpc(search: LocalSearch, x: int, others: Integers) -> list[int]:
    """Narrow the field with tests of order at most 2, then run IAPC from both ends of each edge."""
    near, far, separators = _neighbour_superset(search, x, others)
    if not len(near):
        return []
    scope = np.array(
        sorted({x, *near.tolist(), *_spouse_superset(search, x, near, far, separators)})
    )
    found = _iapc(search, x, scope)
    return found + [y for y in near.tolist() if y not in found and _iapc(search, y, scope, only=x)]


def _neighbour_superset(
    search: LocalSearch, x: int, others: Integers
) -> tuple[Integers, Integers, Integers]:
    """Those that no single variable separates from x, the rest, and their separators (or -1)."""
    log_alpha = math.log(search.alpha)
    log_p = search.test.log_p_values(x, others, [])
    ranked = others[log_p.argsort(kind="stable")]
    dependent = ranked[: np.count_nonzero(log_p < log_alpha)]
    sets = dependent[: len(dependent) if search.max_cond_vars else 0, None]
    log_p, rows = search.test.weakest(x, dependent, sets, log_alpha, shrink=True)
    separated = log_p >= log_alpha
    rows = rows[separated]
    by_separator = rows.argsort(kind="stable")
    far = np.concatenate([dependent[separated][by_separator], ranked[len(dependent) :]])
    separators = np.full(len(far), -1)
    separators[: len(rows)] = dependent[rows[by_separator]]
    return dependent[~separated], far, separators


def _spouse_superset(
    search: LocalSearch, x: int, near: Integers, far: Integers, separators: Integers
) -> list[int]:
    """Those that depend on x again given a possible common child, and still given one another."""
    log_alpha = math.log(search.alpha)
    spouses = []
    for child in near.tolist():
        asked = separators != child
        ys = far[asked]
        log_p = search.test.log_p_values_each(x, ys, _each_with(separators[asked], child))
        ys = ys[log_p.argsort(kind="stable")[: np.count_nonzero(log_p < log_alpha)]]
        if len(ys) > 1:
            log_p, _ = search.test.weakest(x, ys, _each_with(ys, child), log_alpha, shrink=True)
            ys = ys[log_p < log_alpha]
        spouses += ys.tolist()
    return spouses


def _each_with(variables: Integers, common: int) -> Integers:
    pairs = np.empty((len(variables), 2), dtype=np.int64)
    pairs[:, 0], pairs[:, 1] = common, variables
    return pairs


def _iapc(search: LocalSearch, x: int, scope: Integers, only: int | None = None) -> list[int]:
    """The Markov boundary of x in `scope`, less the spouses. `only` asks about one variable."""
    test, alpha = search.test, search.alpha
    boundary = markov_boundary(test, x, scope, alpha, search.boundary_method, search.seed)
    asked = boundary if only is None else [y for y in boundary if y == only]
    if not asked:
        return []
    if math.comb(len(boundary), min(search.max_cond_vars, len(boundary) // 2)) > MOST_SUBSETS:
        boundary = [boundary[i] for i in test.log_p_values(x, boundary, []).argsort(kind="stable")]
    log_p, _ = test.weakest(x, asked, _subsets(boundary, search.max_cond_vars), math.log(alpha))
    return [y for y, value in zip(asked, log_p.tolist(), strict=True) if value < math.log(alpha)]


def _mmpc(search: LocalSearch, x: int, candidates: Integers) -> list[int]:
    """Add the candidate whose weakest association is strongest, then drop the separable."""
    test, log_alpha, largest = search.test, math.log(search.alpha), search.max_cond_vars
    found: list[int] = []
    weakest = test.log_p_values(x, candidates, [])
    while (alive := weakest < log_alpha).any():
        best = weakest.argmin()
        newest, alive[best] = int(candidates[best]), False
        candidates, weakest = candidates[alive], weakest[alive]
        if largest:  # only the subsets that hold the newest member are new
            sets = np.insert(_subsets(found, largest - 1), 0, newest, axis=1)
            weakest = np.maximum(weakest, test.weakest(x, candidates, sets, log_alpha)[0])
        found.append(newest)
    log_p, _ = test.weakest(x, found, _subsets(found, largest), log_alpha, shrink=True)
    return [y for y, value in zip(found, log_p.tolist(), strict=True) if value < log_alpha]


def _subsets(members: list[int], largest: int) -> Integers:
    """Subsets by increasing size, padded with -1. `members` come strongest first."""
    return np.array([*members, -1])[_positions(len(members), min(largest, len(members)))]


@lru_cache(maxsize=64)
def _positions(n_members: int, largest: int) -> Integers:
    rows = []
    for size in range(largest + 1):
        while math.comb(n_members, size) > MOST_SUBSETS:
            n_members -= 1
        rows += [
            chosen + (-1,) * (largest - size) for chosen in combinations(range(n_members), size)
        ]
    return np.array(rows, dtype=np.int64)
