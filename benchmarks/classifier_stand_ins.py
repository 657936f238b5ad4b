"""Kinds of problem that the thesis's sets lack: samples of public sets, and generated ones."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import make_multilabel_classification

from benchmarks.common import example_network, sample
from benchmarks.multilabel_data import load


def few(rng):
    """200 rows of scene, so fewer rows than features."""
    return _some_rows("scene", 200, rng)


def distinct(rng):
    """500 rows of corel5k: nominal features, and nearly every combination unique."""
    return _some_rows("corel5k", 500, rng)


def _some_rows(name, n_rows, rng):
    X, Y = load(name)
    rows = rng.permutation(len(Y))[:n_rows]
    return X.iloc[rows], Y.iloc[rows]


def nominal(rng):
    """Few rows and nominal features: 194 rows of the insurance network, 7 of its variables."""
    frame = sample(example_network("insurance"), 194, seed=int(rng.integers(100)))
    labels = ["Accident", "ThisCarCost", "RiskAversion", "Airbag", "DrivHist", "Age", "HomeBase"]
    X = frame.drop(columns=labels).assign(area=rng.lognormal(3, 2, len(frame)))
    return X, frame[labels].apply(lambda column: column == column.mode()[0])


def rare(rng, n_rows=645, n_features=260, n_labels=19):
    """Rare labels, half the rows with none, and heavy-tailed features in all sorts of units."""
    site, activity = rng.integers(12, size=n_rows), rng.normal(size=(n_rows, 1))
    chances = expit(-4.2 + 1.3 * rng.normal(size=(12, n_labels))[site] + 1.3 * activity)
    Y = rng.random(chances.shape) < chances
    traces = (rng.random((n_labels, n_features)) < 0.05) * rng.normal(
        2, 0.7, (n_labels, n_features)
    )
    background = 0.3 * rng.normal(size=(n_rows, 8)) @ rng.normal(size=(8, n_features))
    logs = rng.normal((Y * rng.random(Y.shape)) @ traces + background, 0.7)
    X = pd.DataFrame(np.exp(logs) * 10 ** rng.uniform(-2, 3, n_features))
    return X.assign(site=pd.Categorical(site)), Y


def unique(rng, n_rows=502, n_features=68, n_labels=174):
    """Every row has a label set of its own, driven by hidden traits that x half reveals."""
    traits = rng.normal(size=(n_rows, 8))
    chances = expit(
        rng.normal(-2.5, 1.4, n_labels) + 0.45 * traits @ rng.normal(size=(8, n_labels))
    )
    causes = np.hstack([traits[:, :4], rng.normal(size=(n_rows, 10))])
    X = rng.normal(np.tanh(0.4 * causes @ rng.normal(size=(14, n_features))), 0.5)
    return X, rng.random(chances.shape) < chances


def counts(rng):
    """Word counts, from scikit-learn's generator."""
    return make_multilabel_classification(800, 40, n_classes=8, random_state=rng.integers(100))


def weak(rng, n_rows=600, n_features=12, n_labels=10, shared=0.7):
    """Few features with a faint linear signal, and a hidden cause that the labels share."""
    X, hidden = rng.normal(size=(n_rows, n_features)), rng.normal(size=(n_rows, 1))
    logits = rng.normal(-0.8, 0.7, n_labels) + X @ rng.normal(0, 0.2, (n_features, n_labels))
    logits += hidden * rng.normal(0, shared, n_labels)
    return X, rng.random(logits.shape) < expit(logits)


def rules(rng, n_rows=1200, n_labels=8):
    """Each label is its own rule on three of the features, wrong in 3% of the rows."""
    X = rng.normal(size=(n_rows, 3 * n_labels + 6))
    first, second, third = (X[:, start : 3 * n_labels : 3] for start in range(3))
    Y = (first > 0.3) & (np.abs(second) < 1) | (third > 1.3)
    return X, Y ^ (rng.random(Y.shape) < 0.03)


def _small(name, n_rows, n_features, rng):
    """Some rows of a public set, and some of the features that vary in a tenth of them."""
    X, Y = _some_rows(name, n_rows, rng)
    varying = [name for name, column in X.items() if column.value_counts().max() < 0.9 * n_rows]
    return X[rng.permutation(varying)[:n_features]], Y


SMALL = {
    "small emotions": partial(_small, "emotions", 300, 8),
    "small scene": partial(_small, "scene", 400, 10),
    "small yeast": partial(_small, "yeast", 500, 12),
    "small enron": partial(_small, "enron", 500, 20),
    "weak": weak,
    "weak, short": partial(weak, n_rows=240, n_labels=6),
    "weak, independent": partial(weak, n_features=20, n_labels=6, shared=0),
}
_KINDS = few, distinct, nominal, rare, unique, counts, rules
STAND_INS = {make.__name__: make for make in _KINDS} | SMALL


def stand_in(name):
    X, Y = STAND_INS[name](np.random.default_rng(1))
    X, Y = pd.DataFrame(X), pd.DataFrame(Y).astype(int)
    return X.add_prefix("x"), Y.add_prefix("y")
