"""What each part of the default learner gains, and what it costs.

    python -m benchmarks.classifier_ablation [--parts members | scikit-learn] [--sets ...]

"members" leaves out one part at a time, keeping the partition that the whole learner chose.
"scikit-learn" fits everything again with its trees, and then its kernel ridge, in place of ours.
"""

import argparse
import time
import warnings
from collections import Counter
from contextlib import ExitStack
from copy import copy
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.kernel_ridge import KernelRidge
from sklearn.tree import ExtraTreeRegressor

from benchmarks.classifier_tuned import measures
from benchmarks.classifiers import QUIET, SETS, split, table
from benchmarks.common import Results
from benchmarks.multilabel_data import THESIS_SETS
from pgmx.algorithms.ensemble import forest, kernel_ridge, members, powerset
from pgmx.algorithms.ensemble import training_set as factors
from pgmx.classifiers import FLPClassifier
from pgmx.data.rows.folds import assign_folds
from pgmx.models._factorized.training import Training

FITTED_BY = {
    "lasso": (members, "_fit_lasso"),
    "ridge": (members, "_fit_ridge"),
    "shared forest": (members, "_grow_round"),
    "own forests": (factors.TrainingSet, "own_forest"),
    "own ridge": (factors.TrainingSet, "own_ridge"),
    "naive Bayes": (powerset, "BayesFit"),
}


def without(part):
    """Patches under which this part says nothing that depends on x."""
    label_terms, combination_terms = members._terms, powerset.Combinations.terms

    def of_labels(priors, lasso, ridge, shared, own, *rest):
        flat = np.broadcast_to(priors, lasso.shape)
        return label_terms(
            priors,
            logit(flat) if part == "lasso" else lasso,
            flat if part == "ridge" else ridge,
            flat if part == "shared forest" else shared,
            [] if part == "own forests" else own,
            *rest,
        )

    def of_combinations(listing, logits, counts, ridge, forests, naive_bayes):
        flat = np.broadcast_to(counts / listing.counts.sum(), ridge.shape)
        ridge = flat if part == "ridge" else ridge
        forests = [flat, *forests[1:]] if part == "shared forest" else forests
        return combination_terms(listing, logits, counts, ridge, forests, naive_bayes)

    patches = [
        patch.object(members, "_terms", of_labels),
        patch.object(powerset.Combinations, "terms", of_combinations),
    ]
    if part in ("own forests", "own ridge", "naive Bayes"):
        patches.append(patch.object(*FITTED_BY[part], lambda *_: None))
    return patches


def scikit_learn_tree(binned, targets, classes, _, rows, n_tries, min_samples_split, state, nodes):
    """`grow_tree`, on the same bins and projected targets."""
    model = ExtraTreeRegressor(
        max_features=min(n_tries, len(binned.bins)),
        min_samples_split=min_samples_split,
        min_impurity_decrease=1e-12,
        random_state=int(state[0]) % 2**32,
    )
    tree = model.fit(binned.bins[:, rows].T, targets[rows]).tree_
    is_split = tree.children_left >= 0
    lefts, places = 1 + 2 * np.arange(is_split.sum()), np.zeros(tree.node_count, dtype=int)
    places[tree.children_left[is_split]], places[tree.children_right[is_split]] = lefts, lefts + 1
    nodes["feature"][places] = np.where(is_split, tree.feature, -1)
    nodes["threshold"][places] = tree.threshold
    nodes["left_child"][places[is_split]] = lefts
    nodes["leaf"][places[~is_split]] = np.arange((~is_split).sum())
    return tree.node_count


