"""scikit-learn's `sample_weight` and `groups`, which match rows by position."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.rows.sampling_design import group_numbers, weights_of
from pgmx.data.supervised.matrices import Cells


def read_weights(sample_weight: Any, cells: Cells) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(cells.shape[0], sample_weight)
    weights = weights_of(numbered_rows(cells), _as_array(sample_weight), "sample_weight")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    return weights


def read_groups(groups: Any, cells: Cells) -> np.ndarray | None:
    """One number for each row, which the rows of a group share."""
    return None if groups is None else group_numbers(numbered_rows(cells), _as_array(groups))


def numbered_rows(cells: Cells) -> pd.DataFrame:
    return pd.DataFrame(index=range(cells.shape[0]))


def _as_array(values: Any) -> np.ndarray:
    return np.asarray(values, dtype=object if isinstance(values, list) else None)
