"""Copies, weights, groups and partly known labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pgmx.classifiers import FGFMClassifier, FLPClassifier

QUIET = {"n_jobs": 1, "show_progress": False}
rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(1200, 4))
LABELS = rng.random((1200, 3)) < expit(1.5 * FEATURES[:, :3] + 2 * rng.normal(size=(1200, 1)))
X, Y, X_TEST, Y_TEST = FEATURES[:200], LABELS[:200].astype(int), FEATURES[200:], LABELS[200:]


def predicted(X, Y, *settings, **rows):
    return FLPClassifier(*settings, **QUIET).fit(X, Y, **rows).predict_proba(X_TEST)


def loss(probabilities):
    return log_loss(Y_TEST.ravel(), probabilities.ravel())


@pytest.fixture(scope="module")
def plain():
    return predicted(X, Y)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_a_table_given_twice_is_the_table(plain, form):
    assert_allclose(predicted(form(np.tile(X, (2, 1))), np.tile(Y, (2, 1))), plain, atol=1e-9)


def test_a_small_table_of_states_given_twice_is_the_table():
    x = (X[:80, :3] > 0).astype(int)
    once, twice = (
        FLPClassifier(**QUIET).fit(np.tile(x, (n, 1)), np.tile(Y[:80], (n, 1))) for n in (1, 2)
    )
    assert_allclose(twice.predict_proba(x), once.predict_proba(x), atol=1e-9)


def test_copies_of_some_rows_are_their_weights(plain):
    counts = np.random.default_rng(1).integers(1, 4, 200)
    rows = np.random.default_rng(2).permutation(np.arange(200).repeat(counts))
    found = predicted(X[rows], Y[rows])
    assert_allclose(found, predicted(X, Y, sample_weight=1000.0 * counts), atol=1e-9)
    assert loss(found) < 1.05 * loss(plain)


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (X.round(3), Y),
        (X.astype(np.float32), Y),
        (X, Y ^ (rng.random(Y.shape) < 0.1)),
        (X, np.where(rng.random(Y.shape) < 0.3, np.nan, Y)),
    ],
    ids=["rounded", "single precision", "labelled again", "partly labelled"],
)
def test_imperfect_copies_do_not_flatter_validation(plain, features, labels):
    assert loss(predicted(np.vstack([X, features]), np.vstack([Y, labels]))) < 1.03 * loss(plain)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_copies_with_their_own_row_numbers_do_not_flatter_validation(plain, form):
    numbers = np.random.default_rng(0).permutation(1400)
    features = form(np.c_[np.vstack([X, X, X_TEST]), numbers])
    classifier = FLPClassifier(**QUIET).fit(features[:400], np.vstack([Y, Y]))
    assert loss(classifier.predict_proba(features[400:])) < 1.03 * loss(plain)


def test_rows_that_are_equal_by_chance_all_count_also_as_a_table_of_frequencies():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(600, 3))
    y = (x.sum(axis=1, keepdims=True) + (rng.random((600, 2)) < 0.1)) % 2
    cells, counts = np.unique(np.hstack([x, y]), axis=0, return_counts=True)
    expected = np.tile(np.where(x.sum(axis=1, keepdims=True) % 2, 0.9, 0.1), 2)
    for data in ((x, y), (cells[:, :3], cells[:, 3:], counts)):
        assert_allclose(FLPClassifier(**QUIET).fit(*data).predict_proba(x), expected, atol=0.11)


def test_a_row_of_weight_zero_or_without_labels_has_no_effect(plain):
    more = np.vstack([1e6 * X[:30], X])
    weights = np.arange(230) >= 30
    assert_array_equal(predicted(more, np.vstack([Y[:30] + 5, Y]), sample_weight=weights), plain)
    assert_array_equal(predicted(more, np.vstack([np.full((30, 3), np.nan), Y])), plain)


def test_light_rows_hardly_count(plain):
    weights = np.repeat([1, 1e-4], 200)
    found = predicted(np.vstack([X, X + 0.01]), np.vstack([Y, 1 - Y]), sample_weight=weights)
    assert loss(found) < 1.03 * loss(plain)


def test_weights_reach_the_last_step_of_a_pipeline():
    weights = np.where(Y[:, 0], 5.0, 1.0)
    found = predicted(
        X, Y, make_pipeline(LogisticRegression()), "independent", sample_weight=weights
    )
    expected = LogisticRegression().fit(X, Y[:, 0], weights).predict_proba(X_TEST)[:, 1]
    assert_allclose(found[:, 0], expected)


@pytest.mark.parametrize("distribution", ["powerset", "chain"])
def test_groups_keep_near_copies_from_flattering_validation(plain, distribution):
    groups = np.arange(200).repeat(3)
    near = X[groups] + np.random.default_rng(1).normal(0, 0.05, (600, 4))
    classifier = FLPClassifier(None, "joint", distribution=distribution, **QUIET)
    found = classifier.fit(near, Y[groups], groups=groups.astype(str)).predict_proba(X_TEST)
    assert loss(found) < 1.05 * loss(plain)


def test_a_users_estimator_never_sees_part_of_a_group():
    seen = []

    class Spy(LogisticRegression):
        def fit(self, X, y):
            seen.append(set(np.unique(X[:, 0], return_counts=True)[1]))
            return super().fit(X, y)

    groups = np.arange(200) % 20
    FGFMClassifier(Spy(), average="micro", **QUIET).fit(np.c_[groups / 20, X], Y, groups=groups)
    assert len(seen) > 9
    assert set.union(*seen) == {10}


def test_metadata_is_routed():
    weights, groups = np.linspace(0.1, 2, 200), np.arange(200) % 10
    with config_context(enable_metadata_routing=True):
        classifier = FLPClassifier(LogisticRegression(), **QUIET)
        classifier.set_fit_request(sample_weight=True, groups=True).set_score_request(
            sample_weight=False
        )
        params = {"sample_weight": weights, "groups": groups}
        found = cross_validate(
            classifier,
            X,
            Y,
            cv=GroupKFold(2),
            params=params,
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    expected = predicted(
        X[rows], Y[rows], LogisticRegression(), sample_weight=weights[rows], groups=groups[rows]
    )
    assert_allclose(found["estimator"][0].predict_proba(X_TEST), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"factorization": "joint", "distribution": "chain"},
        {"factorization": "ilf-compo"},
        {"estimator": LogisticRegression()},
        {"estimator": LogisticRegression(), "factorization": "joint", "distribution": "powerset"},
        {"two_step": True},
        {"average": "macro"},
    ],
)
def test_rows_count_for_the_labels_that_they_have(plain, settings):
    """No row is complete, and a gap read as 0 would cut the probabilities by a third."""
    gapped = pd.DataFrame(Y, dtype="Int64").mask(np.arange(200)[:, None] % 3 == np.arange(3))
    classifier = FGFMClassifier(**settings, **QUIET).fit(X, gapped)
    found = classifier.predict_proba(X_TEST)
    assert loss(found) < 1.06 * loss(plain)
    assert found.mean() == pytest.approx(plain.mean(), abs=0.04)
    assert classifier.predict(X).dtypes.tolist() == ["int64"] * 3
    assert classifier.score(X, classifier.predict(X).mask(gapped.isna())) == 1


@pytest.mark.parametrize("dtype", [object, "boolean", "Int8", "Float64", float])
def test_predictions_after_gaps_can_be_scored(dtype):
    gapped = pd.DataFrame(Y > 0).astype(dtype).mask(np.eye(200, 3, dtype=bool))
    found = FLPClassifier(LogisticRegression(), "independent", **QUIET).fit(X, gapped).predict(X)
    assert accuracy_score(Y, found) > 0.3


def test_ticks_and_blanks_are_pointed_out():
    with pytest.warns(UserWarning, match=r"one value and gaps: 0, 1, 2.*fillna"):
        predicted(X, np.where(Y, 1, np.nan), LogisticRegression(), "independent")


def test_a_label_that_no_row_has_shown_is_not_impossible():
    labels = np.c_[np.tile(Y, 3), np.where(Y[:, 0], np.nan, 0)]
    found = predicted(X, labels, None, "joint")[:, -1]
    assert found.min() > 0
    assert found.mean() < 0.02


def test_gaps_do_not_favour_combinations_that_only_filling_made():
    """No row is empty, but one whose only label is hidden looks so."""
    words, tags = make_multilabel_classification(
        800, 60, n_classes=20, length=60, allow_unlabeled=False, random_state=2
    )
    gapped = np.where(np.random.default_rng(0).random((400, 20)) < 0.3, np.nan, tags[:400])
    classifier = FLPClassifier(None, "joint", distribution="powerset", **QUIET)
    found = classifier.fit(words[:400], gapped).predict(words[400:])
    assert found.any(axis=1).mean() > 0.98


def test_a_label_on_its_own_is_learned_from_the_rows_that_know_it():
    gapped = np.ma.masked_array(Y, np.c_[np.arange(200) < 80, np.zeros((200, 2))])
    found = predicted(X, gapped, LogisticRegression(), "independent")
    expected = OneVsRestClassifier(LogisticRegression()).fit(X[80:], Y[80:]).predict_proba(X_TEST)
    assert_allclose(found[:, 0], expected[:, 0])


def test_the_likelihood_sums_out_a_gap():
    model = FLPClassifier(LogisticRegression(), "joint", **QUIET).fit(X, Y).model_
    found = model.log_likelihood(X[:5], np.tile([1, np.nan, np.nan], (5, 1)))
    assert_allclose(np.exp(found), model.predict_proba(X[:5])[:, 0])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"sample_weight": np.ones(199)}, "each of the table's 200 rows"),
        ({"sample_weight": np.r_[-1, np.ones(199)]}, "negative in rows 0"),
        ({"sample_weight": [None] + [1] * 199}, "finite"),
        ({"sample_weight": np.zeros(200)}, "non-zero"),
        ({"groups": ["a"] * 200}, "at least two groups"),
        ({"groups": ["a", "b", np.nan, "c"] * 50}, "missing in rows 2"),
    ],
)
def test_bad_weights_and_groups_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        predicted(X, Y, **rows)


def test_weights_are_never_dropped_silently():
    with pytest.raises(TypeError, match="sample_weight needs"):
        predicted(
            X,
            Y,
            make_pipeline(StandardScaler(), KNeighborsClassifier()),
            sample_weight=X[:, 0] ** 2,
        )
