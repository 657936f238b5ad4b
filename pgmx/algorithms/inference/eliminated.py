"""The distribution of one factor's labels given the evidence, by variable elimination."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pgmx.algorithms.decision.distributions import Powerset
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.rules import Task
from pgmx.algorithms.inference.count_propagation import conditional_tree, count_positives, marginals
from pgmx.algorithms.inference.elimination import eliminate, trace_back
from pgmx.algorithms.inference.potentials import (
    Potential,
    choose,
    log_max,
    log_sum,
    product,
    sizes_in,
    weigh_states,
)
from pgmx.algorithms.inference.refusals import Impossible


def check_possible(log_weights: np.ndarray) -> np.ndarray:
    """Pass on the total weight of each row, unless one is zero."""
    if log_weights.min() == -np.inf:
        raise Impossible(int(log_weights.argmin()))
    return log_weights


class Listed(Powerset):
    """A factor whose combinations are listed."""

    def draw(self, n: int, rng: np.random.Generator) -> list[np.ndarray]:
        return list(np.moveaxis(self.sample(rng.random((1, n, 1))), -1, 0))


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
        buckets, peaks = eliminate(self.remaining, self.maximised, log_max)
        self.peak = peak = check_possible(product(peaks, ()))
        states, scores = trace_back(buckets, len(peak), k)
        if self.task is Task.RANKING:
            scores = scores + (peak - self.log_total())[:, None]
        return np.stack([states[label] for label in self.labels], axis=-1), scores

    def counts(self, positive: np.ndarray) -> CountDistribution:
        masks = {
            label: np.arange(size) == state
            for label, size, state in zip(self.labels, self.sizes, positive, strict=True)
        }
        return count_positives(self._tree, masks)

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
        return conditional_tree(self.buckets, self.labels)
