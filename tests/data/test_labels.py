import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pgmx.data.supervised.labels import learn_labels

pytestmark = pytest.mark.filterwarnings("error")


def test_a_table_comes_back_with_its_names_values_and_types():
    Y = pd.DataFrame(
        {
            "text": ["no", "yes", "no"],
            ("a", 1): [True, False, True],
            3: pd.Categorical(["hi", "lo", "hi"], ["lo", "mid", "hi"], ordered=True),
            "nullable": pd.array([1, 0, 1], "Int8"),
            "float": [1.0, -1.0, 1.0],
            "sparse": pd.arrays.SparseArray([0, 1, 0]),
        },
        index=[7, 7, 2],
    )
    labels, codes = learn_labels(Y)
    assert codes.tolist() == [[0, 1, 0, 1, 1, 0], [1, 0, 1, 0, 0, 1], [0, 1, 0, 1, 1, 0]]
    pd.testing.assert_frame_equal(labels.decode(codes, Y.index), Y)
    assert (labels.encode(Y.iloc[:, ::-1]) == codes).all()


@pytest.mark.parametrize(
    "Y",
    [
        np.array([[0, 1], [1, 1]], dtype=np.uint8),
        np.array([[True, False], [False, False]]),
        np.array([["a", "long"], ["b", "x"]]),
        np.array([2.0, 5.0]),
        sparse.csr_matrix([[0, 1], [1, 1]]),
        sparse.csr_array([[0.0, 1], [1, 1]]),
    ],
)
def test_an_array_comes_back_as_it_was(Y):
    labels, codes = learn_labels(Y)
    back = labels.decode(codes, None)
    assert (type(back), back.dtype, back.shape) == (type(Y), Y.dtype, Y.shape)
    assert (back != Y).sum() == 0


@pytest.mark.parametrize(
    ("other", "constant", "states"),
    [
        ([0, 1], 0, (0, 1)),
        ([0, 1], 1, (0, 1)),
        ([-1, 1], 1, (-1, 1)),
        ([0, 1], True, (False, True)),
        (["no", "yes"], "no", ("no", "yes")),
        (["no", "yes"], "other", ("other",)),
    ],
)
def test_a_constant_label_gets_its_absent_state_where_that_is_evident(other, constant, states):
    assert learn_labels(pd.DataFrame({"a": other, "b": constant}))[0].states[1] == states


def test_the_positive_state_comes_second_whatever_was_declared():
    assert learn_labels(pd.Series(pd.Categorical([1, 0], [1, 0])))[0].states == ((0, 1),)


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        (pd.DataFrame({"a": [0, 1], "b": [None, None]}), "'b' is missing in all 2"),
        (pd.DataFrame({"a": [0.5, 1]}), "'a' looks continuous"),
        (pd.DataFrame([[0, 1]], columns=["a", "a"]), "Duplicate column names: 'a'"),
        (pd.DataFrame({"a": list(range(1001)) * 3}).astype(str), "'a' has 1,001 states"),
        ([[1, 2], [3]], "MultiLabelBinarizer"),
        (pd.Series([["x"], ["x", "y"]]), "MultiLabelBinarizer"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((2, 5_001)), "5,001 labels are past the limit of 5,000"),
        (np.tile(np.arange(1_000), (6, 2)).T, "6,000 labels .counting each state"),
        (sparse.csr_matrix((10**7, 1_000)), "10,000,000,000, past the limit"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(Y, message):
    with pytest.raises(ValueError, match=message):
        learn_labels(Y)
