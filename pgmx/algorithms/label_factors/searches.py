"""The searches for irreducible label factors (section 5.1 of the thesis).

Each builds an undirected graph on the labels whose connected components are the factors. They
differ in the test behind an edge, and so in what they assume:

- ILF-Compo tests Yi against Yj given a Markov boundary of Yi in X. It assumes Composition.
- ILF-Inter joins Yi to its Markov boundary in X and the later labels. It assumes Intersection.
- The general procedure tests Yi against Yj given X, the earlier labels, and the later ones already
  found independent of Yi. It assumes nothing, and needs far more rows.

In all three, one label's edges do not depend on another's, so each function here does one label.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.local_discovery.markov_boundary import markov_boundary
from pgmx.algorithms.protocols import Floats, IndependenceTest


class Search(NamedTuple):
    """What the labels' tasks share. Variables are the integers that `test` knows."""

    test: IndependenceTest
    labels: list[int]
    features: list[int]
    alpha: float
    boundary_method: str = "kiamb"
    seed: int = 0
    most_checked: float = math.inf
    """With more candidates than this, `ordered_boundary` trusts forward selection."""
    drop_early: bool = False
    """Far fewer tests for each boundary, though not the published order of them."""

    def boundary(self, target: int, candidates: list[int]) -> list[int]:
        method, seed = self.boundary_method, self.seed + target
        return markov_boundary(
            self.test, target, candidates, self.alpha, method, seed, self.drop_early
        )


class Neighbourhood(NamedTuple):
    """One label's log p-values against every label (0 where untested), and the features it used."""

    log_p_values: Floats
    features: list[int]
    boundary: list[int]
    """What its tests were given."""
    conditions: Mapping[int, list[int]] | None = None
    """Where that differs by label: those that it may be joined to, and what each test was given."""

    def given(self, other: int) -> list[int]:
        return (self.conditions or {}).get(other, self.boundary)


def feature_boundary(search: Search, position: int) -> list[int]:
    """A label's boundary in X. Under Composition, their union serves a set (Theorem 5.12)."""
    return search.boundary(search.labels[position], search.features)


def ordered_boundary(search: Search, position: int) -> list[int]:
    """A label's boundary in X and the later labels. Their union serves a set (Theorem 5.11).

    Forward selection misses variables that matter only together, as in an exclusive or. So those
    that it left out are checked by backward elimination, which misses none given correct tests.
    """
    target, candidates = search.labels[position], search.features + search.labels[position + 1 :]
    boundary = search.boundary(target, candidates)
    outsiders = [variable for variable in candidates if variable not in boundary]
    if not outsiders or len(candidates) > search.most_checked:
        return boundary
    # Most outsiders are noise, and they share the level so that none of it gets in.
    kept = eliminate(search.test, [target], candidates, outsiders, search.alpha / len(outsiders))
    if len(kept) == len(boundary):
        return boundary
    return eliminate(search.test, [target], kept, kept, search.alpha)


def set_boundary(search: Search, targets: list[int]) -> list[int]:
    """A Markov boundary of some of the labels in X, with no assumption.

    Theorem 5.11 gives a blanket, as if they were the only labels, and elimination makes it minimal.
    """
    alone = search._replace(labels=targets)
    found = {v for position in range(len(targets)) for v in ordered_boundary(alone, position)}
    blanket = sorted(found.difference(targets))
    if len(blanket) + len(targets) > search.most_checked:
        return blanket
    return eliminate(search.test, targets, blanket, blanket, search.alpha)


def eliminate(
    test: IndependenceTest,
    targets: Sequence[int],
    blanket: list[int],
    tried: list[int],
    alpha: float,
) -> list[int]:
    """Drop from a Markov blanket of `targets` each of `tried` that it can do without.

    By the chain rule, a variable can go if each target is independent of it given the targets
    before. One pass is enough, because every superset of a Markov blanket is a Markov blanket.
    """
    log_alpha = math.log(alpha / len(targets))
    for variable in tried:
        rest = [other for other in blanket if other != variable]
        givens = [[*rest, *targets[:position]] for position in range(len(targets))]
        if test.log_p_values_each(variable, targets, givens).min() >= log_alpha:
            blanket = rest
    return blanket


def composition_neighbourhood(search: Search, position: int) -> Neighbourhood:
    """ILF-Compo: test one label against each other, given its boundary in X."""
    boundary = feature_boundary(search, position)
    return Neighbourhood(_against_others(search, position, boundary), boundary, boundary)


def propensity_neighbourhood(search: Search, position: int) -> Neighbourhood:
    """ILF-Compo where `features[position]` is the label's binned propensity score."""
    given = [search.features[position]]
    return Neighbourhood(_against_others(search, position, given), [], given)


def intersection_neighbourhood(search: Search, position: int) -> Neighbourhood:
    """ILF-Inter for one label, in the fixed order that Theorem 5.6 allows."""
    boundary = ordered_boundary(search, position)
    later = dict(list(enumerate(search.labels))[position + 1 :])
    rests = {other: [v for v in boundary if v != label] for other, label in later.items()}
    log_p_values = np.zeros(len(search.labels))
    if later:
        target, givens = search.labels[position], list(rests.values())
        log_p_values[list(later)] = search.test.log_p_values_each(target, [*later.values()], givens)
    members = {other: rests[other] for other, label in later.items() if label in boundary}
    features = [variable for variable in boundary if variable not in search.labels]
    return Neighbourhood(log_p_values, features, boundary, members)


def general_neighbourhood(search: Search, position: int) -> Neighbourhood:
    """The general procedure (Theorem 5.9), for one label."""
    labels = search.labels
    given = search.features + labels[:position]
    log_p_values, conditions = np.zeros(len(labels)), {}
    for other in range(position + 1, len(labels)):
        log_p_values[other] = search.test.log_p_values(labels[position], [labels[other]], given)[0]
        if log_p_values[other] >= math.log(search.alpha):
            given = [*given, labels[other]]
        else:
            conditions[other] = given
    return Neighbourhood(log_p_values, search.features, search.features, conditions)


def _against_others(search: Search, position: int, given: list[int]) -> Floats:
    others = search.labels[:position] + search.labels[position + 1 :]
    if not others:
        return np.zeros(1)
    return np.insert(search.test.log_p_values(search.labels[position], others, given), position, 0)
