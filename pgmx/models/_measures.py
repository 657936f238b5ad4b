"""What an effect on a variable is measured in."""

import numpy as np

from pgmx.algorithms.protocols import Floats
from pgmx.data.cells.numbers import is_number
from pgmx.data.fields import Field

MEAN, PER_UNIT = "mean", "per unit"


def measures(field: Field) -> dict[str, Floats]:
    """Of a variable with states, each measure's value in each state.

    Numbers have a mean. Otherwise each state has its probability; of two, the second is enough.
    """
    states = field.states or ()
    if set(states) != {0, 1} and all(map(is_number, states)) and "category" not in field.dtype:
        return {MEAN: np.array(states, float)}
    indicators = zip(states, np.eye(len(states)), strict=True)
    return {f"P({state})": own for state, own in list(indicators)[len(states) == 2 :]}


def contrast(field: Field, state: int, reference: int) -> str:
    assert field.states
    return f"{field.states[state]} vs {field.states[reference]}"
