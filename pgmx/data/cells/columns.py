"""A column as its sorted distinct values, and each row's place among them.

Cells are looked at once, here. Every later step of reading works on the distinct values.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmx._running import paced
from pgmx.data.cells.numbers import Notation
from pgmx.data.cells.times import Clock, clock_of_dtype
from pgmx.data.frames import as_objects, column_arrays, column_names
from pgmx.data.names import name_order

MISSING = -1
UNSEEN = -2

# From this many distinct values on, a column may be an identifier or a measurement. Fewer would
# take the states of a short table for those, and more would miss them there.
FEW_VALUES = 20
# A value on fewer rows is poorly estimated, and may identify a person. More would drop real states.
FEW_ROWS = 10
# So many cells stand for their column in a first look. More show rarer ones, and take longer.
N_SAMPLED = 300


class Kind(Enum):
    DISCRETE = "discrete"
    CONTINUOUS = "continuous"
    IDENTIFIER = "identifier"


@dataclass(eq=False)
class Column:
    """A column while it is being read."""

    name: Hashable
    dtype: Any
    codes: np.ndarray
    """Each row's place in `values`, or MISSING."""
    values: np.ndarray
    kind: Kind | None = None
    is_declared: bool = False
    is_ordered: bool = False
    keeps_numbers: bool = True
    """Whether the `Dataset` gets a number's values, beside its bins."""
    notation: Notation | None = None
    clock: Clock | None = None
    times: Any = None
    """The cells of a column whose dtype is a time, in case they are declared to be states."""
    gap_codes: tuple[float, ...] = ()
    texts: dict[Hashable, Hashable] = field(default_factory=dict)
    """How whole numbers were written, in case they turn out to be states."""
    changes: list[str] = field(default_factory=list)
    """What was done to its cells, for the notice and `describe`."""

    @classmethod
    def of(cls, name: Hashable, cells: Any) -> "Column":
        """A Series or an array as it stands. Times are seconds, and categories declared states."""
        if is_categorical(dtype := cells.dtype):
            codes, states = encode_states(cells)
            return cls(name, dtype, codes, as_objects(states), is_declared=True)
        if clock := clock_of_dtype(dtype):
            codes, seconds = _sorted_numbers(clock.parse(cells))
            return cls(name, dtype, codes, seconds, clock=clock.with_step(seconds), times=cells)
        return cls(name, dtype, *sorted_values(cells, name))

    @property
    def holds_numbers(self) -> bool:
        return self.values.dtype.kind in "iuf"

    @property
    def holds_text(self) -> bool:
        """Whether it holds text or other objects that were not declared to be states."""
        return self.values.dtype.kind == "O" and not self.is_declared

    @property
    def varies(self) -> bool:
        if self.kind is Kind.IDENTIFIER or len(self.values) < 2:
            return False
        return not self.is_declared or self._shows_two_states

    @cached_property
    def _shows_two_states(self) -> bool:
        """Only declared states can be absent from the rows."""
        unsigned = self.codes.view(f"u{self.codes.itemsize}")  # in which a gap is the greatest code
        return bool(unsigned.min() < self.codes.max())

    def sizes(self, counts: np.ndarray | None = None) -> np.ndarray:
        """How many rows have each value. `counts` says how many each row stands for."""
        return np.bincount(self.codes.astype(np.intp) + 1, counts, len(self.values) + 1)[1:]

    def by_row(self, of_values: np.ndarray, of_gaps: Any) -> np.ndarray:
        """An array with an entry for each value, as one with an entry for each row."""
        return take_by_code(self.codes, of_values, of_gaps)

    def floats(self) -> np.ndarray:
        return self.by_row(self.values.astype(float, copy=False), np.nan)

    def at(self, rows: Any) -> list[Hashable]:
        """The cells of a few rows, with None for a gap."""
        return [None if code < 0 else self.values.item(code) for code in self.codes[rows].tolist()]

    def sample(self) -> list[Hashable]:
        """Some of its values, from first to last."""
        return self.values[:: max(1, len(self.values) // N_SAMPLED)].tolist()

    def replace(self, values: Any) -> None:
        """Give each value a new one. Equal ones merge, and None or NaN is a gap."""
        new = values if isinstance(values, np.ndarray) else as_objects(values)
        places, self.values = sorted_values(new)
        self.codes = self.by_row(places, MISSING)


def raw_columns(cells: Any) -> Iterator[Column]:
    """Of a DataFrame, an array or a sparse matrix. Each is factorized only when it is asked for."""
    return map(Column.of, paced(column_names(cells).tolist(), 20), column_arrays(cells))


def varying_by_name(columns: Iterable[Column]) -> list[Column]:
    """The columns that vary, sorted so that their order in the table changes nothing."""
    return sorted((c for c in columns if c.varies), key=lambda column: name_order(column.name))


def sorted_values(cells: Any, name: Hashable = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each cell's place among the sorted distinct values, and those in their natural NumPy type."""
    name = cells.name if isinstance(cells, pd.Series) else name
    if isinstance(cells.dtype, np.dtype | pd.SparseDtype) and cells.dtype.kind not in "mM":
        cells = np.asarray(cells)
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return _sorted_numbers(cells)
    try:
        codes, distinct = pd.factorize(getattr(cells, "array", cells))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"Column {name!r} holds cells that are not single values.") from error
    values = np.asarray(distinct)
    if values.dtype.kind in "mM" or distinct.dtype.kind in "mM":
        values = np.asarray(distinct.astype(object))
    elif values.dtype == object:
        held = pd.api.types.infer_dtype(values)
        if held in ("integer", "floating", "mixed-integer-float", "decimal"):
            values = pd.to_numeric(values)
    if values.dtype.kind in "biuf":
        places, values = _sorted_numbers(values)
    else:
        keys = list(map(name_order, values.tolist()))
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)
        places, values = order.argsort().astype(_code_type(values)), values[order]
    return take_by_code(codes, places, MISSING), values


def take_by_code(codes: NDArray[Any], of_values: NDArray[Any], of_gaps: Any) -> NDArray[Any]:
    """`of_values[codes]`, with `of_gaps` where a code is MISSING."""
    table = np.empty(len(of_values) + 1, of_values.dtype)
    table[:-1], table[MISSING] = of_values, of_gaps
    return table.take(codes)


def _sorted_numbers(cells: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Codes and sorted values. Dense integers use `bincount`, several times as fast as a sort."""
    if cells.dtype.kind == "f" and (gaps := np.isnan(cells)).any():
        places, values = _sorted_numbers(cells[~gaps])
        codes = np.full(len(cells), MISSING, places.dtype)
        codes[~gaps] = places
        return codes, values
    with np.errstate(invalid="ignore"):
        places = cells.astype(np.intp)
    least, greatest = (int(places.min()), int(places.max())) if len(cells) else (0, 0)
    if greatest - least < len(cells) and (cells.dtype.kind == "i" or (places == cells).all()):
        places -= least
        is_seen = np.bincount(places) > 0 if greatest - least > 1 else np.ones(greatest - least + 1)
        values = (np.flatnonzero(is_seen) + least).astype(cells.dtype)
        places = places if is_seen.all() else (is_seen.cumsum() - 1).take(places)
    else:
        values, places = np.unique(cells, return_inverse=True)
    return places.astype(_code_type(values)), values


def _code_type(values: NDArray[Any]) -> np.dtype:
    return np.min_scalar_type(-len(values) - 1)


def encode_states(cells: Any, name: Hashable = None) -> tuple[NDArray[Any], tuple[Hashable, ...]]:
    """Each cell's state number, or MISSING, and the states.

    Declared categories keep their order and their unused levels; other states are sorted.
    """
    if not is_categorical(cells.dtype):
        codes, values = sorted_values(cells, name)
        return codes, as_states(values)
    codes, states = getattr(cells, "array", cells).codes, cells.dtype.categories
    if isinstance(states.dtype, pd.StringDtype) and states.dtype.storage == "pyarrow":
        return codes, tuple(states.array.__arrow_array__().to_pylist())  # pandas is far slower
    return codes, as_states(states.to_numpy())


def unseen_values(cells: Any, codes: NDArray[Any]) -> tuple[Hashable, ...]:
    """The distinct cells whose code is UNSEEN, sorted."""
    is_unseen = codes == UNSEEN
    return encode_states(cells[is_unseen].astype(object))[1] if is_unseen.any() else ()


def is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype)


def as_states(values: NDArray[Any]) -> tuple[Hashable, ...]:
    """Python values. Whole numbers are integers, even where a gap has made floats of them."""
    if values.dtype.kind in "mM":
        return tuple(pd.Index(values))
    if values.dtype.kind == "f" and are_whole(values):
        values = values.astype(np.int64)
    return tuple(values.tolist())


def are_whole(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    return bool((values == np.rint(values)).all() and (np.abs(values) < np.float64(2**53)).all())


def are_ids(sizes: NDArray[Any]) -> bool:
    """Whether values with these numbers of rows are ids: many, and typically on a few rows."""
    if len(sizes) < FEW_VALUES:
        return False
    typical = np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf")
    return bool(typical < FEW_ROWS and len(sizes) >= FEW_ROWS * typical)
