"""Figure 5.12 of the thesis: F-GFM with true and learned factors against GFM, by sample size.

python -m benchmarks.f_measure_toy [--repeats 100] [--figure FILE.png]
"""

import argparse
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from benchmarks.common import Results
from pgmx.algorithms.decision.f_measure import CountDistribution, best_f_decision
from pgmx.estimators import ILFCompo

FACTOR_SIZES = {1: (2, 2, 2, 2), 2: (4, 4), 3: (6, 2), 4: (8,)}
SAMPLE_SIZES = (50, 100, 200, 500, 1000, 2000, 5000)
METHODS = ("GFM", "true factors", "learned factors")
DECAYS = np.array([0.01, 0.1, 1, 10, 100])
N_FOLDS = 3

FEATURES = np.array(list(product([0, 1], repeat=6)))
LABELS = np.array(list(product([0, 1], repeat=8)))


def random_distribution(factors, rng):
    """p(x, y) over FEATURES and LABELS. A label's parents: four features, and earlier labels."""
    chances = rng.random(6)
    joint = np.where(FEATURES, chances, 1 - chances).prod(axis=1)[:, None]
    for factor in factors:
        for place, label in enumerate(factor):
            table = rng.random([2] * (4 + place))
            chance = table[(*FEATURES.T[:4, :, None], *LABELS.T[list(factor[:place])])]
            joint = joint * np.where(LABELS[:, label], chance, 1 - chance)
    return joint


def mean_f_measure(joint, predictions):
    """On the distribution itself, where the thesis draws 5,000 test rows."""
    total = predictions.sum(axis=1)[:, None] + LABELS.sum(axis=1)
    scores = np.where(total > 0, 2 * predictions @ LABELS.T / np.maximum(total, 1), 1)
    return float((joint * scores).sum())


def logistic_regression(inputs, counts):
    """p(class | input) from `counts` [fold, class, input], with its weight decay cross-validated.

    Newton's method runs on all folds and decays at once: the figure needs a million such fits.
    """
    design = np.column_stack([np.ones(len(inputs)), inputs])
    seen = counts.any(axis=(0, 1))
    rows, counts = design[seen], counts[..., seen]
    train = np.concatenate([counts.sum(axis=0) - counts, [counts.sum(axis=0)]])[:, None]
    n_classes, n_weights = counts.shape[1], design.shape[1]
    shape, size = (N_FOLDS + 1, len(DECAYS)), n_classes * n_weights
    squares = (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)
    decays, weights = DECAYS[:, None, None], np.zeros((*shape, n_classes, n_weights))
    for _ in range(100):
        chances = softmax(weights @ rows.T, axis=2)
        fitted = chances * train.sum(axis=2, keepdims=True)
        gradient = (fitted - train) @ rows + decays * weights
        spread = fitted[:, :, :, None] * (np.eye(n_classes)[:, :, None] - chances[:, :, None])
        hessian = spread.reshape(-1, len(rows)) @ squares
        hessian = hessian.reshape(*shape, n_classes, n_classes, n_weights, n_weights)
        hessian = hessian.swapaxes(3, 4).reshape(*shape, size, size) + decays * np.eye(size)
        step = np.linalg.solve(hessian, gradient.reshape(*shape, size, 1)).reshape(weights.shape)
        longest = np.abs(step).max(axis=(2, 3), keepdims=True)
        weights -= step / np.maximum(longest / 2, 1)
        if longest.max() < 0.01:
            held_out = counts[:, None] * log_softmax(weights[:-1] @ rows.T, axis=2)
            return softmax(weights[-1, held_out.sum(axis=(0, 2, 3)).argmax()] @ design.T, axis=0)
    raise RuntimeError("Newton's method did not converge.")


def thesis_learner(x, Y):
    """Equation 5.11: p(y_i, s | x) = p(s | x) p(y_i | s, x), each by logistic regression."""

    def tally(classes, inputs, shape):
        counts = np.zeros((N_FOLDS, *shape))
        np.add.at(counts, (np.arange(len(x)) % N_FOLDS, classes, inputs), 1)
        return counts

    @cache
    def learn(factor):
        s, n_counts = Y[:, factor].sum(axis=1), len(factor) + 1
        counts = logistic_regression(FEATURES, tally(s, x, (n_counts, len(FEATURES)))).T
        inputs = np.array([(*row, count) for row in FEATURES for count in range(n_counts)])
        tallies = [tally(Y[:, label], x * n_counts + s, (2, len(inputs))) for label in factor]
        given_count = np.array([logistic_regression(inputs, t)[1] for t in tallies])
        joint = given_count.reshape(len(factor), -1, n_counts).swapaxes(0, 1) * counts[:, None]
        joint[:, :, 0] = 0
        return CountDistribution(joint, counts)

    def predict(factors):
        chosen, _ = best_f_decision([learn(factor) for factor in factors])
        return chosen[:, np.concatenate(factors).argsort()].astype(int)

    return predict


def one_repeat(dag, repeat, n_rows):
    rng = np.random.default_rng([dag, repeat])
    parts = np.split(np.arange(8), np.cumsum(FACTOR_SIZES[dag])[:-1])
    true = tuple(tuple(part.tolist()) for part in parts)
    joint = random_distribution(true, rng)
    cells = np.random.default_rng([dag, repeat, n_rows]).choice(joint.size, n_rows, p=joint.ravel())
    x, y = np.divmod(cells, len(LABELS))
    search = ILFCompo.from_xy(FEATURES[x], LABELS[y])
    learned = search.estimate(
        significance_level=0.01, correction=None, n_jobs=1, show_progress=False
    ).factors
    predict = thesis_learner(x, LABELS[y])
    partitions = [(tuple(range(8)),), true, learned]
    return {m: mean_f_measure(joint, predict(p)) for m, p in zip(METHODS, partitions, strict=True)}


def draw(means, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 4, figsize=(12, 3.2), sharey=True, layout="constrained")
    for ax, (dag, sizes) in zip(axes, FACTOR_SIZES.items(), strict=True):
        title = f"DAG {dag}: factors of {' + '.join(map(str, sizes))}"
        means.loc[dag].plot(
            ax=ax, logx=True, style=["o-", "s--", "^-"], title=title, legend=dag == 1
        )
        ax.set(xlabel="training rows", ylabel="F-measure (%)")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--figure")
    options = parser.parse_args()
    results = Results("f_measure_toy")
    keys = [(d, r, n) for r in range(options.repeats) for d in FACTOR_SIZES for n in SAMPLE_SIZES]
    values = [results.get(key, partial(one_repeat, *key)) for key in keys]
    scores = 100 * pd.DataFrame(
        values, pd.MultiIndex.from_tuples(keys, names=["dag", "repeat", "rows"])
    )
    means = scores.groupby(["dag", "rows"]).mean()
    gains = scores.sub(scores["GFM"], axis=0).drop(columns="GFM").groupby(["dag", "rows"])
    print(
        pd.concat({"mean": means, "gain": gains.mean(), "its error": gains.sem()}, axis=1)
        .round(2)
        .to_string()
    )
    if options.figure:
        draw(means, options.figure)


if __name__ == "__main__":
    main()
