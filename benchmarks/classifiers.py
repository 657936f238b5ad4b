"""Subset loss and F-measure under repeated two-fold cross-validation (the thesis's Table 5.5).

    python -m benchmarks.classifiers [--methods auto BR ...] [--sets scene ...] [--folds 10]

Every finished fold is kept, so a run can be stopped and resumed. `--folds 0` only prints. BOOMER
runs only when it is named, and needs BOOMER_PYTHON: an interpreter that has mlrl-boomer.
"""

import argparse
import warnings
from functools import cache, lru_cache, partial

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score, log_loss
from sklearn.model_selection import RepeatedKFold

from benchmarks.classifier_peers import (
    MOST_PCC_LABELS,
    PEERS,
    as_numbers,
    is_mostly_zeros,
)
from benchmarks.classifier_stand_ins import STAND_INS, stand_in
from benchmarks.classifier_tuned import TUNED, measures, tuned_scores
from benchmarks.common import RESULTS, Results
from benchmarks.multilabel_data import THESIS_SETS, load
from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.models._factorized.training import Training

SETS = [*THESIS_SETS, *(f"{name}2" for name in THESIS_SETS), *STAND_INS]
OURS = ["auto", "joint", "independent"]
# The lowest subset loss in each column of Table 5.5: the seven sets, then their twins.
THESIS_BEST = pd.Series(
    [66.2, 31.5, 75.1, 55.0, 3.1, 31.7, 83.8, 91.8, 58.6, 95.0, 83.9, 6.8, 62.4, 98.4], SETS[:14]
)
PRECOMPUTED = {name.replace("tuned", "precomputed"): name for name in TUNED}
METHODS = [*OURS, "gaps", "two-step", *TUNED, *PRECOMPUTED, *PEERS]
QUIET = {"n_jobs": 1, "show_progress": False}
HIDDEN_SHARE = 0.3


@cache
def table(name):
    return stand_in(name) if name in STAND_INS else load(name)


@cache
def as_array(name):
    return as_numbers(table(name)[0])


def applies(method, name):
    """Exact PCC takes few labels, and features that are mostly zeros are not rescaled."""
    if method == "PCC":
        return table(name)[1].shape[1] <= MOST_PCC_LABELS
    return not (method.endswith("standardised") and is_mostly_zeros(as_array(name)))


def split(name, fold):
    folds = RepeatedKFold(n_splits=2, n_repeats=5, random_state=0)
    return list(folds.split(table(name)[1]))[fold]


def scores(Y, for_subset, for_f):
    Y, for_subset, for_f = (np.asarray(labels).astype(int) for labels in (Y, for_subset, for_f))
    return {
        "subset": 100 * (1 - accuracy_score(Y, for_subset)),
        "f": 100 * f1_score(Y, for_f, average="samples", zero_division=1),
    }


@lru_cache(maxsize=1)
def shared_training(name, fold):
    """What `fit` does before it looks at the factorization, kept for the three that we compare."""
    (X, Y), train = table(name), split(name, fold)[0]
    return Training(FLPClassifier(**QUIET), X.iloc[train], Y.iloc[train])


def peer_probabilities(method, name, fold):
    """Kept on disk, since `estimator="precomputed"` is measured on them too."""
    path = RESULTS / "probabilities" / f"{method} {name} {fold}.npz"
    if not path.exists():
        X, Y, (train, test) = as_array(name), table(name)[1].to_numpy(int), split(name, fold)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, *TUNED[method](X[train], Y[train], X[test]))
    return list(np.load(path).values())


def our_scores(training, X_test, Y_test, factorization="auto"):
    """The classifiers all fit the same model, so one fit gives the decision for each measure."""
    classifier = FGFMClassifier(None, factorization, average="micro", **QUIET)
    classifier._fit(training)
    model = classifier.model_
    product = model._product.given(
        model._features.encode(model._rows(X_test).cells)
    )  # once for all
    decider = classifier._decider(model._labels, needs_positives=True)
    default = measures(Y_test, decider.best_f(product, 1).codes)
    found = {"subset": measures(Y_test, decider.mode(product).codes)["subset"], "f": default["f"]}
    for (average, _), thresholds in classifier._thresholds.items():
        found[average] = measures(Y_test, decider.above(product, thresholds).codes)[average]
        found[f"{average}, by default"] = default[average]
    probabilities = np.column_stack([marginal[:, 1] for marginal in product.marginals()])
    return found | {"log loss": log_loss(Y_test.to_numpy(int).ravel(), probabilities.ravel())}


