"""What can be asked about independent factors: each is summarised, then the summaries combined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution, best_f_decision
from pgmx.algorithms.decision.top_k import top_k_product
from pgmx.algorithms.inference.factor_plans import Task
from pgmx.algorithms.inference.posteriors import Posterior
from pgmx.algorithms.inference.potentials import TIE_DECIMALS

Arrays = tuple[np.ndarray, ...]  # the first axis of each is for rows of evidence


class Decision(Protocol):
    task: Task

    def summarise(self, labels: Sequence[int], posterior: Posterior) -> Arrays:
        """All that the decision needs to know about one factor."""

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        """The answer. Indexing the factors' labels, end to end, with `order` gives the query."""


@dataclass
class Modes:
    """The k best states [row, rank, label] and their log-probabilities [row, rank] (F-LP)."""

    k: int
    normalised: bool
    task = Task.MODES

    def summarise(self, labels: Sequence[int], posterior: Posterior) -> Arrays:
        return posterior.most_probable(self.k, self.normalised)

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
    """The states [row, label] with the best expected F-measure, and that measure [row] (F-GFM)."""

    positives: Mapping[int, int]  # the positive state of each label, in the order of the query
    sizes: Sequence[int]
    beta: float
    task = Task.COUNTS

    def summarise(self, labels: Sequence[int], posterior: Posterior) -> Arrays:
        positives = [self.positives[label] for label in labels]
        counts = posterior.count_distribution(positives)
        negatives = np.tile(np.equal(positives, 0).astype(np.intp), (len(counts.counts), 1))
        if any(self.sizes[label] > 2 for label in labels):
            for place, marginal in enumerate(posterior.marginals()):
                is_positive = np.arange(marginal.shape[1]) == positives[place]
                chances = np.where(is_positive, -1, marginal.round(TIE_DECIMALS))
                negatives[:, place] = chances.argmax(axis=1)
        return (*counts, negatives)

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        factors = [CountDistribution(joint, counts) for joint, counts, _ in summaries]
        chosen, expected = best_f_decision(factors, self.beta)
        negatives = np.concatenate([negatives for *_, negatives in summaries], axis=1)
        positives = list(self.positives.values())
        return np.where(chosen[:, order], positives, negatives[:, order]), expected


class Marginals:
    """[row, state] for each label."""

    task = Task.MARGINALS

    def summarise(self, labels: Sequence[int], posterior: Posterior) -> Arrays:
        return tuple(posterior.marginals())

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        marginals = [marginal for summary in summaries for marginal in summary]
        return tuple(marginals[position] for position in order)


class Joint:
    """One array [row, state of the first label, state of the second, ...]."""

    task = Task.JOINT

    def summarise(self, labels: Sequence[int], posterior: Posterior) -> Arrays:
        return (posterior.joint(),)

    def combine(self, summaries: Sequence[Arrays], order: np.ndarray) -> Arrays:
        tables = [table for (table,) in summaries]
        joints = [reduce(np.multiply.outer, row) for row in zip(*tables, strict=True)]
        return (np.stack([joint.transpose(order) for joint in joints]),)
