"""A table of numbers alone, standardized for its covariance matrix."""

from dataclasses import replace

import numpy as np

from pgmx.data.dataset import Dataset, Floats
from pgmx.data.names import list_names
from pgmx.data.rows.canonical import sorted_rows

# Every pair has a covariance: 200 MB at this limit.
MAX_CONTINUOUS = 5_000


def standardized(table: Dataset, purpose: str) -> tuple[Dataset, Floats]:
    """The table with means of 0 and variances of 1, and its columns' standard deviations.

    The rows come sorted, so that rounding cannot depend on their order.
    """
    if table.values is None:
        discrete = [table.names[v] for v in table.varying if table.names[v] not in table.bin_edges]
        raise ValueError(
            f"{purpose} needs continuous columns, and these are discrete: {list_names(discrete)}. "
            "Name those that are quantities in continuous=."
        )
    if table.n_variables > MAX_CONTINUOUS:
        raise ValueError(
            f"{purpose} is limited to {MAX_CONTINUOUS:,} columns, and the table has "
            f"{table.n_variables:,}. Pass n_bins= to learn from it as discrete."
        )
    table = sorted_rows(table)
    values, weights = table.values, table.row_weights
    assert values is not None
    n_known = np.maximum((~np.isnan(values) * weights).sum(axis=1, keepdims=True), 1e-300)
    centred = values - np.nansum(values * weights, axis=1, keepdims=True) / n_known
    deviations = np.sqrt(np.nansum(centred**2 * weights, axis=1, keepdims=True) / n_known)
    constant = ~np.isin(np.arange(len(values)), table.varying)
    centred[constant], deviations[constant] = 0, 1
    return replace(table, numbers=dict(enumerate(centred / deviations))), deviations[:, 0]
