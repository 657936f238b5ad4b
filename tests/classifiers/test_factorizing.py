import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.datasets import load_arff, make_label_factors, make_twin
from pgmx.estimators import ILFCompo

QUIET = {"n_jobs": 1, "show_progress": False}


@pytest.mark.parametrize("estimator", [None, LogisticRegression(C=10)])
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (2, 2, 1), (3, 2)])
def test_auto_finds_the_factors_of_the_toy_problem(sizes, estimator):
    X, Y, truth = make_label_factors(1500, sizes)
    assert FLPClassifier(estimator, **QUIET).fit(X, Y).factorization_.factors == truth.factors


@pytest.mark.parametrize("estimator", [None, ExtraTreesClassifier(10, min_samples_leaf=3)])
def test_auto_finds_and_learns_a_dependence_whose_sign_changes(estimator):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(900, 6)), rng.integers(2, size=(900, 4))
    Y[:, 2] = Y[:, 0] ^ (X[:, 1] > 0)
    Y[:, 3] = X[:, 4] > 0
    classifier = FLPClassifier(estimator, **QUIET).fit(X[:700], Y[:700])
    assert classifier.factorization_.factors == ((0, 2), (1,), (3,))
    assert classifier.factorization_.graph.edges[0, 2]["p_value"] < 1e-6
    predicted = classifier.predict(X[700:])
    assert np.mean(predicted[:, 0] ^ predicted[:, 2] == (X[700:, 1] > 0)) > 0.9


def test_auto_fits_the_model_that_its_partition_would_give():
    X, Y, _ = make_label_factors(300, (3, 2), n_states=4)
    auto = FLPClassifier(**QUIET).fit(X, Y)
    given = FLPClassifier(factorization=auto.factorization_, **QUIET).fit(X, Y)
    assert (auto.predict_proba(X) == given.predict_proba(X)).all()


def test_ilf_compo_is_the_estimator_of_that_name():
    X, Y, _ = make_label_factors(300, n_features=4, n_states=3)
    found = FLPClassifier(LogisticRegression(), "ilf-compo", **QUIET).fit(X, Y).factorization_
    assert found == ILFCompo(pd.concat([X, Y], axis=1), list(Y)).estimate(
        conditioning="boundary", **QUIET
    )


def test_two_steps_on_saturated_models_decide_as_the_joint_does():
    X, Y, truth = make_label_factors(2000, (3, 1), n_states=3)
    saturated = ExtraTreesClassifier(1)
    joint, two_step = (
        FGFMClassifier(saturated, truth, two_step=choice, **QUIET).fit(X, Y).predict(X)
        for choice in (False, True)
    )
    assert len(joint.drop_duplicates()) > 1
    pd.testing.assert_frame_equal(joint, two_step)


@pytest.mark.slow
def test_auto_beats_both_extremes_on_the_twin_of_medical(data_folder):
    X, Y = make_twin(*load_arff(data_folder / "multilabel" / "medical.arff"))
    auto, *extremes = (
        FLPClassifier(None, method, **QUIET).fit(X[::2], Y[::2]).score(X[1::2], Y[1::2])
        for method in ("auto", "joint", "independent")
    )
    assert auto > max(extremes) + 0.04


def test_emotions(data_folder):
    X, Y = load_arff(data_folder / "multilabel" / "emotions.arff")
    assert FLPClassifier(**QUIET).fit(X[::2], Y[::2]).score(X[1::2], Y[1::2]) > 0.30
    assert FGFMClassifier(**QUIET).fit(X[::2], Y[::2]).score(X[1::2], Y[1::2]) > 0.65
