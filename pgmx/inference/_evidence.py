"""Turn the user's variables and evidence into numbers, or say what is wrong with them."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgmx._running import notice
from pgmx.algorithms.inference.batches import Evidence
from pgmx.data.bins import cut
from pgmx.data.columns import MISSING, UNSEEN, check_frame, check_known, list_names
from pgmx.data.roles import name_list
from pgmx.data.state_lookup import read_states
from pgmx.data.table import ANY_STATE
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
            (code,) = _read_column(name, pd.Series([value], dtype=object), vocabulary, None)
        if code != MISSING:
            codes[vocabulary.numbers[name]] = code
    return Evidence(tuple(codes), np.array([list(codes.values())], np.int32))


def read_evidence_table(frame: pd.DataFrame, vocabulary: Vocabulary) -> Evidence:
    check_frame(frame)
    check_known(frame.columns, vocabulary.numbers, "variable in the evidence")
    codes = np.empty(frame.shape, np.int32)
    for position, (name, column) in enumerate(frame.items()):
        codes[:, position] = _read_column(name, column, vocabulary, frame.index)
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


def _read_column(
    name: Hashable, column: pd.Series, vocabulary: Vocabulary, index: pd.Index | None
) -> np.ndarray:
    """The state that each cell names. For a binned variable, a number names its bin."""
    states = vocabulary.states[name]
    if states == (ANY_STATE,):  # learned from a column of identifiers, which say nothing
        return np.where(column.isna(), MISSING, 0)
    codes, _ = read_states(column, states)
    if name in vocabulary.bin_edges:
        numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
        bins, bin_names = cut(numbers, np.asarray(vocabulary.bin_edges[name]))
        if bin_names == states:
            codes = np.where(np.isfinite(numbers), bins, codes)
    row = codes.argmin()
    if codes[row] == UNSEEN:
        raise ValueError(
            f"Unknown state {column.iloc[row : row + 1].tolist()[0]!r} of {name!r}"
            f"{in_row(index, row)}. Its states are {list_names(states)}."
        )
    for code, state in enumerate(states if codes[row] == MISSING else ()):
        if state in _READ_AS_MISSING and code not in codes:
            notice(
                f"Missing evidence on {name!r} counts as not observed, but pandas.read_csv also "
                f"reads its state {state!r} as missing. To keep that state, read the file with "
                "keep_default_na=False and na_values=['']."
            )
    return codes
