"""Variable elimination in logs, and the most probable states that it leads back to."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first
from pgmx.algorithms.inference.potentials import (
    Potential,
    finite_or_zero,
    log_sum,
    product,
    weigh_states,
)


class Bucket(NamedTuple):
    """The potentials multiplied to eliminate `scope[0]`, and what was left over `scope[1:]`."""

    scope: tuple[int, ...]  # in the order of elimination
    potentials: list[Potential]
    message: np.ndarray


class MiniBuckets(NamedTuple):
    """The potentials that mention `variable`, and what was left of each group of them."""

    variable: int
    potentials: list[Potential]
    messages: list[Potential]


def eliminate(
    potentials: Iterable[Potential],
    order: Sequence[int],
    collapse: Callable[[np.ndarray], np.ndarray],
) -> tuple[list[Bucket], list[Potential]]:
    """Sum or maximise the variables out. Returns their buckets and the potentials left over."""
    turn = {variable: position for position, variable in enumerate(order)}
    end = len(order)
    waiting: list[list[Potential]] = [[] for _ in range(end + 1)]

    def file(potential: Potential) -> None:
        waiting[min((turn.get(v, end) for v in potential.scope), default=end)].append(potential)

    for potential in potentials:
        file(potential)
    buckets = []
    for members in waiting[:end]:
        variables = {variable for member in members for variable in member.scope}
        scope = tuple(sorted(variables, key=lambda v: (turn.get(v, end), v)))
        buckets.append(Bucket(scope, members, collapse(product(members, scope))))
        file(Potential(scope[1:], buckets[-1].message))
    return buckets, waiting[end]


def eliminate_in_pieces(
    potentials: Iterable[Potential], order: Sequence[int], sizes: Sequence[int], max_cells: int
) -> list[MiniBuckets]:
    """Sum every variable out roughly: from each group of potentials that fits in `max_cells`."""
    turn = {variable: position for position, variable in enumerate(order)}
    buckets = [MiniBuckets(variable, [], []) for variable in order]

    def file(potential: Potential) -> None:
        if potential.scope:
            buckets[min(turn[v] for v in potential.scope)].potentials.append(potential)

    for potential in potentials:
        file(potential)
    for variable, members, messages in buckets:
        if not members:
            members.append(Potential((variable,), np.zeros((sizes[variable], 1))))
        for group in _pack(members, sizes, max_cells):
            scope = sorted({v for member in group for v in member.scope}, key=turn.__getitem__)
            messages.append(Potential(tuple(scope[1:]), log_sum(product(group, scope))))
            file(messages[-1])
    return buckets


def _pack(
    potentials: Iterable[Potential], sizes: Sequence[int], max_cells: int
) -> list[list[Potential]]:
    """Put each potential in the first group that it does not take past `max_cells`."""
    groups: list[tuple[set[int], list[Potential]]] = []
    for potential in potentials:
        for scope, group in groups:
            if math.prod(sizes[v] for v in scope.union(potential.scope)) <= max_cells:
                scope.update(potential.scope)
                group.append(potential)
                break
        else:
            groups.append((set(potential.scope), [potential]))
    return [group for _, group in groups]


def trace_back(
    buckets: Sequence[Bucket], n_rows: int, k: int
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """The k best states [row, rank] of maximised variables, and their log-ratios to the best.

    The buckets tell exactly how good the best completion of a partial assignment is, so a beam
    of width k loses none of the k best.
    """
    last_use = {v: step for step, bucket in enumerate(reversed(buckets)) for v in bucket.scope}
    rows, scores = np.arange(n_rows)[:, None], np.zeros((n_rows, 1))
    needed: dict[int, np.ndarray] = {}  # the beam's states, for the buckets to come
    steps = []
    for step, (scope, potentials, _) in enumerate(reversed(buckets)):
        weights = weigh_states(potentials, scope[0], needed)
        extended = scores + (weights - finite_or_zero(weights.max(axis=0)))
        extended = extended.transpose(1, 2, 0).reshape(n_rows, -1)
        best, _ = largest_first(extended.round(TIE_DECIMALS), k)
        scores = extended[rows, best]
        earlier, chosen = np.divmod(best, len(weights))
        needed = {v: held[rows, earlier] for v, held in needed.items() if last_use[v] > step}
        needed[scope[0]] = chosen
        steps.append((scope[0], earlier, chosen))

    states, ranks = {}, np.arange(scores.shape[1])
    for variable, earlier, chosen in reversed(steps):
        states[variable], ranks = chosen[rows, ranks], earlier[rows, ranks]
    return states, scores
