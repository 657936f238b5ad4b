"""Held-out likelihood beside a tuned logistic chain's, and the top ten's stated mass and coverage.

python -m benchmarks.classifier_likelihood [--sets scene ...] [--folds 3]
"""

import argparse
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.classifier_peers import for_linear
from benchmarks.classifiers import QUIET, as_array, split, table
from benchmarks.common import Results
from benchmarks.multilabel_data import LARGE_SETS, THESIS_SETS
from pgmx.classifiers import FLPClassifier

SETS = [*THESIS_SETS, *LARGE_SETS]
STRENGTHS = (0.003, 0.03, 0.1, 0.3, 1, 3, 30)


def chain_likelihood(C, X, Y, X_test, Y_test):
    """Each label given x and the commoner labels. A constant one gets half a row's chance."""
    order, total = np.argsort(-Y.sum(axis=0), kind="stable"), np.zeros(len(Y_test))
    inputs = [
        sparse.hstack([sparse.csr_matrix(x), sparse.csr_matrix(y[:, order])], format="csc")
        for x, y in ((X, Y), (X_test, Y_test))
    ]
    model = LogisticRegression(C=C, solver="liblinear", tol=1e-3, intercept_scaling=10)
    for step, label in enumerate(order):
        train, test = (matrix[:, : X.shape[1] + step] for matrix in inputs)
        if Y[:, label].std():
            logits = model.fit(train, Y[:, label]).decision_function(test)
        else:
            logits = (2 * Y[0, label] - 1) * np.log(2 * len(Y) + 1)
        total -= np.logaddexp(0, (1 - 2 * Y_test[:, label]) * logits)
    return total.mean()


def logistic_chain(name, fold):
    """Its penalty is chosen on a quarter of the training rows."""
    Y, (train, test) = table(name)[1].to_numpy(int), split(name, fold)
    X, X_test = for_linear(as_array(name)[train], as_array(name)[test], StandardScaler)
    kept, held, Y_kept, Y_held = train_test_split(X, Y[train], random_state=0)
    best, highest = None, -np.inf
    for C in STRENGTHS:
        if (found := chain_likelihood(C, kept, Y_kept, held, Y_held)) < highest:
            break
        best, highest = C, found
    return {"chain": chain_likelihood(best, X, Y[train], X_test, Y[test])}


def ours(name, fold):
    (X, Y), (train, test) = table(name), split(name, fold)
    model = FLPClassifier(**QUIET).fit(X.iloc[train], Y.iloc[train]).model_
    X, Y = X.iloc[test], Y.iloc[test]
    pairs = list(zip(Y.to_dict("records"), model.top_k(X, 10), strict=True))
    return {
        "pgmx": float(model.log_likelihood(X, Y).mean()),
        "stated": 100 * np.mean([sum(chance for _, chance in top) for _, top in pairs]),
        "covered": 100 * np.mean([row in [labels for labels, _ in top] for row, top in pairs]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--folds", type=int, choices=range(11), default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = Results("classifier-likelihood")
    for fold in range(arguments.folds):
        for name in arguments.sets:
            for method in (logistic_chain, ours):
                results.get((method.__name__, name, fold), partial(method, name, fold))
    folds = results.rows("method", "set", "fold").drop(columns="method")
    by_set = folds.groupby(["set", "fold"]).mean().dropna().groupby("set")
    print(by_set.mean().assign(folds=by_set.size()).reindex(SETS).round(2).to_string())


if __name__ == "__main__":
    main()
