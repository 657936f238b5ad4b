"""Training data, checked and encoded once, and the learner that every factor draws on."""

from collections.abc import Hashable
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from pgmx._blas import one_blas_thread
from pgmx._running import notice, run_tasks
from pgmx.algorithms.ensemble.learner import EnsembleLearner
from pgmx.algorithms.multilabel.plug_in import PlugInLearner
from pgmx.algorithms.multilabel.product import FittedProduct, Group
from pgmx.algorithms.multilabel.protocols import (
    PRECOMPUTED,
    Factor,
    FittedFactor,
    Learner,
    Problem,
    Run,
)
from pgmx.algorithms.multilabel.scaling import dense
from pgmx.algorithms.multilabel.weighing import group_copies, merge_copies
from pgmx.data.arguments import check_choice, draw_seed, name_list
from pgmx.data.frames import column_names
from pgmx.data.names import check_known, list_names
from pgmx.data.reading.layout import without_other_rows
from pgmx.data.supervised.features import Features, learn_features
from pgmx.data.supervised.labels import Labels, learn_labels
from pgmx.data.supervised.matrices import Cells, as_cells
from pgmx.data.supervised.sample_weights import read_groups, read_weights
from pgmx.models._factorized.estimator import checked_estimator, for_labels
from pgmx.models._factorized.predictions import Predictions, refuse_tables_by_label
from pgmx.models.label_factorization import LabelFactorization

_DENSE_CELLS = 100_000_000  # 800 MB


class Training:
    """Checks the data, and the parameters that the model and the classifiers have in common."""

    def __init__(self, owner: Any, X: Any, Y: Any, sample_weight: Any = None, groups: Any = None):
        check_choice(owner.distribution, "distribution", ("auto", "powerset", "chain"))
        seed = draw_seed(owner.random_state)
        estimator = checked_estimator(owner.estimator, seed)
        if isinstance(estimator, str):
            refuse_tables_by_label(X)
        cells = as_cells(X)
        discrete = [] if owner.discrete is None else name_list(owner.discrete, "discrete")
        weights, groups = read_weights(sample_weight, cells), read_groups(groups, cells)
        has_weight = None if weights is None or weights.all() else weights > 0
        labels, codes = learn_labels(Y, discrete, has_weight, cells)
        if len(rows := np.flatnonzero((codes >= 0).any(axis=1))) < len(codes):
            cells, codes = without_other_rows(cells, rows), codes[rows]
        weights = None if weights is None or (weights[rows] == 1).all() else weights[rows]
        if groups is not None and (groups := pd.factorize(groups[rows])[0]).max() == 0:
            raise ValueError("groups needs at least two groups, so that one can be held out.")

        self.cells, self.labels = cells, labels
        self.features = features = _read_features(owner, estimator, cells, labels, discrete)
        self.fitted: dict[Factor, FittedFactor] = {}  # while a partition was being chosen
        self.run: Run = partial(run_tasks, n_jobs=owner.n_jobs, show_progress=owner.show_progress)
        estimator = PRECOMPUTED if isinstance(features, Predictions) else estimator
        X, places = features.encode(cells), np.arange(len(rows))
        problem = Problem(
            X, codes, labels.n_states, estimator, owner.distribution, seed, weights, groups, places
        )
        if not problem.has_plug_in:
            self.problem = merge_copies(problem)
            return
        # Not every classifier takes a sparse matrix, so it is one only by choice or by need.
        assert isinstance(features, Features)
        if not features.came_sparse and prod(X.shape) <= _DENSE_CELLS:
            problem = problem._replace(X=dense(X))
        self.problem = for_labels(group_copies(problem), labels)
        self.run = one_blas_thread()(self.run)

    @cached_property
    def learner(self) -> Learner:
        """For all labels, on all features."""
        return _learner(self.problem, self.run)

    def fit(self, factorization: LabelFactorization, select_features: bool) -> FittedProduct:
        position = {name: place for place, name in enumerate(self.labels.by_name)}
        covered = dict.fromkeys(factorization.labels)
        check_known(covered, position, "label in the factorization")
        if omitted := list_names(name for name in position if name not in covered):
            raise ValueError(f"The factorization omits the labels {omitted}.")
        # Sorted, so that the order within a factor changes nothing.
        partition = tuple(tuple(sorted(position[name] for name in own)) for own in factorization)
        run = partial(self.run, description="Fitting factors")
        if select_features:
            if isinstance(self.features, Predictions):
                raise ValueError("select_features=True needs features, not probabilities.")
            if factorization.features is None:
                raise ValueError("select_features needs a factorization that lists its features.")
            columns = map(self.features.matrix_columns, factorization.features)
            tasks = zip(partition, columns, strict=True)
            return FittedProduct(partition, run(_fit_alone, self.problem, tasks))
        if isinstance(self.features, Predictions):  # which may know a label that no row has
            partition = self.problem.with_constants_apart(partition)
        learner, new = self.learner, [factor for factor in partition if factor not in self.fitted]
        fitted = self.fitted | dict(zip(new, run(type(learner).fit, learner, new), strict=True))
        group = Group(None, learner.transform, {factor: fitted[factor] for factor in partition})
        return FittedProduct(partition, [group])


def _fit_alone(problem: Problem, task: tuple[Factor, np.ndarray]) -> Group:
    factor, columns = task
    own = problem.of_labels(factor)._replace(X=problem.X[:, columns])
    learner = _learner(own, partial(run_tasks, n_jobs=1, show_progress=False))
    return Group(columns, learner.transform, {factor: learner.fit(tuple(range(len(factor))))})


def _learner(problem: Problem, run: Run) -> Learner:
    return PlugInLearner(problem) if problem.has_plug_in else EnsembleLearner(problem, run)


def _read_features(
    owner: Any, estimator: Any, cells: Cells, labels: Labels, discrete: list[Hashable]
) -> Features | Predictions:
    columns, names = column_names(cells), labels.names
    if isinstance(estimator, str | FrozenEstimator):
        shown = labels.shown_states(getattr(owner, "positive_states", None))
        return Predictions(columns, labels, shown, None if estimator == PRECOMPUTED else estimator)
    if both := [name for name in names if isinstance(name, str) and name in columns]:
        notice(f"These labels are also columns of X, and so features: {list_names(both)}.")
    # A name that X and Y share, as column numbers are, means the feature too.
    discrete = [name for name in discrete if name in columns or name not in names]
    return learn_features(cells, discrete, owner.continuous)
