"""Subset loss of F-LP, LP and BR on the toy problem (the thesis's Figure 5.10).

    python -m benchmarks.classifier_toy [repetitions]

The thesis uses a random forest. On one discrete feature a forest only estimates each state's
frequencies, which one tree gives exactly, a hundred times sooner.
"""

import sys
import warnings
from functools import partial

import matplotlib.pyplot as plt
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import RESULTS, Results
from pgmx.classifiers import FLPClassifier
from pgmx.datasets import make_label_factors

DAGS = {1: (1, 1, 1, 1, 1), 2: (2, 2, 1), 3: (3, 2), 4: (4, 1), 5: (5,)}
SIZES = (50, 100, 200, 500, 1000, 2000, 5000)
METHODS = {"F-LP": "ilf-compo", "LP": "joint", "BR": "independent"}
N_TEST = 5000


def losses(dag, size, repetition):
    X, Y, _ = make_label_factors(max(SIZES) + N_TEST, DAGS[dag], random_state=repetition)
    classifier = FLPClassifier(
        DecisionTreeClassifier(), distribution="powerset", n_jobs=1, show_progress=False
    )
    found = {}
    for name, factorization in METHODS.items():
        classifier.set_params(factorization=factorization).fit(X[:size], Y[:size])
        found[name] = 100 * (1 - classifier.score(X[-N_TEST:], Y[-N_TEST:]))
    return found


def draw(means):
    figure, axes = plt.subplots(1, len(DAGS), figsize=(12, 2.8), sharey=True, layout="constrained")
    for dag, ax in zip(DAGS, axes, strict=True):
        style = {"F-LP": "k.-", "LP": "r--", "BR": "g:"}
        means.loc[dag].plot(ax=ax, logx=True, style=style, legend=dag == 1)
        ax.set(title=f"DAG {dag}: {DAGS[dag]}", xlabel="training rows", ylabel="subset loss (%)")
    figure.savefig(RESULTS / "classifier_toy.png", dpi=80)


def main(n_repetitions=50):
    warnings.simplefilter("ignore")
    results = Results("classifier_toy")
    for repetition in range(n_repetitions):
        for dag in DAGS:
            for size in SIZES:
                results.get((dag, size, repetition), partial(losses, dag, size, repetition))
    means = results.rows("dag", "size", "repetition").groupby(["dag", "size"])[list(METHODS)].mean()
    print(means.stack().unstack("size").round(1).to_string())
    draw(means)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
