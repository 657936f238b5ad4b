"""Write states into a column's gaps, without changing how the column is typed or spelt."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.state_lookup import find_states
from pgmx.data.table import ANY_STATE
from pgmx.inference._evidence import as_column
from pgmx.inference._reading import Vocabulary


def fill_column(
    name: Hashable, column: pd.Series, gaps: np.ndarray, codes: np.ndarray, vocabulary: Vocabulary
) -> Any:
    """The column's values with the states `codes` in its gaps, spelt as it spells them."""
    values, states = column.array, vocabulary.states[name]
    if not gaps.any() or states == (ANY_STATE,):
        return values.copy()
    if name in vocabulary.bin_edges:  # a number in the column stands for itself, not for its bin
        return np.where(gaps, as_column(list(states)).to_numpy()[codes], column.astype(object))
    source = np.full(len(states), -1)
    source[codes[~gaps]] = np.flatnonzero(~gaps)
    rows = np.where(gaps, source[codes], np.arange(len(codes)))
    if rows.min() >= 0:
        return values.take(rows)

    # Some state is not yet in the column.
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    spellings = list(column.cat.categories) if is_categorical else []
    if pd.api.types.infer_dtype(column[~gaps]) == "boolean":
        spellings += [False, True]
    elif pd.api.types.is_numeric_dtype(column):
        numbers = pd.to_numeric(as_column(list(states)), errors="coerce").dropna()
        spellings += numbers.tolist()
    spelt = dict(zip(find_states(spellings, states), spellings, strict=True))
    new = as_column([spelt.get(code, state) for code, state in enumerate(states)]).to_numpy()
    filled = as_column(list(np.where(rows < 0, new[codes], column.astype(object).to_numpy()[rows])))
    if is_categorical:
        added = [state for state in pd.unique(new[codes[rows < 0]]) if state not in spellings]
        return pd.Categorical(filled, dtype=values.add_categories(added).dtype)
    with suppress(TypeError, ValueError):
        if (same := filled.astype(column.dtype)).tolist() == filled.tolist():
            return same.array
    return filled.infer_objects().array
