"""Labels that are all functions of one variable, their hub, as in a classifier's export.

The hub's distribution then lists the labels' combinations, however many labels there are. In one of
its states the labels may instead be random and independent, each with its own table.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.distributions import Distribution, Powerset
from pgmx.algorithms.decision.independent import Independent
from pgmx.algorithms.decision.smoothed import SmoothedPowerset
from pgmx.algorithms.decision.top_k import log
from pgmx.algorithms.inference.factors import Factor
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.log_weights import normalised


class Hub(NamedTuple):
    around: Factor  # what gives the hub's own distribution
    labels: tuple[int, ...]
    n_states: np.ndarray
    combinations: np.ndarray  # [state of the hub, label]; negative where the label is random
    chances: np.ndarray | None  # [label, state]: their logs in that state, if there is one
    has_repeats: bool  # among the combinations

    @classmethod
    def find(cls, network: Network, factor: Factor, may_be_random: bool) -> "Hub | None":
        hub = _common_argument(network, factor)
        if hub is None:
            return None
        functions = {label: network.functions[label] for label in factor.labels if label != hub}
        uses = Counter(v for index in factor.potentials for v in network.potentials[index].scope)
        leaves = {label: own.potential for label, own in functions.items() if uses[label] == 1}
        if uses[hub] == len(leaves):  # in a Markov network, nothing else need mention the hub
            return None
        n_states = np.array([network.sizes[label] for label in factor.labels])
        own_states = np.arange(network.sizes[hub])
        combinations = np.column_stack(
            [own_states if v == hub else functions[v].states for v in factor.labels]
        )
        loose, chances = np.flatnonzero((combinations < 0).any(axis=1)), None
        if len(loose):
            if (
                len(loose) > 1
                or not may_be_random
                or not _are_independent_given_hub(network, factor, hub)
            ):
                return None
            chances = np.full((len(n_states), n_states.max()), -np.inf)
            for place, own in enumerate(functions.values()):
                table = network.potentials[own.potential].values
                chances[place, : len(table)] = table[:, loose[0], 0]
        others = {*factor.labels, *factor.hidden} - {hub, *leaves}
        kept = set(factor.potentials) - set(leaves.values())
        around = Factor((hub,), tuple(sorted(others)), tuple(sorted(kept)))
        has_repeats = len({*map(np.ndarray.tobytes, combinations)}) < len(combinations)
        return cls(around, factor.labels, n_states, combinations, chances, has_repeats)

    def distribution(self, shares: np.ndarray, potentials: Sequence[Potential]) -> Distribution:
        """The labels' distribution, from the hub's (rows, states) and the potentials around it."""
        powerset = Powerset.merging if self.has_repeats else Powerset
        if self.chances is None:
            return powerset(self.combinations, shares, self.n_states)
        is_listed = (self.combinations >= 0).all(axis=1)
        of_list = shares[:, is_listed].sum(axis=1)
        weights = shares[:, is_listed] / np.where(of_list > 0, of_list, 1)[:, None]
        listed = powerset(self.combinations[is_listed], weights, self.n_states)
        logs = np.tile(self.chances, (len(shares), 1, 1))
        for scope, values in potentials:
            if len(scope) == 1 and scope[0] in self.labels:
                logs[:, self.labels.index(scope[0]), : len(values)] += values.T
        log_odds = log(shares[:, ~is_listed][:, 0]) - log(of_list)
        return SmoothedPowerset(listed, Independent(normalised(logs)), log_odds)


def _common_argument(network: Network, factor: Factor) -> int | None:
    """A variable of which each of several labels is a function, if there is one."""
    if len(factor.labels) < 2:
        return None
    arguments = {v: network.functions[v].argument for v in factor.labels if v in network.functions}
    for hub in list(arguments.values())[:2]:  # one of the two may be the hub itself
        free = hub in factor.hidden or hub in factor.labels
        if free and all(label == hub or arguments.get(label) == hub for label in factor.labels):
            return hub
    return None


def _are_independent_given_hub(network: Network, factor: Factor, hub: int) -> bool:
    """Whether the hub is hidden, and only their own tables tie the labels to anything."""
    if hub in factor.labels:
        return False
    labels, free = set(factor.labels), {*factor.labels, *factor.hidden}
    own = {network.functions[label].potential for label in labels}
    scopes = (network.potentials[index].scope for index in factor.potentials if index not in own)
    return all(labels.isdisjoint(s) or len(free.intersection(s)) == 1 for s in scopes)
