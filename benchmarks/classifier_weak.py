"""Small tables with a weak linear signal, beside tuned logistic regression, which suits them best.

    python -m benchmarks.classifier_weak

Each fit is scored on fresh rows: half of such a table is too few to tell the two apart.
"""

import warnings
from functools import partial

import numpy as np

from benchmarks.classifier_stand_ins import weak
from benchmarks.classifier_tuned import measures, tuned_logistic, tuned_scores
from benchmarks.common import Results
from pgmx.classifiers import FLPClassifier

N_TEST_ROWS, N_SEEDS = 2_000, 10
TABLES = {
    "weak": (300, {}),
    "weak, short": (120, {"n_labels": 6}),
    "weak, independent": (300, {"n_features": 20, "n_labels": 6, "shared": 0}),
}


def run(name, seed):
    n_rows, options = TABLES[name]
    X, Y = weak(np.random.default_rng(100 + seed), n_rows + N_TEST_ROWS, **options)
    (X, X_test), (Y, Y_test) = np.split(X, [n_rows]), np.split(Y.astype(int), [n_rows])
    out_of_fold, found = tuned_logistic(X, Y, X_test)
    peer = tuned_scores(Y, out_of_fold, Y_test, found)
    model = FLPClassifier(n_jobs=1, show_progress=False).fit(X, Y).model_
    scores = {}
    for loss in ("f", "subset"):
        scores[f"{loss}, pgmx"] = measures(Y_test, model.predict(X_test, loss))[loss]
        scores[f"{loss}, logistic"] = peer[loss]
    return scores


def main():
    warnings.simplefilter("ignore")
    results = Results("classifier-weak")
    for name in TABLES:
        for seed in range(N_SEEDS):
            results.get((name, seed), partial(run, name, seed))
    rows = results.rows("table", "seed").drop(columns="seed")
    print(rows.groupby("table").mean().round(2).to_string())


if __name__ == "__main__":
    main()
