"""Turn the user's variables and evidence into numbers, or say what is wrong with them."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgmx._running import notice
from pgmx.algorithms.inference.batches import Evidence
from pgmx.data.columns import MISSING, UNSEEN, check_frame, check_known, encode_states, list_names
from pgmx.data.roles import name_list
from pgmx.data.state_lookup import find_states
from pgmx.data.table import ANY_STATE, cut
from pgmx.inference._reading import Vocabulary

# States that `pandas.read_csv` turns into missing cells unless it is told not to.
_READ_AS_MISSING = ("None", "NA", "N/A", "n/a", "null", "NULL", "nan", "NaN")


def read_evidence(evidence: Any, vocabulary: Vocabulary) -> Evidence:
    """One row, from a dict or a Series."""
    if evidence is None:
        evidence = {}
    if not isinstance(evidence, Mapping | pd.Series):
        hint = " Use predict for a table." if isinstance(evidence, pd.DataFrame) else ""
        raise TypeError(
            f"evidence must be a dict from variable to state, not {type(evidence).__name__}.{hint}"
        )
    if isinstance(evidence, pd.Series):
        check_frame(evidence.to_frame().T)
    check_known(evidence.keys(), vocabulary.numbers, "variable in the evidence")
    codes = {}
    for name, value in evidence.items():
        try:
            code = vocabulary.codes.get((name, type(value), value))
        except TypeError:
            raise TypeError(f"The evidence on {name!r} must be one state, not {value!r}.") from None
        if code is None:
            if pd.isna(value):
                _point_out_lost_states(name, [], vocabulary)
                continue
            code = _state_codes(name, [value], vocabulary)[0]
            if code == UNSEEN:
                raise ValueError(_unknown_state(name, value, vocabulary, ""))
        codes[vocabulary.numbers[name]] = code
    return Evidence(tuple(codes), np.array([list(codes.values())], np.int32))


def read_evidence_table(frame: pd.DataFrame, vocabulary: Vocabulary) -> Evidence:
    check_frame(frame)
    check_known(frame.columns, vocabulary.numbers, "variable in the evidence")
    codes = np.empty(frame.shape, np.int32)
    for position, (name, column) in enumerate(frame.items()):
        cells, values = encode_states(column)
        codes[:, position] = np.append(_state_codes(name, values, vocabulary), MISSING)[cells]
        lowest = codes[:, position].argmin()
        if codes[lowest, position] == UNSEEN:
            where = in_row(frame.index, lowest)
            raise ValueError(_unknown_state(name, values[cells[lowest]], vocabulary, where))
        if codes[lowest, position] == MISSING:
            _point_out_lost_states(name, values, vocabulary)
    return Evidence(tuple(vocabulary.numbers[name] for name in frame.columns), codes)


def read_query(
    variables: Any, evidence: Evidence, vocabulary: Vocabulary, index: pd.Index | None
) -> list[int]:
    """The queried variables: by default, all those that the evidence does not mention."""
    if variables is None:
        query = sorted(set(range(len(vocabulary.names))).difference(evidence.variables))
        if not query:
            raise ValueError("The evidence covers every variable: name the query in variables=.")
        return query
    names = name_list(variables, "variables")
    if not names:
        raise ValueError("variables is empty: name at least one variable to query.")
    check_known(names, vocabulary.numbers, "variable")
    query = [vocabulary.numbers[name] for name in names]
    distinct = set(query)
    if len(distinct) < len(query):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"variables repeats {list_names(repeated)}.")
    if distinct.isdisjoint(evidence.variables):
        return query

    observed = (evidence.codes >= 0) & np.isin(evidence.variables, query)
    if observed.any():
        row = observed.any(axis=1).argmax()
        both = vocabulary.listing(np.compress(observed[row], evidence.variables))
        raise ValueError(f"Both queried and observed{in_row(index, row)}: {both}.")
    return query


def in_row(index: pd.Index | None, row: Any) -> str:
    """For a message: the row's label, and its position where that is different."""
    if index is None:
        return ""
    label = index[row : row + 1].tolist()[0]
    position = "" if isinstance(label, int) and label == row else f" (position {row})"
    return f" in row {label!r}{position}"


def _state_codes(name: Hashable, values: Sequence[Hashable], vocabulary: Vocabulary) -> np.ndarray:
    """The state that each value names. For a binned variable, a number names its bin."""
    states = vocabulary.states[name]
    if states == (ANY_STATE,):  # learned from a column of identifiers, which say nothing
        return np.zeros(len(values), np.int32)
    found = find_states(values, states)
    codes = np.array([UNSEEN if place is None else place for place in found], np.int32)
    if name in vocabulary.bin_edges:
        numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float)
        bins, bin_names = cut(numbers, np.asarray(vocabulary.bin_edges[name]))
        if bin_names == states:
            return np.where(np.isfinite(numbers), bins, codes)
    return codes


def _unknown_state(name: Hashable, value: Any, vocabulary: Vocabulary, where: str) -> str:
    states = list_names(vocabulary.states[name])
    return f"Unknown state {value!r} of {name!r}{where}. Its states are {states}."


def _point_out_lost_states(
    name: Hashable, values: Collection[Hashable], vocabulary: Vocabulary
) -> None:
    for state in vocabulary.states[name]:
        if state in _READ_AS_MISSING and state not in values:
            notice(
                f"Missing evidence on {name!r} counts as not observed, but pandas.read_csv also "
                f"reads its state {state!r} as missing. To keep that state, read the file with "
                "keep_default_na=False and na_values=['']."
            )