class ScikitLearnRidge:
    """`Ridge` on the same kernel. Each new target takes a fit, and four more to hold rows out."""

    def __init__(self, X, problem, params, weights=1):
        self.params, scales = params, kernel_ridge.feature_scales(X)
        self.kernel, self.problem = (
            kernel_ridge.Kernel.on(X, weights * scales, params.sharpness),
            problem,
        )
        self.gram = self.kernel.similarities(X)

    def project(self, targets):
        targets, weights = targets.toarray(), self.problem.weights
        model = KernelRidge(alpha=self.params.penalty, kernel="precomputed")
        folds, held_out = assign_folds(self.problem.group_ids, 4), np.empty(targets.shape)
        for held in (folds == fold for fold in range(4)):
            model.fit(self.gram[~held][:, ~held], targets[~held], weights[~held])
            held_out[held] = model.predict(self.gram[held][:, ~held])
        return model.fit(self.gram, targets, weights).dual_coef_, held_out

    def coefficients(self, projection):
        return projection[0]

    def held_out(self, projection, targets, places):
        return projection[1][places]


def fold_of(name, fold):
    (X, Y), (train, test) = table(name), split(name, fold)
    return Training(FLPClassifier(**QUIET), X.iloc[train], Y.iloc[train]), test


def measured(name, training, test, patches, factorization="auto"):
    """The scores and seconds under these patches, and the partition."""
    (X, Y), classifier = table(name), FLPClassifier(None, factorization, **QUIET)
    fresh = copy(training)
    fresh.fitted = {}
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        start = time.process_time()
        classifier._fit(fresh)
        seconds, model = time.process_time() - start, classifier.model_
        product = model._product.given(model._features.encode(X.iloc[test]))
    decider = classifier._decider(model._labels, needs_positives=True)
    subset = measures(Y.iloc[test], decider.mode(product).codes)["subset"]
    f = measures(Y.iloc[test], decider.best_f(product, 1).codes)["f"]
    return {"subset": subset, "f": f, "seconds": seconds}, classifier.factorization_


def left_out(name, fold):
    """For each part, the points lost without it, and its share of the whole fit's time."""
    (training, test), seconds, kept = fold_of(name, fold), Counter(), []

    def timed(part, function):
        def call(*arguments, **named):
            start, found = time.process_time(), function(*arguments, **named)
            seconds[part] += time.process_time() - start
            return found

        return call

    def fit_members_once(data, run, fit=members._fit_members):
        kept[:] = kept or [fit(data, run)]
        return kept[0]

    timers = [patch.object(*at, timed(part, getattr(*at))) for part, at in FITTED_BY.items()]
    with patch.object(members, "_fit_members", fit_members_once):
        whole, partition = measured(name, training, test, timers)
        found = {p: measured(name, training, test, without(p), partition)[0] for p in FITTED_BY}
    return {p: _lost(found[p], whole) | {"time": seconds[p] / whole["seconds"]} for p in found}


def replaced(name, fold):
    """For each replacement, the points lost, and the fit's time as a multiple of ours."""
    training, test = fold_of(name, fold)
    whole = measured(name, training, test, [])[0]
    patches = {
        "scikit-learn's trees": [patch.object(forest, "grow_tree", scikit_learn_tree)],
        "scikit-learn's ridge": [
            patch.object(m, "Ridge", ScikitLearnRidge) for m in (members, factors)
        ],
    }
    found = {part: measured(name, training, test, each)[0] for part, each in patches.items()}
    return {
        p: _lost(f, whole) | {"time": f["seconds"] / whole["seconds"]} for p, f in found.items()
    }


def _lost(found, whole):
    return {"subset": found["subset"] - whole["subset"], "f": whole["f"] - found["f"]}


def main():
    runs = {"members": left_out, "scikit-learn": replaced}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", choices=runs, default="members")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=THESIS_SETS)
    parser.add_argument("--folds", type=int, choices=range(1, 11), default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    FLPClassifier(**QUIET).fit(*table("nominal"))  # loads the kernels
    results, parts, rows = Results("classifier_ablation"), arguments.parts, []
    for fold in range(arguments.folds):
        for name in arguments.sets:
            found = results.get((parts, name, fold), partial(runs[parts], name, fold))
            rows += [{"set": name, "part": part, **values} for part, values in found.items()]
    for measure in ("subset", "f", "time"):
        wide = pd.DataFrame(rows).pivot_table(measure, "part", "set", sort=False)
        print(measure, wide.assign(mean=wide.mean(axis=1)).round(2).to_string(), "", sep="\n")


if __name__ == "__main__":
    main()
