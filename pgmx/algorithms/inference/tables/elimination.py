"""Variable elimination in logs, and the distribution of a factor's labels that it leaves."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import (
    Potential,
    contract,
    product,
    sizes_in,
    weigh_states,
)
from pgmx.algorithms.inference.refusals import Impossible
from pgmx.algorithms.inference.tables.count_propagation import count_positives, marginals
from pgmx.algorithms.log_weights import choose, finite_or_zero, log_sum


class Bucket(NamedTuple):
    """The potentials multiplied to eliminate `scope[0]`, and the messages that were left."""

    scope: tuple[int, ...]  # in the order of elimination
    potentials: list[Potential]
    messages: list[Potential]  # one over `scope[1:]`, or one for each mini-bucket

    def conditional(self) -> Potential:
        """p(scope[0] | scope[1:]), not in logs, where that was summed out whole."""
        logs = product(self.potentials, self.scope) - finite_or_zero(self.messages[0].values)
        return Potential(self.scope, np.exp(logs))


def eliminate(
    potentials: Iterable[Potential],
    order: Sequence[int],
    collapse: Callable[[np.ndarray], np.ndarray],
    mini_bucket_cells: int | None = None,
) -> tuple[list[Bucket], list[Potential]]:
    """Sum or maximise the variables out. Returns their buckets and the potentials left over.

    With `mini_bucket_cells`, a larger bucket is split, and the result is only an approximation.
    """
    turn = {variable: position for position, variable in enumerate(order)}
    end = len(order)
    waiting: list[list[Potential]] = [[] for _ in range(end + 1)]

    def file(potential: Potential) -> None:
        waiting[min([turn.get(v, end) for v in potential.scope], default=end)].append(potential)

    def scope_of(members: list[Potential]) -> tuple[int, ...]:
        variables = {variable for member in members for variable in member.scope}
        return tuple(sorted(variables, key=lambda v: (turn.get(v, end), v)))

    for potential in potentials:
        file(potential)
    buckets = []
    for members in waiting[:end]:
        check_time()
        buckets.append(bucket := Bucket(scope_of(members), members, []))
        for group in _mini_buckets(members, mini_bucket_cells) if mini_bucket_cells else [members]:
            scope = bucket.scope if group is members else scope_of(group)
            values = contract(group, scope) if collapse is log_sum else None
            values = collapse(product(group, scope)) if values is None else values
            bucket.messages.append(Potential(scope[1:], values))
            file(bucket.messages[-1])
    return buckets, waiting[end]


def _mini_buckets(potentials: Iterable[Potential], max_cells: int) -> list[list[Potential]]:
    """Put each potential in the first group that it does not take past `max_cells`."""
    groups: list[tuple[dict[int, int], list[Potential]]] = []
    for potential in potentials:
        for sizes, group in groups:
            if math.prod((sizes | potential.sizes).values()) <= max_cells:
                sizes.update(potential.sizes)
                group.append(potential)
                break
        else:
            groups.append((potential.sizes, [potential]))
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


def check_possible(log_weights: np.ndarray) -> np.ndarray:
    """Pass on the total weight of each row, unless one is zero."""
    if log_weights.min() == -np.inf:
        raise Impossible(int(log_weights.argmin()))
    return log_weights


class Eliminated:
    """A product of potentials, of which `summed` are summed out before `maximised` are touched.

    `best` needs the labels among `maximised`, `joint` needs them in neither, and the
    other methods need them in `summed`. Whichever step finds a total of zero raises `Impossible`.
    """

    def __init__(
        self,
        potentials: Sequence[Potential],
        *,
        labels: Sequence[int],
        summed: Sequence[int],
        maximised: Sequence[int],
        task: Task,
    ):
        self.labels, self.maximised, self.task = labels, maximised, task
        sizes = sizes_in(potentials)
        self.sizes = [sizes[label] for label in labels]
        self.buckets, self.remaining = eliminate(potentials, summed, log_sum)
        totals = [potential for potential in self.remaining if not potential.scope]
        if totals and task is not Task.TOTAL:
            check_possible(product(totals, ()))

    def log_total(self) -> np.ndarray:
        left = self.labels if self.task is Task.JOINT else self.maximised
        _, totals = eliminate(self.remaining, left, log_sum)
        return product(totals, ())

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        buckets, peaks = eliminate(self.remaining, self.maximised, np.maximum.reduce)
        self.peak = peak = check_possible(product(peaks, ()))
        states, scores = trace_back(buckets, len(peak), k)
        if self.task is Task.RANKING:
            scores = scores + (peak - self.log_total())[:, None]
        return np.stack([states[label] for label in self.labels], axis=-1), scores

    def counts(self, positive: np.ndarray) -> CountDistribution:
        triples = zip(self.labels, self.sizes, positive, strict=True)
        return count_positives(self._tree, {v: np.arange(n) == state for v, n, state in triples})

    def marginals(self) -> list[np.ndarray]:
        return marginals(self._tree, self.labels)

    def joint(self) -> np.ndarray:
        values = product(self.remaining, self.labels).reshape(math.prod(self.sizes), -1)
        return np.exp(values - check_possible(log_sum(values))).T.reshape(-1, *self.sizes)

    def draw(self, n: Any, rng: np.random.Generator) -> list[np.ndarray]:
        """For each label, (rows, n). Rows share their random numbers, unless `n` is that shape.

        The last variable that was summed out is drawn first.
        """
        states: dict[int, np.ndarray] = {}
        for (variable, *_), potentials, _ in reversed(self.buckets):
            states[variable] = choose(weigh_states(potentials, variable, states), rng.random(n))
        return [states[label] for label in self.labels]

    @cached_property
    def _tree(self) -> list[Potential]:
        """The conditionals of the buckets between the labels and the root."""
        needed, tree = set(self.labels), []
        for bucket in self.buckets:
            if bucket.scope[0] in needed:
                needed.update(bucket.scope[1:2])
                tree.append(bucket.conditional())
        return tree
