"""Check the evidence of a query, and encode it as arrays."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from pgmx._running import notice
from pgmx.data.cells.columns import MISSING, UNSEEN
from pgmx.data.fields import Field
from pgmx.data.frames import as_frame, as_objects, as_table, check_distinct, column_arrays, in_row
from pgmx.data.names import check_known, list_names
from pgmx.data.queries.ranges import ranges_in, read_ends, state_shares
from pgmx.data.schema import Schema
from pgmx.exceptions import DataWarning

# States that `pandas.read_csv` turns into missing cells unless it is told not to.
_READ_AS_MISSING = ("None", "NA", "N/A", "n/a", "null", "NULL", "nan", "NaN")
# The square of a residual must still be a float.
_LARGEST = 1e100
# A value gets a notice if it is so many times the table's range outside it. Less would warn of
# ordinary tails, and more would let wrong units pass.
_OUTLIER_RANGES = 3


class StateSets(NamedTuple):
    """The sets of states in one variable's evidence."""

    allowed: np.ndarray  # [set, state]: how much of it, from 0 to 1. The first set allows all
    choices: np.ndarray  # the set of each row


class Ranges(NamedTuple):
    """The ranges in one number's evidence."""

    ends: np.ndarray  # [range, end]: (low, high]. The first is NaN, for rows without a range
    choices: np.ndarray  # the range of each row


class Observations(NamedTuple):
    index: pd.Index | None  # type: ignore[assignment]
    """None for a single row."""
    variables: tuple[int, ...]
    codes: np.ndarray
    """[row, place in `variables`]. MISSING for a gap, a set or a range; 0 for a known number."""
    numbers: dict[int, np.ndarray]
    """The values of variables without states, with NaN for a gap."""
    sets: dict[int, StateSets | Ranges]


def read_evidence(
    rows: Any, schema: Schema, role: str = "evidence", unread: Collection[Hashable] = ()
) -> Observations:
    """A table, or one row as a dict, a Series or None.

    Of the columns `unread`, only sets and ranges count.
    """
    if type(rows) is dict and not unread:  # exact states, as in a loop of single queries
        with suppress(KeyError, TypeError):
            exact = [schema.codes[name, type(cell), cell] for name, cell in rows.items()]
            variables = tuple(map(schema.index.__getitem__, rows))
            return Observations(None, variables, np.array([exact], np.int32), {}, {})
    rows = {} if rows is None else as_table(rows)
    if not isinstance(rows, Mapping | pd.Series | pd.DataFrame):
        raise TypeError(
            f"{role} must be a dict from variable to state, or a DataFrame, "
            f"not {type(rows).__name__}."
        )
    index = rows.index if isinstance(rows, pd.DataFrame) else None
    if isinstance(rows, pd.DataFrame) and not rows.empty:
        as_frame(rows)
    elif not isinstance(rows, Mapping):
        check_distinct(rows.keys())
    where = "the evidence" if role == "evidence" else role
    names = list(rows) if isinstance(rows, Mapping) else rows.keys().tolist()
    check_known(names, schema.index, f"variable in {where}")
    variables = tuple(schema.index[name] for name in names)
    most_states = max((len(schema.fields[v].states or ()) for v in variables), default=1)
    shape = (1 if index is None else len(index), len(variables))
    codes = np.full(shape, MISSING, np.min_scalar_type(-max(most_states, 1)), order="F")
    numbers: dict[int, np.ndarray] = {}
    sets: dict[int, StateSets | Ranges] = {}
    columns = (cell for _, cell in rows.items()) if index is None else column_arrays(rows)
    for place, (v, cells) in enumerate(zip(variables, columns, strict=True)):
        field, is_read = schema.fields[v], schema.names[v] not in unread
        if index is None:
            key = field.name, type(cells), cells
            if is_read and is_hashable(cells) and key in schema.codes:
                codes[0, place] = schema.codes[key]
                continue
            cells = _as_array(cells, field, role)
        codes[:, place], values, own_sets = _read_column(field, cells, index, is_read)
        if not field.states:
            numbers[v] = values
        if own_sets:
            sets[v] = own_sets
    return Observations(index, variables, codes, numbers, sets)


def _as_array(cell: Any, field: Field, role: str) -> np.ndarray:
    if not is_hashable(cell) and not _is_set(cell, ()):
        raise TypeError(
            f"The {role} on {field.name!r} must be one state or a set of them, not {cell!r}."
        )
    return np.array([cell]) if isinstance(cell, int | float) else as_objects([cell])


