"""A column as its distinct values, and the one rule for what those make it."""

from collections.abc import Collection, Hashable
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_string_dtype

from pgmx.data.names import check_known, list_names, name_order

MISSING = -1
UNSEEN = -2

# With fewer distinct values than this, their share of the rows says nothing.
FEW_VALUES = 20
# More distinct whole numbers than this are measurements, however long the table.
_MOST_INTEGER_CODES = 1_000
# A state on fewer rows than this has no estimate worth the name.
_FEW_ROWS = 10


class Kind(Enum):
    DISCRETE = "discrete"
    CONTINUOUS = "continuous"
    IDENTIFIER = "identifier"


def column_kind(column: pd.Series) -> Kind:
    """What a column is, if its cells are taken as they are."""
    codes, values = distinct_values(column)
    return kind_of(values, sizes_of(codes, len(values)), is_categorical(column.dtype))


def kind_of(values: NDArray[Any], sizes: NDArray[Any], are_states: bool = False) -> Kind:
    """Decide from the distinct values and their numbers of rows, and never from their order.

    Numbers with fractions are continuous. Everything else is discrete, unless most rows have a
    value of their own: then text and serial numbers identify rows, and other numbers measure.
    """
    n_known = sizes.sum()
    mostly_distinct = len(values) >= FEW_VALUES and 2 * len(values) > n_known
    if are_states or values.dtype.kind not in "iuf":
        return Kind.IDENTIFIER if mostly_distinct else Kind.DISCRETE
    if not are_whole(values):
        return Kind.CONTINUOUS
    if not mostly_distinct:
        return Kind.CONTINUOUS if len(values) > _MOST_INTEGER_CODES else Kind.DISCRETE
    # Measurements this close together would collide, as birthdays do.
    crowded = float(values.max()) - float(values.min()) < len(values) ** 2 / 10
    return Kind.IDENTIFIER if crowded and len(values) == n_known else Kind.CONTINUOUS


def are_ids(sizes: NDArray[Any]) -> bool:
    """Whether most rows share their value with just a few others, of which there are many."""
    if len(sizes) < FEW_VALUES:
        return False
    typical = np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf")
    return bool(typical < _FEW_ROWS and len(sizes) >= _FEW_ROWS * typical)


def sizes_of(codes: NDArray[Any], n_values: int, counts: Any = None) -> NDArray[Any]:
    """How many rows have each value. `counts` says how many each row stands for."""
    return np.bincount(codes.astype(np.intp) + 1, counts, n_values + 1)[1:]


def is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype)


def may_hold_text(dtype: Any) -> bool:
    """Of text or objects. Categoricals are told first, which pandas is slow to rule out."""
    return dtype.kind in "OSU" and not is_categorical(dtype) and is_string_dtype(dtype)


def is_sparse_number(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf"


def categories_of(dtype: pd.CategoricalDtype) -> tuple[Hashable, ...]:
    if isinstance(dtype.categories.dtype, pd.StringDtype):  # far quicker than through NumPy
        return tuple(dtype.categories.tolist())
    return as_states(dtype.categories.to_numpy())


def declared_kinds(
    known: Collection[Hashable],
    discrete: Collection[Hashable] | None,
    continuous: Collection[Hashable] | None,
    state_names: Collection[Hashable] | None = None,
) -> dict[Hashable, Kind]:
    """The kinds that the user has set, by name, checked against the `known` columns."""
    kinds: dict[Hashable, Kind] = {}
    roles = {"state_names": state_names, "discrete": discrete, "continuous": continuous}
    for role, names in roles.items():
        kind = Kind.CONTINUOUS if role == "continuous" else Kind.DISCRETE
        check_known(names := () if names is None else names, known, f"column in {role}")
        if both := [name for name in names if kinds.setdefault(name, kind) is not kind]:
            raise ValueError(f"Declared both discrete and continuous: {list_names(both)}.")
    return kinds


def encode_states(column: pd.Series) -> tuple[NDArray[np.int32], tuple[Hashable, ...]]:
    """Each cell's state number, or MISSING, and the states.

    Declared categories keep their order and their unused levels; other states are sorted.
    """
    if is_categorical(column.dtype):
        return column.array.codes.astype(np.int32), categories_of(column.dtype)
    codes, values = sorted_values(column)
    return codes.astype(np.int32), as_states(values)


def unseen_values(column: pd.Series, codes: NDArray[Any]) -> tuple[Hashable, ...]:
    """The distinct cells whose code is UNSEEN, sorted."""
    is_unseen = codes == UNSEEN
    return encode_states(column[is_unseen].astype(object))[1] if is_unseen.any() else ()


def distinct_values(column: pd.Series) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Codes in order of appearance, and the distinct values in their natural NumPy type."""
    cells = column.array
    if isinstance(column.dtype, pd.SparseDtype):
        cells = pd.arrays.NumpyExtensionArray(column.array.to_dense())
    try:
        codes, distinct = cells.factorize()
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {column.name!r} holds cells that are not single values."
        ) from error
    values = np.asarray(distinct)
    if values.dtype.kind in "mM" or distinct.dtype.kind in "mM":
        return codes, np.asarray(distinct.astype(object))
    if values.dtype == object:
        held = pd.api.types.infer_dtype(values)
        if held in ("integer", "floating", "mixed-integer-float", "decimal"):
            values = pd.to_numeric(values)
    if values.dtype.kind == "f" and np.isnan(values).any():  # Arrow keeps NaN apart from null
        return distinct_values(pd.Series(np.append(values, np.nan)[codes], name=column.name))
    return codes, values


def sorted_values(column: pd.Series) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each cell's place among the sorted distinct values, in the narrowest integers, and those."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f":
        cells = column.to_numpy()
        if len(pd.unique(cells[:FEW_VALUES])) == FEW_VALUES:
            return _sorted_floats(cells)
    codes, values = distinct_values(column)
    if values.dtype.kind in "biuf":
        order = values.argsort()
    else:
        keys = list(map(name_order, values.tolist()))
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)
    ranks = np.full(len(values) + 1, MISSING, np.min_scalar_type(-len(values) - 1))
    ranks[order] = np.arange(len(values))
    return ranks.take(codes), values[order]


def _sorted_floats(cells: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where few cells repeat, to hash them first would only double the work."""
    cells = np.ascontiguousarray(cells)
    known = np.flatnonzero(~np.isnan(cells))  # NumPy sorts far more slowly beside NaN
    order = cells.argsort() if len(known) == len(cells) else known[cells[known].argsort()]
    values = cells.take(order)
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    codes = np.full(len(cells), MISSING, np.min_scalar_type(-len(values) - 1))
    codes[order] = is_new.cumsum(dtype=codes.dtype) - 1
    return codes, values[is_new]


def are_whole(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    return all(
        ((part == part.round()) & (np.abs(part) < np.float64(2**53))).all()
        for part in (values[:FEW_VALUES], values[FEW_VALUES:])  # the first few mostly settle it
    )


def as_states(values: NDArray[Any]) -> tuple[Hashable, ...]:
    """Python's own values, with whole numbers as integers whatever a gap did to their type."""
    if values.dtype.kind in "mM":
        return tuple(pd.Index(values))
    if values.dtype.kind == "f" and are_whole(values):
        values = values.astype(np.int64)
    return tuple(values.tolist())
