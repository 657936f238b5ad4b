"""What earlier releases stored about how to read columns."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pgmx._migration import State, upgrades_part, upgrades_state
from pgmx.data.cells.columns import FEW_VALUES, Column, Kind, encode_states, is_categorical
from pgmx.data.cells.text import is_gap_mark
from pgmx.data.fields import Field
from pgmx.data.frames import flat_index
from pgmx.data.reading.kinds import read_columns
from pgmx.data.reading.quantities import MOST_ORDERED
from pgmx.data.supervised.features import Features


@upgrades_part(2, "classifier features")
def _features(names: Any, states: dict[int, Any], **rest: Any) -> Features:
    fields = {position: Field(names[position], states=own) for position, own in states.items()}
    return Features(names, fields=fields, **rest)


@upgrades_state(1, "FactorizedModel")
def _rebuild_features(state: State) -> State:
    """Format 1 restores the class itself, with the attributes that it had then."""
    if "_features" not in state:
        return state
    old = vars(state["_features"])
    names = "names", "numeric", "medians", "gapped", "states", "came_sparse"
    return state | {"_features": _features(**{name: old[name] for name in names})}


@upgrades_state(2, "HybridLearner", "LabelFactorEstimator", "NamedTest", "NamedScore")
def _keep_the_reading(state: State) -> State:
    """These hold a raw table. Declare the columns that today's cleaning would read otherwise."""
    roles = "state_names", "discrete", "continuous"
    declared = {name for role in roles if state.get(role) is not None for name in state[role]}
    declared |= set(state["n_bins"]) if isinstance(state.get("n_bins"), Mapping) else set()
    for key in state.keys() & {"data", "X", "Y"}:
        if not isinstance(frame := state[key], pd.DataFrame):
            continue
        texts = [name for name, cells in frame.items() if _was_read_as_numbers(cells)]
        marks = {cell for name in texts for cell in frame[name].unique() if is_gap_mark(cell)}
        frame = frame.copy(deep=False)
        for name, cells in state[key].items():
            if name in declared or name in texts or not _is_read_otherwise(cells):
                continue
            if cells.dtype.kind in "iuf" and cells.nunique() > MOST_ORDERED:
                if "continuous" in state:
                    state = state | {"continuous": [*_listed(state["continuous"]), name]}
            else:
                shared = [mark for mark in marks if "-" not in mark]
                codes, states = encode_states(cells.mask(cells.isin(shared)) if shared else cells)
                frame[name] = pd.Categorical.from_codes(codes, flat_index(states))
        state = state | {key: frame}
    return state


@upgrades_state(2, "NamedTest", "NamedScore")
def _keep_rows_independent(state: State) -> State:
    return state | {"independent": True}


def _was_read_as_numbers(cells: pd.Series) -> bool:
    """Plain numbers in text were, if they had marks for gaps or were mostly distinct fractions."""
    if cells.dtype.kind not in "OU" or is_categorical(cells.dtype):
        return False
    values = pd.Series(cells.dropna().unique(), dtype=object)
    is_mark = values.map(is_gap_mark).astype(bool)
    numbers = pd.to_numeric(values[~is_mark], errors="coerce")
    if len(values) <= FEW_VALUES or numbers.isna().any():
        return False
    return is_mark.any() or (2 * len(values) > cells.count() and (numbers % 1 > 0).mean() > 0.5)


def _is_read_otherwise(cells: pd.Series) -> bool:
    try:
        [column] = read_columns([Column.of(0, cells)], {})
    except ValueError:
        return True
    is_text_id = column.kind is Kind.IDENTIFIER and not column.holds_numbers
    return bool(column.changes or column.clock or is_text_id)


def _listed(names: Any) -> list[Any]:
    return [] if names is None else list(names)
