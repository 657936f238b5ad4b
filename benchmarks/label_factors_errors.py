"""ILF-Compo's default on real features: false edges, power, and the effect of the seed.

python -m benchmarks.label_factors_errors {edges,seeds} [--runs 40] [--published | --release DIR]

--published measures conditioning="boundary", and --release the default of the pgmx in that folder.
"""

import argparse
import sys
import time
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.common import Results

FEATURE_SETS = ("emotions", "scene", "yeast", "genbase")
MODELS = ("logistic", "forest")
QUIET = {"n_jobs": 1, "show_progress": False}
OPTIONS = {"current": QUIET, "release": QUIET, "published": QUIET | {"conditioning": "boundary"}}
N_COMMON = 14  # the dependent pair is drawn from this many of the commonest labels


@cache
def load(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    from benchmarks import multilabel_data  # late, so that --release decides which pgmx it uses

    return multilabel_data.load(name)


@cache
def fitted_probabilities(name: str, model: str) -> tuple[np.ndarray, np.ndarray]:
    """The features as numbers, and each label's probability under a model of the real labels."""
    X, Y = load(name)
    X = X.loc[:, (X.nunique() > 1) & (X.dtypes.ne("category") | (X.nunique() < len(X)))]
    X, Y = pd.get_dummies(X, drop_first=True).to_numpy(float), Y.to_numpy(int)
    if model == "forest":
        forest = RandomForestClassifier(min_samples_leaf=5, random_state=0)
        found = forest.fit(X, Y).predict_proba(X)
    else:
        scaled = scale(X)
        found = [
            LogisticRegression(max_iter=1000).fit(scaled, y).predict_proba(scaled) for y in Y.T
        ]
    return X, np.column_stack([probabilities[:, 1] for probabilities in found])


def draw_labels(probabilities: np.ndarray, seed: int) -> tuple[np.ndarray, frozenset]:
    """Independent given x, but for one pair that shares its random number in half of the rows."""
    rng = np.random.default_rng([seed, 1])
    uniforms = rng.random(probabilities.shape)
    first, second = rng.choice(np.argsort(-probabilities.sum(axis=0))[:N_COMMON], 2, replace=False)
    shared = rng.random(len(uniforms)) < 0.5
    uniforms[shared, second] = uniforms[shared, first]
    return (uniforms < probabilities).astype(int), frozenset([first, second])


def one_draw(version: str, name: str, model: str, seed: int) -> dict:
    from pgmx.estimators import ILFCompo

    X, probabilities = fitted_probabilities(name, model)
    Y, pair = draw_labels(probabilities, seed)
    found = ILFCompo.from_xy(X, Y).estimate(0.01, correction="holm", **OPTIONS[version])
    edges = set(map(frozenset, found.graph.edges))
    return {"false edge": bool(edges - {pair}), "pair found": pair in edges}


def one_seed(version: str, name: str, seed: int) -> dict:
    from pgmx.estimators import ILFCompo

    X, Y = load(name)
    ILFCompo.from_xy(X.iloc[:50, :5], Y[:50]).estimate(**OPTIONS[version])  # loads the kernels
    start = time.process_time()
    found = ILFCompo.from_xy(X, Y).estimate(random_state=seed, **OPTIONS[version])
    seconds = time.process_time() - start
    return {"partition": repr(found.factors), "factors": len(found), "seconds": seconds}


def edges(version: str, n_runs: int) -> None:
    results = Results(f"label_factors_edges_{version}")
    for seed in range(n_runs):
        for key in ((name, model, seed) for name in FEATURE_SETS for model in MODELS):
            results.get(key, partial(one_draw, version, *key))
    rows = results.rows("features", "labels", "seed").query("seed < @n_runs").drop(columns="seed")
    print(f"Of {n_runs} runs:", rows.groupby(["features", "labels"], sort=False).sum(), sep="\n")


def seeds(version: str, n_runs: int) -> None:
    from benchmarks.multilabel_data import THESIS_SETS

    results = Results(f"label_factors_seeds_{version}")
    for key in ((name, seed) for seed in range(n_runs) for name in THESIS_SETS):
        results.get(key, partial(one_seed, version, *key))
    groups = results.rows("data set", "seed").groupby("data set", sort=False)
    summary = groups.agg({"partition": "nunique", "factors": ["min", "max"], "seconds": "median"})
    print(summary.round(2))


if __name__ == "__main__":
    parts = {"edges": (edges, 40), "seeds": (seeds, 6)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--release", help="a checkout of another version of pgmx")
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    if arguments.release:
        sys.path.insert(0, arguments.release)
    warnings.simplefilter("ignore", UserWarning)
    part, n_runs = parts[arguments.part]
    version = "release" if arguments.release else "published" if arguments.published else "current"
    part(version, arguments.runs or n_runs)
