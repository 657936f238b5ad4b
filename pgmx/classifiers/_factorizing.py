"""From a classifier's `factorization` argument to a `LabelFactorization`."""

import math
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pgmx.algorithms.multilabel.selection import choose_partition
from pgmx.data.matrices import take_rows
from pgmx.data.report import without_notices
from pgmx.data.roles import check_level
from pgmx.estimators._ilf_compo import ILFCompo, ilf_compo_on_codes
from pgmx.estimators._label_search import Options
from pgmx.models._factorized.predictions import Predictions
from pgmx.models._factorized.training import Training, as_factorization, check_choice
from pgmx.models.label_factorization import LabelFactorization

_METHODS = ("auto", "ilf-compo", "joint", "independent")
_LEAST_ROWS_TO_VALIDATE = 10  # fewer leave a fold too little to fit


def factorize(owner: Any, training: Training) -> LabelFactorization:
    """Factors that "auto" fits on the way are left in `training.fitted`."""
    method, names = owner.factorization, training.labels.names.tolist()
    check_level(owner.significance_level)
    if not isinstance(method, str):
        return as_factorization(method)
    check_choice(method, "factorization, unless it is a partition,", _METHODS)
    if method == "independent":
        return LabelFactorization([[name] for name in names])
    if method == "ilf-compo":
        return _as_in_the_thesis(owner, training)
    too_few_rows = len(training.problem.codes) < _LEAST_ROWS_TO_VALIDATE
    if method == "joint" or len(names) == 1 or too_few_rows:
        return LabelFactorization([names])

    partition, log_p_values, fitted = choose_partition(training.learner, training.run)
    training.fitted.update(fitted)
    graph, home = nx.empty_graph(names), {label: f for f in partition for label in f}
    for u, v in np.argwhere(np.triu(log_p_values, 1)).tolist():
        log_p = float(log_p_values[u, v])
        edge = {"p_value": math.exp(log_p), "log_p_value": log_p, "cut": home[u] != home[v]}
        graph.add_edge(names[u], names[v], **edge)
    return LabelFactorization([[names[label] for label in f] for f in partition], None, graph)


def _as_in_the_thesis(owner: Any, training: Training) -> LabelFactorization:
    """On the user's own columns, so that the result names each factor's features."""
    problem, places = training.problem, training.problem.places
    assert places is not None
    tested = problem.is_tested(np.arange(len(places)))
    if problem.has_gaps:
        return _on_known_cells(owner, training, tested)
    Y = pd.DataFrame(problem.codes[tested], columns=training.labels.names).astype("category")
    kinds = {"discrete": owner.discrete, "continuous": owner.continuous}
    X = take_rows(training.cells, places[tested])
    if isinstance(training.features, Predictions):
        X, kinds = problem.X[tested], {}
    groups = None if problem.groups is None else problem.groups[tested]
    with without_notices():  # The table had its notice when it was read for training.
        return ILFCompo.from_xy(X, Y, **kinds, groups=groups, independent=groups is None).estimate(
            owner.significance_level, conditioning="boundary", **_running(owner, owner.random_state)
        )


def _on_known_cells(owner: Any, training: Training, rows: np.ndarray) -> LabelFactorization:
    """`ILFCompo` refuses labels with gaps, but its tests can use the rows that know a pair."""
    problem, features, names = training.problem, training.features, training.labels.names.tolist()
    X, discrete = problem.X[rows], range(0)
    if not isinstance(features, Predictions):
        X = features.with_state_numbers(X)
        discrete = range(X.shape[1] - len(features.states), X.shape[1])
    options = Options(significance_level=owner.significance_level, **_running(owner, problem.seed))
    found = ilf_compo_on_codes(X, problem.codes[rows], options, discrete)
    factors = [[names[label] for label in factor] for factor in found]
    return LabelFactorization(factors, None, nx.relabel_nodes(found.graph, dict(enumerate(names))))


def _running(owner: Any, seed: Any) -> dict[str, Any]:
    return {"n_jobs": owner.n_jobs, "random_state": seed, "show_progress": owner.show_progress}
