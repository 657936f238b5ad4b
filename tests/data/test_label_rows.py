"""Labels beside the rows of X: their order, single rows, and those already known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

from pgmx.classifiers import FLPClassifier
from pgmx.data.supervised.labels import learn_labels
from pgmx.estimators import ILFCompo

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["u", "v"])
Y = pd.DataFrame({"a": (X.u > 0).astype(int), "b": np.where(X.v > 0, "yes", "no")})


def fitted(y):
    return FLPClassifier(LogisticRegression(), "independent", show_progress=False).fit(X, y)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("no, yes", [("-1", "+1"), ("false", "TRUE"), ("0", "1")])
def test_classes_are_sorted_and_yes_stays_positive(no, yes, dtype):
    signs = pd.DataFrame(np.where(X > 0, yes, no), columns=["a", "b"]).astype(dtype)
    one = fitted(signs.a)
    assert one.classes_.tolist() == sorted([no, yes])
    assert get_scorer("roc_auc")(one, X, signs.a) > 0.99
    assert ((fitted(signs).predict_proba(X) > 0.5) == (X > 0)).mean(axis=None) > 0.95


def test_rows_in_another_order_are_refused():
    with pytest.raises(ValueError, match="same index in different orders"):
        ILFCompo.from_xy(X, Y[::-1])


def test_a_dict_is_one_row():
    classifier = fitted(Y)
    assert classifier.predict({"v": -2, "u": 2}).to_dict("records") == [{"a": 1, "b": "no"}]
    assert classifier.score({"v": -2, "u": 2}, {"b": "no", "a": 1}) == 1
    with pytest.raises(TypeError, match="one row.*DataFrame"):
        classifier.predict({"u": [1, 2], "v": [1, 2]})


@pytest.mark.parametrize(
    "known, codes",
    [
        (None, [[-1, -1], [-1, -1]]),
        ({}, [[-1, -1], [-1, -1]]),
        ({"b": "yes"}, [[-1, 1], [-1, 1]]),
        (pd.Series({"b": "no", "a": None}), [[-1, 0], [-1, 0]]),
        (pd.Series([None, "yes"], name="b"), [[-1, -1], [-1, 1]]),
        (pd.DataFrame({"b": ["no", None], "a": [np.nan, 1]}), [[-1, 0], [1, -1]]),
        ([[0, None], [None, "yes"]], [[0, -1], [-1, 1]]),
        (np.ma.masked_equal([[0, 9], [1, 9]], 9), [[0, -1], [1, -1]]),
    ],
)
def test_known_labels(known, codes):
    assert learn_labels(Y)[0].encode_known(known, X[:2]).tolist() == codes


@pytest.mark.parametrize(
    "known, message",
    [
        ({"b": "maybe"}, "'b' the value 'maybe', which training lacked"),
        ({"c": 1}, "Unknown label in known: 'c'"),
        (Y[:3], "2 rows but known has 3"),
        (Y[1::-1], "known have the same index in different orders"),
        ([[0], [1]], "1 labels, but the model has 2"),
        (sparse.eye(2), "sparse"),
    ],
)
def test_known_labels_that_are_refused(known, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learn_labels(Y)[0].encode_known(known, X[:2])
