"""Structure learning beside bnlearn, pyAgrum, pgmpy and FLOP, on the same samples.

    python -m benchmarks.structure quality [--rows 5000] [--networks alarm ...] [--limit 300]
    python -m benchmarks.structure speed [--rows 50000]
    python -m benchmarks.structure effort [--networks link ...]
    python -m benchmarks.structure tables --rows 500
    python -m benchmarks.structure gaussian [--seed 1]
    python -m benchmarks.structure thesis [--rows 50000]

The peers need `Rscript` with bnlearn, pyagrum and flopsearch. A stopped run goes on where it was.
"""

import argparse
from functools import lru_cache, partial
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.common import Results, load_network, sample
from benchmarks.random_networks import RECIPES
from benchmarks.structure_learners import PEERS, flop, learn
from benchmarks.wide_tables import linear_gaussian
from pgmx.estimators import H2PC, MMHC
from pgmx.metrics import cpdag_distance, held_out_log_likelihood, skeleton_precision_recall
from pgmx.structure_score import BIC, BDeu

THESIS = ["child", "insurance", "mildew", "alarm", "hailfinder", "munin1", "pigs", "link"]
OTHERS = ["asia", "sachs", "water", "barley", "hepar2", "win95pts", "pathfinder", "andes"]
MANY_STATES = ["hailfinder", "barley", "mildew", "munin1", "pathfinder", "random-many-state"]
GROUPS = {"thesis": THESIS, "other public": OTHERS, "random": list(RECIPES)}
# The most variables that each slow peer is given.
LARGEST = {
    "pgmpy hill-climbing": 60,
    "pyagrum miic": 120,
    "pyagrum greedy": 500,
    "bnlearn h2pc-adf": 500,
}
THESIS_ROWS = (50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000)
TEST_SEED = 10**6


@lru_cache(maxsize=2)
def rows_of(name, n_rows, seed):
    return sample(load_network(name), n_rows, seed)


def judge(name, data, edges):
    """SHD, and the log-likelihood lost on 20,000 fresh rows, with BDeu(1) parameters."""
    true, fresh = load_network(name), rows_of(name, 20_000, TEST_SEED)
    graph = nx.empty_graph(true.nodes, create_using=nx.DiGraph)
    graph.add_edges_from(edges)
    try:
        fit = held_out_log_likelihood(H2PC(data).to_bayesian_network(graph, 1), fresh)
    except ValueError:  # a table too large to build
        fit = np.nan
    return {"shd": cpdag_distance(graph, true), "kl": held_out_log_likelihood(true, fresh) - fit}


def measure(name, n_rows, seed, learner, limit):
    data = rows_of(name, n_rows, seed)
    run = learn(learner, data, limit)
    edges = run.pop("edges")
    return run if edges is None else run | judge(name, data, edges)


def run_all(results, arguments, networks, learners):
    rows = []
    for name in arguments.networks or networks:
        for learner in learners:
            if len(load_network(name)) <= LARGEST.get(learner, np.inf):
                key = name, arguments.rows, arguments.seed, learner
                value = results.get(key, partial(measure, *key, arguments.limit))
                rows.append({"network": name, "learner": learner} | value)
                print(rows[-1], flush=True)
    return pd.DataFrame(rows)


def quality(arguments):
    networks = [name for names in GROUPS.values() for name in names]
    learners = ["pgmx", "pgmx published", *PEERS]
    runs = run_all(Results("structure"), arguments, networks, learners)
    by_network = {
        "pgmx": runs[runs.learner == "pgmx"],
        "published": runs[runs.learner == "pgmx published"],
        "best peer": runs[runs.learner.isin(PEERS)],
    }
    table = pd.concat(
        {k: v.groupby("network", sort=False)[["shd", "kl"]].min() for k, v in by_network.items()},
        axis=1,
    )
    ratios = (table["pgmx"] + (1, 0)) / (table["best peer"] + (1, 0))
    print(table.round(3).to_string())
    for group, names in GROUPS.items():
        if len(part := ratios[ratios.index.isin(names)]):
            print(
                f"{group}, {len(part)} networks: SHD {gmean(part.shd):.2f}, "
                f"KL {gmean(part.kl):.2f}, worst KL {part.kl.max():.2f}"
            )


