"""Plan the exact solution of one factor: how, and at what cost, before any table is built."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.distributions import Distribution, Powerset
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.elimination_order import elimination_order
from pgmx.algorithms.inference.posteriors import Eliminated
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.query_factors import Factor, Network
from pgmx.algorithms.inference.refusals import TooLarge

# Counting positives reuses its memory, so it may compute more cells than it may hold.
_WORK_PER_CELL = 8
# Rows are solved together for as long as their tables fit in this many cells.
_BATCH_CELLS = 1 << 22


# Passing messages down a tree holds copies of each table, and complex ones to count positives.
COPIES = {Task.MARGINALS: 2, Task.COUNTS: 4}


class Plan(NamedTuple):
    potentials: tuple[int, ...]  # the network's, to hand to `solve` once observed
    solve: Callable[[Sequence[Potential]], Distribution]
    rows_at_once: int  # how many rows of evidence `solve` should be given
    work: int  # cells computed for one row
    # Where `solve` is plain elimination: the variables that it sums out, then maximises over.
    stages: tuple[Sequence[int], Sequence[int]] | None = None
    anytime: bool = False  # whether `solve` gives a rougher answer when its time is short


def exact_plan(network: Network, factor: Factor, task: Task, max_cells: int) -> Plan:
    """Raises TooLarge if the plan passes `max_cells`."""
    hub = _common_argument(network, factor)
    if hub is None:
        return _elimination_plan(network, factor, task, max_cells)

    # The labels only spell out the hub's state, so its distribution lists their combinations.
    spelt = [label for label in factor.labels if label != hub]
    uses = Counter(v for index in factor.potentials for v in network.potentials[index].scope)
    leaves = {label: network.functions[label].potential for label in spelt if uses[label] == 1}
    if uses[hub] == len(leaves):  # in a Markov network, nothing else need mention the hub
        return _elimination_plan(network, factor, task, max_cells)
    others = {*factor.labels, *factor.hidden} - {hub, *leaves}
    kept = set(factor.potentials) - set(leaves.values())
    around_hub = Factor((hub,), tuple(sorted(others)), tuple(sorted(kept)))
    plan = _elimination_plan(network, around_hub, Task.JOINT, max_cells)
    combinations = np.column_stack(
        [
            np.arange(network.sizes[hub]) if label == hub else network.functions[label].states
            for label in factor.labels
        ]
    )
    sizes = [network.sizes[label] for label in factor.labels]

    def solve(potentials: Sequence[Potential]) -> Distribution:
        of_hub = plan.solve(potentials)
        assert isinstance(of_hub, Eliminated)
        return Powerset.merging(combinations, of_hub.joint(), np.array(sizes))

    return plan._replace(solve=solve, work=plan.work + combinations.size, stages=None)


def _elimination_plan(network: Network, factor: Factor, task: Task, max_cells: int) -> Plan:
    variables = {*factor.labels, *factor.hidden}
    scopes = free_scopes(network, factor)
    sizes = [network.sizes[label] for label in factor.labels]
    maximised: Collection[int] = ()
    if task in (Task.MODES, Task.RANKING):
        maximised = {*factor.labels, *_identified(network, factor)}
        stages = [variables.difference(maximised), maximised]
        order, cells = elimination_order(scopes, network.sizes, stages, max_cells)
        work = cells
    elif task is Task.JOINT:
        budget = max_cells - math.prod(sizes)
        if budget < 0:
            raise TooLarge
        order, work = elimination_order(scopes, network.sizes, [factor.hidden], budget)
        cells = work + math.prod(sizes)
    else:
        copies = COPIES[task] if factor.labels else 1
        order, work = elimination_order(scopes, network.sizes, [variables], max_cells // copies)
        cells = work * copies
        if task is Task.COUNTS:
            work *= 2 + (len(sizes) + 1) // 2
            if work > _WORK_PER_CELL * max_cells:
                raise TooLarge

    n_summed = len(order) - len(maximised)
    first, last = order[:n_summed], order[n_summed:]
    solve = partial(Eliminated, labels=factor.labels, summed=first, maximised=last, task=task)
    observed_cells = sum(math.prod(network.sizes[v] for v in scope) for scope in scopes)
    rows_at_once = max(1, min(_BATCH_CELLS, max_cells) // (cells + observed_cells))
    return Plan(factor.potentials, solve, rows_at_once, work, (first, last))


def free_scopes(network: Network, factor: Factor) -> list[list[int]]:
    """The scopes of the factor's potentials once the evidence is fixed."""
    free = {*factor.labels, *factor.hidden}
    return [[v for v in network.potentials[i].scope if v in free] for i in factor.potentials]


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


def _identified(network: Network, factor: Factor) -> list[int]:
    """Hidden variables whose state the labels give away. A sum over one has a single term."""
    spellings: dict[int, list[np.ndarray]] = {}
    for label in factor.labels:
        if function := network.functions.get(label):
            spellings.setdefault(function.argument, []).append(function.states)
    return [
        variable
        for variable in factor.hidden
        if variable in spellings
        and len(first_occurrences(np.column_stack(spellings[variable]))[0])
        == network.sizes[variable]
    ]
