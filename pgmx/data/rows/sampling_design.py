"""How a table's rows came about: counts, sampling weights, interventions, groups and times."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmx.data.cells.columns import sorted_values
from pgmx.data.dataset import ROW_ARRAYS, Floats, Integers
from pgmx.data.fields import Field
from pgmx.data.frames import as_table
from pgmx.data.names import check_known, list_names
from pgmx.data.reading.layout import without_other_rows
from pgmx.data.rows.timing import as_times, find_step, in_steps

# The kernels count in fixed point. A larger total would leave too few bits for fractions.
MAX_SAMPLES = 10**11


class Design(NamedTuple):
    counts: Floats | None = None
    weights: Floats | None = None
    """The counts times the sampling weights, scaled to sum to the effective sample size."""
    interventions: dict[Hashable, NDArray[np.bool_]] = {}
    groups: Integers | None = None
    times: Integers | None = None
    copies: Integers | None = None
    is_independent: bool = False
    """Whether the user passed independent=True."""

    def without(self, rows: NDArray[np.intp]) -> "Design":
        arrays = {role: own for role in ROW_ARRAYS if (own := getattr(self, role)) is not None}
        kept: dict[str, Any] = {role: np.delete(own, rows) for role, own in arrays.items()}
        masks = {name: np.delete(mask, rows) for name, mask in self.interventions.items()}
        return self._replace(**kept, interventions={n: m for n, m in masks.items() if m.any()})


def read_design(
    data: pd.DataFrame,
    observed: NDArray[np.intp],
    counts: Any = None,
    weights: Any = None,
    interventions: Any = None,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
) -> tuple[pd.DataFrame, Design]:
    """The table's variables and their design, for the `observed` rows that have a weight."""
    rows = observed if len(observed) < len(data) else slice(None)
    repeats = None if counts is None else weights_of(data, counts, "counts", rows)
    sampling = None if weights is None else weights_of(data, weights, "weights", rows)
    if not isinstance(independent, bool | np.bool_):
        raise TypeError(f"independent must be True or False, not {independent!r}.")
    if independent and not (groups is None and time is None):
        raise ValueError("groups= and time= say that rows are dependent. Drop independent=True.")
    numbers, steps = group_numbers(data, groups, rows), None
    if time is not None:
        times = as_times(cells_of(data, time, "time").iloc[rows])
        steps = in_steps(times, numbers, find_step(times, numbers))[0]
    data = without_named(data, [counts, weights, *group_keys(groups, data), time])
    masks = (
        {} if interventions is None else _read_interventions(data, as_table(interventions), rows)
    )
    data = without_other_rows(data, observed)
    design = Design(None, None, masks, numbers, steps, is_independent=bool(independent))
    if repeats is None and sampling is None:
        return data, design
    if repeats is not None and (repeats % 1).any():
        raise ValueError("counts must be whole numbers. Pass sampling weights as weights=.")
    if repeats is not None and repeats.sum() > MAX_SAMPLES:
        raise ValueError(f"counts sum to {repeats.sum():.3g}, past the limit of {MAX_SAMPLES:,}.")
    ones = np.ones(len(data))
    repeats, sampling = (ones if given is None else given for given in (repeats, sampling))
    if not (kept := (repeats > 0) & (sampling > 0)).any():
        raise ValueError("The counts or weights of all rows are zero.")
    repeats, sampling = repeats[kept], sampling[kept] / sampling[kept].max()
    totals = repeats * sampling
    totals *= totals.sum() / (totals @ sampling)  # to the effective sample size (Kish 1965)
    design = design.without(np.flatnonzero(~kept))._replace(
        counts=None if (repeats == 1).all() else repeats,
        weights=None if (totals == 1).all() else totals,
    )
    return (data if kept.all() else data[kept]), design


def without_named(data: pd.DataFrame, arguments: list[Any]) -> pd.DataFrame:
    """Without the columns that these arguments name, which are no variables."""
    if not (named := [name for name in arguments if is_name(name, data)]):
        return data
    if (data := data.drop(columns=named)).empty:
        raise ValueError(f"The table has no columns but {list_names(named)}.")
    return data


