"""Predict each row from the other folds, by a blend of a line, a smooth surface and trees.

The blend is the convex one with the least squared error on those predictions (van der Laan, Polley
and Hubbard 2007). Trees alone would leave a part of even a straight confounder unexplained.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import SplineTransformer

from pgmx._memory import blocks
from pgmx._running import Tasks
from pgmx.algorithms.protocols import Floats, Integers
from pgmx.data.dataset import Dataset

N_FOLDS = 5
# Of one fit. More would cost memory, and hardly lower its error.
_MOST_ROWS = 50_000
# Their products are 300 columns. In a wider design, only the first column is multiplied.
_MOST_TO_MULTIPLY = 25
_PENALTIES = np.logspace(-2, 5, 15)

Predict = Callable[[Floats], Floats]
Fit = Callable[[Floats, np.ndarray, Floats], list[Predict]]


def design(table: Dataset, variables: Sequence[int]) -> Floats:
    """(rows, columns) of a complete table: standard scores, and indicators of states."""
    columns = []
    for v in variables:
        values = table.column(v)
        if v not in table.numbers and v not in table.ordered:
            states = np.unique(values)
            columns += [values == state for state in states[len(states) <= 2 :]]
        elif np.ptp(values):
            columns.append((values - values.mean()) / values.std())
    return np.array(columns, float).reshape(-1, table.n_rows).T


@dataclass(frozen=True)
class CrossFitting:
    folds: Sequence[Integers]
    weights: Floats
    n_jobs: int | None
    bar: Any
    """It moves by one for each fold of each regression."""

    def means(self, X: Floats, y: Floats) -> Floats:
        """E[y | X]."""
        return self.means_by_state(X, y, np.zeros(len(y), np.int64))[:, 0]

    def means_by_state(self, X: Floats, y: Floats, states: Integers) -> Floats:
        """(rows, states): E[y | X], had the row been in each state."""
        indicators = np.eye(states.max() + 1)[:, 1:]
        members = self._members(_regressions, np.hstack([indicators[states], X]), y, indicators)
        errors = members[:, np.arange(len(y)), states] - y
        return self._blend(members, errors)

    def probabilities(self, X: Floats, states: Integers) -> Floats:
        """(rows, states)."""
        fit = partial(_classifiers, states.max() + 1)
        members = self._members(fit, X, states, np.empty((1, 0)))
        return self._blend(members, members - np.eye(states.max() + 1)[states])

    def _members(self, fit: Fit, X: Floats, y: np.ndarray, settings: Floats) -> Floats:
        """(members, rows, outputs), with X's first columns at each of `settings`."""
        X = X if X.size else np.zeros((len(y), 1))
        weights = self.weights / self.weights[self.weights > 0].mean()
        tasks = Tasks((fit, X, y, weights, settings, self.folds), self.n_jobs, self.bar)
        found = tasks.run(_predict_fold, list(range(len(self.folds))))
        return np.concatenate(found, axis=1)[:, np.concatenate(self.folds).argsort()]

    def _blend(self, members: Floats, errors: Floats) -> Floats:
        errors = (errors.T * np.sqrt(self.weights)[:, None]).reshape(-1, len(members))
        system = np.vstack([errors / (np.linalg.norm(errors) or 1), np.ones(len(members))])
        shares = nnls(system, np.append(np.zeros(len(errors)), 1))[0]
        return np.tensordot(shares / shares.sum(), members, 1)


def _predict_fold(shared: tuple[Any, ...], fold: int) -> Floats:
    fit, X, y, weights, settings, folds = shared
    train = np.concatenate([rows for k, rows in enumerate(folds) if k != fold])
    train = train[weights[train] > 0]
    train = train[:: math.ceil(len(train) / _MOST_ROWS)]
    members, found = fit(X[train], y[train], weights[train]), []
    for block in blocks(len(folds[fold]), X.shape[1] * _MOST_TO_MULTIPLY):
        rest = X[folds[fold][block], settings.shape[1] :]
        versions = [np.hstack([np.tile(setting, (len(rest), 1)), rest]) for setting in settings]
        found.append([np.column_stack([predict(own) for own in versions]) for predict in members])
    return np.concatenate(found, axis=1)


def _regressions(X: Floats, y: Floats, weights: Floats) -> list[Predict]:
    """Two start from the line, so that their shrinkage costs it nothing. Steps need trees alone."""
    line = RidgeCV(_PENALTIES).fit(X, y, weights)
    rest, surface = y - line.predict(X), _surface(X)
    smooth = RidgeCV(_PENALTIES).fit(surface(X), rest, weights)
    trees, trees_on_rest = (
        HistGradientBoostingRegressor(**_boosting(len(y))).fit(X, own, _unless_equal(weights))
        for own in (y, rest)
    )
    return [
        line.predict,
        trees.predict,
        lambda X: line.predict(X) + smooth.predict(surface(X)),
        lambda X: line.predict(X) + trees_on_rest.predict(X),
    ]


def _classifiers(n_states: int, X: Floats, y: np.ndarray, weights: Floats) -> list[Predict]:
    def fitted(model: Any, columns: Predict = np.asarray) -> Predict:
        model = model if np.ptp(y) else DummyClassifier()
        model.fit(columns(X), y, _unless_equal(weights))
        return lambda X: model.predict_proba(columns(X)) @ np.eye(n_states)[model.classes_]

    return [
        fitted(DummyClassifier()),
        fitted(LogisticRegression(max_iter=1000)),
        fitted(LogisticRegression(C=0.1, max_iter=1000), _surface(X)),
        fitted(HistGradientBoostingClassifier(**_boosting(len(y)))),
    ]


def _surface(X: Floats) -> Predict:
    """The columns, a spline of each number, and products. Outliers are kept out of the last two."""
    numbers = [j for j, column in enumerate(X.T) if len(np.unique(column)) > 2]
    first, second = np.triu_indices(X.shape[1], 1)
    kept = (first == 0) | (X.shape[1] <= _MOST_TO_MULTIPLY)
    splines = SplineTransformer(n_knots=round(len(X) ** 0.2) + 3)
    spline = splines.fit(X[:, numbers].clip(-4, 4)).transform if numbers else np.asarray

    def surface(X: Floats) -> Floats:
        X = X.clip(-4, 4)
        # Halved, since an interaction is usually weaker than the effects that it joins.
        return np.hstack([X, X[:, first[kept]] * X[:, second[kept]] / 2, spline(X[:, numbers])])

    return surface


def _boosting(n_rows: int) -> dict[str, Any]:
    n_trees = min(round(2 * math.sqrt(n_rows)), 300)
    size = {"max_iter": n_trees, "max_leaf_nodes": 4, "min_samples_leaf": 10}
    return {**size, "learning_rate": 0.2, "early_stopping": False, "random_state": 0}


def _unless_equal(weights: Floats) -> Floats | None:
    """Boosting is much slower with weights."""
    return weights if np.ptp(weights) else None
