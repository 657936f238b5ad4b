"""Choose the order in which to eliminate variables, and count its cost before paying it."""

import heapq
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.refusals import TooLarge
from pgmx.kernels.elimination import MOST_AXES

Neighbours = Mapping[int, set[int]]
Sizes = Sequence[int] | Mapping[int, int]
Cost = Callable[[int, Neighbours, Sizes], float]

WORK_PER_VARIABLE = 1 << 14  # what Python spends on ordering, pruning or eliminating one, in cells
ANY_WORK = 1 << 45  # an order that is too costly to run still shows where to split or to branch
_NEAR_MISS = 32  # an order that passes the limit by less than this factor may yet be bettered
_RANDOM_ATTEMPTS = 12  # each may find a cheaper order, and delays a refusal


class Order(NamedTuple):
    variables: tuple[int, ...]
    cells: int  # in all the tables that the elimination builds, for one row


def elimination_order(
    scopes: Iterable[Sequence[int]],
    sizes: Sizes,
    stages: Sequence[Collection[int]],
    max_cells: int,
    is_quick: bool = False,
) -> Order:
    """A cheap order that finishes each stage before the next. Other variables stay.

    Unless it `is_quick`, the search goes on while that costs less than the order would.
    """
    neighbours: dict[int, set[int]] = {}
    for scope in scopes:
        for variable in scope:
            neighbours.setdefault(variable, set()).update(scope)
            neighbours[variable].remove(variable)
    only = tuple(v for stage in stages for v in stage) if len(neighbours) == 1 else ()
    if only and sizes[only[0]] <= max_cells:  # as most factors are, where much is observed
        return Order(only, sizes[only[0]])
    best = None
    for cost in [_new_edges] if is_quick else [_cells, _new_edges, _weighted_new_edges]:
        limit = _NEAR_MISS * max_cells if best is None else best.cells - 1
        best = _greedy_order(neighbours, sizes, stages, cost, limit) or best
        if best is not None and best.cells <= min(WORK_PER_VARIABLE, max_cells):
            return best
    if best is None:
        raise TooLarge

    for attempt, noisy_cost in enumerate(() if is_quick else _noisy_costs(), start=1):
        if best.cells <= min(attempt * WORK_PER_VARIABLE * len(neighbours), max_cells):
            break
        best = _greedy_order(neighbours, sizes, stages, noisy_cost, best.cells - 1) or best
    if best.cells > max_cells:
        raise TooLarge
    return best


def _noisy_costs() -> Iterator[Cost]:
    """Close choices, made the other way, can give a far better order. Every run tries the same."""
    rng = random.Random(0)

    def noisy(cost: Cost) -> Cost:
        return lambda *arguments: cost(*arguments) * rng.uniform(1, 1.5)

    return map(noisy, (_new_edges, _weighted_new_edges) * (_RANDOM_ATTEMPTS // 2))


def _greedy_order(
    graph: Neighbours,
    sizes: Sizes,
    stages: Sequence[Collection[int]],
    cost: Cost,
    max_cells: int,
) -> Order | None:
    """Always eliminate the variable of least cost. Gives up as soon as the limit is passed."""
    neighbours = {variable: set(around) for variable, around in graph.items()}
    order, total = [], 0

    def priority(variable: int) -> tuple[float, float, int]:
        cells = _cells(variable, neighbours, sizes)
        if cells > max_cells:
            return math.inf, cells, variable
        return cells if cost is _cells else cost(variable, neighbours, sizes), cells, variable

    for stage in stages:
        current = {variable: priority(variable) for variable in stage}
        queue = sorted(current.values())
        while current:
            _, cells, variable = entry = heapq.heappop(queue)
            if current.get(variable) != entry:  # its priority has changed since
                continue
            if total + cells > max_cells:
                return None
            check_time()
            total += int(cells)
            order.append(variable)
            del current[variable]
            for touched in _remove(variable, neighbours) & current.keys():
                current[touched] = priority(touched)
                heapq.heappush(queue, current[touched])
    return Order(tuple(order), total)


def _remove(variable: int, neighbours: dict[int, set[int]]) -> set[int]:
    """Join the variable's neighbours in its place, and return those whose cost may have changed."""
    around = neighbours.pop(variable)
    touched = set(around)
    for other in around:
        neighbours[other].remove(variable)
    for first, second in combinations(around, 2):
        if second not in neighbours[first]:
            touched |= neighbours[first] & neighbours[second]
            neighbours[first].add(second)
            neighbours[second].add(first)
    return touched


def _cells(variable: int, neighbours: Neighbours, sizes: Sizes) -> float:
    if len(neighbours[variable]) > MOST_AXES:
        return math.inf
    return sizes[variable] * math.prod(map(sizes.__getitem__, neighbours[variable]))


def _new_edges(variable: int, neighbours: Neighbours, sizes: Sizes) -> float:
    return sum(b not in neighbours[a] for a, b in combinations(neighbours[variable], 2))


def _weighted_new_edges(variable: int, neighbours: Neighbours, sizes: Sizes) -> float:
    pairs = combinations(neighbours[variable], 2)
    return sum(sizes[a] * sizes[b] for a, b in pairs if b not in neighbours[a])


def bucket_scopes(scopes: Sequence[Sequence[int]], order: Sequence[int]) -> list[set[int]]:
    """The variables of the table that each step of `order` builds."""
    turn = {variable: position for position, variable in enumerate(order)}
    end = len(order)
    buckets: list[set[int]] = [set() for _ in range(end + 1)]

    def file(scope: Collection[int]) -> None:
        buckets[min([turn.get(v, end) for v in scope], default=end)].update(scope)

    for scope in scopes:
        file(scope)
    for variable, bucket in zip(order, buckets, strict=False):
        file(bucket - {variable})
    return buckets[:-1]
