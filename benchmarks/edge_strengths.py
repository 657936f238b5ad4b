"""Whether the strengths and directions of `bootstrap_edges` can be read as probabilities.

python -m benchmarks.edge_strengths [--sources alarm mixed ...] [--samples 5] [--resamples 100]
"""

import argparse
import time
import warnings
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks.common import Results, load_network, sample
from benchmarks.mixed_simulator import KINDS, simulate
from benchmarks.structure import THESIS
from pgmx.estimators import H2PC, bootstrap_edges
from pgmx.metrics import cpdag_distance

N_ROWS = 500
BANDS = 0, 0.1, 0.3, 0.5, 0.7, 0.9, 1
QUIET = {"n_jobs": 1, "show_progress": False}


def table_and_graph(source: str, seed: int):
    if source == "mixed":
        df, edges = simulate(KINDS[seed % len(KINDS)], N_ROWS, seed)
        return df, nx.compose(nx.empty_graph(df, nx.DiGraph), nx.DiGraph(edges))
    return sample(network := load_network(source), N_ROWS, seed), network


def measure(source: str, seed: int, n_resamples: int) -> dict:
    df, true = table_and_graph(source, seed)
    H2PC(df[:100]).estimate(**QUIET)  # loads the kernels
    learner, start = H2PC(df), time.process_time()
    one = learner.estimate(**QUIET)
    middle = time.process_time()
    edges, averaged = bootstrap_edges(learner, n_resamples, **QUIET)
    cost = (time.process_time() - middle) / n_resamples / (middle - start)
    real, found = ({frozenset(edge) for edge in graph.edges} for graph in (true, one))
    rows = list(edges.itertuples(index=False))
    strengths = {frozenset(row[:2]): row.strength for row in rows}
    return {
        "brier": sum((strengths.get(p, 0) - (p in real)) ** 2 for p in real | strengths.keys()),
        "brier_of_one": len(real ^ found),
        "shd": cpdag_distance(averaged, true),
        "shd_of_one": cpdag_distance(one, true),
        "cost": cost,
        "strengths": [(strength, pair in real) for pair, strength in strengths.items()],
        "directions": [
            (row.direction, true.has_edge(*row[:2]))
            for row in rows
            if row.direction > 0.5 and row.strength >= 0.5 and frozenset(row[:2]) in real
        ],
    }


def calibration(claims: pd.Series) -> pd.DataFrame:
    pairs = pd.DataFrame([pair for own in claims for pair in own], columns=["said", "true"])
    bands = pairs.groupby(pd.cut(pairs.said, BANDS), observed=True)
    return bands.mean().assign(pairs=bands.size()).round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", nargs="+", default=[*THESIS, "mixed"])
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--resamples", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = Results("edge_strengths")
    for source in options.sources:
        for seed in range(options.samples):
            key = source, seed, options.resamples
            results.get(key, partial(measure, *key))
    runs = results.rows("source", "seed", "resamples").drop(columns="seed")
    by_source = runs.groupby(["source", "resamples"], sort=False)
    means = by_source.mean(numeric_only=True).assign(samples=by_source.size())
    print(means.eval("ratio = brier / brier_of_one").round(2).to_string())
    for kind, own in runs.groupby(np.where(runs.source == "mixed", "mixed", "states")):
        print(f"\n{kind}: Brier ratio {own.brier.sum() / own.brier_of_one.sum():.2f}")
        for claim in "strengths", "directions":
            print(claim, calibration(own[claim]).to_string(), sep="\n")


if __name__ == "__main__":
    main()
