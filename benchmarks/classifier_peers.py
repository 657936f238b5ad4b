"""The methods of the thesis's Table 5.5, all on one linear base learner, and other peers.

Each is a function from training features and labels, and test features, to predicted labels.
Features are scaled to [0, 1] for the linear learner, as Weka's SMO does in the thesis.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pgmx.classifiers import FLPClassifier
from pgmx.estimators import H2PC

MOST_PCC_LABELS = 14


class Linear(ClassifierMixin, BaseEstimator):
    """Logistic regression that also takes a label which never varies."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        if len(self.classes_) > 1:
            solver = "liblinear" if len(self.classes_) == 2 else "lbfgs"
            model = LogisticRegression(C=10 if sparse.issparse(X) else 1, solver=solver, tol=1e-3)
            self.model_ = model.set_params(max_iter=300, random_state=0).fit(X, y)
        return self

    def predict_proba(self, X):
        varies = len(self.classes_) > 1
        return self.model_.predict_proba(X) if varies else np.ones((X.shape[0], 1))

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def weights(self, n_features):
        """The intercept and weights of the logit of class 1."""
        if len(self.classes_) == 1:
            return (30 if self.classes_[0] else -30), np.zeros(n_features)
        return self.model_.intercept_[0], self.model_.coef_[0]


def as_numbers(X):
    """A table as a dense array, with one indicator for each state but a column's commonest."""
    columns = [
        pd.get_dummies(column).drop(columns=column.mode()[0])
        if isinstance(column.dtype, pd.CategoricalDtype)
        else column
        for _, column in X.items()
    ]
    return np.column_stack([column.to_numpy(dtype=float) for column in columns])


def is_mostly_zeros(X):
    return np.mean(X != 0) < 0.2


def for_linear(X, X_test, scaler=MinMaxScaler):
    """Scaled features; sparse where they are mostly zeros, which are then left as they are."""
    if is_mostly_zeros(X):
        return sparse.csr_matrix(X), sparse.csr_matrix(X_test)
    fitted = scaler().fit(X)
    return fitted.transform(X), fitted.transform(X_test)


def beside(X, labels):
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_matrix(labels)], format="csr")
    return np.hstack([X, labels])


def binary_relevance(X, Y, X_test):
    return np.column_stack([Linear().fit(X, y).predict(X_test) for y in Y.T])


def label_powerset(X, Y, X_test, learner=Linear):
    combinations, classes = np.unique(Y, axis=0, return_inverse=True)
    return combinations[learner().fit(X, classes.ravel()).predict(X_test)]


def factorized_powerset(X, Y, X_test):
    classifier = FLPClassifier(
        Linear(), "ilf-compo", distribution="powerset", significance_level=1e-4, n_jobs=1
    )
    return classifier.set_params(show_progress=False).fit(X, Y).predict(X_test)


def classifier_chain(X, Y, X_test):
    return ClassifierChain(Linear()).fit(X, Y).predict(X_test)


