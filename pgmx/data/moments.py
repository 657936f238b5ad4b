"""Variances and correlations of a table of continuous columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmx.data.columns import check_frame
from pgmx.data.dataset import Dataset
from pgmx.data.names import list_names
from pgmx.data.rows.canonical import sorted_rows
from pgmx.data.table import encode

Floats = NDArray[np.float64]
# Every pair has a covariance: 200 MB at this limit.
MAX_CONTINUOUS = 5_000
_EM_ROUNDS = 50


def encode_numbers(data: pd.DataFrame) -> Dataset:
    """Encode a table whose every column is meant as continuous, whole numbers too."""
    check_frame(data)
    return encode(data, continuous=list(data.columns))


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


def second_moments(values: Floats, weights: Floats) -> Floats:
    """The weighted mean products of (variables, rows) values, with 0 for a gap."""
    scaled = np.where(np.isnan(values), 0, values) * np.sqrt(weights)
    return scaled @ scaled.T / weights.sum()


def gaussian_moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The most likely means and covariances of centred values, by EM if any is missing."""
    n_variables, n_samples = len(values), weights.sum()
    missing: Any = np.isnan(values)
    means, covariances = np.zeros(n_variables), second_moments(values, weights)
    # Rows with equally many gaps are solved together.
    n_gaps = missing.sum(axis=0)
    batches = [np.flatnonzero(n_gaps == n) for n in np.unique(n_gaps[n_gaps > 0])]
    for _ in range(_EM_ROUNDS if batches else 0):
        precision = np.linalg.inv(covariances + 1e-9 * np.eye(n_variables))
        centred = np.where(missing, 0, values - means[:, None])
        gradients = precision @ centred
        uncertainty = np.zeros_like(covariances)
        for rows in batches:
            gaps = np.nonzero(missing[:, rows].T)[1].reshape(len(rows), -1)
            block = gaps[:, :, None], gaps[:, None, :]
            gap_covariances = np.linalg.inv(precision[block])
            centred[gaps, rows[:, None]] = -np.einsum(
                "rab,rb->ra", gap_covariances, gradients[gaps, rows[:, None]]
            )
            np.add.at(uncertainty, block, gap_covariances * weights[rows, None, None])
        shift = (centred * weights).sum(axis=1) / n_samples
        means = means + shift
        previous = covariances
        centred *= np.sqrt(weights)
        covariances = (centred @ centred.T + uncertainty) / n_samples - np.outer(shift, shift)
        if np.abs(covariances - previous).max() < 1e-6:
            break
    return means, covariances
