"""Decisions under rules, against a search of all label sets."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.models import FactorizedModel, LabelConstraints

QUIET = {"n_jobs": 1, "show_progress": False}
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
Y = (X @ rng.normal(size=(3, 6)) + rng.normal(size=(200, 6)) + rng.normal(size=(200, 1)) > 0) * 1
SETS, ROWS = np.array(list(product([0, 1], repeat=6))), X[:12]
RULES = [
    LabelConstraints(implies=[(0, 3), (3, 5)], exclusive=[[1, 2, 5]]),
    LabelConstraints(exclusive=[[0, 4]], min_labels=4),
    LabelConstraints(implies=[(2, 4)], min_labels=1, max_labels=2),
]


def obeys(rules, labels):
    return (
        all(labels[b] for a, b in rules.implies if labels[a])
        and all(labels[list(group)].sum() <= 1 for group in rules.exclusive)
        and (rules.min_labels or 0) <= labels.sum() <= (rules.max_labels or 6)
    )


def ratio(above, below):
    return np.where(below > 0, above / np.maximum(below, 1), 1)


def missed(true, predicted):
    return 3 * (true > predicted).sum(axis=-1) + (true < predicted).sum(axis=-1)


SIZES, COMMON = SETS.sum(axis=1), SETS @ SETS.T
UTILITIES = {  # [true, predicted]
    "subset": np.eye(64),
    "hamming": (SETS[:, None] == SETS).sum(axis=2),
    "f": ratio(5 * COMMON, 4 * SIZES[:, None] + SIZES),
    "jaccard": ratio(COMMON, SIZES[:, None] + SIZES - COMMON),
    missed: -missed(SETS[:, None], SETS) / 10,
}


def assert_best(model, rules, loss):
    likelihoods = model.log_likelihood(ROWS.repeat(64, axis=0), np.tile(SETS, (len(ROWS), 1)))
    expected = np.exp(likelihoods).reshape(-1, 64) @ UTILITIES[loss]
    found = model.predict(ROWS, loss, beta=2, constraints=rules)
    assert all(obeys(rules, labels) for labels in found)
    best = expected[:, [obeys(rules, labels) for labels in SETS]].max(axis=1)
    reached = expected[np.arange(len(ROWS)), found @ 2 ** np.arange(6)[::-1]]
    assert_allclose(reached, best, atol=1e-9)


@pytest.fixture(scope="module")
def model():
    return FactorizedModel([[0, 2, 5], [1, 4], [3]], LogisticRegression(), **QUIET).fit(X, Y)


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("loss", UTILITIES)
def test_the_decision_is_the_best_that_obeys(model, rules, loss):
    assert_best(model, rules, loss)


def test_rules_hold_where_no_listed_combination_obeys():
    one_each = np.eye(6, dtype=int)[X[:, 0].argsort().argsort() % 6]
    rules = LabelConstraints(min_labels=2)
    classifier = FLPClassifier(LogisticRegression(), "joint", constraints=rules, **QUIET)
    assert (classifier.fit(X, one_each).predict(ROWS).sum(axis=1) == 2).all()


@pytest.mark.parametrize("settings", [{}, {"average": "macro"}, {"two_step": True}])
def test_classifiers_obey_rules_on_named_states(settings):
    words = pd.DataFrame(np.where(Y, "on", "silent"), columns=list("abcdef"))
    rules = LabelConstraints(implies=[("c", "e")], min_labels=1, max_labels=2)
    settings = settings | {"constraints": rules, "positive_states": dict.fromkeys(words, "on")}
    classifier = FGFMClassifier(LogisticRegression(), "independent", **settings, **QUIET)
    found = pickle.loads(pickle.dumps(classifier.fit(X, words))).predict(ROWS)
    assert all(obeys(RULES[2], labels) for labels in (found == "on").to_numpy())


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        ({"min_labels": 3, "max_labels": 2}, ValueError, "contradict"),
        ({"exclusive": [[0, 1, 2], [3, 4, 5]], "min_labels": 3}, ValueError, "contradict"),
        ({"min_labels": 7}, ValueError, "contradict"),
        ({"implies": [(0, "cat")]}, ValueError, "Unknown label in constraints: 'cat'"),
        ({"implies": [(0, 1, 2)]}, ValueError, "pairs"),
        ({"implies": [([0, 1], 2)]}, TypeError, "one label"),
        ({"exclusive": ["day", "night"]}, TypeError, "Each entry of exclusive"),
        ({"max_labels": 1.5}, ValueError, "whole number"),
    ],
)
def test_bad_rules_are_refused(model, rules, error, message):
    with pytest.raises(error, match=message):
        FLPClassifier(constraints=LabelConstraints(**rules), **QUIET).fit(X, Y)
    for loss in ("subset", "f"):
        with pytest.raises(error, match=message):
            model.predict(ROWS, loss, constraints=LabelConstraints(**rules))


def test_a_label_that_the_rules_bar_is_pointed_out():
    rules = LabelConstraints(implies=[(0, 1), (1, 2)], exclusive=[[0, 2]])
    with pytest.warns(UserWarning, match="never allow these labels: 0"):
        FLPClassifier(LogisticRegression(), "independent", constraints=rules, **QUIET).fit(X, Y)
