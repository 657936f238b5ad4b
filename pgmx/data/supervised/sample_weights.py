"""scikit-learn's `sample_weight` and `groups`, which match rows by position."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.names import list_names
from pgmx.data.supervised.matrices import Cells


def read_weights(sample_weight: Any, cells: Cells) -> np.ndarray | None:
    """One weight for each row, by position."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(cells.shape[0], sample_weight)
    column = _for_each_row(sample_weight, cells, "sample_weight")
    weights = pd.to_numeric(column, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise ValueError(
            "sample_weight must hold finite numbers that are not negative. "
            f"See rows {list_names(wrong.tolist(), 5)}."
        )
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    return weights


def read_groups(groups: Any, cells: Cells) -> np.ndarray | None:
    """One number for each row, by position, which the rows of a group share."""
    if groups is None:
        return None
    numbers = pd.factorize(_for_each_row(groups, cells, "groups"))[0]
    if len(gaps := np.flatnonzero(numbers < 0)):
        raise ValueError(f"groups is missing in rows {list_names(gaps.tolist(), 5)}.")
    return numbers


def _for_each_row(values: Any, cells: Cells, role: str) -> pd.Series:
    array = np.asarray(values, dtype=object if isinstance(values, list) else None)
    if array.shape != cells.shape[:1]:
        raise ValueError(
            f"{role} must have one value for each of the {cells.shape[0]} rows, "
            f"not the shape {array.shape}."
        )
    return pd.Series(array)
