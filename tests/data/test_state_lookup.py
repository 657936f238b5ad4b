import numpy as np
import pandas as pd
import pytest

from pgmx.data.cells.states import find_state


@pytest.mark.parametrize(
    ("value", "states", "position"),
    [
        (1.0, [2, 1], 1),
        (np.int8(1), ["0", "1"], 1),
        (2.0, ["2", "1"], 0),
        ("2", [1, 2], 1),
        (1, ["01", "02"], 0),
        (0.1, ["0.2", "0.10"], 1),
        (np.float32(0.1), [0.2, 0.1], 1),
        (True, ["TRUE", "FALSE"], 0),
        ("False", [False, True], 0),
        (True, [1, 0], 0),
        (0, [True, False], 1),
        ("1", ["1.0", "1"], 1),
        ("(0, 1]", [pd.Interval(1, 2), pd.Interval(0, 1)], 1),
        (1, ["low", "high"], None),
        (1, ["TRUE", "FALSE"], None),
        (0, [1, 2], None),
        (True, [1, 2], None),
        (1, ["1.0", "01"], None),
        (12, ["1_2", "2_3"], None),
        ("LOW", ["low", "high"], None),
        (1.5, [1, 2], None),
    ],
)
def test_a_value_names_at_most_one_state(value, states, position):
    assert find_state(value, states) == position
