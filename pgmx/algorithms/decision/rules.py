"""Decision rules over independent factors: each is summarised, then the summaries combined.

A classifier has all its factors at hand, but a network solves a factor once for many rows and
drops its tables. So these are two steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce
from typing import Any, Protocol

import numpy as np

from pgmx.algorithms.decision.distributions import Distribution
from pgmx.algorithms.decision.f_measure import CountDistribution, best_f_decision
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, top_k_product

Arrays = tuple[np.ndarray, ...]  # the first axis of each is for rows


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


def take(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    return tuple(values[rows] for values in arrays)


class Task(Enum):
    """What a rule asks of a distribution, so that a network can plan for that alone."""

    MODES = auto()  # `best`, whose log-probabilities may be off by a constant in each row
    RANKING = auto()  # `best`
    COUNTS = auto()  # `counts` and `marginals`
    MARGINALS = auto()
    JOINT = auto()
    TOTAL = auto()  # `log_total`, the probability of a network's evidence

    @property
    def maximises(self) -> bool:
        return self in (Task.MODES, Task.RANKING)


class Rule(Protocol):
    task: Task

    def summarise(self, labels: Sequence[int], distribution: Any) -> Arrays:
        """All that the rule needs to know about one factor."""

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        """The answer, for the labels that `order` picks from the factors laid end to end."""


@dataclass
class Modes:
    """The k best states (rows, k, labels) and their log-probabilities (rows, k): F-LP."""

    k: int
    task: Task = Task.RANKING

    def summarise(self, labels: Sequence[int], distribution: Distribution) -> Arrays:
        return distribution.best(self.k)

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        states, scores = zip(*summaries, strict=True)
        if self.k > 1:
            # Measured from each factor's best, ties stay ties once they are rounded.
            losses = [(score - score[:, :1]).round(TIE_DECIMALS).clip(max=0) for score in scores]
            choices = top_k_product(losses, self.k)[0].transpose(2, 0, 1)
            rows = np.arange(len(scores[0]))[:, None]
            states, scores = (
                tuple(values[rows, ranks] for values, ranks in zip(part, choices, strict=True))
                for part in (states, scores)
            )
        return np.concatenate(states, axis=2)[:, :, order], reduce(np.add, scores)


@dataclass
class BestF:
    """The states (rows, labels) with the best expected F-measure, and that measure: F-GFM."""

    positive: np.ndarray  # each label's positive state; negative if it has none
    n_states: np.ndarray
    beta: float
    task = Task.COUNTS

    def summarise(self, labels: Sequence[int], distribution: Distribution) -> Arrays:
        positive, n_states = self.positive[list(labels)], self.n_states[list(labels)]
        joint, counts = distribution.counts(positive)
        negative = (positive[None] == 0).astype(np.int32).repeat(len(counts), axis=0)
        if (n_states != 2).any() or (positive < 0).any():
            negative = likeliest_negatives(distribution.marginals(), positive)
        return joint, counts, negative, np.where(positive < 0, negative, positive)

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        joints, counts, negatives, positives = zip(*summaries, strict=True)
        chosen, expected = best_f_decision(list(map(CountDistribution, joints, counts)), self.beta)
        states = np.where(chosen, np.concatenate(positives, 1), np.concatenate(negatives, 1))
        return states[:, order], expected


class Marginals:
    """(rows, states) for each label."""

    task = Task.MARGINALS

    def summarise(self, labels: Sequence[int], distribution: Distribution) -> Arrays:
        return tuple(distribution.marginals())

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        marginals = [marginal for summary in summaries for marginal in summary]
        return tuple(marginals[position] for position in order)


class Joint:
    """One array (rows, states of the first label, ...), from distributions that have `joint`."""

    task = Task.JOINT

    def summarise(self, labels: Sequence[int], distribution: Any) -> Arrays:
        return (distribution.joint(),)

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        tables = [table for (table,) in summaries]
        joints = [reduce(np.multiply.outer, row) for row in zip(*tables, strict=True)]
        return (np.stack([joint.transpose(order) for joint in joints]),)


def likeliest_negatives(marginals: Sequence[np.ndarray], positive: np.ndarray) -> np.ndarray:
    """(rows, labels): the most probable state of each label, other than its positive one."""
    chances = [
        np.where(np.arange(marginal.shape[1]) == state, -1, marginal.round(TIE_DECIMALS))
        for marginal, state in zip(marginals, positive, strict=True)
    ]
    return np.column_stack(np.broadcast_arrays(*(each.argmax(axis=1) for each in chances)))
