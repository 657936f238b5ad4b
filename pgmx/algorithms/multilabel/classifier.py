"""The user's classifier, fitted to classes that stand for states, combinations or counts."""

from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from pgmx._running import notice
from pgmx._stored import stored_as
from pgmx.algorithms.multilabel.protocols import Matrix, Problem
from pgmx.exceptions import ModelWarning

# A classifier that fails is tried again without the classes with fewer rows than each of these.
_LEAST_CLASS_ROWS = (1, 2, 3, 5, 10, 20, 50)
_MAX_LOG_WEIGHT = 30  # keeps a product of many labels' weights finite
_PROBED_ROWS = 100  # an estimator that states zeros does so in most rows


@stored_as("plug in classifier")
@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted classifier that answers for every class, whichever ones it met in training."""

    fitted: Any
    """None where there was one class or no feature, and so nothing to learn."""
    shares: np.ndarray
    left_out: np.ndarray | bool = False
    """The classes that were too rare for the estimator. Each keeps its share, whatever x is."""
    smoothing: float = 0.0
    """The share that is spread evenly over the classes. It keeps their order, and bars zeros."""

    @classmethod
    def fit(cls, problem: Problem, y: np.ndarray, n_classes: int) -> "Classifier":
        """Learn `y` where it is not negative. The problem's labels are what `y` stands for.

        An estimator that states zeros, as trees and neighbours do, is smoothed by one row's worth.
        Any other keeps its probabilities, short of rounding.
        """
        found = cls._fit_common_classes(problem, y, n_classes)
        states_zeros = not found.probabilities(problem.X[:_PROBED_ROWS]).all()
        return replace(found, smoothing=1 / (len(y) + 1) if states_zeros else np.finfo(float).eps)

    @classmethod
    def _fit_common_classes(cls, problem: Problem, y: np.ndarray, n_classes: int) -> "Classifier":
        if (y < 0).all():
            return cls(None, np.full(n_classes, 1 / n_classes))
        if (y < 0).any():
            problem, y = problem.of_rows(y >= 0), y[y >= 0]
        counts = np.bincount(y, minlength=n_classes)
        shares = np.bincount(y, problem.weights, n_classes) / problem.weights.sum()
        if counts.max() == len(y) or problem.X.shape[1] == 0:
            return cls(None, shares)
        errors, tried = [], set()
        for least in _LEAST_CLASS_ROWS:
            kept = counts >= least
            if kept.sum() in tried:
                continue
            tried.add(kept.sum())
            try:
                rows = slice(None) if least == 1 else kept[y]
                fitted = _fit(problem.of_rows(rows), y[rows]) if kept.sum() > 1 else None
                found = cls(fitted, shares, ~kept)
                found.probabilities(problem.X[:1])  # nearest neighbours fail only here
            except (ValueError, IndexError) as error:
                if isinstance(error, TypeError):  # scikit-learn's error for a bad parameter is both
                    raise
                errors.append(error)
                continue
            # Left with one class, nothing shows that rarity was the cause, unless it is extreme.
            if errors and fitted is None and np.sort(counts)[-2] >= _LEAST_CLASS_ROWS[-3]:
                break
            if errors:
                notice(
                    f"{type(problem.estimator).__name__} failed on labels or combinations that "
                    "few rows have. Those keep their frequency as their probability.",
                    ModelWarning,
                )
            return found
        raise errors[0]

    def probabilities(self, X: Matrix) -> np.ndarray:
        result = np.tile(self.shares, (X.shape[0], 1))
        if self.fitted is not None:
            found = np.asarray(self.fitted.predict_proba(X), dtype=np.float64)
            totals = found.sum(axis=1, keepdims=True)
            if not (totals > 0).all():
                name = type(self.fitted).__name__
                raise ValueError(f"{name}.predict_proba gave NaN, or zero for every class.")
            learned = (self.shares > 0) & np.logical_not(self.left_out)
            result[:, learned] = found / totals * (1 - self.shares[~learned].sum())
        return (1 - self.smoothing) * result + self.smoothing / len(self.shares)


def weight_argument(estimator: Any) -> str | None:
    """The name under which its `fit` takes the weights of rows, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := weight_argument(last)) and f"{name}__{inner}"
    parameters = signature(estimator.fit).parameters.values()
    if any(p.name == "sample_weight" for p in parameters):
        return "sample_weight"
    passes_on = any(p.kind is p.VAR_KEYWORD for p in parameters) and hasattr(estimator, "estimator")
    return weight_argument(estimator.estimator) if passes_on else None


def _fit(problem: Problem, y: np.ndarray) -> Any:
    # Some classifiers insist on classes numbered without gaps.
    classes, estimator = np.unique(y, return_inverse=True)[1], clone(problem.estimator)
    for name, by_label in problem.class_weight.items():
        # A row weighs the product of its states' weights, as in `compute_sample_weight`.
        pairs = zip(by_label, problem.codes.T, strict=True)
        logs = np.sum([np.log(weights + 1e-300)[states] for weights, states in pairs], axis=0)
        products = np.exp(logs.clip(-_MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT)) * np.ones(len(y))
        means = np.bincount(classes, products) / np.bincount(classes)
        estimator.set_params(**{name: dict(enumerate(means.tolist()))})
    weights = problem.sample_weight
    arguments = {} if weights is None else {str(weight_argument(estimator)): weights}
    with config_context(enable_metadata_routing=False):  # the weights need no request to arrive
        return estimator.fit(problem.X, classes, **arguments)
