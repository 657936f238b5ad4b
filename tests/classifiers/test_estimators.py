"""The user's own estimator, frozen model or probabilities; and scikit-learn's conventions for y."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer, log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.fixes import parse_version

from pgmx.classifiers import FGFMClassifier, FLPClassifier

QUIET = {"n_jobs": 1, "show_progress": False}
rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(3400, 4))
LOGITS = 1.5 * FEATURES - [0, 1, 2.5, 4]
LABELS = (rng.random((3400, 4)) < expit(LOGITS + 2 * rng.normal(size=(3400, 1)))).astype(int)
X, Y, X_TEST, Y_TEST = FEATURES[:400], LABELS[:400], FEATURES[400:], LABELS[400:]


@pytest.mark.parametrize("weights", [{0: 1, 1: 10}, "balanced"])
def test_class_weights_mean_each_labels_states(weights):
    base = LogisticRegression(class_weight=weights, max_iter=1000)
    expected = OneVsRestClassifier(base).fit(X, Y).predict_proba(X)
    assert_allclose(
        FLPClassifier(base, "independent", **QUIET).fit(X, Y).predict_proba(X), expected
    )
    for distribution in ("auto", "powerset"):
        classifier = FLPClassifier(make_pipeline(base), "joint", distribution=distribution, **QUIET)
        raised = classifier.fit(X, Y).predict_proba(X).mean(axis=0) - Y.mean(axis=0)
        assert (raised[2:] > 0.1).all()  # the rare labels


def test_class_weights_name_the_users_own_states():
    words = np.where(Y, "alarm", "calm")
    base = LogisticRegression(class_weight={"alarm": 10})
    found = FLPClassifier(base, "independent", **QUIET).fit(X, words).predict_proba(X)
    assert_allclose(found[:, 2], base.fit(X, words[:, 2]).predict_proba(X)[:, 1])
    with pytest.raises(ValueError, match="class_weight names"):
        FLPClassifier(base, **QUIET).fit(X, Y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("base", "settings"),
    [
        (CalibratedClassifierCV(LinearSVC()), {}),
        (CalibratedClassifierCV(LinearSVC(), cv=3), {"factorization": "joint"}),
        (CalibratedClassifierCV(LinearSVC()), {"factorization": "joint", "distribution": "chain"}),
        pytest.param(
            QuadraticDiscriminantAnalysis(),
            {"two_step": True},
            marks=pytest.mark.skipif(
                parse_version(sklearn.__version__) < parse_version("1.8"),
                reason="an older QDA accepts a singular class, warns, and itself predicts 0",
            ),
        ),
    ],
)
def test_any_classifier_copes_with_a_label_that_two_rows_have(base, settings):
    labels = np.c_[Y[:, :2], np.arange(400) < 2]
    found = FGFMClassifier(base, **settings, **QUIET).fit(X, labels).predict_proba(X_TEST)
    assert 0.001 < found[:, 2].mean() < 0.02
    alone = LogisticRegression().fit(X, Y[:, 0]).predict_proba(X_TEST)
    assert log_loss(Y_TEST[:, 0], found[:, 0]) < 1.05 * log_loss(Y_TEST[:, 0], alone)


def test_an_estimators_own_error_is_not_taken_for_rarity():
    with pytest.raises(ValueError, match="Negative values"):
        FLPClassifier(MultinomialNB(), "joint", **QUIET).fit(X, Y)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, MultiOutputClassifier])
def test_a_frozen_model_keeps_its_probabilities(wrapper):
    model = wrapper(LogisticRegression()).fit(X_TEST, Y_TEST)
    classifier = FLPClassifier(FrozenEstimator(model), **QUIET).fit(X, Y)
    expected = np.column_stack([own.predict_proba(X)[:, 1] for own in model.estimators_])
    assert_allclose(pickle.loads(pickle.dumps(classifier)).predict_proba(X), expected)
    assert classifier.score(X_TEST, Y_TEST) > model.score(X_TEST, Y_TEST)


def test_a_frozen_model_that_cannot_give_the_labels_is_refused():
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y.sum(axis=1).clip(max=3)))
    with pytest.raises(ValueError, match="one class"):
        FLPClassifier(frozen, **QUIET).fit(X, Y)
    with pytest.raises(TypeError, match="frozen model inside"):
        FLPClassifier(CalibratedClassifierCV(frozen), **QUIET).fit(X, Y)


def test_precomputed_probabilities_are_calibrated_and_beat_their_best_threshold():
    given = pd.DataFrame(expit(3 * LOGITS + 2), columns=list("abcd"))
    labels = pd.DataFrame(LABELS, columns=list("abcd"))
    classifier = FGFMClassifier("precomputed", **QUIET).fit(given[list("dbca")][:400], labels[:400])
    best = max(
        f1_score(Y_TEST, given[400:] > t, average="samples", zero_division=1)
        for t in np.arange(0.1, 1, 0.1)
    )
    assert classifier.score(given[400:], labels[400:]) > best - 0.005
    assert len(classifier.factorization_.factors) < 4
    assert_allclose(
        classifier.predict_proba(given[400:]).mean(axis=0), Y_TEST.mean(axis=0), atol=0.04
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (LOGITS[:400], "between 0 and 1"),
        (np.full((400, 4), np.nan), "without gaps"),
        ([np.full((400, 2), 0.5)] * 4, "column_stack"),
        (expit(X[:, :3]), "4, not 3"),
        (pd.DataFrame(expit(X), columns=list("bacx")), "named as the labels"),
    ],
)
def test_precomputed_needs_a_probability_for_each_label(given, message):
    with pytest.raises(ValueError, match=message):
        FLPClassifier("precomputed", **QUIET).fit(given, pd.DataFrame(Y, columns=list("abcd")))


@pytest.mark.parametrize("estimator", [None, LogisticRegression(class_weight="balanced")])
@pytest.mark.parametrize("average", ["micro", "macro"])
def test_each_average_beats_the_default_on_its_own_measure(estimator, average):
    classifier = FGFMClassifier(estimator, average=average, **QUIET).fit(X, Y)
    predicted = classifier.predict(X_TEST)
    found = f1_score(Y_TEST, predicted, average=average)
    assert classifier.score(X_TEST, Y_TEST) == pytest.approx(found)
    assert_array_equal(classifier.predict(X_TEST[7:8]), predicted[7:8])
    default = classifier.set_params(average="samples").predict(X_TEST)
    assert found > f1_score(Y_TEST, default, average=average)
    with pytest.raises(ValueError, match="fit again"):
        classifier.set_params(average=average, beta=2).predict(X)


@pytest.mark.parametrize("categories", [["low", "high"], ["low", "unused", "high"]])
def test_declared_categories_do_not_invert_a_scorer(categories):
    y = pd.Series(pd.Categorical(np.where(Y[:, 0], "high", "low"), categories, ordered=True))
    classifier = FLPClassifier(LogisticRegression(), **QUIET).fit(X, y)
    assert classifier.classes_.tolist() == ["high", "low"]
    assert classifier.predict(X).dtype == y.dtype
    scorer = get_scorer("roc_auc")
    assert scorer(classifier, X, y) == pytest.approx(scorer(LogisticRegression().fit(X, y), X, y))


@pytest.mark.parametrize("cell", [("a", "b"), ["a"], frozenset("a"), "['a', 'b']", "('a',)"])
def test_lists_of_tags_are_not_classes(cell):
    for y in (pd.Series([None, cell] * 200), pd.DataFrame({"tags": [cell] * 400, "other": 1})):
        with pytest.raises(ValueError, match="MultiLabelBinarizer"):
            FLPClassifier(**QUIET).fit(X, y)


def test_a_frame_of_another_width_than_the_fitted_array_is_refused():
    classifier = FLPClassifier(LogisticRegression(), "joint", **QUIET).fit(X, Y)
    for other in (np.c_[X, X], X[:, :3]):
        with pytest.raises(ValueError, match="is expecting 4 features"):
            classifier.predict(pd.DataFrame(other))
    assert_array_equal(classifier.predict(pd.DataFrame(X).iloc[:, ::-1]), classifier.predict(X))
