"""What an effect on a variable is measured in."""

import numpy as np

from pgmx.algorithms.protocols import Floats
from pgmx.data.cells.numbers import is_number
from pgmx.data.cells.times import DATE
from pgmx.data.fields import Field

MEAN = "mean"
_DAY, _HOUR = 86_400, 3_600


def measures(field: Field) -> dict[str, Floats]:
    """Of a variable with states, each measure's value in each state.

    Numbers have a mean. Otherwise each state has its probability; of two, the second is enough.
    """
    states = field.states or ()
    numbers = [state for state in states if state is not None]  # where it applies
    if set(numbers) != {0, 1} and all(map(is_number, numbers)) and "category" not in field.dtype:
        return {MEAN: np.array(numbers, float)}
    indicators = zip(states, np.eye(len(states)), strict=True)
    return {f"P({state})": own for state, own in list(indicators)[len(states) == 2 :]}


def contrast(field: Field, state: int, reference: int) -> str:
    assert field.states
    return f"{field.states[state]} vs {field.states[reference]}"


def per_unit(field: Field) -> tuple[str, float]:
    """How a slope on a number is labelled, and that unit in the number's own. Times are seconds."""
    if field.clock is None:
        return "per unit", 1
    return ("per day", _DAY) if field.clock.kind == DATE else ("per hour", _HOUR)


def check_confidence(confidence: object) -> None:
    if not (isinstance(confidence, float) and 0 < confidence < 1):
        raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}.")
