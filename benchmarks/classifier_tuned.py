"""Peers with one model a label and a threshold, both tuned by three-fold inner validation.

Each gives (out-of-fold probabilities of the training rows, probabilities of the test rows).
"""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from benchmarks.classifier_peers import for_linear

THRESHOLDS = np.arange(0.02, 0.8, 0.02)


def measures(Y, predicted):
    """Percentages. Two empty sets agree in a row's F, and score 0 in a label's."""
    Y, predicted = np.asarray(Y, dtype=bool), np.asarray(predicted, dtype=bool)
    hits, sizes = 2 * (Y & predicted), Y.astype(int) + predicted
    by_row = np.where(sizes.any(axis=1), hits.sum(axis=1) / sizes.sum(axis=1).clip(1), 1)
    return {
        "subset": 100 * (predicted != Y).any(axis=1).mean(),
        "f": 100 * by_row.mean(),
        "micro": 100 * hits.sum() / max(sizes.sum(), 1),
        "macro": 100 * (hits.sum(axis=0) / sizes.sum(axis=0).clip(1)).mean(),
    }


def cut(probabilities, threshold, never_empty=False):
    is_top = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
    return (probabilities > threshold) | (is_top & never_empty)


def tuned_scores(Y, out_of_fold, Y_test, test):
    """Each measure at its own best threshold. For "f", a row's top label may also be forced."""
    rules = [(threshold, never_empty) for never_empty in (False, True) for threshold in THRESHOLDS]
    inner = {rule: measures(Y, cut(out_of_fold, *rule)) for rule in rules}

    def at_best(measure, allowed):
        sign = -1 if measure == "subset" else 1
        best = max(allowed, key=lambda rule: sign * inner[rule][measure])
        return measures(Y_test, cut(test, *best))[measure]

    found = {name: at_best(name, rules[: len(THRESHOLDS)]) for name in inner[rules[0]]}
    return found | {"f": at_best("f", rules), "f, threshold": found["f"]}


def _each_label(model):
    def probabilities(X, Y, X_test):
        found = np.tile(Y.mean(axis=0), (X_test.shape[0], 1))
        for label in np.flatnonzero(Y.std(axis=0)):
            found[:, label] = model.fit(X, Y[:, label]).predict_proba(X_test)[:, 1]
        return found

    return probabilities


def _trees(X, Y, X_test):
    forest = ExtraTreesClassifier(random_state=0).fit(X, Y)
    pairs = zip(forest.predict_proba(X_test), forest.classes_, strict=True)
    return np.column_stack([found @ classes for found, classes in pairs])


def _tuned(candidates, X, Y, X_test):
    X, X_test = for_linear(X, X_test, StandardScaler)
    out_of_fold = np.empty((len(candidates), *Y.shape))
    for kept, held in KFold(3, shuffle=True, random_state=0).split(Y):
        out_of_fold[:, held] = [learner(X[kept], Y[kept], X[held]) for learner in candidates]
    scores = [max(measures(Y, found > t)["f"] for t in THRESHOLDS) for found in out_of_fold]
    best = np.argmax(scores)
    return out_of_fold[best], candidates[best](X, Y, X_test)


def tuned_logistic(X, Y, X_test):
    models = [
        LogisticRegression(C=C, solver="liblinear", tol=1e-2, intercept_scaling=10, random_state=0)
        for C in (0.01, 0.1, 1, 10)
    ]
    return _tuned(list(map(_each_label, models)), X, Y, X_test)


def tuned_trees(X, Y, X_test):
    return _tuned([_trees], X, Y, X_test)


def booster():
    """LightGBM's defaults, but with leaves small enough for rare words, and fewer bins."""
    from lightgbm import LGBMClassifier

    return LGBMClassifier(min_child_samples=10, max_bin=63, n_jobs=1, verbose=-1)


def tuned_boosting(X, Y, X_test):
    return _tuned([_each_label(booster())], X, Y, X_test)


TUNED = {
    "tuned logistic": tuned_logistic,
    "tuned trees": tuned_trees,
    "tuned LightGBM": tuned_boosting,
}
