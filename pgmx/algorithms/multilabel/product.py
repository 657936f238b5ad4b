"""The product of the factors' distributions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmx._stored import stored_as
from pgmx.algorithms.decision.distributions import PredictiveDistribution
from pgmx.algorithms.decision.rules import Arrays, Marginals, Rule, decide
from pgmx.algorithms.multilabel.protocols import Factor, FittedFactor, Matrix, Partition, Transform


class Product(NamedTuple):
    """p(y|x) over all labels for a batch of rows. Labels are in their own order throughout."""

    partition: Partition
    factors: Sequence[PredictiveDistribution]
    X: Matrix  # the rows that it is given

    def decide(self, rule: Rule) -> Arrays:
        return decide(rule, self.partition, self.factors)

    def marginals(self) -> list[np.ndarray]:
        return [np.minimum(marginal, 1) for marginal in self.decide(Marginals())]

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        pairs = zip(self.factors, self.partition, strict=True)
        return np.sum([f.log_probability(codes[:, labels]) for f, labels in pairs], axis=0)

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        pairs = zip(self.factors, self.partition, strict=True)
        parts = [factor.sample(uniforms[:, :, labels]) for factor, labels in pairs]
        return np.concatenate(parts, axis=2)[:, :, np.argsort(np.concatenate(self.partition))]


@stored_as("classifier group")
class Group(NamedTuple):
    """Factors that one learner fitted, and which therefore transform the features once."""

    columns: np.ndarray | None  # None for all
    transform: Transform
    factors: dict[Factor, FittedFactor]


@stored_as("classifier fitted product")
@dataclass(frozen=True, eq=False)
class FittedProduct:
    partition: Partition
    groups: Sequence[Group]

    @cached_property
    def cells_per_row(self) -> int:
        return sum(f.cells_per_row for group in self.groups for f in group.factors.values())

    def given(self, X: Matrix) -> Product:
        found: dict[Factor, PredictiveDistribution] = {}
        for columns, transform, factors in self.groups:
            inputs = transform.apply(X if columns is None else X[:, columns])
            found |= {labels: factor.given(inputs) for labels, factor in factors.items()}
        return Product(self.partition, [found[f] for f in self.partition], X)
