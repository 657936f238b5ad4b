"""Tables 5.2 and 5.3 of the thesis: how well the factors of two toy problems are recovered.

python -m benchmarks.label_factors_toy [--runs 200] [--only 5.2]
"""

import argparse
import warnings
from functools import partial
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks.common import Results
from pgmx import estimators
from pgmx.datasets import make_label_factors
from pgmx.metrics import pairwise_f_measure

QUIET = {"significance_level": 0.01, "n_jobs": 1, "show_progress": False}
PUBLISHED = {"conditioning": "boundary"}
LABELS = [f"Y{k}" for k in range(1, 7)]

# Whether X4 is hidden, X6 is an exclusive or, and Y1 and X2 are copies of X1.
SCENARIOS = {
    "DAG-faithful": (False, False, False),
    "Intersection and Composition": (True, False, False),
    "Intersection": (True, True, False),
    "Composition": (True, False, True),
    "Worst case": (True, True, True),
}
# The thesis's mean for each scenario.
TABLE_5_2 = {
    "ILFDAG": [100.0, 77.4, 28.2, 77.3, 27.6],
    "ILFInter": [99.9, 90.5, 45.2, 88.3, 43.6],
    "ILFCompo": [99.9, 93.1, 47.8, 93.1, 46.8],
}

FACTOR_SIZES = [(1, 1, 1, 1, 1), (2, 2, 1), (3, 2), (4, 1), (5,)]
TABLE_5_3 = {
    50: [99.3, 2.6, 2.1, 1.6, 1.8],
    100: [95.3, 28.9, 26.0, 19.6, 16.2],
    200: [92.3, 76.6, 64.1, 47.8, 39.3],
    500: [89.7, 98.1, 84.2, 64.9, 55.2],
    1000: [89.8, 99.3, 91.2, 75.3, 65.0],
    2000: [90.5, 99.1, 96.7, 84.8, 74.3],
    5000: [90.8, 99.0, 99.3, 92.0, 82.3],
}


def toy_problem(scenario: str, n_rows: int, seed: int) -> tuple[pd.DataFrame, list[list[str]]]:
    """A sample of the network of Figures 5.7 and 5.8, and its factors."""
    hidden, exclusive_or, copies = SCENARIOS[scenario]
    rng = np.random.default_rng(seed)
    columns = {}

    def draw(name, chances=0.5, *parents):
        chance = np.asarray(chances)[tuple(columns[parent] for parent in parents)]
        columns[name] = (rng.random(n_rows) < chance).astype(np.int8)

    for root in ["X1", "X3", "X4", "Y4", "Y5", "Y6", *(f"X{k}" for k in range(7, 21))]:
        draw(root)
    either = [[0.1, 0.6], [0.6, 0.8]]
    draw("X2", [0, 1] if copies else [0.2, 0.8], "X1")
    draw("Y1", [0, 1] if copies else [0.8, 0.2], "X1")
    draw("Y2", [0.8, 0.2], "X2")
    draw("Y3", [[0.1, 0.6], [0.6, 0.2]], "X3", "X4")
    draw("X5", either, "X4", "Y4")
    draw("X6", [[0.1, 0.9], [0.9, 0.1]] if exclusive_or else either, "Y5", "Y6")
    middle = [["Y3", "Y4"]] if hidden else [["Y3"], ["Y4"]]
    frame = pd.DataFrame(columns).drop(columns=["X4"] * hidden)
    return frame, [["Y1"], ["Y2"], *middle, ["Y5", "Y6"]]


def edge_f_measure(true, graph: nx.Graph) -> float:
    """F2 of the graph's edges against the true pairs, without closing them into factors."""
    pairs = [pair for factor in true for pair in combinations(factor, 2)]
    total = 4 * len(pairs) + graph.number_of_edges()
    return 5 * sum(graph.has_edge(*pair) for pair in pairs) / total if total else 1.0


def summary(runs: list) -> dict:
    """Means and standard errors in percent, from (truth, factorization) pairs."""
    scores = 100 * np.array([pairwise_f_measure(true, found) for true, found in runs])
    edges = 100 * np.mean([edge_f_measure(true, found.graph) for true, found in runs])
    return {"mean": scores.mean(), "error": scores.std(ddof=1) / len(runs) ** 0.5, "edges": edges}


def cell_5_2(method: str, scenario: str, correction: str | None, n_runs: int) -> dict:
    options = QUIET | {"correction": correction}
    options |= PUBLISHED if method == "ILFCompo" else {}
    runs = []
    for seed in range(n_runs):
        frame, true = toy_problem(scenario, 5000, seed)
        estimator = getattr(estimators, method)(frame, LABELS)
        runs.append((true, estimator.estimate(random_state=seed, **options)))
    return summary(runs)


def cell_5_3(n_rows: int, sizes: tuple, n_runs: int) -> dict:
    runs = []
    for seed in range(n_runs):
        X, Y, true = make_label_factors(n_rows, sizes, random_state=seed)
        runs.append((true, estimators.ILFCompo.from_xy(X, Y).estimate(**PUBLISHED, **QUIET)))
    return summary(runs)


def shown(cell: dict, thesis: float) -> str:
    verdict = "" if cell["mean"] + 3 * cell["error"] >= thesis else " BELOW"
    return f"{cell['mean']:.1f} ± {cell['error']:.1f} ({thesis}) [{cell['edges']:.1f}]{verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", choices=["5.2", "5.3", *TABLE_5_2])
    arguments = parser.parse_args()
    results, n_runs = Results("label_factors_toy"), arguments.runs
    warnings.filterwarnings("ignore", "These columns are constant")
    print("pairwise F2 ± standard error (the thesis) [F2 of the edges]")
    for method, published in TABLE_5_2.items():
        if arguments.only not in (None, "5.2", method):
            continue
        for correction in (None, "holm"):
            for scenario, thesis in zip(SCENARIOS, published, strict=True):
                key = (method, scenario, correction, n_runs)
                print(*key[:3], shown(results.get(key, partial(cell_5_2, *key)), thesis), sep=" | ")
    for n_rows, published in TABLE_5_3.items() if arguments.only in (None, "5.3") else ():
        keys = [(n_rows, sizes, n_runs) for sizes in FACTOR_SIZES]
        cells = [results.get(key, partial(cell_5_3, *key)) for key in keys]
        print(n_rows, *map(shown, cells, published), sep=" | ")


if __name__ == "__main__":
    main()
