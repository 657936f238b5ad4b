"""The product of the factors' distributions, and the decision that each loss calls for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution, best_f_decision
from pgmx.algorithms.decision.top_k import top_k_product
from pgmx.algorithms.multilabel.protocols import (
    Distribution,
    Factor,
    FittedFactor,
    Matrix,
    Partition,
)


@dataclass(frozen=True, eq=False)
class Product:
    """p(y|x) over all labels for a batch of rows. Labels are in their own order throughout."""

    partition: Partition
    factors: Sequence[Distribution]
    n_states: np.ndarray
    X: Matrix  # the rows that it is given

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        combinations, scores = zip(*(factor.best(k) for factor in self.factors), strict=True)
        choices, log_probabilities = top_k_product(scores, k)
        rows = np.arange(len(choices))[:, None]
        chosen = [listed[rows, choices[:, :, f]] for f, listed in enumerate(combinations)]
        return self._join(chosen), log_probabilities

    def marginals(self) -> list[np.ndarray]:
        found = [marginal for factor in self.factors for marginal in factor.marginals()]
        return [np.minimum(found[place], 1) for place in _places(self.partition)]

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        pairs = zip(self.factors, self.partition, strict=True)
        return np.sum(
            [factor.log_probability(codes[:, labels]) for factor, labels in pairs], axis=0
        )

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        pairs = zip(self.factors, self.partition, strict=True)
        return self._join([factor.sample(uniforms[:, :, labels]) for factor, labels in pairs])

    def mode(self) -> np.ndarray:
        """The best decision under subset loss (F-LP)."""
        return self.best(1)[0][:, 0]

    def marginal_modes(self) -> np.ndarray:
        """The best decision under Hamming loss."""
        return np.column_stack([marginal.argmax(axis=1) for marginal in self.marginals()])

    def best_for_f(self, positive: np.ndarray, beta: float) -> np.ndarray:
        """The best decision under the F-measure (F-GFM)."""
        pairs = zip(self.factors, self.partition, strict=True)
        counts = [factor.counts(positive[list(labels)]) for factor, labels in pairs]
        return self.states_of(choose_for_f(counts, self.partition, beta), positive)

    def states_of(self, chosen: np.ndarray, positive: np.ndarray) -> np.ndarray:
        """The positive state where a label is chosen, and elsewhere its likeliest other state."""
        others = np.broadcast_to(positive == 0, chosen.shape).astype(np.int16)
        if (self.n_states != 2).any():
            for label, marginal in enumerate(self.marginals()):
                is_positive = np.arange(marginal.shape[1]) == positive[label]
                others[:, label] = np.where(is_positive, -1, marginal).argmax(axis=1)
        return np.where(chosen & (positive >= 0), positive, others)

    def _join(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts, axis=-1)[..., _places(self.partition)]


class Group(NamedTuple):
    """Factors that one learner fitted, and which therefore read the features once."""

    columns: np.ndarray | None  # None for all
    reader: Callable[[Matrix], Any]
    factors: dict[Factor, FittedFactor]


@dataclass(frozen=True, eq=False)
class FittedProduct:
    partition: Partition
    groups: Sequence[Group]
    n_states: np.ndarray

    @property
    def cells_per_row(self) -> int:
        return sum(f.cells_per_row for group in self.groups for f in group.factors.values())

    def given(self, X: Matrix) -> Product:
        found: dict[Factor, Distribution] = {}
        for columns, reader, factors in self.groups:
            inputs = reader(X if columns is None else X[:, columns])
            found |= {labels: factor.given(inputs) for labels, factor in factors.items()}
        return Product(self.partition, [found[f] for f in self.partition], self.n_states, X)


def choose_for_f(
    counts: Sequence[CountDistribution], partition: Partition, beta: float
) -> np.ndarray:
    """Which labels (rows, m) to call positive."""
    return best_f_decision(counts, beta)[0][:, _places(partition)]


def _places(partition: Partition) -> np.ndarray:
    """Where each label stands when the factors are laid end to end."""
    return np.argsort(np.concatenate(partition))
