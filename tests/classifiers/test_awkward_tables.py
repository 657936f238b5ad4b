import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from pgmx.classifiers import FGFMClassifier, FLPClassifier

QUIET = {"n_jobs": 1, "show_progress": False}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def patients(n_rows=200):
    """A table as `read_csv` gives it, whose labels follow from its features."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": [f"P{row}" for row in range(n_rows)],
            "weight": rng.lognormal(4, 1, n_rows).round(1),
            "ward": rng.choice(["east", "west", "north", None], n_rows),
            "visits": rng.choice([0, 1, 2, np.nan], n_rows),
            "hospital": "general",
            "notes": None,
        }
    )
    Y = pd.DataFrame(
        {
            "heavy": X["weight"] > 55,
            "east": np.where(X["ward"] == "east", "yes", "no"),
            "unknown": X["visits"].isna().astype(int),
            "never": 0,
            "always": 1,
        }
    )
    table = pd.read_csv(io.StringIO(pd.concat([X, Y], axis=1).to_csv(index=False)))
    table.index += 1000
    return table[X.columns], table[Y.columns]


@pytest.mark.parametrize(
    "classifier",
    [
        FLPClassifier(),
        FLPClassifier(factorization="ilf-compo", distribution="chain"),
        FLPClassifier(LogisticRegression(C=10, solver="newton-cholesky")),
        FGFMClassifier(positive_states={"east": "yes"}),
        FGFMClassifier(positive_states={"east": "yes"}, two_step=True, factorization="joint"),
    ],
    ids=repr,
)
def test_a_table_straight_from_a_file(classifier):
    X, Y = patients()
    with pytest.warns(UserWarning) as notices:
        classifier.set_params(**QUIET).fit(X[:150], Y[:150])
    assert "identifier-like, so they are left out: 'id'" in str(notices[0].message)
    predicted = classifier.predict(X[150:].iloc[:, ::-1])
    assert predicted.dtypes.equals(Y.dtypes)
    assert (predicted == Y[150:]).all(axis=1).mean() > 0.85
    assert_allclose(classifier.predict_proba(X)[:, 3:].mean(axis=0), [0, 1], atol=0.01)
    with pytest.warns(UserWarning, match="'ward', 'south'"):
        odd = classifier.predict(X[:1].assign(ward="south", weight=np.nan))
    assert odd["east"].tolist() == ["no"]


def test_probabilities_are_those_of_the_named_positive_state():
    X = np.linspace(-1, 1, 40)[:, None]
    Y = pd.DataFrame({"state": np.where(X[:, 0] > 0, "sick", "well")})
    classifier = FGFMClassifier(positive_states={"state": "sick"}, **QUIET).fit(X, Y)
    assert classifier.predict_proba([[0.9]])[0, 0] > 0.9
    with pytest.raises(ValueError, match="which state of 'state' is positive"):
        FGFMClassifier(**QUIET).fit(X, Y)


def test_a_constant_category_of_one_is_certain():
    Y = pd.DataFrame({"always": 1, "never": 0}, index=range(20)).astype("category")
    found = FLPClassifier(**QUIET).fit(np.eye(20), Y).predict_proba(np.eye(20))
    assert_array_equal(found, [[1, 0]] * 20)


def test_a_positive_state_that_training_lacked_counts_as_missed():
    X, Y = np.eye(20), pd.DataFrame({"a": 1, "b": "well"}, index=range(20))
    classifier = FGFMClassifier(positive_states={"b": "sick"}, **QUIET).fit(X, Y)
    with pytest.warns(UserWarning, match="'b', 'sick'"):
        assert classifier.score(X, Y.assign(b="sick")) == pytest.approx(2 / 3)


def test_many_categories_reach_a_classifier_that_takes_no_sparse_matrix():
    X = pd.DataFrame(np.tile(np.arange(12), (100, 4)).T).astype("category")
    Y = np.column_stack([X[0].cat.codes < 6, X[0].cat.codes % 2])
    classifier = FGFMClassifier(GaussianNB(), "joint", two_step=True, **QUIET).fit(X, Y)
    assert_array_equal(classifier.predict(X), Y)


@pytest.mark.parametrize("distribution", ["powerset", "chain"])
def test_labels_of_many_states(distribution):
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(200, 2))
    Y = np.column_stack([X[:, 0], X[:, 0] % 3, X[:, 1] > 5])
    classifier = FLPClassifier(distribution=distribution, discrete=[0], **QUIET).fit(X, Y)
    assert_array_equal(classifier.predict(X), Y)
    assert [found.shape[1] for found in classifier.predict_proba(X)] == [12, 3, 2]


@pytest.mark.parametrize("kind", [FLPClassifier, FGFMClassifier])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 12])
@pytest.mark.parametrize("width", [0, 1])
def test_tiny_tables_with_or_without_a_feature_that_varies(kind, n_rows, width):
    X = np.column_stack([np.ones(n_rows), width * np.arange(n_rows)])
    Y = np.tile([1, 0, 1], (n_rows, 1))
    Y[2:3] = [0, 1, 1]
    classifier = kind(**QUIET).fit(X, Y)
    assert classifier.predict(X[:1]).tolist() == [[1, 0, 1]]
    assert np.isfinite(classifier.predict_proba(X)).all()


def test_a_wide_sparse_table_never_becomes_dense():
    rng = np.random.default_rng(0)
    Y = rng.integers(2, size=(400, 2))
    noise = sparse.random_array((400, 500_000), density=2e-5, random_state=rng)
    X = sparse.hstack([noise, sparse.csr_array(Y)], format="csr")
    FLPClassifier(**QUIET).fit(Y, Y)  # compiling takes memory of its own
    tracemalloc.start()
    predicted = FLPClassifier(**QUIET).fit(X[:300], Y[:300]).predict(X[300:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(predicted, Y[300:])
    assert peak < 300 * 500_000


def test_bad_input_is_refused_with_the_cause():
    X, Y = patients(30)
    X = X.drop(columns="id")
    for arguments, features, labels, message in (
        ({}, X, Y[1:], "30 rows but Y has 29"),
        ({}, X[:0], Y[:0], "empty"),
        ({}, X, Y.assign(east=None), "'east' is missing"),
        ({}, X.rename(columns={"ward": "weight"}), Y, "Duplicate column names: 'weight'"),
        ({"significance_level": 5}, X, Y, "between 0 and 1"),
        ({"factorization": "best"}, X, Y, "'auto', 'ilf-compo'"),
        ({"factorization": [list(Y)[1:]]}, X, Y, "omits the labels 'heavy'"),
    ):
        with pytest.raises(ValueError, match=message):
            FLPClassifier(**arguments, **QUIET).fit(features, labels)
