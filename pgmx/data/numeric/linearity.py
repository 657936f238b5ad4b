"""Whether a table with lags is a linear system, so that one covariance matrix says it all."""

import numpy as np
from scipy.special import ndtri

from pgmx.data.dataset import Dataset

# Over all pairs. A false alarm costs only time.
_LEVEL = 0.01
# Past this kurtosis of the noise, a few rows would decide a least-squares fit. Laplace's is 6.
_MOST_KURTOSIS = 12
# With fewer rows for each column, a regression on all of them leaves too little to judge.
_ROWS_A_COLUMN = 3


def is_linear_over_time(table: Dataset) -> bool:
    """No present column's residual, given all the others, follows a curve of one of them.

    The columns themselves cannot tell: those of a slow series look skewed and curved by chance.
    """
    assert table.values is not None
    values, n_rows = table.values[table.varying], table.n_rows
    if (
        _ROWS_A_COLUMN * len(values) > n_rows
        or not (is_present := table.lags[table.varying] == 0).any()
    ):
        return False
    values -= values.mean(axis=1, keepdims=True)
    values /= values.std(axis=1, keepdims=True)
    inverse = np.linalg.inv(values @ values.T + 1e-9 * n_rows * np.eye(len(values)))
    residuals = inverse[is_present] @ values
    residuals /= residuals.std(axis=1, keepdims=True)
    if (residuals**4).mean(axis=1).max() > _MOST_KURTOSIS:
        return False
    curves = np.vstack([np.abs(values), np.tanh(2 * values)])
    curves -= curves.mean(axis=1, keepdims=True)
    along, is_own = curves @ values.T @ inverse, np.tile(np.eye(len(values), dtype=bool), 2)
    curves -= along @ values
    bound = -ndtri(_LEVEL / (2 * len(residuals) * len(curves)))
    for v, residual in zip(np.flatnonzero(is_present), residuals, strict=True):
        # Put back the child's own part, which is no regressor of itself.
        own = curves + np.outer(along[:, v], residual * (residual @ values[v]) / n_rows)
        if (np.abs(own @ residual) > bound * np.sqrt(own**2 @ residual**2))[~is_own[v]].any():
            return False
    return True
