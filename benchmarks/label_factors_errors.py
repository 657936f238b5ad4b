"""The label searches' defaults on real features: false edges, power, and the effect of the seed.

python -m benchmarks.label_factors_errors edges [--runs 8] [--search ILFInter] [--sets yeast ...]
python -m benchmarks.label_factors_errors seeds [--runs 6] [--published]
"""

import argparse
import time
import warnings
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.common import Results
from benchmarks.multilabel_data import THESIS_SETS, load
from pgmx import estimators

MODELS = ("logistic", "forest", "random")
QUIET = {"n_jobs": 1, "show_progress": False}
LEAST_LABELS = 20
N_COMMON = 14  # the dependent pair is drawn from this many of the commonest labels


@cache
def numeric(name: str) -> tuple[np.ndarray, np.ndarray]:
    X, Y = load(name)
    X = X.loc[:, (X.nunique() > 1) & (X.dtypes.ne("category") | (X.nunique() < len(X)))]
    return pd.get_dummies(X, drop_first=True).to_numpy(float), Y.loc[:, Y.nunique() > 1].to_numpy(
        int
    )


@cache
def fitted_probabilities(name: str, model: str) -> np.ndarray:
    """Under a model of the real labels. A set with few labels has each of them several times."""
    X, Y = numeric(name)
    if model == "forest":
        forest = RandomForestClassifier(min_samples_leaf=5, random_state=0)
        found = forest.fit(X, Y).predict_proba(X)
    else:
        # On scaled words a fit learns the real labels by heart, and with them their dependence.
        scaled = X if np.isin(X, (0, 1)).all() else scale(X)
        found = [
            LogisticRegression(max_iter=1000).fit(scaled, y).predict_proba(scaled) for y in Y.T
        ]
    return np.column_stack(
        [found[k % len(found)][:, 1] for k in range(max(LEAST_LABELS, len(found)))]
    )


def random_probabilities(name: str, seed: int) -> np.ndarray:
    """Every feature has a small effect, and any two labels share half of its variance."""
    X, rng = scale(numeric(name)[0]), np.random.default_rng([seed, 2])
    effects = rng.normal(size=(X.shape[1], LEAST_LABELS)) + rng.normal(size=(X.shape[1], 1))
    return expit(2 * scale(X @ effects) - rng.uniform(0, 3, LEAST_LABELS))


def draw_labels(probabilities: np.ndarray, seed: int) -> tuple[np.ndarray, frozenset]:
    """Independent given x, but for one pair that shares its random number in half of the rows."""
    rng = np.random.default_rng([seed, 1])
    uniforms = rng.random(probabilities.shape)
    first, second = rng.choice(np.argsort(-probabilities.sum(axis=0))[:N_COMMON], 2, replace=False)
    shared = rng.random(len(uniforms)) < 0.5
    uniforms[shared, second] = uniforms[shared, first]
    return (uniforms < probabilities).astype(int), frozenset([first, second])


def one_draw(search: str, name: str, model: str, seed: int) -> dict:
    """Two labels that came out as exact copies share a factor by design, and are counted apart."""
    X, is_random = numeric(name)[0], model == "random"
    chances = random_probabilities(name, seed) if is_random else fitted_probabilities(name, model)
    Y, pair = draw_labels(chances, seed)
    edges = set(
        map(frozenset, getattr(estimators, search).from_xy(X, Y).estimate(**QUIET).graph.edges)
    )
    copies = {frozenset((u, v)) for u, v in edges - {pair} if (Y[:, u] == Y[:, v]).all()}
    return {
        "runs": 1,
        "false edge": bool(edges - {pair} - copies),
        "pair found": pair in edges,
        "copies": bool(copies),
    }


def one_seed(conditioning: str, name: str, seed: int) -> dict:
    X, Y = load(name)
    options = QUIET | {"conditioning": conditioning}
    estimators.ILFCompo.from_xy(X.iloc[:50, :5], Y[:50]).estimate(**options)  # loads the kernels
    start = time.process_time()
    found = estimators.ILFCompo.from_xy(X, Y).estimate(random_state=seed, **options)
    seconds = time.process_time() - start
    return {"partition": repr(found.factors), "factors": len(found), "seconds": seconds}


def edges(search: str, names: list[str], n_runs: int) -> None:
    results = Results(f"label_factors_edges_{search}")
    for key in product(range(n_runs), names, MODELS):
        seed, name, model = key
        results.get(key, partial(one_draw, search, name, model, seed))
    rows = results.rows("seed", "features", "labels")
    rows = rows[(rows.pop("seed") < n_runs) & rows["features"].isin(names)]
    counts = rows.groupby(["features", "labels"], sort=False).sum()
    print(counts, (100 * counts.sum() / len(rows)).drop("runs").round(1).to_string(), sep="\n")


def seeds(conditioning: str, names: list[str], n_runs: int) -> None:
    results = Results(f"label_factors_seeds_{conditioning}")
    for seed, name in product(range(n_runs), names):
        results.get((name, seed), partial(one_seed, conditioning, name, seed))
    groups = results.rows("data set", "seed").groupby("data set", sort=False)
    summary = groups.agg({"partition": "nunique", "factors": ["min", "max"], "seconds": "median"})
    print(summary.round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["edges", "seeds"])
    parser.add_argument("--search", default="ILFCompo")
    parser.add_argument("--sets", nargs="+", default=THESIS_SETS)
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.part == "edges":
        edges(arguments.search, arguments.sets, arguments.runs or 8)
    else:
        seeds("boundary" if arguments.published else "auto", arguments.sets, arguments.runs or 6)
