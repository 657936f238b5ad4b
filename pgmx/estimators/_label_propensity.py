"""ILF-Compo's tests with propensity scores in place of the features."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from pgmx._blas import one_blas_thread
from pgmx.algorithms.label_factors.propensity import PropensityModel, binned_propensity
from pgmx.algorithms.label_factors.searches import propensity_neighbourhood
from pgmx.algorithms.multilabel.scaling import Scaling
from pgmx.algorithms.residuals.evidence import Evidence
from pgmx.ci_tests.batch import has_own_data
from pgmx.data.columns import Kind
from pgmx.data.features import learn_features
from pgmx.data.labelled import LabelledData
from pgmx.data.labels import MAX_LABEL_STATES
from pgmx.data.matrices import column_of
from pgmx.data.reading.kinds import column_kind
from pgmx.data.roles import check_count, draw_seed
from pgmx.estimators._label_search import LabelSearch
from pgmx.models._factorized.estimator import seeded

_MOST_DEFAULT_STRATA = 100  # finer ones remove little more of the features, and cost power
# Whole numbers with more values than this are more likely quantities than codes.
_MOST_CODES = 30


def given_propensities(call: LabelSearch, estimator: Any, n_folds: int, n_strata: Any) -> Evidence:
    """Tests on a table of the labels and, for each of them, its binned score."""
    if has_own_data(call.ci_test):
        raise TypeError(
            "With conditioning='propensity', ci_test must be a name, a class or a pgmx test: "
            "one that reads its own table would not find the scores in it."
        )
    check_count(n_folds, "n_folds", least=2)
    data, table = call.data, call.data.label_table()
    if n_strata is None:
        n_strata = min(max(2, round(math.sqrt(table.n_rows) / 2)), _MOST_DEFAULT_STRATA)
    check_count(n_strata, "n_strata", least=2)
    if n_strata > MAX_LABEL_STATES:  # a score of several dimensions must fit in 16-bit codes
        raise ValueError(f"n_strata must be at most {MAX_LABEL_STATES:,}, not {n_strata:,}.")
    labels = table.variables(data.label_keys)
    for name, n_states in zip(data.labels, table.n_states[labels], strict=True):
        if n_states > MAX_LABEL_STATES:
            raise ValueError(
                f"Label {name!r} has {n_states:,} states, past the limit of {MAX_LABEL_STATES:,} "
                "for propensity scores. Group its states."
            )
    seed, matrix = draw_seed(call.running[1]), _feature_matrix(data, is_linear=estimator is None)
    estimator = LogisticRegression(max_iter=1000) if estimator is None else seeded(estimator, seed)
    model = PropensityModel(estimator, matrix, table, n_folds, n_strata, seed)
    with one_blas_thread():
        strata = call.run(binned_propensity, model, description="Propensity scores")
    scores = [table.n_variables + label for label in labels]
    table = replace(
        table,
        names=(*table.names, *(f"propensity of {name!r}" for name in table.names)),
        states=(*table.states, *(tuple(range(codes.max() + 1)) for codes in strata)),
        codes=np.vstack([table.codes, *strata], dtype=np.int16),
    )
    search = call.search(table)._replace(features=scores)
    evidence = call.evidence(propensity_neighbourhood, search, table, "ILF-Compo")
    return evidence._replace(p_values=evidence.p_values.with_copies(table.codes[labels]))


def _feature_matrix(data: LabelledData, is_linear: bool) -> Any:
    """The features as numbers. A linear model needs them scaled, and indicators for codes."""
    X, names = data.feature_cells(), pd.Index(data.features, tupleize_cols=False)
    if not data.features:
        return np.empty(X.shape)
    discrete = [name for name in data.features if data.kinds.get(name) is Kind.DISCRETE]
    if is_linear and not sparse.issparse(X):
        undeclared = [(j, name) for j, name in enumerate(data.features) if name not in data.kinds]
        discrete += [name for j, name in undeclared if _holds_codes(column_of(X, j, names))]
    continuous = data.options.within(set(data.features)).continuous
    matrix = learn_features(X, discrete, continuous).encode(X)
    return Scaling.learn(matrix).apply(matrix) if is_linear else matrix


def _holds_codes(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuf" or isinstance(column.dtype, pd.SparseDtype):
        return False
    return 2 < column.nunique() <= _MOST_CODES and column_kind(column) is Kind.DISCRETE
