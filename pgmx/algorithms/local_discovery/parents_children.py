"""The parents and children of one variable: MMPC, IAPC and HPC.

Under faithfulness, Y is adjacent to X exactly when no subset of a Markov blanket of X separates
them. The methods differ in how they find a blanket with tests that a finite sample can bear.

MMPC is from Tsamardinos, Brown and Aliferis, "The max-min hill-climbing Bayesian network structure
learning algorithm", 2006. IAPC and HPC are from Gasse, Aussem and Elghazel, "A hybrid algorithm for
Bayesian network structure learning with application to multi-label learning", 2014.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.local_discovery.markov_boundary import markov_boundary
from pgmx.algorithms.protocols import IndependenceTest, Integers

METHODS = ("hpc", "iapc", "mmpc", "cmmpc")
# Subsets of one size are drawn from as many of the strongest members as keep them this few.
_MOST_SUBSETS = 20_000
# In place of a separator, for a variable that has none.
_NEAR = -2


class LocalSearch(NamedTuple):
    test: IndependenceTest
    variables: Integers
    alpha: float
    max_cond_vars: int
    method: str = "hpc"
    boundary_method: str = "iamb-fdr"
    seed: int = 0
    most_children: int | None = None
    """HPC seeks spouses through this many of the strongest possible children."""


class Neighbourhood(NamedTuple):
    """What the search from one variable finds, before it asks any other."""

    found: list[int]
    doubtful: tuple[int, ...] = ()
    """Those that HPC adds if they find this variable from their own end, within `scope`."""
    scope: Integers = np.empty(0, dtype=np.int64)


def parents_children(search: LocalSearch, x: int) -> list[int]:
    """The neighbours of x, in increasing order."""
    own = neighbourhood(search, x)
    if search.method == "cmmpc":
        return sorted(y for y in own.found if x in neighbourhood(search, y).found)
    return sorted(y for y in (*own.found, *own.doubtful) if _names(search, x, own, y))


def neighbourhood(search: LocalSearch, x: int) -> Neighbourhood:
    others = search.variables[search.variables != x]
    if search.method == "iapc":
        return Neighbourhood(_iapc(search, x, others))
    if search.method != "hpc":
        return Neighbourhood(_mmpc(search, x, others))
    # HPC narrows the field with tests of order at most 2, and runs IAPC inside it.
    ranked, separators = _first_stage(search, x, others)
    is_near = separators == _NEAR
    near, far, separators = ranked[is_near], ranked[~is_near], separators[~is_near]
    spouses = _spouse_superset(search, x, near[: search.most_children], far, separators)
    scope = np.array(sorted({x, *near.tolist()}.union(*spouses.values())))
    found = _iapc(search, x, scope)
    doubtful = tuple(y for y in near.tolist() if y not in found)
    return Neighbourhood(found, doubtful, scope)


def likely_neighbours(search: LocalSearch, x: int) -> list[int]:
    """HPC's first stage, among the variables that depend on x most strongly.

    Among more variables, more of the strongest are indirect. So their number is logarithmic: 6 of
    20, and 11 of 1,000. Tests grow as its square; what they miss, the refinement has to find.
    """
    others = search.variables[search.variables != x]
    ranked, separators = _first_stage(search, x, others, 1 + len(others).bit_length())
    return list(ranked[separators == _NEAR].tolist())


def mutual_neighbours(
    search: LocalSearch, ends: tuple[int, Mapping[int, Neighbourhood]]
) -> list[int]:
    """The AND filter for x and some others, given the neighbourhood of each and of x."""
    x, around = ends
    return [
        y
        for y in around
        if y != x and _names(search, x, around[x], y) and _names(search, y, around[y], x)
    ]


def _names(search: LocalSearch, x: int, own: Neighbourhood, y: int) -> bool:
    """Whether y is a neighbour of x, after HPC's correction of false negatives."""
    return y in own.found or (y in own.doubtful and bool(_iapc(search, y, own.scope, only=x)))


def _first_stage(
    search: LocalSearch, x: int, others: Integers, most: int | None = None
) -> tuple[Integers, Integers]:
    """The others, strongest first, and the one variable that separates each from x.

    That is -1 where none is needed, and _NEAR where none does. Only the `most` first are tried.
    """
    log_alpha, log_p = math.log(search.alpha), search.test.log_p_values(x, others, [])
    ranked, separators = others[log_p.argsort(kind="stable")], np.full(len(others), -1)
    dependent = ranked[: np.count_nonzero(log_p < log_alpha)][:most]
    sets = dependent[: len(dependent) if search.max_cond_vars else 0, None]
    log_p, rows = search.test.weakest(x, dependent, sets, log_alpha, shrink=True)
    separators[: len(dependent)] = np.where(log_p >= log_alpha, dependent[rows], _NEAR)
    return ranked, separators


def _spouse_superset(
    search: LocalSearch, x: int, near: Integers, far: Integers, separators: Integers
) -> dict[int, list[int]]:
    """For each possible child, those that it makes dependent on x again, strongest first."""
    log_alpha = math.log(search.alpha)
    by_separator = separators.argsort(kind="stable")  # so that equal sets are side by side
    far, separators = far[by_separator], separators[by_separator]
    rows, columns = np.nonzero(near[:, None] != separators)
    children, others = near[rows], far[columns]
    log_p = search.test.log_p_values_each(x, others, np.array([children, separators[columns]]).T)
    dependent = np.flatnonzero(log_p < log_alpha)
    ranking = dependent[np.lexsort((log_p[dependent], rows[dependent]))]
    spouses: dict[int, list[int]] = {}
    for child, y in zip(children[ranking].tolist(), others[ranking].tolist(), strict=True):
        spouses.setdefault(child, []).append(y)
    settled: set[int] = set()
    for child, ys in spouses.items():
        # Only the union matters, so a spouse through an earlier child is not tested again.
        if len(ys) > 1 and (new := [y for y in ys if y not in settled]):
            sets = np.array([(child, y) for y in ys])
            weakest, _ = search.test.weakest(x, new, sets, log_alpha, shrink=True)
            separated = set(compress(new, (weakest >= log_alpha).tolist()))
            ys[:] = [y for y in ys if y not in separated]
        settled.update(ys)
    return spouses


def _iapc(search: LocalSearch, x: int, scope: Integers, only: int | None = None) -> list[int]:
    """The Markov boundary of x in `scope`, less the spouses. `only` asks about one variable."""
    test, alpha = search.test, search.alpha
    boundary = markov_boundary(test, x, scope, alpha, search.boundary_method, search.seed)
    asked = boundary if only is None else [y for y in boundary if y == only]
    if not asked:
        return []
    if math.comb(len(boundary), min(search.max_cond_vars, len(boundary) // 2)) > _MOST_SUBSETS:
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
            sets = _subsets(found, largest - 1)
            sets = np.column_stack([np.full(len(sets), newest), sets])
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
        while math.comb(n_members, size) > _MOST_SUBSETS:
            n_members -= 1
        rows += [
            chosen + (-1,) * (largest - size) for chosen in combinations(range(n_members), size)
        ]
    return np.array(rows, dtype=np.int64)
