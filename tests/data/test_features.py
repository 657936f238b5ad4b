import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from pgmx.data.supervised.features import learn_features
from pgmx.data.supervised.matrices import as_cells

pytestmark = pytest.mark.filterwarnings("error")

CSV = "size,colour,ok\n1.5,red,True\n,blue,False\n4.5,,True\n2.5,red,\n"
# size, its gaps, blue, red, ok; and ok's gaps after size's
EXPECTED = [[1.5, 1, 0, 0, 0, 1], [2.5, 0, 1, 0, 1, 0], [4.5, 1, 0, 0, 0, 0], [2.5, 1, 0, 1, 0, 1]]


def encoded(X, later=None, **kinds):
    features = learn_features(as_cells(X), **kinds)
    matrix = features.encode(features.align(X if later is None else later, "the model"))
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize(
    "options", [{}, {"dtype_backend": "numpy_nullable"}, {"dtype_backend": "pyarrow"}]
)
def test_a_csv_file_gives_numbers_then_gaps_then_indicators(options):
    frame = pd.read_csv(io.StringIO(CSV), **options)
    before = frame.copy()
    assert_array_equal(encoded(frame), EXPECTED)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.coo_matrix,
        sparse.csc_array,
        sparse.dok_matrix,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float)),
    ],
)
def test_every_container_gives_the_same_matrix(form):
    X = np.array([[0, 2.5], [np.nan, 1], [0, 0], [3, np.nan]])
    assert_array_equal(encoded(form(X)), [[0, 2.5, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0], [3, 1, 0, 1]])


def test_sparse_stays_sparse():
    X = sparse.eye(50_000, 1_000_000, format="csr")
    assert learn_features(X).encode(X).nnz == 50_000


def test_columns_are_matched_by_name_and_extra_ones_ignored():
    frame = pd.read_csv(io.StringIO(CSV))
    assert_array_equal(encoded(frame, frame[["ok", "colour", "size"]].assign(more="x")), EXPECTED)
    with pytest.raises(ValueError, match="lacks the features 'colour'"):
        encoded(frame, frame.rename(columns={"colour": "color"}))


def test_columns_without_names_are_matched_by_position_with_a_notice():
    frame = pd.read_csv(io.StringIO(CSV))
    for first, later in ((frame, frame.to_numpy()), (frame.to_numpy(), frame)):
        with pytest.warns(UserWarning, match="matched by position"):
            assert_array_equal(encoded(first, later), EXPECTED)
    with pytest.raises(ValueError, match="lacks the features 1"):
        encoded(np.eye(2), pd.DataFrame(np.eye(2), columns=[0, 5]))


def test_an_unseen_category_counts_as_missing():
    frame = pd.DataFrame({"colour": ["red", "blue"]})
    with pytest.warns(UserWarning, match="'colour', 'green'"):
        found = encoded(frame, pd.DataFrame({"colour": pd.Categorical(["green", "red"])}))
    assert_array_equal(found, [[0, 0], [0, 1]])


def test_a_state_is_found_though_a_file_changed_its_type():
    frame = pd.DataFrame({"code": pd.Categorical(["1", "2", "other"])})
    assert_array_equal(encoded(frame, pd.DataFrame({"code": [2, None]})), [[0, 1, 0], [0, 0, 0]])


def test_whole_numbers_are_states_only_if_declared():
    X = np.array([[3], [7], [3]])
    assert_array_equal(encoded(X), X)
    assert_array_equal(encoded(X, discrete=[0]), [[1, 0], [0, 1], [1, 0]])
    with pytest.raises(ValueError, match="both discrete and continuous: 0"):
        encoded(X, discrete=[0], continuous=[0])


def test_identifiers_are_left_out_unless_declared():
    frame = pd.DataFrame({"id": range(30), "name": [f"p{i}" for i in range(30)], "x": 0.5})
    with pytest.warns(UserWarning, match="identifier-like.*'id', 'name'"):
        assert encoded(frame).shape == (30, 1)
    assert encoded(frame, continuous=["id"], discrete=["name"]).shape == (30, 32)


def test_numbers_read_as_text_are_numbers():
    with pytest.warns(UserWarning, match="In 'x', '\\?' is a gap"):
        found = encoded(pd.DataFrame({"x": ["$1.50", "?", "$2"]}))
    assert_array_equal(found, [[1.5, 0], [1.75, 1], [2, 0]])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_code_is_a_gap_in_training_and_after(form):
    X = form([[20.5], [-999], [30], [25]])
    with pytest.warns(UserWarning, match="In 0, -999 is a gap"):
        assert_array_equal(encoded(X), [[20.5, 0], [25, 1], [30, 0], [25, 0]])
    with pytest.warns(UserWarning, match="9999 is read as a missing value"):
        assert_array_equal(encoded(form([[20.5], [30], [25]]), form([[9999], [99]])), [[25], [99]])


@pytest.mark.parametrize("later", ["datetime64[s]", "timestamp[ms][pyarrow]", "date32[pyarrow]"])
def test_dates_are_seconds_whatever_their_unit(later):
    frame = pd.DataFrame({"day": pd.to_datetime(["1970-01-02", "1970-01-03"]).as_unit("ns")})
    assert_array_equal(encoded(frame, frame.astype(later)), [[86_400], [172_800]])


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"x": [np.inf]}, "'x' holds an infinite"),
        ({"x": ["many"]}, "'x' holds 'many', where it needs a number"),
        ({"x": []}, "empty"),
    ],
)
def test_bad_cells_are_refused_by_name(later, message):
    with pytest.raises(ValueError, match=message):
        encoded(pd.DataFrame({"x": [0.5, 1.5]}), pd.DataFrame(later))
