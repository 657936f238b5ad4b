"""From a classifier's `factorization` argument to a `LabelFactorization`."""

import math
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pgmx.algorithms.multilabel.protocols import LEAST_ROWS
from pgmx.algorithms.multilabel.selection import choose_partition
from pgmx.data.arguments import check_choice, check_level
from pgmx.data.reading.report import without_notices
from pgmx.data.supervised.labelled import LabelledData
from pgmx.data.supervised.matrices import take_rows
from pgmx.data.table import Options
from pgmx.estimators._label_search import LabelSearch
from pgmx.models._factorized.predictions import Predictions
from pgmx.models._factorized.training import Training
from pgmx.models.label_factorization import LabelFactorization, homes


def factorize(owner: Any, training: Training) -> Any:
    """A `LabelFactorization` or its factors. "auto" leaves those it fits in `training.fitted`."""
    method, names = owner.factorization, training.labels.names.tolist()
    check_level(owner.significance_level)
    if not isinstance(method, str):
        return method
    methods = "auto", "ilf-compo", "joint", "independent"
    check_choice(method, "factorization, unless it is a partition,", methods)
    if method == "independent":
        return [[name] for name in names]
    if method == "ilf-compo":
        return _as_in_the_thesis(owner, training)
    too_few_rows = len(training.problem.codes) < LEAST_ROWS
    if method == "joint" or len(names) == 1 or too_few_rows:
        return [names]

    partition, log_p_values, fitted = choose_partition(training.learner, training.run)
    training.fitted.update(fitted)
    graph, home = nx.empty_graph(names), homes(partition)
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
    X, codes = take_rows(training.cells, places[tested]), problem.codes[tested]
    Y = pd.DataFrame(np.where(codes < 0, np.nan, codes), columns=training.labels.names)
    options = Options(None, owner.discrete, owner.continuous, n_bins=2)
    if isinstance(training.features, Predictions):
        X, options = problem.X[tested], Options(n_bins=2)
    groups = None if problem.groups is None else problem.groups[tested]
    with without_notices():  # The table had its notice when it was read for training.
        data = LabelledData(X, Y, options, "gaps", groups=groups, independent=groups is None)
        running = owner.n_jobs, owner.random_state, owner.show_progress
        call = LabelSearch(data, owner.significance_level, running)
        return call.with_features(call.given_boundaries(data.table()))
