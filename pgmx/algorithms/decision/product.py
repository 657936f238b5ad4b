"""The product of independent factors' distributions."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgmx.algorithms.decision.combinations import UNKNOWN
from pgmx.algorithms.decision.distributions import PredictiveDistribution
from pgmx.algorithms.decision.rules import Arrays, Marginals, Rule


class Factorized(Protocol):
    """What a decider asks of the distribution of all labels: a classifier's, or a network's."""

    @property
    def partition(self) -> Sequence[Sequence[int]]: ...

    @property
    def factors(self) -> Sequence[Any]:
        """Each has the `counts` and the `listing` of a `PredictiveDistribution`."""

    @property
    def known(self) -> np.ndarray | None: ...

    @property
    def is_exact(self) -> bool: ...

    def decide(self, rule: Rule) -> Arrays: ...

    def marginals(self) -> list[np.ndarray]: ...

    def sample(self, uniforms: np.ndarray) -> np.ndarray: ...


class Product(NamedTuple):
    """The distribution of all labels for a batch of rows. Labels are in their own order."""

    partition: Sequence[Sequence[int]]
    factors: Sequence[PredictiveDistribution]
    known: np.ndarray | None = None  # (rows, labels): the codes that the factors are given

    @property
    def is_exact(self) -> bool:
        return all(factor.is_exact for factor in self.factors)

    def given(self, known: np.ndarray) -> "Product":
        """Conditioned on the codes (rows, labels) that are not `UNKNOWN`."""
        factors = [
            factor.given(own) if ((own := known[:, labels]) != UNKNOWN).any() else factor
            for factor, labels in zip(self.factors, self.partition, strict=True)
        ]
        return Product(self.partition, factors, known)

    def decide(self, rule: Rule) -> Arrays:
        summaries = list(map(rule.summarise, self.partition, self.factors))
        return rule.combine(summaries, np.argsort(np.concatenate(self.partition)))

    def marginals(self) -> list[np.ndarray]:
        return [np.minimum(marginal, 1) for marginal in self.decide(Marginals())]

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        pairs = zip(self.factors, self.partition, strict=True)
        return np.sum([f.log_probability(codes[:, labels]) for f, labels in pairs], axis=0)

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        pairs = zip(self.factors, self.partition, strict=True)
        parts = [factor.sample(uniforms[:, :, labels]) for factor, labels in pairs]
        return np.concatenate(parts, axis=2)[:, :, np.argsort(np.concatenate(self.partition))]
