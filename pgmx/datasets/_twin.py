"""Twin data sets: real dependencies, with a factorization that is known by construction."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def make_twin(X: Any, Y: Any, random_state: int | None = 0) -> tuple[Any, Any]:
    """Put a copy of a data set, with its rows shuffled, beside the original.

    The two halves keep their own dependencies and are independent of each other, so each half
    of the labels is a label factor.

    Parameters
    ----------
    X, Y : DataFrame, array or sparse matrix
        Features and labels, with the same number of rows.
    random_state : int, optional
        Seeds the shuffle.

    Returns
    -------
    X, Y : of the types given
        Twice as many columns: the originals, then the copies. In a DataFrame, the copy of
        ``name`` is ``name_twin``.

    References
    ----------
    Gasse (2017). Probabilistic graphical model structure learning: application to multi-label
    classification. PhD thesis, Université Lyon 1. Section 5.2.3.

    Examples
    --------
    >>> X, Y, _ = make_label_factors(100, factor_sizes=[2])
    >>> X, Y = make_twin(X, Y)
    >>> list(X), list(Y)
    (['x0', 'x0_twin'], ['y0', 'y1', 'y0_twin', 'y1_twin'])
    """
    X, Y = _as_table(X, "X"), _as_table(Y, "Y")
    if X.shape[0] != Y.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows but Y has {Y.shape[0]}")
    order = np.random.default_rng(random_state).permutation(X.shape[0])
    names = {name for table in (X, Y) for name in getattr(table, "columns", ())}
    suffix = "_twin"
    while any(f"{name}{suffix}" in names for name in names):
        suffix += "_twin"
    return _beside_copy(X, order, suffix), _beside_copy(Y, order, suffix)


def _as_table(table: Any, role: str) -> Any:
    if not isinstance(table, pd.DataFrame) and not sparse.issparse(table):
        table = np.asarray(table)
    if table.ndim != 2:
        raise ValueError(f"{role} must have rows and columns, not the shape {table.shape}")
    return table


def _beside_copy(table: Any, order: np.ndarray, suffix: str) -> Any:
    if isinstance(table, pd.DataFrame):
        names = [f"{name}{suffix}" for name in table.columns]
        copy = table.iloc[order].set_axis(table.index).set_axis(names, axis=1)
        return pd.concat([table, copy], axis=1)
    if sparse.issparse(table):
        return sparse.hstack([table, table.tocsr()[order]], format="csr")
    return np.hstack([table, table[order]])