def ensemble_of_chains(X, Y, X_test, n_chains=10):
    """Random orders, each on two thirds of the rows, and a majority vote on each label."""
    rng, votes = np.random.default_rng(0), 0
    for seed in range(n_chains):
        rows = rng.permutation(len(Y))[: 2 * len(Y) // 3]
        chain = ClassifierChain(Linear(), order="random", random_state=seed)
        votes = votes + chain.fit(X[rows], Y[rows]).predict(X_test)
    return votes >= n_chains / 2


def _chain_logits(X, Y, X_test, order):
    """For a linear chain: each step's logit from x alone, and what earlier steps add to it."""
    chain = ClassifierChain(Linear(), order=list(order)).fit(X, Y)
    n_features, n_labels = X.shape[1], Y.shape[1]
    from_x, from_labels = np.zeros((X_test.shape[0], n_labels)), np.zeros((n_labels, n_labels))
    for step, link in enumerate(chain.estimators_):
        intercept, weights = link.weights(n_features + step)
        from_x[:, step] = intercept + X_test @ weights[:n_features]
        from_labels[:step, step] = weights[n_features:]
    return from_x, from_labels


def _log_probability(logits, paths):
    return (logits * paths - np.logaddexp(0, logits)).sum(axis=-1)


def probabilistic_chain(X, Y, X_test):
    """The exact mode, by walking the whole tree of combinations."""
    from_x, from_labels = _chain_logits(X, Y, X_test, range(Y.shape[1]))
    paths, scores = np.zeros((1, 0)), np.zeros((len(from_x), 1))
    for step in range(Y.shape[1]):
        logits = from_x[:, [step]] + paths @ from_labels[:step, step]
        scores = scores - np.logaddexp(0, logits)
        scores = np.hstack([scores, scores + logits])
        paths = np.vstack([np.pad(paths, ((0, 0), (0, 1)), constant_values=v) for v in (0, 1)])
    return paths[scores.argmax(axis=1)]


def monte_carlo_chain(X, Y, X_test, n_orders=3, n_samples=100):
    """The best of a few random orders on the training rows, then the best of sampled paths."""
    rng, n_labels = np.random.default_rng(0), Y.shape[1]
    both = sparse.vstack([X, X_test]) if sparse.issparse(X) else np.vstack([X, X_test])
    fits = []
    for order in (rng.permutation(n_labels) for _ in range(n_orders)):
        from_x, from_labels = _chain_logits(X, Y, both, order)
        fit = _log_probability(from_x[: len(Y)] + Y[:, order] @ from_labels, Y[:, order]).sum()
        fits.append((fit, order, from_x[len(Y) :], from_labels))
    _, order, from_x, from_labels = max(fits, key=lambda fit: fit[0])

    noise = rng.logistic(size=(len(from_x), n_samples, n_labels))
    noise[:, 0] = 0  # the greedy path
    paths = np.zeros(noise.shape)
    for step in range(n_labels):
        logits = from_x[:, [step]] + paths[:, :, :step] @ from_labels[:step, step]
        paths[:, :, step] = logits > noise[:, :, step]
    best = _log_probability(from_x[:, None] + paths @ from_labels, paths).argmax(axis=1)
    return paths[np.arange(len(paths)), best][:, np.argsort(order)]


def rakel(X, Y, X_test, size=3):
    """Powersets on twice as many random triples as there are labels, and a vote on each label."""
    rng, n_labels = np.random.default_rng(0), Y.shape[1]
    votes, voters = np.zeros((X_test.shape[0], n_labels)), np.zeros(n_labels)
    for _ in range(2 * n_labels):
        labels = rng.choice(n_labels, size, replace=False)
        votes[:, labels] += label_powerset(X, Y[:, labels], X_test)
        voters[labels] += 1
    return 2 * votes > voters


def homer(X, Y, X_test, n_children=3):
    """A tree of balanced label clusters; a row goes down where any label is predicted."""
    predicted = np.zeros((X_test.shape[0], Y.shape[1]), dtype=bool)

    def descend(labels, rows, reached):
        for child in _balanced_clusters(Y[rows][:, labels].T, n_children):
            has_any = Y[:, labels[child]].any(axis=1)
            passed = reached & Linear().fit(X[rows], has_any[rows]).predict(X_test)
            if len(child) == 1:
                predicted[:, labels[child[0]]] = passed
            elif passed.any():
                descend(labels[child], np.flatnonzero(has_any), passed)

    descend(np.arange(Y.shape[1]), np.arange(len(Y)), np.ones(len(predicted), dtype=bool))
    return predicted


def _balanced_clusters(points, n_clusters):
    if len(points) <= n_clusters:
        return [[point] for point in range(len(points))]
    distances = KMeans(n_clusters, n_init=1, random_state=0).fit_transform(points.astype(float))
    clusters, free = [[] for _ in range(n_clusters)], set(range(len(points)))
    for place in distances.argsort(axis=None, kind="stable"):
        point, cluster = divmod(place, n_clusters)
        if point in free and len(clusters[cluster]) * n_clusters < len(points):
            clusters[cluster].append(point)
            free.remove(point)
    return [cluster for cluster in clusters if cluster]


def lead(X, Y, X_test):
    """A chain along a network learned, with the K2 score, from binary relevance's errors."""
    errors = np.empty_like(Y)
    for held in (np.arange(fold, len(Y), 2) for fold in range(2)):
        kept = np.delete(np.arange(len(Y)), held)
        errors[held] = Y[held] - binary_relevance(X[kept], Y[kept], X[held])
    dag = H2PC(pd.DataFrame(errors)).estimate(scoring_method="k2", n_jobs=1, show_progress=False)
    predicted = np.zeros((X_test.shape[0], Y.shape[1]))
    for label in nx.topological_sort(dag):
        parents = sorted(dag.predecessors(label))
        link = Linear().fit(beside(X, Y[:, parents]), Y[:, label])
        predicted[:, label] = link.predict(beside(X_test, predicted[:, parents]))
    return predicted


def on_linear(method, scaler=MinMaxScaler):
    def scaled(X, Y, X_test):
        X, X_test = for_linear(X, X_test, scaler)
        return method(X, Y, X_test)

    return scaled


def forest(kind):
    def fitted(X, Y, X_test):
        X, X_test = for_linear(X, X_test)
        return kind(random_state=0).fit(X, Y).predict(X_test)

    return fitted


def powerset_of_trees(X, Y, X_test):
    X, X_test = for_linear(X, X_test)
    return label_powerset(X, Y, X_test, partial(ExtraTreesClassifier, random_state=0))


_BOOMER = """
import sys, time, numpy as np
from mlrl.boosting import BoomerClassifier
data = np.load(sys.argv[1])
start = time.process_time()
model = BoomerClassifier(loss="logistic-non-decomposable", random_state=1).fit(data["X"], data["Y"])
seconds = time.process_time() - start
np.savez(sys.argv[1], predicted=model.predict(data["X_test"]), seconds=seconds)
"""


def timed_boomer(X, Y, X_test):
    """Predictions and seconds of fitting. BOOMER_PYTHON is an interpreter that has mlrl-boomer."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fold.npz"
        np.savez(path, X=X, Y=Y, X_test=X_test)
        subprocess.run([os.environ["BOOMER_PYTHON"], "-c", _BOOMER, path], check=True)
        with np.load(path) as found:
            return found["predicted"], float(found["seconds"])


THESIS_METHODS = {
    "F-LP": on_linear(factorized_powerset),
    "LP": on_linear(label_powerset),
    "PCC": on_linear(probabilistic_chain),
    "MCC": on_linear(monte_carlo_chain),
    "BR": on_linear(binary_relevance),
    "RAkEL": on_linear(rakel),
    "HOMER": on_linear(homer),
    "CC": on_linear(classifier_chain),
    "ECC": on_linear(ensemble_of_chains),
    "LEAD": on_linear(lead),
}
SCIKIT_LEARN_METHODS = {
    "BR, standardised": on_linear(binary_relevance, StandardScaler),
    "LP, standardised": on_linear(label_powerset, StandardScaler),
    "extra trees": forest(ExtraTreesClassifier),
    "extra trees LP": powerset_of_trees,
    "random forest": forest(RandomForestClassifier),
}
PEERS = THESIS_METHODS | SCIKIT_LEARN_METHODS | {"BOOMER": lambda *fold: timed_boomer(*fold)[0]}
