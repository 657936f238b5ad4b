"""Labels that are independent of each other, for a batch of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgmx.algorithms.decision.combinations import UNKNOWN
from pgmx.algorithms.decision.f_measure import CountDistribution, count_roots, from_roots
from pgmx.algorithms.decision.top_k import largest_first, log, top_k_product


@dataclass(frozen=True, eq=False)
class Independent:
    probabilities: np.ndarray  # (rows, m, most states), with zeros past a label's own states

    @classmethod
    def of(cls, marginals: Sequence[np.ndarray]) -> "Independent":
        """From (rows, states) for each label."""
        most = max(marginal.shape[1] for marginal in marginals)
        padded = np.zeros((len(marginals[0]), len(marginals), most))
        for label, marginal in enumerate(marginals):
            padded[:, label, : marginal.shape[1]] = marginal
        return cls(padded)

    @cached_property
    def logs(self) -> np.ndarray:
        return log(self.probabilities)

    def given(self, known: np.ndarray) -> "Independent":
        one_hot = known[:, :, None] == np.arange(self.probabilities.shape[2])
        return Independent(np.where(known[:, :, None] == UNKNOWN, self.probabilities, one_hot))

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        logs = np.take_along_axis(self.logs, np.maximum(codes, 0)[:, :, None], axis=2)[:, :, 0]
        logs[codes < UNKNOWN] = -np.inf
        return logs.sum(axis=1, where=codes != UNKNOWN)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The k best differ from the mode only in the k - 1 labels that cost least to change."""
        states, logs = largest_first(self.logs, k)
        modes, totals = states[:, None, :, 0].astype(np.int16), logs[:, :, :1].sum(axis=1)
        if logs.shape[2] == 1:
            return modes, totals
        losses, rows = logs - logs[:, :, :1], np.arange(len(logs))[:, None]
        labels = largest_first(losses[:, :, 1], k - 1)[0]
        ranks, lost = top_k_product(list(losses[rows, labels].transpose(1, 0, 2)), k)
        found = modes.repeat(ranks.shape[1], axis=1)
        changed = states[rows[:, :, None], labels[:, None], ranks]
        np.put_along_axis(found, np.broadcast_to(labels[:, None], ranks.shape), changed, axis=2)
        return found, totals + lost

    def counts(self, positive: np.ndarray) -> CountDistribution:
        """The count's generating function is a product, so a label's term can be divided out.

        A term is zero only at -1.
        """
        chances = self.probabilities[:, np.arange(len(positive)), positive, None]
        chances = chances * (positive >= 0)[:, None]
        if_positive = chances * count_roots(len(positive))
        terms = 1 - chances + if_positive
        total = terms.prod(axis=1)
        return from_roots(total[:, None] * if_positive / terms, total)

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        cumulative = self.probabilities.cumsum(axis=2)
        cumulative /= cumulative[:, :, -1:]
        drawn = np.zeros((len(cumulative), *uniforms.shape[1:]), dtype=np.int16)
        for below in cumulative.transpose(2, 0, 1)[:-1]:
            drawn += uniforms >= below[:, None]
        return drawn
