"""Variable elimination in logs, and the most probable states that it leads back to."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.potentials import (
    TIE_DECIMALS,
    Potential,
    finite_or_zero,
    product,
    weigh_states,
)
from pgmx.algorithms.top_k import largest_first


class Bucket(NamedTuple):
    """The potentials multiplied to eliminate `scope[0]`, and what was left over `scope[1:]`."""

    scope: tuple[int, ...]  # in the order of elimination
    potentials: list[Potential]
    message: np.ndarray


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


def trace_back(
    buckets: Sequence[Bucket], n_rows: int, k: int
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """The k best states [row, rank] of maximised variables, and their log-ratios to the best.

    The buckets tell exactly how good the best completion of a partial assignment is, so a beam
    of width k loses none of the k best.
    """
    place = {bucket.scope[0]: position for position, bucket in enumerate(reversed(buckets))}
    states = np.zeros((len(buckets), n_rows, 1), np.int32)
    scores = np.zeros((n_rows, 1))
    rows = np.arange(n_rows)[:, None]
    for position, (scope, potentials, _) in enumerate(reversed(buckets)):
        weights = weigh_states(potentials, scope[0], {v: states[place[v]] for v in scope[1:]})
        extended = scores + (weights - finite_or_zero(weights.max(axis=0)))
        extended = extended.transpose(1, 2, 0).reshape(n_rows, -1)
        best, _ = largest_first(extended.round(TIE_DECIMALS), k)
        scores = extended[rows, best]
        ranks, chosen = np.divmod(best, len(weights))
        if k > 1:
            states = states[:, rows, ranks]
        states[position] = chosen
    return {variable: states[position] for variable, position in place.items()}, scores
