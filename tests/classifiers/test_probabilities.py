"""What the classifiers state is what they know."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.inference import is_exact

QUIET = {"n_jobs": 1, "show_progress": False}


def problem(n_rows, n_labels, shift=-2.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    logits = 0.6 * X @ rng.normal(size=(5, n_labels)) + rng.normal(size=(n_rows, 1)) + shift
    return X, (rng.random(logits.shape) < expit(logits)).astype(int)


def test_the_top_sets_cover_what_they_state():
    X, Y = problem(2500, 14)
    model = (
        FLPClassifier(None, "joint", distribution="powerset", **QUIET).fit(X[:500], Y[:500]).model_
    )
    tops, rows = model.top_k(X[500:], 10), [dict(enumerate(y)) for y in Y[500:]]
    covered = [row in [labels for labels, _ in top] for row, top in zip(rows, tops, strict=True)]
    stated = [sum(chance for _, chance in top) for top in tops]
    assert np.mean(stated) == pytest.approx(np.mean(covered), abs=0.03)


@pytest.mark.parametrize("distribution", ["powerset", "chain"])
@pytest.mark.parametrize("factorization", ["joint", "independent"])
@pytest.mark.parametrize("estimator", [None, DecisionTreeClassifier(), KNeighborsClassifier()])
def test_no_learner_rules_a_label_set_out(estimator, factorization, distribution):
    X, Y = problem(300, 10)
    Y[:150, 0] = 0
    classifier = FLPClassifier(estimator, factorization, distribution=distribution, **QUIET)
    model = classifier.fit(X[:150], Y[:150]).model_
    assert model.log_likelihood(X[150:], Y[150:]).min() > -80
    assert np.isfinite(model.log_likelihood(X[150:], 1 - Y[150:])).all()


@pytest.mark.parametrize("factorization", ["auto", "joint"])
@pytest.mark.parametrize("n_labels", [4, 12])
def test_another_models_label_survives_calibration_without_positives(n_labels, factorization):
    rng = np.random.default_rng(0)
    given = rng.beta(0.5, 1.5, (400, n_labels))
    given[:, 3] = rng.uniform(0, 0.002, 400)
    Y = (rng.random(given.shape) < given) & (np.arange(n_labels) != 3)
    classifier = FLPClassifier("precomputed", factorization, **QUIET).fit(given, Y)
    rows = given[:1].repeat(5, axis=0)
    rows[:, 3] = [0.001, 0.1, 0.5, 0.9, 0.999]
    found = classifier.predict_proba(rows)[:, 3]
    assert (np.diff(found) > 0).all()
    assert_allclose(found, rows[:, 3], atol=0.05)


@pytest.mark.parametrize("cost", [300, 1000])
def test_a_callable_loss_weighs_the_rarest_label_set(cost):
    X, Y = problem(600, 2, shift=-5)
    classifier = FLPClassifier(LogisticRegression(), "joint", **QUIET).fit(X, Y)
    found = classifier.model_.predict(X, lambda y, h: cost * sum(y > h) + sum(y < h))
    assert is_exact(found) and not found.all()
    assert_array_equal(found, classifier.predict_proba(X) > 1 / (1 + cost))


def test_auto_keeps_many_small_factors_apart():
    rng = np.random.default_rng(0)
    X, shared = rng.normal(size=(1500, 6)), rng.normal(size=(1500, 10))[:, np.arange(30) // 3]
    Y = rng.random((1500, 30)) < expit(0.5 * X @ rng.normal(size=(6, 30)) + 1.5 * shared - 2)
    factors = FLPClassifier(**QUIET).fit(X, Y).factorization_.factors
    assert sorted(map(list, factors)) == np.arange(30).reshape(10, 3).tolist()


@pytest.mark.parametrize("kind", [FLPClassifier, FGFMClassifier])
@pytest.mark.parametrize("states", [(0, 1), ("-1", "+1"), ("no", "yes")])
def test_scikit_learn_calibrates_and_inspects_one_label(kind, states):
    X, Y = problem(300, 1, shift=0)
    X, y = pd.DataFrame(X, columns=list("abcde")), pd.Series(np.array(states)[Y[:, 0]])
    ours, theirs = kind(LogisticRegression(), **QUIET), LogisticRegression()
    found, expected = (
        CalibratedClassifierCV(c, method="isotonic", cv=2).fit(X, y) for c in (ours, theirs)
    )
    assert_array_equal(found.classes_, expected.classes_)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=0.05)
    options = {"response_method": "predict_proba", "grid_resolution": 5}
    found, expected = (partial_dependence(c.fit(X, y), X, ["a"], **options) for c in (ours, theirs))
    assert_allclose(found["average"], expected["average"], atol=1e-6)
    assert_array_equal(ours.predict(X.iloc[7].to_dict()), ours.predict(X)[7:8])


def test_rows_of_the_same_index_in_another_order_are_refused():
    X, Y = map(pd.DataFrame, problem(60, 2, shift=0))
    classifier, shuffled = FLPClassifier(LogisticRegression(), "joint", **QUIET), Y[::-1]
    classifier.fit(X, Y)
    for call in (classifier.fit, classifier.score, classifier.model_.log_likelihood):
        with pytest.raises(ValueError, match="same index in different orders"):
            call(X, shuffled)
