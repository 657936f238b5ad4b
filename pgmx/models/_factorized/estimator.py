"""What the user's `estimator` is, and how its parameters apply to labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from pgmx.algorithms.multilabel.classifier import weight_argument
from pgmx.algorithms.multilabel.gaps import state_frequencies
from pgmx.algorithms.multilabel.protocols import PRECOMPUTED, Problem
from pgmx.data.cells.states import find_states
from pgmx.data.supervised.labels import Labels

# Parameters that speak of a label's own classes, and that combinations have no meaning for.
_OF_TWO_CLASSES = ("scale_pos_weight", "is_unbalance", "priors", "class_prior")


def checked_estimator(estimator: Any, seed: int) -> Any:
    """A seeded copy; or None, PRECOMPUTED or a frozen model."""
    if estimator is None or (isinstance(estimator, str) and estimator == PRECOMPUTED):
        return estimator
    if isinstance(estimator, str):
        raise TypeError(
            f'estimator must be a classifier or "precomputed". '
            f"Did you mean factorization={estimator!r}?"
        )
    return estimator if _is_usable_frozen(estimator) else seeded(estimator, seed)


def _is_usable_frozen(estimator: Any) -> bool:
    return isinstance(estimator, FrozenEstimator) and hasattr(estimator, "predict_proba")


def seeded(estimator: Any, seed: int) -> Any:
    """A copy of a classifier with probabilities, in which no randomness is left unseeded."""
    copy = clone(estimator)
    if not hasattr(copy, "predict_proba"):
        raise TypeError(
            f"estimator must be a classifier with predict_proba, which {estimator!r} lacks. "
            "sklearn.calibration.CalibratedClassifierCV gives a classifier probabilities."
        )
    if _ends_frozen(copy):
        raise TypeError(
            "A frozen model inside estimator cannot be fitted to the labels. Fit the whole "
            'estimator and freeze that, or pass its probabilities with estimator="precomputed".'
        )
    unseeded = [name for name, value in _parameters(copy, "random_state").items() if value is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else copy


def for_labels(problem: Problem, labels: Labels) -> Problem:
    """The problem, with its estimator's class weights read as those of each label's states."""
    estimator = problem.estimator
    if problem.sample_weight is not None and weight_argument(estimator) is None:
        raise TypeError(f"sample_weight needs an estimator whose fit takes it, not {estimator!r}.")
    class_weight = {
        name: _state_weights(given, labels, problem)
        for name, given in _parameters(estimator, "class_weight").items()
        if given is not None
    }
    others = [v for name in _OF_TWO_CLASSES for v in _parameters(estimator, name).values()]
    # In a chain, each classifier has one label's states as its classes.
    per_label = class_weight or any(v is not None and v is not False for v in others)
    distribution = "chain" if per_label and problem.distribution == "auto" else problem.distribution
    return problem._replace(class_weight=class_weight, distribution=distribution)


def _state_weights(given: Any, labels: Labels, problem: Problem) -> list[np.ndarray]:
    if isinstance(given, str) and given.startswith("balanced"):
        columns = zip(problem.codes.T, labels.n_states, strict=True)
        shares = [state_frequencies(column, n, problem.sample_weight) for column, n in columns]
        return [1 / (np.count_nonzero(s) * np.where(s > 0, s, 1)) for s in shares]
    by_label = given if isinstance(given, list) else [given] * len(labels.names)
    if len(by_label) != len(labels.names) or not all(isinstance(w, Mapping) for w in by_label):
        raise ValueError(
            f'class_weight must be "balanced", a dict, or a dict for each label, not {given!r}.'
        )
    found = []
    for name, states, weights in zip(labels.names, labels.states, by_label, strict=True):
        own = dict(zip(find_states(list(weights), states), weights.values(), strict=True))
        if None in own and len(states) > 1 and len(own) <= len(states):
            raise ValueError(
                f"class_weight names {list(weights)}, but label {name!r} has the states "
                f"{list(states)}."
            )
        found.append(np.array([own.get(state, 1) for state in range(len(states))], dtype=float))
        if not (found[-1] >= 0).all():
            raise ValueError(f"class_weight must not be negative or missing: {given!r}.")
    return found


def _parameters(estimator: Any, name: str) -> dict[str, Any]:
    """The parameters of this name, at any depth."""
    return {key: v for key, v in estimator.get_params().items() if key.split("__")[-1] == name}


def _ends_frozen(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return _ends_frozen(estimator[-1])
    if isinstance(estimator, CalibratedClassifierCV):
        return _ends_frozen(estimator.estimator)
    return isinstance(estimator, FrozenEstimator)
