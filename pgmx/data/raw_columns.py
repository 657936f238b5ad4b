"""A training table's columns as their distinct values, before any cell is changed."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from pgmx._memory import blocks
from pgmx._running import paced
from pgmx.data.cells.numbers import Notation
from pgmx.data.cells.times import Clock, clock_of_dtype
from pgmx.data.columns import (
    FEW_VALUES,
    MISSING,
    Kind,
    as_states,
    categories_of,
    is_categorical,
    is_sparse_number,
    kind_of,
    sizes_of,
    sorted_values,
)
from pgmx.data.frames import as_column, as_objects
from pgmx.data.names import list_names
from pgmx.data.state_lookup import read_states

# So many of a column's values show whether it is worth parsing them all.
_SAMPLED = 200


@dataclass
class Column:
    """A column while it is being read. Each step replaces distinct values, and not cells."""

    name: Hashable
    dtype: Any
    codes: np.ndarray
    """Each row's place in `values`, or MISSING."""
    values: np.ndarray
    kind: Kind | None = None
    is_declared: bool = False
    is_ordered: bool = False
    notation: Notation | None = None
    clock: Clock | None = None
    gap_codes: tuple[float, ...] = ()
    texts: dict[Hashable, Hashable] = field(default_factory=dict)
    """How whole numbers were written, in case they turn out to be states."""
    changes: list[str] = field(default_factory=list)

    @property
    def holds_numbers(self) -> bool:
        return self.values.dtype.kind in "iuf"

    @property
    def varies(self) -> bool:
        if self.kind is Kind.IDENTIFIER or len(self.values) < 2:
            return False
        # Only declared states can be absent from the rows.
        if not self.is_declared:
            return True
        first = set(self.codes[:FEW_VALUES].tolist()) - {MISSING}
        return len(first) > 1 or bool(np.count_nonzero(self.sizes()) > 1)

    def sizes(self, counts: np.ndarray | None = None) -> np.ndarray:
        return sizes_of(self.codes, len(self.values), counts)

    def floats(self) -> np.ndarray:
        return np.append(self.values.astype(np.float64, copy=False), np.nan).take(self.codes)

    def cells(self) -> pd.Series:
        cells = as_column([*as_states(self.values), None]).take(self.codes)
        return cells if MISSING in self.codes else cells.infer_objects()

    def replace(self, values: Any) -> None:
        """Give each value a new one. Equal ones merge, and None or NaN is a gap."""
        new = pd.Series(values) if isinstance(values, np.ndarray) else as_column(values)
        places, self.values = sorted_values(new)
        self.codes = np.append(places, places.dtype.type(MISSING))[self.codes]

    def sample(self) -> list[Hashable]:
        return self.values[:: max(1, len(self.values) // _SAMPLED)].tolist()


def as_it_is(cells: pd.Series, kind: Kind | None = None) -> Column:
    """With its values sorted. Times that are not declared states are seconds."""
    name, dtype = cells.name, cells.dtype
    if kind is not Kind.DISCRETE and (clock := clock_of_dtype(dtype)):
        cells = pd.Series(clock.parse(cells))
        clock = clock.with_step(cells.to_numpy())
    else:
        clock = None
    codes, values = sorted_values(cells)
    return Column(name, dtype, codes, values, kind, kind is not None, clock=clock)


def raw_columns(
    frame: pd.DataFrame,
    kinds: Mapping[Hashable, Kind],
    state_names: Mapping[Hashable, Sequence[Hashable]],
) -> list[Column]:
    """Each column as its distinct values, before any is changed."""
    names = frame.columns.tolist()
    found = {column.name: column for column in _dense_flags(frame) if column.name not in kinds}
    # To take many columns out of a frame costs more than to pass over a few.
    is_wanted = [name not in found or 2 * len(found) < len(names) for name in names]
    rest = frame if all(is_wanted) else frame.iloc[:, is_wanted]
    wanted = paced(list(compress(names, is_wanted)), 20)
    for name, (_, cells) in zip(wanted, rest.items(), strict=True):
        if name in found:
            continue
        found[name] = _start(cells, kinds.get(name), state_names.get(name))
        found[name].name = name  # Python's own integer, where pandas gave NumPy's
    return [found[name] for name in names]


def _start(cells: pd.Series, kind: Kind | None, states: Sequence[Hashable] | None) -> Column:
    """What the user has declared is taken at its word."""
    name, dtype = cells.name, cells.dtype
    if dtype.kind == "c" and kind is not Kind.DISCRETE:
        raise ValueError(f"Column {name!r} holds complex numbers.")
    if states is not None:
        if len(set(states)) < len(states):
            raise ValueError(f"state_names repeats a state of column {name!r}.")
        codes, unseen = read_states(cells, states := tuple(states))
        if unseen:
            raise ValueError(
                f"Column {name!r} has values outside its state_names: {list_names(unseen)}."
            )
        return Column(name, dtype, codes, as_objects(states), Kind.DISCRETE, True)
    if kind is None and _is_sparse_flag(cells.array):
        is_one = np.zeros(len(cells), bool)
        is_one[cells.array.sp_index.indices] = True
        return _flag(name, dtype, is_one)
    if not is_categorical(dtype) or kind is Kind.CONTINUOUS:
        return as_it_is(cells, kind)
    values = as_objects(categories_of(dtype))
    column = Column(name, dtype, cells.array.codes, values, Kind.DISCRETE, True)
    if kind is None:
        column.is_ordered = bool(dtype.ordered) and len(values) > 2
        if len(values) >= FEW_VALUES:  # a file's list of nominal values may be of row names
            sizes = column.sizes()
            column.kind = kind_of(values[sizes > 0], sizes)
    return column


def _dense_flags(frame: pd.DataFrame) -> Iterator[Column]:
    """The columns of only 0 and 1, read together, as a wide bag of words needs."""
    names, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    plain = np.flatnonzero([isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes])
    if len(plain):
        first = frame.iloc[:FEW_VALUES, plain].to_numpy(np.float64)
        plain = plain[((first == 0) | (first == 1)).all(axis=0)]
    for block in blocks(len(plain), len(frame)):
        chosen = frame.iloc[:, plain[block]]
        is_mixed = len({dtypes[j] for j in plain[block].tolist()}) > 1
        values = chosen.to_numpy(np.float64 if is_mixed else None).T
        is_one = np.ascontiguousarray(values == 1)
        is_flag = (is_one | (values == 0)).all(axis=1)
        for j, ones in zip(plain[block][is_flag].tolist(), is_one[is_flag], strict=True):
            yield _flag(names[j], dtypes[j], ones)


def _is_sparse_flag(cells: Any) -> bool:
    if not is_sparse_number(cells.dtype) or cells.fill_value is pd.NA:
        return False
    return bool(cells.fill_value == 0 and (cells.sp_values == 1).all())


def _flag(name: Hashable, dtype: Any, is_one: np.ndarray) -> Column:
    codes, states = is_one.view(np.int8), np.array([0, 1], bool if dtype.kind == "b" else int)
    if (n_ones := np.count_nonzero(is_one)) in (0, len(codes)):
        codes, states = np.zeros_like(codes), states[[int(n_ones > 0)]]
    return Column(name, dtype, codes, states, Kind.DISCRETE)