def speed(arguments):
    learn("pgmx", rows_of("child", 500, 0), arguments.limit)  # compile first
    learners = ["bnlearn h2pc", "pgmx published", "pgmx"]
    runs = run_all(Results("structure-speed"), arguments, THESIS, learners)
    seconds = runs.pivot_table("seconds", "network", "learner", sort=False)
    print(seconds.round(3).to_string())
    for learner in learners[1:]:
        print(f"{learner}: {gmean(seconds['bnlearn h2pc'] / seconds[learner]):.1f} times faster")
    if stopped := runs[runs.shd.isna()].network.tolist():
        print(f"These are lower bounds: bnlearn was stopped on {stopped}.")


def effort(arguments):
    learn("pgmx", rows_of("child", 500, 0), arguments.limit)  # compile first
    runs = run_all(Results("structure-effort"), arguments, THESIS, ["pgmx", "pgmx effort"])
    print(runs.pivot_table(["seconds", "shd", "kl"], "network", "learner", sort=False).round(3))


def tables(arguments):
    """The likelihood that the default graph loses, with its learned tables and with BDeu's."""
    for name in arguments.networks or MANY_STATES:
        true, fresh = load_network(name), rows_of(name, 20_000, TEST_SEED)
        learner = H2PC(rows_of(name, arguments.rows, arguments.seed))
        dag, best = learner.estimate(show_progress=False), held_out_log_likelihood(true, fresh)
        learned, bdeu = (
            best - held_out_log_likelihood(learner.to_bayesian_network(dag, size), fresh)
            for size in (None, 1)
        )
        print(f"{name}: learned {learned:.2f}, BDeu {bdeu:.2f}, ratio {learned / bdeu:.2f}")


def on_gaussian(n_columns, degree, seed, learner):
    data, true = linear_gaussian(n_columns, degree, 1_000, seed)
    if learner == "pgmx":
        run = learn(learner, data, np.inf)
        graph, seconds = nx.empty_graph(data.columns, nx.DiGraph), run["seconds"]
        graph.add_edges_from(run["edges"])
    else:
        graph, seconds = flop(data, restarts=int(learner.split()[1]))
    return {"seconds": seconds, "shd": cpdag_distance(graph, true)}


def gaussian(arguments):
    """Every seed that was ever run is in the summary."""
    results = Results("structure-gaussian")
    learn("pgmx", linear_gaussian(9, 2, 200, 0)[0], np.inf)  # compile first
    for key in product((50, 100, 200), (4, 8), [arguments.seed], ("pgmx", "flop 20", "flop 0")):
        results.get(key, partial(on_gaussian, *key))
    runs = results.rows("columns", "degree", "seed", "learner")
    table = runs.pivot_table(["seconds", "shd"], ["columns", "degree"], "learner")
    print(table.round(3), "Total SHD:", table.shd.sum().to_string(), sep="\n")
    print(f"{gmean(table.seconds['flop 20'] / table.seconds.pgmx):.1f} times as fast as flop 20")


def indicators(name, n_rows, seed, learner):
    """What Figures 3.4 and 3.5 of the thesis compare."""
    true, data = load_network(name), rows_of(name, n_rows, seed)
    estimator = {"H2PC": H2PC, "MMHC": MMHC}[learner](data)
    precision, recall = skeleton_precision_recall(estimator.skeleton(show_progress=False), true)
    dag = estimator.estimate(refine=False, show_progress=False)
    fresh = rows_of(name, 20_000, TEST_SEED)
    return {
        "precision": precision,
        "recall": recall,
        "distance": np.hypot(1 - precision, 1 - recall),
        "SHD + 1": cpdag_distance(dag, true) + 1,
        "BDeu train": BDeu(data).score(dag),
        "BDeu test": BDeu(fresh).score(dag),
        "BIC train": BIC(data).score(dag),
        "BIC test": BIC(fresh).score(dag),
    }


def thesis(arguments):
    results = Results("structure-thesis")
    for n_rows in (size for size in THESIS_ROWS if size <= arguments.rows):
        for name in arguments.networks or THESIS:
            for learner in ("H2PC", "MMHC"):
                key = name, n_rows, arguments.seed, learner
                results.get(key, partial(indicators, *key))
    runs = results.rows("network", "rows", "seed", "learner")
    means = runs.drop(columns="seed").groupby(["learner", "rows", "network"]).mean()
    ratios = (means.loc["H2PC"] / means.loc["MMHC"]).replace(np.inf, np.nan)
    print(
        "H2PC / MMHC, averaged over networks",
        ratios.groupby("rows").mean().round(2).to_string(),
        sep="\n",
    )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (quality, speed, effort, tables, gaussian, thesis)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--rows", type=int, default=5_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--networks", nargs="+")
    parser.add_argument("--limit", type=float, default=300, help="seconds for a peer's run")
    parsed = parser.parse_args()
    tasks[parsed.task](parsed)
