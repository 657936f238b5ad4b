"""Set up ILF-Compo's tests with propensity scores in place of the features."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from pgmx._blas import one_blas_thread
from pgmx.algorithms.label_factors.propensity import PropensityModel, binned_propensity
from pgmx.algorithms.label_factors.searches import Search
from pgmx.algorithms.multilabel.scaling import Scaling
from pgmx.ci_tests.batch import batch_test, has_own_data
from pgmx.data.columns import Kind, column_kind
from pgmx.data.dataset import Dataset
from pgmx.data.features import learn_features
from pgmx.data.labelled import LabelledData
from pgmx.data.labels import MAX_LABEL_STATES
from pgmx.data.matrices import column_of
from pgmx.data.roles import check_count, draw_seed
from pgmx.estimators._label_search import Options
from pgmx.models._factorized.estimator import seeded

_MOST_DEFAULT_STRATA = 100  # finer ones remove little more of the features, and cost power
MAX_STRATA = 1_000  # a score of several dimensions must still fit in 16-bit codes
# Whole numbers with more values than this are more likely quantities than codes.
_MOST_CODES = 30


def propensity_search(
    data: LabelledData, options: Options, estimator: Any, n_folds: int, n_strata: int | None
) -> tuple[Search, Dataset]:
    """A search on a table of the labels and, for each of them, its binned score."""
    if has_own_data(options.ci_test):
        raise TypeError(
            "With conditioning='propensity', ci_test must be a name, a class or a pgmx test: "
            "one that reads its own table would not find the scores in it."
        )
    check_count(n_folds, "n_folds", least=2)
    if n_strata is None:
        n_strata = min(max(2, round(math.sqrt(len(data.Y)) / 2)), _MOST_DEFAULT_STRATA)
    check_count(n_strata, "n_strata", least=2)
    if n_strata > MAX_STRATA:
        raise ValueError(f"n_strata must be at most {MAX_STRATA:,}, not {n_strata:,}.")
    table = data.label_table()
    labels = table.variables(data.label_keys)
    for name, n_states in zip(data.labels, table.n_states[labels], strict=True):
        if n_states > MAX_LABEL_STATES:
            raise ValueError(
                f"Label {name!r} has {n_states:,} states, past the limit of {MAX_LABEL_STATES:,} "
                "for propensity scores. Group its states."
            )
    seed = draw_seed(options.random_state)
    if estimator is None:
        estimator = LogisticRegression(max_iter=1000)
        matrix = _scaled(_feature_matrix(data, expand_codes=True))
    else:
        estimator = seeded(estimator, seed)
        matrix = _feature_matrix(data, expand_codes=False)

    model = PropensityModel(estimator, matrix, table, n_folds, n_strata, seed)
    with one_blas_thread():
        strata = options.run(binned_propensity, model, range(len(labels)), "Propensity scores")
    scores = [table.n_variables + label for label in labels]
    table = replace(
        table,
        names=(*table.names, *(f"propensity of {name!r}" for name in table.names)),
        states=(*table.states, *(tuple(range(codes.max() + 1)) for codes in strata)),
        codes=np.vstack([table.codes, *strata], dtype=np.int16),
    )
    test = batch_test(options.ci_test, table, significance_level=options.significance_level)
    return Search(test, labels, scores, options.significance_level), table


def _feature_matrix(data: LabelledData, *, expand_codes: bool) -> Any:
    """The features as numbers. A linear model needs an indicator for each integer code."""
    X = data.X
    if not data.features:
        return np.empty(X.shape)
    kinds = {name: data.kinds[name] for name in data.features if name in data.kinds}
    if expand_codes and not sparse.issparse(X):
        names = pd.Index(data.features, tupleize_cols=False)
        for position, name in enumerate(data.features):
            if name not in kinds and _holds_codes(column_of(X, position, names)):
                kinds[name] = Kind.DISCRETE
    discrete, continuous = (
        [name for name in kinds if kinds[name] is kind] for kind in (Kind.DISCRETE, Kind.CONTINUOUS)
    )
    return learn_features(X, discrete, continuous).encode(X)


def _scaled(matrix: Any) -> Any:
    """Each fit multiplies by the matrix dozens of times, which is quicker without its zeros."""
    matrix = Scaling.learn(matrix).apply(matrix)
    if sparse.issparse(matrix) or 2 * np.count_nonzero(matrix) >= matrix.size:
        return matrix
    return sparse.csr_matrix(matrix)


def _holds_codes(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuf" or isinstance(column.dtype, pd.SparseDtype):
        return False
    return 2 < column.nunique() <= _MOST_CODES and column_kind(column) is Kind.DISCRETE
