"""Evidence that is a range, a `pandas.Interval`: on a number, on bins, or on numbered states."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.cells.columns import is_categorical, take_by_code
from pgmx.data.cells.states import find_states
from pgmx.data.fields import Field
from pgmx.data.frames import as_column, in_row
from pgmx.data.names import list_names


def ranges_in(cells: Any, field: Field) -> np.ndarray:
    """Which cells are ranges. An interval that is a state, as after `pandas.cut`, is not."""
    dtype, found = cells.dtype, np.zeros(len(cells), bool)
    if is_categorical(dtype):
        codes = getattr(cells, "array", cells).codes
        return take_by_code(codes, ranges_in(dtype.categories, field), False)
    if isinstance(dtype, pd.IntervalDtype) or (
        dtype == np.dtype(object) and pd.Interval in set(map(type, np.asarray(cells)))
    ):
        found = np.array([isinstance(cell, pd.Interval) for cell in cells], bool)
        found[found] = [code is None for code in find_states([*cells[found]], field.states or ())]
    return found


def read_ends(field: Field, cells: np.ndarray, is_range: np.ndarray, index: Any) -> np.ndarray:
    """[range, end]: each range as the half-open interval (low, high]."""
    ends = _ends(field, cells := cells[is_range])
    if (is_empty := ~(ends[:, 0] < ends[:, 1])).any():
        where = in_row(index, np.flatnonzero(is_range)[is_empty.argmax()])
        raise ValueError(f"The range {cells[is_empty.argmax()]} of {field.name!r}{where} is empty.")
    return ends


def _ends(field: Field, ranges: Any) -> np.ndarray:
    ends = np.column_stack(
        [
            field.floats(as_column([getattr(own, side) for own in ranges]).infer_objects())
            for side in ("left", "right")
        ]
    )
    moves_down = [(own.closed_left, own.open_right) for own in ranges] & np.isfinite(ends)
    return np.where(moves_down, np.nextafter(ends, -np.inf), ends)


def state_shares(field: Field, cells: np.ndarray, is_range: np.ndarray, index: Any) -> np.ndarray:
    """[range, state]: how much of each state lies in each range."""
    spans, ends = _spans(field), read_ends(field, cells, is_range, index)
    below = _shares_below(spans, ends[..., None])
    shares = (below[:, 1] - below[:, 0]).round(12)  # so that an end at a bin's edge gives exactly 0
    if (is_empty := ~shares.any(axis=1)).any():
        row = np.flatnonzero(is_range)[is_empty.argmax()]
        raise ValueError(
            f"The range {cells[row]} of {field.name!r}{in_row(index, row)} holds none of its "
            f"states, which are {list_names(field.states or ())}."
        )
    return shares


def _spans(field: Field) -> np.ndarray:
    """[end, state]: the least and the greatest number that each state stands for."""
    states = as_column(field.states or (), field.name)
    if field.is_binned:
        edges = np.array([-np.inf, *field.bin_edges, np.inf])
        return np.array([edges[:-1], edges[1:]])
    with suppress(ValueError):
        if all(isinstance(state, pd.Interval) for state in states):
            return _ends(field, states).T
        if not np.isnan(numbers := field.floats(states.infer_objects())).all():
            return np.array([numbers, numbers])
    raise ValueError(
        f"The states of {field.name!r} are no numbers, so a range says nothing of them. Give a set "
        f"of its states, which are {list_names(field.states or ())}."
    )


def _shares_below(spans: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The share of each state that lies at or below each end.

    A bin's values are taken to be uniform. Those of an open bin fall off exponentially, over the
    width of the bin beside it, which is about right for the quartiles of a normal distribution.
    """
    (low, high), widths = spans, spans[1] - spans[0]
    finite = widths[np.isfinite(widths) & (widths > 0)]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shares = (ends - low) / widths
        if len(finite):
            shares = np.where(low == -np.inf, np.exp((ends - high) / finite[0]), shares)
            shares = np.where(high == np.inf, -np.expm1((low - ends) / finite[-1]), shares)
        else:  # nothing tells the scale
            shares = np.where(np.isclose(ends, high), 1, np.where(np.isclose(ends, low), 0, 0.5))
    return np.where(ends >= high, 1, np.where(ends > low, shares, 0))
