"""What the F-measure needs, estimated without a joint distribution (Gasse 2017, equation 5.11).

p(y_i = 1, s | x) = p(s | x) p(y_i = 1 | s, x), where s is the number of positives in the factor.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from pgmx._blas import one_blas_thread
from pgmx._stored import stored_as
from pgmx.algorithms.decision.combinations import UNKNOWN
from pgmx.algorithms.decision.distributions import PredictiveDistribution
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.product import Product
from pgmx.algorithms.multilabel.classifier import Classifier
from pgmx.algorithms.multilabel.plug_in import PlugInLearner, beside, completed
from pgmx.algorithms.multilabel.product import FittedProduct
from pgmx.algorithms.multilabel.protocols import Factor, Matrix, Partition, Problem, Run, Transform
from pgmx.algorithms.multilabel.scaling import Scaling


@stored_as("classifier two step factor")
@dataclass(frozen=True, eq=False)
class TwoStepFactor:
    size: Classifier
    mixed_sizes: np.ndarray  # those seen at which some labels are positive and some are not
    labels: list[Classifier]

    def counts(self, X: Matrix) -> CountDistribution:
        counts = self.size.probabilities(X)
        joint = np.zeros((len(counts), counts.shape[1] - 1, counts.shape[1]))
        joint[:, :, -1] = counts[:, -1:]
        for rank, size in enumerate(self.mixed_sizes):
            inputs = _with_size(X, np.full(len(counts), rank), len(self.mixed_sizes))
            for label, classifier in enumerate(self.labels):
                joint[:, label, size] = counts[:, size] * classifier.probabilities(inputs)[:, 1]
        return CountDistribution(joint, counts)


@dataclass(frozen=True, eq=False)
class _Estimate:
    """Stands in for a factor's distribution under the F-measure's rule.

    Counts cannot be conditioned, so a row with a known label takes the distribution's.
    """

    estimated: CountDistribution
    distribution: PredictiveDistribution
    is_conditioned: np.ndarray

    @property
    def is_exact(self) -> bool:
        return not self.is_conditioned.any() or self.distribution.is_exact

    def given(self, known: np.ndarray) -> "_Estimate":
        is_conditioned = (known != UNKNOWN).any(axis=1)
        return _Estimate(self.estimated, self.distribution.given(known), is_conditioned)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.distribution, name)

    def counts(self, positive: np.ndarray) -> CountDistribution:
        if not (rows := self.is_conditioned).any():
            return self.estimated
        joint, counts = self.distribution.counts(positive)
        joint[~rows], counts[~rows] = self.estimated.joint[~rows], self.estimated.counts[~rows]
        return CountDistribution(joint, counts)


@stored_as("classifier two step")
@dataclass(frozen=True, eq=False)
class TwoStep:
    transform: Transform
    factors: list[TwoStepFactor]

    @classmethod
    @one_blas_thread()
    def learn(
        cls, problem: Problem, partition: Partition, positive: np.ndarray, run: Run
    ) -> "TwoStep":
        transform: Transform = PlugInLearner(problem).transform
        if not problem.has_plug_in:
            transform = Scaling.learn(problem.X)
            estimator = LogisticRegression(max_iter=1_000)
            problem = problem._replace(X=transform.apply(problem.X), estimator=estimator)
        tasks = [(factor, positive[list(factor)]) for factor in partition]
        return cls(transform, run(_fit_factor, problem, tasks, description="Fitting counts"))

    def replacing(self, fitted: FittedProduct, X: Matrix) -> Product:
        """The product for these rows, with these estimates in place of the factors' own counts."""
        product, inputs = fitted.given(X), self.transform.apply(X)
        pairs, none = zip(self.factors, product.factors, strict=True), np.zeros(X.shape[0], bool)
        estimates: list[Any] = [_Estimate(own.counts(inputs), other, none) for own, other in pairs]
        return product._replace(factors=estimates)


def _fit_factor(problem: Problem, task: tuple[Factor, np.ndarray]) -> TwoStepFactor:
    factor, positive = task
    problem = problem.of_labels(factor)
    is_blank, problem = (problem.codes < 0).all(axis=1), problem._replace(codes=completed(problem))
    positives = (problem.codes == positive).astype(np.intp)
    sizes = np.where(is_blank, -1, positives.sum(axis=1))
    size = Classifier.fit(problem, sizes, len(factor) + 1)
    mixed = np.flatnonzero((sizes > 0) & (sizes < len(factor)))
    mixed_sizes, ranks = np.unique(sizes[mixed], return_inverse=True)
    if not len(mixed):
        return TwoStepFactor(size, mixed_sizes, [])
    inputs = _with_size(problem.X[mixed], ranks, len(mixed_sizes))
    # Class weights have raised or lowered the count already.
    given_size = problem.of_rows(mixed)._replace(X=inputs, class_weight={})
    labels = [Classifier.fit(given_size, y, 2) for y in positives[mixed].T]
    return TwoStepFactor(size, mixed_sizes, labels)


def _with_size(X: Matrix, ranks: np.ndarray, n_sizes: int) -> Matrix:
    return beside(X, ranks[:, None], np.array([n_sizes]))