def group_keys(groups: Any, data: pd.DataFrame) -> list[Any]:
    """`groups` is one name or array, or a list of names that together identify a group."""
    if isinstance(groups, list) and len(groups) <= len(data.columns) + data.index.nlevels:
        known = [*data.columns, *data.index.names]
        is_known = [pd.api.types.is_hashable(key) and key in known for key in groups]
        if any(is_known) and (len(groups) != len(data) or len(set(groups)) == sum(is_known)):
            return groups
    return [] if groups is None else [groups]


def group_numbers(data: pd.DataFrame, groups: Any, rows: Any = slice(None)) -> Integers | None:
    """From 0, in the order of the groups' names."""
    codes = []
    for key in group_keys(groups, data):
        cells = cells_of(data, key, "groups").iloc[rows]
        codes.append(sorted_values(cells)[0])
        if (gaps := codes[-1] < 0).any():
            raise ValueError(f"groups is missing in rows {list_names(cells.index[gaps], 5)}.")
    if not codes:
        return None
    combined = np.ravel_multi_index(codes, [int(own.max()) + 1 for own in codes])
    return np.unique(combined, return_inverse=True)[1]


def is_name(argument: Any, data: pd.DataFrame) -> bool:
    is_hashable = argument is not None and pd.api.types.is_hashable(argument)
    return is_hashable and argument in data.columns


def cells_of(data: pd.DataFrame, argument: Any, role: str) -> pd.Series:
    """A column or a level of the index by its name, or the values that were given for the rows."""
    argument = as_table(argument)
    if is_name(argument, data):
        argument = data[argument]
    elif pd.api.types.is_hashable(argument) and argument in data.index.names:
        argument = data.index.get_level_values(argument)
    elif pd.api.types.is_scalar(argument):
        check_known([argument], data.columns, f"column for {role}")
    if np.shape(argument) != (len(data),):
        raise ValueError(
            f"{role} must have one value for each of the table's {len(data)} rows, "
            f"not the shape {np.shape(argument)}."
        )
    if isinstance(argument, pd.Series) and not argument.index.equals(data.index):
        are_unique = argument.index.is_unique and data.index.is_unique
        if not (are_unique and data.index.isin(argument.index).all()):
            raise ValueError(
                f"The index of {role} is not the table's, so their rows cannot be matched."
            )
        argument = argument.loc[data.index]
    return pd.Series(argument).set_axis(data.index)


def weights_of(data: pd.DataFrame, argument: Any, role: str, rows: Any = slice(None)) -> Floats:
    cells = cells_of(data, argument, role).iloc[rows]
    try:
        values = Field(role, "float64").floats(cells)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{role} must be numbers. {error}") from error
    for wrong, fault in ((~np.isfinite(values), "missing or not finite"), (values < 0, "negative")):
        if wrong.any():
            shown = list_names(data.index[rows][wrong], 5)
            raise ValueError(f"The values of {role} are {fault} in rows {shown}.")
    return values


def _read_interventions(
    data: pd.DataFrame, interventions: Any, rows: Any
) -> dict[Hashable, NDArray[np.bool_]]:
    if not isinstance(interventions, pd.DataFrame):
        raise TypeError(
            "interventions must be a boolean DataFrame with some of the table's columns, "
            f"not {type(interventions).__name__}."
        )
    check_known(interventions.columns, data.columns, "column in interventions")
    if interventions.columns.has_duplicates:
        raise ValueError("interventions has duplicate column names.")
    masks = {}
    for name, cells in interventions.items():
        column = cells_of(data, cells, "interventions").iloc[rows]
        if column.isna().any() or not set(column.unique()) <= {False, True}:
            raise ValueError(f"interventions[{name!r}] must be boolean: True or False in each row.")
        if column.any():
            masks[name] = column.to_numpy(dtype=bool, copy=True)
    return masks
