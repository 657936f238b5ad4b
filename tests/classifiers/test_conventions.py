"""The classifiers as citizens of scikit-learn."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, fbeta_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pgmx.classifiers import FGFMClassifier, FLPClassifier

QUIET = {"n_jobs": 1, "show_progress": False}
X, Y = make_multilabel_classification(120, 12, n_classes=4, random_state=0)


@parametrize_with_checks([FLPClassifier(**QUIET), FGFMClassifier(LogisticRegression(), **QUIET)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_independent_and_joint_are_one_vs_rest_and_label_powerset():
    base = LogisticRegression(max_iter=1000)
    found = FLPClassifier(base, "independent", **QUIET).fit(X, Y).predict_proba(X)
    assert_allclose(found, OneVsRestClassifier(base).fit(X, Y).predict_proba(X))
    found = FLPClassifier(base, "joint", **QUIET).fit(X, Y).predict(X)
    assert not hasattr(base, "coef_")
    assert_array_equal(found @ [8, 4, 2, 1], base.fit(X, Y @ [8, 4, 2, 1]).predict(X))


@pytest.mark.parametrize("n_labels", [2, 4])
def test_ranking_scorers_see_one_probability_for_each_label(n_labels):
    classifier, labels = FLPClassifier(**QUIET), pd.DataFrame(Y[:, :n_labels])
    scoring = ["roc_auc", "average_precision", "f1_samples"]
    found = cross_validate(classifier, X, labels, cv=2, scoring=scoring, error_score="raise")
    chances = cross_val_predict(classifier, X, labels, cv=KFold(2), method="predict_proba")
    assert found["test_roc_auc"][0] == pytest.approx(roc_auc_score(labels[:60], chances[:60]))


def test_a_grid_search_reaches_through_a_pipeline_to_the_estimator():
    pipeline = make_pipeline(
        StandardScaler(), FGFMClassifier(LogisticRegression(), "joint", **QUIET)
    )
    search = GridSearchCV(pipeline, {"fgfmclassifier__estimator__C": [1e-9, 0.3]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"fgfmclassifier__estimator__C": 0.3}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_each_scores_what_it_maximises():
    flp = FLPClassifier(**QUIET).fit(X[:80], Y[:80])
    assert flp.score(X, Y) == accuracy_score(Y, flp.predict(X))
    fgfm = FGFMClassifier(beta=2, **QUIET).fit(X[:80], Y[:80])
    expected = fbeta_score(Y, fgfm.predict(X), beta=2, average="samples", zero_division=1)
    assert fgfm.score(X, Y) == pytest.approx(expected)
    assert fgfm.predict(X).sum() > fgfm.set_params(beta=0.5).predict(X).sum()


def test_containers_change_no_answer():
    words = np.hstack([X > 6, np.random.default_rng(0).random((120, 60)) < 0.03]).astype(float)
    expected = FLPClassifier(**QUIET).fit(words, Y).predict_proba(words)
    for form in (sparse.csr_array, pd.DataFrame):
        fitted = FLPClassifier(**QUIET).fit(form(words), form(Y))
        assert type(fitted.predict(words)) is form
        assert_allclose(fitted.predict_proba(words), expected, atol=1e-9)


@pytest.mark.parametrize("estimator", [None, RandomForestClassifier(3)])
def test_threads_change_no_answer(estimator):
    def chances(n_jobs):
        return (
            FLPClassifier(estimator, n_jobs=n_jobs, show_progress=False).fit(X, Y).predict_proba(X)
        )

    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(chances, [1, 2]):
            assert_array_equal(found, chances(1))


def test_progress_ends_at_100_percent_and_can_be_silenced(instant_bars, capsys):
    FLPClassifier(n_jobs=1).fit(X, Y)
    printed = capsys.readouterr()
    assert not printed.out
    assert "Learning labels: 100%" in printed.err
    FLPClassifier(**QUIET).fit(X, Y).predict(X.repeat(20, axis=0))
    assert capsys.readouterr() == ("", "")
