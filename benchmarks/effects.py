"""`estimate_effect` beside DoubleML with forests, on simulated confounding and two real tables.

python -m benchmarks.effects [--runs 100] [--peer-runs 100] [--rows 1000]
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.common import Results, data_folder
from pgmx.inference import estimate_effect

SCENARIOS = "linear", "curved", "steps", "treated", "dose"
# The treatment, the outcome, and the experiment's difference of means or the published estimate.
TABLES = {"nsw-experiment": ("treat", "re78", 1794), "nhefs": ("qsmk", "wt82_71", 3.4)}


def simulated(scenario: str, n_rows: int, seed: int) -> tuple[pd.DataFrame, float]:
    """Eight correlated numbers and a state, of which some confound; and the true effect."""
    rng = np.random.default_rng([SCENARIOS.index(scenario), seed])
    X = rng.normal(size=(n_rows, 8)) * 0.9 + rng.normal(size=(n_rows, 1)) * 0.45
    site, (a, b, c, d) = rng.integers(3, size=n_rows), X.T[:4]
    if scenario == "linear":
        pull, base = 0.6 * a + 0.4 * b - 0.4 * c, 2 * a + b - c + d
    elif scenario == "steps":
        pull = 1.5 * (a > 0.3) * (b > -0.5) - (c > 0.5) - 0.3
        base = 3 * (a > 0.3) * (b > -0.5) - 2 * (c > 0.5) + (d > 0)
    else:
        pull = np.sin(1.5 * a) + 0.4 * np.tanh(b * c) + 0.6 * np.abs(b) - 0.6
        base = 2 * np.sin(1.5 * a) + b * c + 0.7 * b**2 + np.exp(d / 2)
    pull, base = pull + 0.4 * (site - 1), base + site
    t = pull + rng.normal(size=n_rows) if scenario == "dose" else rng.random(n_rows) < expit(pull)
    effects = 1 + 0.5 * a * (scenario in ("curved", "treated"))
    df = pd.DataFrame(X).add_prefix("x").assign(site=np.array(list("pqr"))[site], t=t * 1)
    truth = effects[t].mean() if scenario == "treated" else 1.0
    return df.assign(y=base + effects * t + rng.normal(size=n_rows)), truth


def ours(df, treatment, outcome, population):
    others = df.columns.drop([treatment, outcome])
    options = {"population": population, "n_jobs": 1, "show_progress": False}
    found = estimate_effect(df, treatment, outcome, adjust_for=others, **options)
    return found.loc[0, ["estimate", "low", "high"]].tolist()


def double_ml(df, treatment, outcome, population):
    """With leaves of five rows, and half the columns at each split."""
    import doubleml

    data = doubleml.DoubleMLData(pd.get_dummies(df, dtype=float), outcome, treatment)
    forest = {"n_estimators": 100, "min_samples_leaf": 5, "max_features": 0.5, "random_state": 0}
    regressor = RandomForestRegressor(**forest)
    np.random.seed(0)  # its folds
    if df[treatment].nunique() > 2:
        model = doubleml.DoubleMLPLR(data, regressor, regressor)
    else:
        score = "ATTE" if population == "treated" else "ATE"
        model = doubleml.DoubleMLIRM(data, regressor, RandomForestClassifier(**forest), score=score)
    return [model.fit().coef[0], *model.confint().iloc[0]]


def measure(method, df, truth, treatment="t", outcome="y", population="all") -> dict:
    start = time.process_time()
    estimate, low, high = method(df, treatment, outcome, population)
    seconds = time.process_time() - start
    return {"estimate": estimate, "low": low, "high": high, "truth": truth, "seconds": seconds}


def measure_run(method, scenario: str, n_rows: int, seed: int) -> dict:
    population = "treated" if scenario == "treated" else "all"
    return measure(method, *simulated(scenario, n_rows, seed), population=population)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--peer-runs", type=int, default=100)
    parser.add_argument("--rows", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = {"pgmx": (ours, options.runs), "DoubleML": (double_ml, options.peer_runs)}
    results, real = Results("effects"), Results("effects_real")
    for name, (method, n_runs) in methods.items():
        for table, (treatment, outcome, truth) in TABLES.items():
            df = pd.read_csv(data_folder() / "tables" / f"{table}.tsv", sep="\t")
            real.get((name, table), partial(measure, method, df, truth, treatment, outcome))
        for seed in range(n_runs):
            for scenario in SCENARIOS:
                key = scenario, options.rows, seed
                results.get((name, *key), partial(measure_run, method, *key))
    runs = results.rows("method", "scenario", "rows", "seed").eval(
        "error = estimate - truth\n covered = low <= truth <= high\n width = high - low"
    )
    figures = {
        "runs": ("error", "size"),
        "rmse": ("error", lambda errors: np.sqrt(np.mean(errors**2))),
        "bias": ("error", "mean"),
    } | {name: (name, "mean") for name in ("covered", "width", "seconds")}
    print(runs.groupby(["rows", "scenario", "method"]).agg(**figures).round(3).to_string())
    print(real.rows("method", "table").round(2).to_string())


if __name__ == "__main__":
    main()
