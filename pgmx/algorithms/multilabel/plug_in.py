"""Factors learned by the user's classifier: one class a combination, or one classifier a link."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from pgmx._stored import stored_as
from pgmx.algorithms.decision.combinations import distinct_rows
from pgmx.algorithms.decision.distributions import Powerset, PredictiveDistribution
from pgmx.algorithms.multilabel.chain import N_SAMPLES, chain_distribution, chain_order, wants_chain
from pgmx.algorithms.multilabel.protocols import Factor, FittedFactor, Matrix, Problem, Validation
from pgmx.algorithms.multilabel.scaling import dense

_N_FOLDS = 3
_CHUNK_CELLS = 1 << 23


@stored_as("plug in classifier")
@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted classifier that answers for every class, whichever ones it met in training."""

    fitted: Any
    """None where there was one class or no feature, and so nothing to learn."""
    shares: np.ndarray

    @classmethod
    def fit(cls, estimator: Any, X: Matrix, y: np.ndarray, n_classes: int) -> "Classifier":
        shares = np.bincount(y, minlength=n_classes) / len(y)
        if shares.max() == 1 or X.shape[1] == 0:
            return cls(None, shares)
        # Some classifiers insist on classes numbered without gaps.
        return cls(clone(estimator).fit(X, np.unique(y, return_inverse=True)[1]), shares)

    def probabilities(self, X: Matrix) -> np.ndarray:
        result = np.tile(self.shares, (X.shape[0], 1))
        if self.fitted is not None:
            found = np.asarray(self.fitted.predict_proba(X), dtype=np.float64)
            totals = found.sum(axis=1, keepdims=True)
            if not (totals > 0).all():
                name = type(self.fitted).__name__
                raise ValueError(f"{name}.predict_proba gave NaN, or zero for every class.")
            result[:, self.shares > 0] = found / totals
        return result


@stored_as("classifier plug in powerset")
@dataclass(frozen=True, eq=False)
class PlugInPowerset:
    classifier: Classifier
    combinations: np.ndarray
    n_states: np.ndarray

    @property
    def cells_per_row(self) -> int:
        return len(self.combinations)

    def given(self, inputs: Matrix) -> PredictiveDistribution:
        return Powerset(self.combinations, self.classifier.probabilities(inputs), self.n_states)


@stored_as("classifier plug in chain")
@dataclass(frozen=True, eq=False)
class PlugInChain:
    classifiers: list[Classifier]
    order: np.ndarray
    n_states: np.ndarray

    @property
    def cells_per_row(self) -> int:
        return N_SAMPLES * len(self.order)

    def given(self, inputs: Matrix) -> PredictiveDistribution:
        link = partial(self._link, inputs)
        return chain_distribution(link, self.order, self.n_states, inputs.shape[0])

    def _link(self, X: Matrix, step: int, paths: np.ndarray, _: np.ndarray) -> np.ndarray:
        _, n_rows, n_paths = paths.shape
        # Many of a row's paths are the same so far, and the classifier is the dear part.
        halves = np.divmod(np.arange(n_rows).repeat(n_paths), 1 << 15)
        asked, places = distinct_rows(np.vstack([*halves, paths.reshape(step, n_rows * n_paths)]).T)
        rows, earlier = (asked[:, 0] << 15) + asked[:, 1], asked[:, 2:]
        n_states = self.n_states[self.order[:step]]
        size = max(1, _CHUNK_CELLS // (X.size // n_rows + int(n_states.sum()) + 1))
        answers = [
            self.classifiers[step].probabilities(beside(X[rows[part]], earlier[part], n_states))
            for part in (slice(start, start + size) for start in range(0, len(rows), size))
        ]
        return np.concatenate(answers)[places].T.reshape(-1, n_rows, n_paths)


@stored_as("classifier container")
class Container(NamedTuple):
    """A classifier that was fitted on a dense matrix may refuse a sparse one."""

    allows_sparse: bool

    def apply(self, X: Matrix) -> Matrix:
        return X if self.allows_sparse else dense(X)


class PlugInLearner(NamedTuple):
    problem: Problem

    @property
    def transform(self) -> Container:
        return Container(sparse.issparse(self.problem.X))

    def fit(self, factor: Factor) -> FittedFactor:
        estimator, X = self.problem.estimator, self.problem.X
        codes, n_states = self.problem.codes[:, factor], self.problem.n_states[list(factor)]
        if not wants_chain(self.problem.distribution, codes):
            combinations, classes = distinct_rows(codes)
            classifier = Classifier.fit(estimator, X, classes, len(combinations))
            return PlugInPowerset(classifier, combinations, n_states)
        order, classifiers = chain_order(codes), []
        for step, label in enumerate(order):
            inputs = beside(X, codes[:, order[:step]], n_states[order[:step]])
            classifiers.append(Classifier.fit(estimator, inputs, codes[:, label], n_states[label]))
        return PlugInChain(classifiers, order, n_states)

    def validate(self, factor: Factor) -> Validation:
        X, codes = self.problem.X, self.problem.codes
        # Folds have fewer rows, and must not change the kind of distribution being validated.
        kind = "chain" if wants_chain(self.problem.distribution, codes[:, factor]) else "powerset"
        rows = np.random.default_rng(self.problem.seed).permutation(self.problem.validation_rows())
        folds = [np.sort(rows[fold::_N_FOLDS]) for fold in range(min(_N_FOLDS, len(rows)))]
        parts = []
        for held in folds:
            kept = np.delete(np.arange(len(codes)), held)
            rest = self.problem._replace(X=X[kept], codes=codes[kept], distribution=kind)
            found = PlugInLearner(rest).fit(factor).given(X[held])
            parts.append(Validation.of(found, codes[held][:, factor]))
        return Validation.joined(parts, folds)


def beside(X: Matrix, codes: np.ndarray, n_states: np.ndarray) -> Matrix:
    """The features, then an indicator for each state but the first of each of these labels."""
    labels = np.arange(len(n_states)).repeat(n_states - 1)
    states = np.arange(len(labels)) - labels.searchsorted(labels) + 1
    one_hot = (codes[:, labels] == states).astype(np.float64)
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_matrix(one_hot)], format="csr")
    return np.hstack([X, one_hot])