def run_fold(method, name, fold):
    (X, Y), (train, test) = table(name), split(name, fold)
    if method in TUNED:
        out_of_fold, found = peer_probabilities(method, name, fold)
        return tuned_scores(Y.iloc[train], out_of_fold, Y.iloc[test], found)
    if method in OURS:
        return our_scores(shared_training(name, fold), X.iloc[test], Y.iloc[test], method)
    if method == "gaps":
        is_hidden = np.random.default_rng(fold).random(Y.iloc[train].shape) < HIDDEN_SHARE
        gapped = Y.iloc[train].astype(float).mask(is_hidden)
        training = Training(FLPClassifier(**QUIET), X.iloc[train], gapped)
        return our_scores(training, X.iloc[test], Y.iloc[test])
    if method in PRECOMPUTED:
        out_of_fold, found = peer_probabilities(PRECOMPUTED[method], name, fold)
        training = Training(FLPClassifier("precomputed", **QUIET), out_of_fold, Y.iloc[train])
        return our_scores(training, found, Y.iloc[test])
    if method == "two-step":
        classifier = FGFMClassifier(None, "joint", two_step=True, **QUIET)
        for_subset = for_f = classifier.fit(X.iloc[train], Y.iloc[train]).predict(X.iloc[test])
    else:
        numbers = as_array(name)
        for_subset = for_f = PEERS[method](numbers[train], Y.to_numpy()[train], numbers[test])
    return scores(Y.iloc[test], for_subset, for_f)


def report(rows):
    def table_of(measure, methods):
        """Means over the folds that all of these methods have, if they were run on the set."""
        wide = rows.reindex(columns=["set", "fold", "method", measure])
        wide = wide.pivot_table(measure, ["set", "fold"], "method")
        parts = {
            name: part.filter(methods).dropna(how="all", axis=1).dropna()
            for name, part in wide.groupby("set")
        }
        means = {name: {"folds": len(part), **part.mean()} for name, part in parts.items()}
        return pd.DataFrame(means).T.reindex(SETS).dropna(thresh=min(3, 1 + len(methods)))

    tuned, tables = ["auto", *TUNED], {}
    for measure in ("subset", "f"):
        tables[f"{measure}: the defaults"] = table_of(measure, ["auto"])
        tables[f"{measure}: partitions"] = table_of(measure, OURS)
        tables[f"{measure}: untuned peers"] = table_of(measure, ["auto", "two-step", *PEERS])
    tables["subset: the defaults"]["thesis"] = THESIS_BEST
    for measure in ("subset", "f", "micro", "macro"):
        tables[f"{measure}: tuned peers"] = table_of(measure, tuned)
        tables[f"{measure}: precomputed"] = table_of(measure, [*TUNED, *PRECOMPUTED])
    tables["f: tuned peers with a threshold alone"] = table_of("f, threshold", list(TUNED))
    for average in ("micro", "macro"):
        both = {
            m: table_of(m, ["auto"]).get("auto", {}) for m in (average, f"{average}, by default")
        }
        tables[f"{average}: against the default"] = pd.DataFrame(both)
    tables["log loss"] = table_of("log loss", ["auto", "gaps"])
    for title, found in tables.items():
        print(title, found.round(4 if title == "log loss" else 2).to_string(), "", sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS[:-1])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--folds", type=int, choices=range(11), default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = Results("classifiers")
    for fold in range(arguments.folds):
        for name in arguments.sets:
            for method in arguments.methods:
                if applies(method, name):
                    results.get((method, name, fold), partial(run_fold, method, name, fold))
    report(results.rows("method", "set", "fold"))


if __name__ == "__main__":
    main()
