"""Evidence that is a range, a `pandas.Interval`: on a number, on bins, or on numbered states."""

import numpy as np
import pandas as pd

from pgmx.data.fields import Field
from pgmx.data.frames import as_column, in_row
from pgmx.data.names import list_names
from pgmx.data.state_lookup import find_states


def ranges_in(column: pd.Series, field: Field) -> np.ndarray:
    """Which cells are ranges. One that names a state, as those of `pandas.cut` may, is none."""
    dtype, found = column.dtype, np.zeros(len(column), bool)
    if isinstance(dtype, pd.CategoricalDtype):
        is_range = ranges_in(pd.Series(dtype.categories), field)
        return np.append(is_range, False)[column.cat.codes.to_numpy()]
    if isinstance(dtype, pd.IntervalDtype) or (
        dtype == np.dtype(object) and pd.Interval in set(map(type, column.to_numpy()))
    ):
        found = np.array([isinstance(cell, pd.Interval) for cell in column], bool)
        found[found] = [
            place is None for place in find_states([*column[found]], field.states or ())
        ]
    return found


def read_ends(
    field: Field, column: pd.Series, is_range: np.ndarray, index: pd.Index | None
) -> np.ndarray:
    """[range, end]: each holds the numbers above its first end, and up to its second."""
    cells = column[is_range].tolist()
    ends = np.column_stack([_end(field, cells, side) for side in ("left", "right")])
    if (is_empty := ~(ends[:, 0] < ends[:, 1])).any():
        where = in_row(index, np.flatnonzero(is_range)[is_empty.argmax()])
        raise ValueError(f"The range {cells[is_empty.argmax()]} of {field.name!r}{where} is empty.")
    return ends


def _end(field: Field, cells: list[pd.Interval], side: str) -> np.ndarray:
    ends = as_column([getattr(cell, side) for cell in cells], field.name).infer_objects()
    numbers = field.floats(ends)
    is_past = [cell.closed_left if side == "left" else cell.open_right for cell in cells]
    return np.where(is_past & np.isfinite(numbers), np.nextafter(numbers, -np.inf), numbers)


def state_shares(
    field: Field, column: pd.Series, is_range: np.ndarray, index: pd.Index | None
) -> np.ndarray:
    """[range, state]: how much of each state lies in each range."""
    if field.is_ignored:
        return np.ones((is_range.sum(), 1))
    spans, ends = _spans(field), read_ends(field, column, is_range, index)
    below = _shares_below(spans, ends[..., None])
    shares = (below[:, 1] - below[:, 0]).round(12)  # an end that is an edge leaves no sliver
    if (is_empty := ~shares.any(axis=1)).any():
        row = np.flatnonzero(is_range)[is_empty.argmax()]
        raise ValueError(
            f"The range {column.iloc[row]} of {field.name!r}{in_row(index, row)} holds none of its "
            f"states, which are {list_names(field.states or ())}."
        )
    return shares


def _spans(field: Field) -> np.ndarray:
    """[end, state]: the least and the greatest number that each state stands for."""
    states = as_column(field.states or (), field.name)
    if field.is_binned:
        edges = np.array([-np.inf, *field.bin_edges, np.inf])
        return np.array([edges[:-1], edges[1:]])
    try:
        if all(isinstance(state, pd.Interval) for state in states):
            return np.array([_end(field, states.tolist(), side) for side in ("left", "right")])
        if not np.isnan(numbers := field.floats(states.infer_objects())).all():
            return np.array([numbers, numbers])
    except ValueError:
        pass
    raise ValueError(
        f"The states of {field.name!r} are no numbers, so a range says nothing of them. Give a set "
        f"of its states, which are {list_names(field.states or ())}."
    )


def _shares_below(spans: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Of each state, up to each end.

    A bin's values are taken to lie evenly. Those of an open bin fall off exponentially, over the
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
