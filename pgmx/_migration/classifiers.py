"""Label factorizations, fitted classifiers and their models.

Format 1 held internal parts as they were. Each is rebuilt from its attributes, innermost first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pgmx._migration import State, upgrades_state
from pgmx.algorithms.ensemble.forest import Binning, Forest
from pgmx.algorithms.ensemble.kernel_ridge import Kernel
from pgmx.algorithms.ensemble.learner import SingleLabel
from pgmx.algorithms.ensemble.links import LinkWeights
from pgmx.algorithms.ensemble.members import Ensemble
from pgmx.algorithms.ensemble.powerset import Combinations, StackedPowerset
from pgmx.algorithms.ensemble.residual_chain import ResidualChain
from pgmx.algorithms.multilabel.plug_in import Container
from pgmx.algorithms.multilabel.product import FittedProduct, Group
from pgmx.algorithms.multilabel.two_step import TwoStep
from pgmx.kernels.forest import NODE


@upgrades_state(1, "FactorizedModel", "FLPClassifier", "FGFMClassifier")
def _rebuild_parts(state: State) -> State:
    return state | {key: _part(state[key]) for key in ("_product", "_two_step") if key in state}


@upgrades_state(1, "FLPClassifier", "FGFMClassifier")
def _add_rules(state: State) -> State:
    return {"constraints": None, "positive_states": None} | state


@upgrades_state(1, "FGFMClassifier")
def _add_average(state: State) -> State:
    return {"average": "samples"} | state | ({"_thresholds": {}} if "_two_step" in state else {})


@upgrades_state(2, "LabelFactorization")
def _add_tests(state: State) -> State:
    return state | {"tests": None}


def _part(old: Any) -> Any:
    if type(old) in (list, tuple):
        return type(old)(map(_part, old))
    if type(old) is dict:
        return {key: _part(value) for key, value in old.items()}
    name = type(old).__name__
    if not type(old).__module__.startswith("pgmx.") or name not in _BUILDERS:
        return old
    fields = old._asdict() if hasattr(old, "_fields") else vars(old)
    return _BUILDERS[name](**_part(dict(fields)))


def _transform(reader: Any) -> Any:
    """It was the ensemble, `Scaling.apply`, or one of the functions `dense` and `unchanged`."""
    if hasattr(reader, "__self__"):
        return reader.__self__
    name = getattr(reader, "__name__", None)
    return reader if name is None else Container(allows_sparse=name == "unchanged")


def _forest(trees: list[np.ndarray]) -> Forest:
    """A node was (feature, threshold, left child), and a leaf (-1, 0, its number)."""
    feature, threshold, third = np.concatenate(trees).T
    nodes = np.zeros(len(feature), NODE)
    nodes["feature"], nodes["threshold"] = feature, threshold
    nodes["left_child"], nodes["leaf"] = third * (feature >= 0), third * (feature < 0)
    return Forest(nodes, np.cumsum([0, *map(len, trees)]))


_BUILDERS: dict[str, Callable[..., Any]] = {
    "Binning": Binning,
    "BlendChain": lambda corrections, **rest: ResidualChain(links=corrections, **rest),
    "BlendLabel": SingleLabel,
    "BlendPowerset": StackedPowerset,
    "Correction": LinkWeights,
    "Experts": partial(Ensemble, damps_lasso=False),
    "FittedProduct": lambda partition, groups, n_states: FittedProduct(partition, groups),
    "Forest": _forest,
    "Group": lambda columns, transform, factors: Group(columns, _transform(transform), factors),
    "Kernel": Kernel,
    "Listing": Combinations,
    "TwoStep": lambda reader, factors: TwoStep(_transform(reader), factors),
}
