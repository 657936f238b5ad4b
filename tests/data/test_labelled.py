import warnings

import numpy as np
import pandas as pd
import pytest

from pgmx.data.labelled import Encoding, LabelledData
from pgmx.data.table import encode


@pytest.mark.parametrize("at_once", [1, 20, 1000])
def test_the_short_cut_for_flags_encodes_as_the_general_rule_does(monkeypatch, at_once):
    monkeypatch.setattr("pgmx.data.labelled._CELLS_AT_ONCE", at_once)
    flags = pd.Series([0, 1, 1, 0, 1, 0], index=list("uvwxyz"))
    types = [bool, float, "Int8", "boolean", "int8[pyarrow]", "Sparse[int]", "Sparse[bool]", object]
    frame = pd.DataFrame({f"as {dtype}": flags.astype(dtype) for dtype in types})
    frame["ones left out"] = flags.astype(pd.SparseDtype(int, 1))
    frame["gap"], frame["nullable gap"] = flags.shift(), flags.astype("Int8").shift()
    frame["zeros"], frame["ones"], frame["twos"], frame["halves"] = 0, 1, 2 * flags, flags / 2
    frame["declared"], frame["binned"], frame[3], frame["label"] = flags, flags, flags, flags
    options = {"state_names": {"declared": [1, 0, 2]}, "continuous": ["binned"], "n_bins": 2}
    with warnings.catch_warnings(action="ignore"):
        found = LabelledData.from_frame(frame, ["label"], None, Encoding(**options)).table
        expected = encode(frame, **options)
    assert repr((found.names, found.states)) == repr((expected.names, expected.states))
    np.testing.assert_array_equal(found.codes, expected.codes, strict=True)
