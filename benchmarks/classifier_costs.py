"""Time and memory of the classifiers, on one core, once their kernels are compiled.

python -m benchmarks.classifier_costs boomer    # fitting half of scene, beside BOOMER
python -m benchmarks.classifier_costs bibtex    # or corel5k: one fold, both decisions
python -m benchmarks.classifier_costs row       # predicting one row, beside LightGBM
python -m benchmarks.classifier_costs rows      # growth at ten times the rows
python -m benchmarks.classifier_costs long      # 20,000 rows, beside histogram boosting
"""

import sys
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.multioutput import MultiOutputClassifier
from threadpoolctl import threadpool_limits

from benchmarks.classifier_peers import timed_boomer
from benchmarks.classifier_tuned import booster
from benchmarks.classifiers import QUIET, as_array, scores, split, table
from benchmarks.common import Results, peak_megabytes
from pgmx.classifiers import FGFMClassifier, FLPClassifier


def timed(function, *arguments):
    """The result, and its seconds of processor time."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def first_fold(name):
    (X, Y), (train, test) = table(name), split(name, 0)
    return X.iloc[train], Y.iloc[train], X.iloc[test], Y.iloc[test]


def beside_boomer():
    X, Y, X_test, Y_test = (frame.to_numpy() for frame in first_fold("scene"))
    ours, seconds = timed(FLPClassifier(**QUIET).fit, X, Y)
    predicted, boomer_seconds = timed_boomer(X, Y, X_test)
    return {
        "pgmx": scores(Y_test, ours.predict(X_test), ours.model_.predict(X_test, "f")),
        "BOOMER": scores(Y_test, predicted, predicted),
        "seconds": [seconds, boomer_seconds],
    }


def large_set(name):
    X, Y, X_test, Y_test = first_fold(name)
    fitted, fit = timed(FLPClassifier(**QUIET).fit, X, Y)
    for_subset, subset = timed(fitted.predict, X_test)
    for_f, f = timed(fitted.model_.predict, X_test, "f")
    seconds = {"fit": fit, "predict subset": subset, "predict F": f}
    return scores(Y_test, for_subset, for_f) | {"seconds": seconds, "megabytes": peak_megabytes()}


def one_row(name, n_calls=200):
    """Median milliseconds, on an array."""
    X, Y, (train, test) = as_array(name), table(name)[1].to_numpy(int), split(name, 0)
    ours = FGFMClassifier(**QUIET).fit(X[train], Y[train])
    boosters = [booster().fit(X[train], y).booster_ for y in Y[train].T]
    calls = {
        "subset": ours.model_.predict,
        "F": ours.predict,
        "LightGBM": lambda row: [each.predict(row, num_threads=1) for each in boosters],
    }
    seconds = [[timed(call, X[[row]])[1] for row in test[:n_calls]] for call in calls.values()]
    return dict(zip(calls, (1000 * np.median(seconds, axis=1)).tolist(), strict=True))


def growth(kind, n_rows):
    X, Y = word_counts(n_rows)
    seconds = timed(lambda: kind(**QUIET).fit(X, Y).predict(X))[1]
    tracemalloc.start()
    kind(**QUIET).fit(X, Y).predict(X)
    megabytes = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return {"seconds": seconds, "megabytes": megabytes}


def waves(n):
    """Six labels in two factors, from lines, waves and products of 15 features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 15))
    slopes = rng.normal(size=(15, 6)) * (rng.random((15, 6)) < 0.4)
    noise = rng.normal(size=(n, 2)).repeat(3, axis=1) + rng.normal(0, 0.7, (n, 6))
    return X, X @ slopes + np.sin(2 * X[:, :6]) + X[:, 1:7] * X[:, 3:9] + noise > 0.5


def word_counts(n):
    return make_multilabel_classification(n, 30, n_classes=8, random_state=0)


def long_table(generate, n_rows=20_000, n_held_out=5_000):
    (X, Y), found = generate(n_rows + n_held_out), {}
    for model in FLPClassifier(**QUIET), MultiOutputClassifier(HistGradientBoostingClassifier()):
        seconds = timed(model.fit, X[:n_rows], Y[:n_rows])[1]
        loss = (model.predict(X[n_rows:]) != Y[n_rows:]).any(axis=1).mean()
        found[type(model).__name__] = {"seconds": seconds, "subset loss": float(loss)}
    return found


def main(task):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    FLPClassifier(**QUIET).fit(rng.integers(2, size=(60, 4)), rng.integers(2, size=(60, 3)))
    results = Results("classifier_costs")
    if task == "row":
        for name in ("emotions", "scene", "yeast", "medical"):
            print(name, results.get((task, name), partial(one_row, name)))
        return
    if task == "long":
        for generate in (waves, word_counts):
            name = generate.__name__
            print(name, results.get((task, name), partial(long_table, generate)))
        return
    if task != "rows":
        measure = beside_boomer if task == "boomer" else partial(large_set, task)
        print(results.get((task,), measure))
        return
    for kind in (FLPClassifier, FGFMClassifier):
        for n_rows in (200, 2_000, 20_000):
            key = (kind.__name__, n_rows)
            print(*key, results.get(key, partial(growth, kind, n_rows)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
