"""Prune a network to a query, and split that into factors that are independent given the evidence.

In a Bayesian network, only the ancestors of the query and of the evidence matter. Once the observed
variables are fixed, the potentials that are left fall into groups with no variable in common, and
the posterior is the product of the groups. A group without a queried variable cannot change the
answer, but its zeros can still make the evidence impossible, so those are kept as a *check*.

All this depends only on a row's *pattern*: which variables it observes. Many patterns are split at
once, as the components of one graph with a node for each variable in each pattern.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgmx.algorithms.decision.combinations import first_occurrences, run_starts, spread
from pgmx.algorithms.inference.network import Network


class Factor(NamedTuple):
    labels: tuple[int, ...]  # queried; a check has none
    hidden: tuple[int, ...]  # neither queried nor observed
    potentials: tuple[int, ...]


class Factors:
    """The distinct factors of some patterns, numbered as they first occur.

    Pattern `patterns[i]` has the factor `numbers[i]`. A factor's *members* are its variables and
    its potentials, which are numbered on from the network's last variable.
    """

    def __init__(
        self,
        network: Network,
        query: Collection[int],
        observed: np.ndarray,
        keeps_all: bool = False,
        prunes_query: bool = False,
    ):
        """`observed` is [pattern, variable].

        If it `keeps_all` the groups, their totals multiply to the probability of the evidence. If
        it `prunes_query`, a queried variable without evidence below it is in no factor.
        """
        self.network, self._query, n_variables = network, set(query), len(network.sizes)
        needed = observed.copy()
        needed[:, list(query)] |= not prunes_query
        groups = _groups(network, _relevant(network, needed), observed)
        if not keeps_all:
            groups = _labelled_or_checked(network, groups, list(query), observed)

        patterns, members = np.nonzero(groups >= 0)
        keys = patterns * (n_variables + 2) + groups[patterns, members]
        order = keys.argsort(kind="stable")
        self._members, self._starts = members[order], run_starts(keys[order])
        self._ends = np.append(self._starts[1:], len(order))
        self.patterns = patterns[order[self._starts]]
        self._first = self.numbers = np.arange(len(self.patterns))
        self._listed: dict[int, Factor] = {}
        if len(observed) > 1:
            # Equal factors are found by the sum of a random 64-bit number for each member.
            tags = np.random.default_rng(0).integers(-(2**63), 2**63, int(groups.shape[1]))
            hashes = self.sums(tags[:n_variables], tags[n_variables:])
            self._first, self.numbers = first_occurrences(hashes[:, None])

    def __len__(self) -> int:
        return len(self._first)

    def __getitem__(self, number: int) -> Factor:
        if number not in self._listed:
            at, n_variables = self._first[number], len(self.network.sizes)
            members = self._members[self._starts[at] : self._ends[at]].tolist()
            self._listed[number] = Factor(
                tuple([v for v in members if v in self._query]),
                tuple([v for v in members if v < n_variables and v not in self._query]),
                tuple([index - n_variables for index in members if index >= n_variables]),
            )
        return self._listed[number]

    def sums(self, of_variables: ArrayLike, of_potentials: ArrayLike) -> np.ndarray:
        """For each factor, the sum of its members' values. One value may serve all."""
        n_variables, dtype = len(self.network.sizes), np.result_type(np.array(of_variables), int)
        values = np.empty(n_variables + len(self.network.potentials), dtype)
        values[:n_variables], values[n_variables:] = of_variables, of_potentials
        return np.add.reduceat(values[self._members], self._starts)[self._first]

    def marks(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of these factors, [factor, variable] and [factor, potential]: whether it is a member."""
        n_variables, starts = len(self.network.sizes), run_starts(numbers)
        at = self._first[numbers[starts]]
        owners, places = spread(self._ends[at] - self._starts[at], self._starts[at])
        marks = np.zeros((n_variables + len(self.network.potentials), len(at)), bool)
        marks[self._members[places], owners] = True
        marks = marks.repeat(np.diff(starts, append=len(numbers)), axis=1).T
        return marks[:, :n_variables], marks[:, n_variables:]

    def labelled(self, pattern: int) -> list[int]:
        """The pattern's factors that have labels, in the order of those."""
        own = self.numbers[slice(*self.patterns.searchsorted([pattern, pattern + 1]))].tolist()
        return sorted((number for number in own if self[number].labels), key=self.__getitem__)

    def of_rows(self, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows with these sorted patterns, each pair of a factor and a row, in that order."""
        starts = patterns.searchsorted(self.patterns)
        counts = patterns.searchsorted(self.patterns, "right") - starts
        at = counts.nonzero()[0]
        at = at[self.numbers[at].argsort(kind="stable")]
        owners, rows = spread(counts[at], starts[at])
        return self.numbers[at][owners], rows


def split_query(
    network: Network, query: Collection[int], observed: Collection[int]
) -> list[Factor]:
    """The factors of one pattern, with the checks first."""
    marks = np.zeros((1, len(network.sizes)), bool)
    marks[0, list(observed)] = True
    factors = Factors(network, query, marks)
    return sorted(factors[number] for number in range(len(factors)))


def _relevant(network: Network, needed: np.ndarray) -> np.ndarray:
    """[pattern, potential]: the likelihoods, and all that they or the needed variables rest on."""
    kept = np.ones((len(network.potentials), len(needed)), bool)
    if network.ranks is None:
        return kept.T
    kept[: len(network.sizes)] = needed.T
    # As one integer, a row passes to a parent far sooner than as an array.
    cells, n = kept.tobytes(), len(needed)
    rows = [int.from_bytes(cells[start : start + n]) for start in range(0, len(cells), n)]
    for child, parent in network.children_first:
        rows[parent] |= rows[child]
    return np.frombuffer(b"".join([row.to_bytes(n) for row in rows]), bool).reshape(-1, n).T


def _groups(network: Network, kept: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """[pattern, member]: the lowest variable of its group among the `kept` potentials, or -1.

    The tables that are wholly observed make one more group, and the densities another.
    """
    (holders, variables), n_variables = network.entries, len(network.sizes)
    groups = np.full((len(kept), n_variables + kept.shape[1]), -1)
    np.copyto(groups[:, n_variables:], n_variables + network.is_density, where=kept)
    patterns, entries = np.nonzero(kept[:, holders] & ~observed[:, variables])
    of_variables = patterns, variables[entries]
    of_potentials = patterns, n_variables + holders[entries]
    groups[of_potentials] = nodes = patterns * n_variables + variables[entries]
    # That has left each potential one of its free variables, to which the others are joined.
    lowest = _components(observed.size, nodes, groups[of_potentials])
    groups[of_variables] = groups[of_potentials] = lowest[nodes] % n_variables
    return groups


def _labelled_or_checked(
    network: Network, groups: np.ndarray, query: list[int], observed: np.ndarray
) -> np.ndarray:
    """The groups that hold a queried variable, and the others' potentials with zeros, regrouped."""
    patterns, n_variables = np.arange(len(groups))[:, None], len(network.sizes)
    has_label = np.zeros((len(groups), n_variables + 3), bool)
    has_label[patterns, groups[:, query]] = True
    has_label[:, -1] = False  # where the variables in no group went
    is_kept = has_label[patterns, groups]
    checked = ((groups >= 0) & ~is_kept)[:, n_variables:] & network.has_zeros
    return np.where(is_kept, groups, _groups(network, checked, observed) if checked.any() else -1)


def _components(n_nodes: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The lowest node of each node's connected component, given the two ends of each edge.

    SciPy's `connected_components` spends a sixth of a single query on checking its input.
    """
    lowest = np.arange(n_nodes)
    while ((one := lowest[first]) != (other := lowest[second])).any():
        np.minimum.at(lowest, np.maximum(one, other), np.minimum(one, other))
        while ((above := lowest[lowest]) != lowest).any():
            lowest = above
    return lowest
