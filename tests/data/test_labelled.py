import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pgmx.data.cells.columns import encode_states
from pgmx.data.supervised.labelled import LabelledData
from pgmx.data.table import Options, encode


def test_the_short_cut_for_flags_encodes_as_the_general_rule_does(small_blocks):
    small_blocks(20)
    flags = pd.Series([0, 1, 1, 0, 1, 0], index=list("uvwxyz"))
    types = [bool, float, "Int8", "boolean", "int8[pyarrow]", "Sparse[int]", "Sparse[bool]", object]
    frame = pd.DataFrame({f"as {dtype}": flags.astype(dtype) for dtype in types})
    frame["ones left out"] = flags.astype(pd.SparseDtype(int, 1))
    frame["gap"], frame["nullable gap"] = flags.shift(), flags.astype("Int8").shift()
    frame["zeros"], frame["ones"], frame["twos"], frame[3] = 0, 1, 2 * flags, flags
    with pytest.warns(UserWarning, match="constant"):
        table = encode(frame)
    for name, states, codes in zip(table.names, table.states, table.codes, strict=True):
        expected_codes, expected_states = encode_states(frame[name])
        assert repr(states) == repr(expected_states)
        np.testing.assert_array_equal(codes, expected_codes % (len(states) + 1))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_matrix_is_encoded_in_blocks_as_a_frame_is_whole(small_blocks, container):
    small_blocks(100)
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=(50, 2)), rng.random((50, 2)), rng.integers(3, size=(50, 3))]
    X[0, [1, 3, 4]] = np.nan
    Y, options = pd.DataFrame({"y": X[:, 0]}), Options({5: [2, 1, 0]}, None, [6], 2)
    with warnings.catch_warnings(action="ignore"):
        expected = LabelledData(pd.DataFrame(X), Y, options).table()
    found = LabelledData(container(X), Y, options).table()
    assert (found.names, found.states) == (expected.names, expected.states)
    np.testing.assert_array_equal(found.codes, expected.codes, strict=True)
