"""Plan the exact solution of one factor: how, and at what cost, before any table is built."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pgmx._memory import block_size
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.distributions import Distribution
from pgmx.algorithms.decision.rules import Arrays, Task
from pgmx.algorithms.inference.factors import Factor
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.refusals import TooLarge
from pgmx.algorithms.inference.tables.elimination import Eliminated
from pgmx.algorithms.inference.tables.elimination_order import elimination_order
from pgmx.algorithms.inference.tables.hubs import Hub

WORK_PER_CELL = 64  # how many cells a factor may compute, for each that it may hold
# Passing messages down a tree holds copies of each table, and complex ones to count positives.
COPIES = {Task.MARGINALS: 2, Task.COUNTS: 4}

Reader = Callable[[Any], Arrays]  # from a factor's distribution to its summary and error


class Plan(NamedTuple):
    potentials: tuple[int, ...]  # the network's, to hand to `solve` once observed
    # It gives the factor's distribution, which has an `error` unless it is exact. Or, where that
    # takes several tries, a function from a `Reader` to what it reads.
    solve: Callable[[Sequence[Any]], Any]
    rows_at_once: int  # how many rows of evidence `solve` should be given
    work: int  # cells computed for one row
    # Where `solve` is plain elimination: the variables that it sums out, then maximises over.
    stages: tuple[Sequence[int], Sequence[int]] | None = None
    anytime: bool = False  # whether `solve` gives a rougher answer when its time is short


def exact_plan(network: Network, factor: Factor, task: Task, max_cells: int) -> Plan:
    """Raises TooLarge if the plan passes `max_cells`."""
    # Labels that are random given the hub have no closed form for a joint or for draws.
    hub = Hub.find(network, factor, may_be_random=task not in (Task.JOINT, Task.MARGINALS))
    if hub is None:
        return _elimination_plan(network, factor, task, max_cells)
    plan = _elimination_plan(network, hub.around, Task.JOINT, max_cells)

    def solve(potentials: Sequence[Potential]) -> Distribution:
        return hub.distribution(plan.solve(potentials).joint(), potentials)

    return plan._replace(solve=solve, work=plan.work + hub.combinations.size, stages=None)


def _elimination_plan(network: Network, factor: Factor, task: Task, max_cells: int) -> Plan:
    scopes, labels, sizes = free_scopes(network, factor), factor.labels, network.sizes
    last = {*labels, *_identified(network, factor)} if task.maximises else set()
    kept = labels if task is Task.JOINT else ()
    joint = math.prod(sizes[v] for v in kept) if kept else 0
    copies = COPIES.get(task, 1) if labels else 1
    if joint > max_cells:
        raise TooLarge
    first = {*labels, *factor.hidden}.difference(last, kept)
    order, cells = elimination_order(scopes, sizes, [first, last], (max_cells - joint) // copies)
    if (work := cells * n_passes(task, len(labels))) > WORK_PER_CELL * max_cells:
        raise TooLarge

    summed, maximised = order[: len(first)], order[len(first) :]
    solve = partial(Eliminated, labels=labels, summed=summed, maximised=maximised, task=task)
    held = copies * cells + joint + sum(math.prod(sizes[v] for v in scope) for scope in scopes)
    rows_at_once = max(1, min(block_size(held), max_cells // held))
    return Plan(factor.potentials, solve, rows_at_once, work, (summed, maximised))


def n_passes(task: Task, n_labels: int) -> int:
    """Counts take one more for each root of unity."""
    return 2 + (n_labels + 1) // 2 if task is Task.COUNTS else 1


def free_scopes(network: Network, factor: Factor) -> list[list[int]]:
    """The scopes of the factor's potentials once the evidence is fixed."""
    free = {*factor.labels, *factor.hidden}
    return [[v for v in network.potentials[i].scope if v in free] for i in factor.potentials]


def _identified(network: Network, factor: Factor) -> list[int]:
    """Hidden variables whose state the labels determine. A sum over one has a single term."""
    readouts: dict[int, list[np.ndarray]] = {}
    for label in factor.labels:
        if (function := network.functions.get(label)) and function.states.min() >= 0:
            readouts.setdefault(function.argument, []).append(function.states)
    return [
        variable
        for variable in factor.hidden
        if variable in readouts
        and len(first_occurrences(np.column_stack(readouts[variable]))[0])
        == network.sizes[variable]
    ]