def _read_column(
    field: Field, cells: Any, index: pd.Index | None, is_read: bool
) -> tuple[Any, Any, StateSets | Ranges | None]:
    """Its codes, its values if it is a number, and its sets or ranges."""
    if field.is_ignored:  # whatever its cells hold
        return field.codes(cells) if is_read else MISSING, None, None
    is_set, is_range = _sets_in(cells, field), ranges_in(cells, field)
    if not field.states and is_set.any() and is_read:
        raise ValueError(
            f"{field.name!r} is a number: its evidence must be one value or a pd.Interval, "
            "not a set."
        )
    is_set_or_range, plain = is_range | (is_set & bool(field.states)), cells
    if not is_read and not is_set_or_range.any():
        return MISSING, np.full(len(cells), np.nan), None
    if is_set_or_range.any():
        cells = np.asarray(cells.astype(object))
        plain = np.where(is_set_or_range | (not is_read), as_objects([None]), cells)
    if field.states:
        codes = read_states(field, plain, index)
        if is_set_or_range.any():
            return codes, None, _read_sets(field, cells, is_set, is_range, index)
        _notice_states_read_as_missing(field, cells, codes)
        return codes, None, None
    values, ranges = _read_values(field, plain), None
    if is_range.any():
        ends = np.full((len(cells), 2), np.nan)
        ends[is_range] = read_ends(field, cells, is_range, index)
        is_value = np.nextafter(ends[:, 0], np.inf) == ends[:, 1]  # as from 3 to 3, both included
        values[is_value] = ends[is_value, 1]
        if (is_range := is_range & ~is_value).any():
            ranges = Ranges(np.vstack([[np.nan] * 2, ends[is_range]]), is_range.cumsum() * is_range)
    return np.isnan(values) * np.int8(MISSING), values, ranges


def _read_values(field: Field, cells: Any) -> np.ndarray:
    values, (least, greatest) = field.numbers(cells), field.span
    if not ((values < max(least, -_LARGEST)) | (values > min(greatest, _LARGEST))).any():
        return values
    if (np.abs(values) > _LARGEST).any():
        raise ValueError(f"Column {field.name!r} holds a value past the limit of {_LARGEST}.")
    margin = _OUTLIER_RANGES * (greatest - least)
    is_outlier = (values < least - margin) | (values > greatest + margin)
    if not field.clock and (least == 0 or (least > 0 and field.decimals == 0)):
        is_outlier |= values < 0
    if margin and is_outlier.any():
        shown = np.r_[least, greatest, np.unique(values[is_outlier])]
        texts = field.clock.write(shown).map(str) if field.clock else [f"{x:g}" for x in shown]
        first, last, *outliers = texts
        notice(
            f"Column {field.name!r} ran from {first} to {last}, so answers given "
            f"{', '.join(outliers[:5])} are extrapolated. If that stands for a missing value, "
            "replace it with NaN.",
            DataWarning,
        )
    return values


def read_states(
    field: Field, cells: Any, index: pd.Index | None, rows: np.ndarray | None = None
) -> np.ndarray:
    """The state that each cell names. `rows` places the cells in `index`, if they are not all."""
    codes = field.codes(cells)
    if len(unseen := np.flatnonzero(codes == UNSEEN)):
        where = in_row(index, unseen[0] if rows is None else rows[unseen[0]])
        (value,) = cells.take(unseen[:1]).tolist()
        fix = " Declare others in state_names= when learning." if field.dtype else ""
        raise ValueError(
            f"Unknown state {value!r} of {field.name!r}{where}. "
            f"Its states are {list_names(field.states or ())}.{fix}"
        )
    return codes


def _notice_states_read_as_missing(field: Field, cells: Any, codes: np.ndarray) -> None:
    for code, state in enumerate(field.states or ()):
        if state in _READ_AS_MISSING and code not in codes and pd.isna(cells).any():
            notice(
                f"Missing evidence on {field.name!r} counts as not observed, but pandas.read_csv "
                f"also reads its state {state!r} as missing. To keep that state, read the file "
                "with keep_default_na=False and na_values=[''].",
                DataWarning,
            )


def _read_sets(
    field: Field, cells: np.ndarray, is_set: np.ndarray, is_range: np.ndarray, index: Any
) -> StateSets:
    rows, n_states = np.flatnonzero(is_set), len(field.states or ())
    row_of = rows.repeat(np.array([len(cell) for cell in cells[rows]], int))
    members = as_objects([member for cell in cells[rows] for member in cell])
    found = read_states(field, members, index, row_of)
    allowed = np.ones((len(cells), n_states))
    allowed[rows] = 0
    allowed[row_of[found >= 0], found[found >= 0]] = 1
    if empty := [row for row in rows if not allowed[row].any()]:
        raise ValueError(f"The set of states of {field.name!r}{in_row(index, empty[0])} is empty.")
    if is_range.any():
        allowed[is_range] = state_shares(field, cells, is_range, index)
    # Numbered by what they exclude, so that the set of all states comes first.
    excluded = np.vstack([np.zeros(n_states), 1 - allowed])
    distinct, choices = np.unique(excluded, axis=0, return_inverse=True)
    # The sets become the states of a virtual evidence node, which needs at least two.
    return StateSets(1 - np.resize(distinct, (max(len(distinct), 2), n_states)), choices[1:])


def _sets_in(cells: Any, field: Field) -> np.ndarray:
    types = set(map(type, np.asarray(cells))) if cells.dtype == np.dtype(object) else ()
    if not any(issubclass(own, Collection) and own is not str for own in types):
        return np.zeros(len(cells), bool)
    return np.array([_is_set(cell, field.states or ()) for cell in cells])


def _is_set(cell: Any, states: Collection[Hashable]) -> bool:
    """Whether a cell lists states. A tuple does not, where the states are tuples themselves."""
    if isinstance(cell, tuple | frozenset):
        return not any(isinstance(state, type(cell)) for state in states)
    return isinstance(cell, Collection) and is_list_like(cell) and not isinstance(cell, Mapping)
