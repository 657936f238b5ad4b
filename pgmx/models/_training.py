"""Training data, checked and encoded once, and the learner that every factor draws on."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pgmx._blas import one_blas_thread
from pgmx._running import notice, run_tasks
from pgmx.algorithms.ensemble.learner import EnsembleLearner
from pgmx.algorithms.ensemble.members import fit_ensemble
from pgmx.algorithms.multilabel.plug_in import PlugInLearner
from pgmx.algorithms.multilabel.product import FittedProduct, Group
from pgmx.algorithms.multilabel.protocols import (
    Factor,
    FittedFactor,
    Learner,
    Partition,
    Problem,
    RunTasks,
)
from pgmx.algorithms.multilabel.scaling import dense
from pgmx.data.columns import check_known, list_names
from pgmx.data.features import Cells, Features, as_cells, learn_features
from pgmx.data.labels import Labels, learn_labels
from pgmx.data.roles import draw_seed
from pgmx.models.label_factorization import LabelFactorization

_DISTRIBUTIONS = ("auto", "powerset", "chain")
_DENSE_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class Training:
    cells: Cells
    features: Features
    labels: Labels
    problem: Problem
    run: RunTasks
    fitted: dict[Factor, FittedFactor] = field(default_factory=dict)
    """Factors that `learner` has fitted already, while a partition was being chosen."""

    @classmethod
    def of(cls, owner: Any, X: Any, Y: Any) -> "Training":
        """Check `X`, `Y`, and the parameters that the model and the classifiers have in common."""
        check_choice(owner.distribution, "distribution", _DISTRIBUTIONS)
        seed = draw_seed(owner.random_state)
        estimator = None if owner.estimator is None else _seeded(owner.estimator, seed)
        cells, discrete = as_cells(X), _listed(owner.discrete, "discrete")
        labels, codes = learn_labels(Y, discrete)
        names = labels.names
        check_same_rows(cells, codes)
        columns = cells.columns if isinstance(cells, pd.DataFrame) else range(cells.shape[1])
        if both := [name for name in names if isinstance(name, str) and name in columns]:
            notice(f"These labels are also columns of X, and so features: {list_names(both)}.")
        # A name that X and Y share, as column numbers are, means the feature too.
        discrete = [name for name in discrete if name in columns or name not in names]
        features = learn_features(cells, discrete, _listed(owner.continuous, "continuous"))
        run: RunTasks = partial(run_tasks, n_jobs=owner.n_jobs, show_progress=owner.show_progress)
        matrix = features.encode(cells)
        if estimator is not None:
            run = one_blas_thread()(run)
            # Not every classifier takes a sparse matrix, so it is one only by choice or by need.
            if not features.came_sparse and prod(matrix.shape) <= _DENSE_CELLS:
                matrix = dense(matrix)
        problem = Problem(matrix, codes, labels.n_states, estimator, owner.distribution, seed)
        return cls(cells, features, labels, problem, run)

    @cached_property
    def learner(self) -> Learner:
        """For all labels, on all features."""
        return _learner(self.problem, self.run)

    def partition_of(self, factorization: LabelFactorization) -> Partition:
        """The factors as label positions. They must cover the labels exactly."""
        names = self.labels.names.tolist()
        position = {name: place for place, name in enumerate(names)}
        check_known(factorization.labels, position, "label in the factorization")
        covered = set(factorization.labels)
        if omitted := [name for name in names if name not in covered]:
            raise ValueError(f"The factorization omits the labels {list_names(omitted)}.")
        # Sorted, so that the order within a factor changes nothing.
        return tuple(tuple(sorted(position[name] for name in factor)) for factor in factorization)


def fit_product(
    training: Training, factorization: LabelFactorization, select_features: bool
) -> FittedProduct:
    partition = training.partition_of(factorization)
    if not select_features:
        learner = training.learner
        new = [factor for factor in partition if factor not in training.fitted]
        found = training.run(_fit_factor, learner, new, description="Fitting factors")
        fitted = training.fitted | dict(zip(new, found, strict=True))
        group = Group(None, learner.transform, {factor: fitted[factor] for factor in partition})
        return FittedProduct(partition, [group])
    if factorization.features is None:
        raise ValueError("select_features=True needs a factorization that lists its features.")
    columns = [training.features.matrix_columns(names) for names in factorization.features]
    tasks = list(zip(partition, columns, strict=True))
    groups = training.run(_fit_alone, training.problem, tasks, description="Fitting factors")
    return FittedProduct(partition, groups)


def _fit_factor(learner: Learner, factor: Factor) -> FittedFactor:
    return learner.fit(factor)


def _fit_alone(problem: Problem, task: tuple[Factor, np.ndarray]) -> Group:
    factor, columns = task
    codes, n_states = problem.codes[:, factor], problem.n_states[list(factor)]
    own = problem._replace(X=problem.X[:, columns], codes=codes, n_states=n_states)
    learner = _learner(own, partial(run_tasks, n_jobs=1, show_progress=False))
    return Group(columns, learner.transform, {factor: learner.fit(tuple(range(len(factor))))})


def _learner(problem: Problem, run: RunTasks) -> Learner:
    if problem.estimator is not None:
        return PlugInLearner(problem)
    return EnsembleLearner(fit_ensemble(problem, run), problem.distribution)


def as_factorization(given: Any) -> LabelFactorization:
    return given if isinstance(given, LabelFactorization) else LabelFactorization(given)


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list_names(choices)}, not {value!r}.")


def check_same_rows(cells: Cells, codes: np.ndarray) -> None:
    if cells.shape[0] != len(codes):
        raise ValueError(f"X has {cells.shape[0]} rows but Y has {len(codes)}.")


def _listed(names: Any, role: str) -> list[Hashable]:
    if isinstance(names, str):
        raise TypeError(f"Expected a list of names for {role}, not the string {names!r}.")
    return [] if names is None else list(names)


def _seeded(estimator: Any, seed: int) -> Any:
    """A copy of the estimator in which no randomness is left unseeded."""
    if isinstance(estimator, str):
        raise TypeError(
            f"estimator must be a classifier. Did you mean factorization={estimator!r}?"
        )
    copy = clone(estimator)
    if not hasattr(copy, "predict_proba"):
        raise TypeError(
            f"estimator must be a classifier with predict_proba, which {estimator!r} lacks. "
            "sklearn.calibration.CalibratedClassifierCV gives a classifier probabilities."
        )
    unseeded = [
        name
        for name, value in copy.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return copy.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else copy
