"""The rules that only a network's posterior can serve, beside those of `decision.rules`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution, from_roots
from pgmx.algorithms.decision.rules import Arrays, Marginals, Modes, Rule, Task


class Total:
    """The log-probability of each row's evidence."""

    task = Task.TOTAL

    def summarise(self, labels: Sequence[int], distribution: Any) -> Arrays:
        return (distribution.log_total(),)

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        return (np.sum([total for (total,) in summaries], axis=0),)


class Estimates(Marginals):
    """(rows,) for each label: the most probable combination of states, and each number's mean."""

    task = Task.MODES

    def summarise(self, labels: Sequence[int], distribution: Any) -> Arrays:
        if hasattr(distribution, "estimates"):
            return tuple(distribution.estimates())
        return tuple(distribution.best(1)[0][:, 0].T)


@dataclass
class Quantiles(Marginals):
    """(rows, levels) for each number."""

    levels: np.ndarray

    def summarise(self, labels: Sequence[int], distribution: Any) -> Arrays:
        return tuple(distribution.quantiles(self.levels))


@dataclass
class Draws(Marginals):
    """(rows, n) for each label. All rows use the same random numbers, and each factor its own."""

    n: int
    seed: int

    def summarise(self, labels: Sequence[int], distribution: Any) -> Arrays:
        # The final 1 keeps this stream apart from that of a sampled factor.
        rng = np.random.default_rng([self.seed, *labels[:1], 1])
        return tuple(distribution.draw(self.n, rng))


@dataclass
class FreshDraws(Marginals):
    """(rows, n) for each label of a mixed network, with random numbers of each row's own.

    Only the evidence and its ancestors are drawn, as the rest is quicker to draw forwards. Those
    cells are infinite.
    """

    n: int
    rng: np.random.Generator


class Ranking(Modes):
    """`Modes` with k combinations in every row: where there are fewer, the rest are impossible."""

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        states, scores = super().combine(summaries, order)
        rows, rest = (0, 0), (0, self.k - scores.shape[1])
        return (
            np.pad(states, (rows, rest, (0, 0)), mode="edge"),
            np.pad(scores, (rows, rest), constant_values=-np.inf),
        )


@dataclass
class Counts:
    """The `CountDistribution` of all the labels together."""

    positive: np.ndarray
    task = Task.COUNTS

    def summarise(self, labels: Sequence[int], distribution: Any) -> Arrays:
        return tuple(distribution.counts(self.positive[list(labels)]))

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        """At the roots of unity, adding independent counts is a product."""
        n_points = (len(order) + 1) | 1
        (joint, counts), *rest = (
            [np.fft.rfft(part, n_points) for part in own] for own in summaries
        )
        for its_joint, its_counts in rest:
            joint = np.hstack([joint * its_counts[:, None], its_joint * counts[:, None]])
            counts = counts * its_counts
        return tuple(from_roots(joint[:, order], counts))


def is_cellwise(rule: Rule) -> bool:
    """Whether its answer can be put together in `Cells`, with no regard to patterns of gaps."""
    return type(rule) in (Total, Marginals, Estimates, Quantiles, FreshDraws)


class Cells:
    """The answers of some rows, where each label has its own, or where totals add up."""

    def __init__(self, rule: Rule, query: Sequence[int], n_rows: int):
        self.query, self.is_total = query, rule.task is Task.TOTAL
        self.totals, self.variances = np.zeros((2, n_rows))
        self.values: dict[int, np.ndarray] = {}
        if isinstance(rule, FreshDraws):
            self.values = {v: np.full((n_rows, rule.n), np.inf) for v in query}

    def add(self, labels: Sequence[int], rows: np.ndarray, summary: Arrays) -> None:
        """A factor's summary, which ends with its errors."""
        np.add.at(self.variances, rows, summary[-1] ** 2)
        if self.is_total:
            np.add.at(self.totals, rows, summary[0])
            return
        for label, found in zip(labels, summary, strict=False):
            self.put(label, rows, found)

    def put(self, label: int, rows: np.ndarray, found: np.ndarray) -> None:
        if label not in self.values:
            self.values[label] = np.empty((len(self.totals), *found.shape[1:]))
        self.values[label][rows] = found

    def answers(self) -> Arrays:
        found = [self.totals] if self.is_total else [self.values[v] for v in self.query]
        return *found, np.sqrt(self.variances)


class Known(NamedTuple):
    """Queried variables that the rows observe, as a distribution that any rule can summarise."""

    values: Sequence[np.ndarray]  # (rows,) for each label
    sizes: Sequence[int]
    n_rows: int

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._states[:, None], np.zeros((self.n_rows, 1))

    def marginals(self) -> list[np.ndarray]:
        pairs = zip(self.values, self.sizes, strict=True)
        return [1.0 * (states[:, None] == np.arange(size)) for states, size in pairs]

    def counts(self, positive: np.ndarray) -> CountDistribution:
        is_positive = self._states == positive
        counts = 1.0 * (is_positive.sum(axis=1, keepdims=True) == np.arange(len(positive) + 1))
        return CountDistribution(is_positive[:, :, None] * counts[:, None], counts)

    def log_total(self) -> np.ndarray:
        return np.zeros(self.n_rows)

    def estimates(self) -> list[np.ndarray]:
        return list(self.values)

    def quantiles(self, levels: np.ndarray) -> list[np.ndarray]:
        return [values[:, None].repeat(len(levels), axis=1) for values in self.values]

    def draw(self, size: Any, rng: np.random.Generator) -> list[np.ndarray]:
        return [values[:, None] + np.zeros(size, values.dtype) for values in self.values]

    @property
    def _states(self) -> np.ndarray:
        return np.array(self.values, np.intp).reshape(len(self.values), self.n_rows).T
