"""Find the state that a user's value stands for.

Files change types on the way: BIF turns the state 1 into "1", and `read_csv` turns "TRUE" into
True and, beside a missing cell, 1 into 1.0. So a value that equals no state may still name one,
if exactly one state reads the same. A value is never taken as a position in the list of states.
"""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from pgmx.data.cells.columns import MISSING, UNSEEN
from pgmx.data.cells.text import is_gap_mark, normalized


def match_states(values: Sequence[Hashable], states: Sequence[Hashable]) -> NDArray[np.int32]:
    """Each value's position in `states`, or MISSING, or UNSEEN.

    A value that is no state may be another spelling of one, or a mark for a gap.
    """
    found = find_states(values, states)
    by_spelling = _unique_positions(map(normalized, states)) if None in found else {}
    for k, value in enumerate(values):
        if found[k] is None:
            found[k] = by_spelling.get(normalized(value), MISSING if is_gap_mark(value) else None)
    return np.array([UNSEEN if place is None else place for place in found], np.int32)


def find_state(value: Hashable, states: Sequence[Hashable]) -> int | None:
    """The position of the one state that `value` names, or None."""
    return find_states([value], states)[0]


def find_states(values: Sequence[Hashable], states: Sequence[Hashable]) -> list[int | None]:
    """`find_state` for many values."""
    exact = {(_is_boolean(state), state): position for position, state in enumerate(states)}
    found = [exact.get((_is_boolean(value), value)) for value in values]
    if None not in found:
        return found

    by_reading = _unique_positions(map(reading, states))
    # True and 1 stand for each other only where the states leave no doubt.
    if by_reading.keys() <= {0, 1}:
        by_reading |= {"false": by_reading.get(0), "true": by_reading.get(1)}
    elif all(map(_is_boolean, states)):
        by_reading |= {0: by_reading.get("false"), 1: by_reading.get("true")}
    return [
        by_reading.get(reading(value)) if position is None else position
        for value, position in zip(values, found, strict=True)
    ]


def reading(value: Hashable) -> Hashable:
    """What is left of a value once it has been written to a text file and read again."""
    text = str(value).strip().removesuffix(" 00:00:00")  # dates are written without times
    if text.lower() in ("true", "false"):
        return text.lower()
    if isinstance(value, str | Real | Decimal) and "_" not in text:  # Python reads 1_2 as 12
        try:
            number = Decimal(text)
        except InvalidOperation:
            return text
        return number if number.is_finite() else text
    return text


def _unique_positions(keys: Iterable[Hashable]) -> dict[Hashable, int | None]:
    """Each key's position, or None if it has several."""
    positions: dict[Hashable, int | None] = {}
    for position, key in enumerate(keys):
        positions[key] = None if key in positions else position
    return positions


def _is_boolean(value: Hashable) -> bool:
    return isinstance(value, bool | np.bool_)
