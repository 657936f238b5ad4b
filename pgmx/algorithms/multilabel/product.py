"""A fitted distribution for each factor, from which any rows get their product."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmx._stored import stored_as
from pgmx.algorithms.decision.distributions import PredictiveDistribution
from pgmx.algorithms.decision.product import Product
from pgmx.algorithms.multilabel.protocols import Factor, FittedFactor, Matrix, Partition, Transform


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
        return Product(self.partition, [found[f] for f in self.partition])
