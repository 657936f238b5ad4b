"""Graphs from tables of numbers and states, beside bnlearn and another version of pgmx.

python -m benchmarks.mixed_tables {simulated,growth,real,peers,tunnel,sachs,picture} [--release DIR]

With --release, the pgmx in that folder is measured, and kept beside the other results.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean, norm
from threadpoolctl import threadpool_limits

from benchmarks.common import Results, data_folder
from benchmarks.mixed_simulator import KINDS, simulate

SEEDS = range(100, 104)
PEERS = ("bnlearn", "bnlearn on normal scores")
TARGETS = {"akt": ["aktinhib"], "pkc": ["g0076", "pma"], "pip2": ["psitect"]}
TARGETS |= {"mek": ["u0126"], "pka": ["b2camp"]}


def ours(frame, return_type="dag", **options):
    from pgmx.estimators import H2PC  # late, so that --release decides which

    return H2PC(frame, **options).estimate(n_jobs=1, show_progress=False, return_type=return_type)


def bnlearn(frame, normal_scores=False):
    """Its arcs, and the processor time of its search."""
    numbers = frame.select_dtypes("number")
    if normal_scores:
        frame = frame.assign(**numbers.rank().div(len(frame) + 1).apply(norm.ppf))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        command = ["Rscript", Path(__file__).with_name("bnlearn_mixed.R"), path]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, *arcs = lines.splitlines()
    return [arc.split() for arc in arcs], float(seconds)


def boss(frame):
    """Its arcs, an undirected edge both ways, and its processor time. States are codes."""
    from causallearn.search.PermutationBased.BOSS import boss

    codes = {name: frame[name].factorize()[0] for name in frame.select_dtypes(exclude="number")}
    random.seed(0)
    graph, seconds = timed(boss, frame.assign(**codes).to_numpy(float), verbose=False)
    tails, heads = np.nonzero(graph.graph == -1)
    return list(zip(frame.columns[tails], frame.columns[heads], strict=True)), seconds


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def pairs(edges):
    return {frozenset(edge) for edge in edges}


def wrong_adjacencies(learner, kind, n_rows, seed):
    frame, edges = simulate(kind, n_rows, seed)
    found = bnlearn(frame, learner != "bnlearn")[0] if learner in PEERS else ours(frame).edges()
    return len(pairs(found) ^ pairs(edges))


def simulated(version):
    results = Results("mixed_tables")
    for learner in (version, *PEERS):
        for key in ((learner, k, n, s) for k in KINDS for n in (500, 5000) for s in SEEDS):
            results.get(key, partial(wrong_adjacencies, *key))
    errors = results.rows("learner", "kind", "rows", "seed")
    print(errors.pivot_table("value", ["kind", "rows"], "learner", sort=False).round(1).to_string())
    print(
        "Geometric mean of errors + 1:", errors.groupby("learner").value.agg(lambda e: gmean(e + 1))
    )


def growth(version):
    """Networks of 15 columns and 20 edges, whose columns are all that there is."""
    results = Results("mixed_growth")

    def errors(kind, n_rows):
        frame, edges = simulate(kind, n_rows, SEEDS[0], 15, 20, recorded=False)
        graph, seconds = timed(ours, frame)
        found, true = pairs(graph.edges()), pairs(edges)
        return {"missed": len(true - found), "added": len(found - true), "seconds": seconds}

    ours(simulate("counts", 200, 0)[0])  # compiles
    for n_rows in (1000, 10_000, 100_000):
        found = [results.get((version, k, n_rows), partial(errors, k, n_rows)) for k in KINDS]
        print(n_rows, "rows, all kinds together:", pd.DataFrame(found).sum().round(1).to_dict())


def table_names():
    return sorted(path.stem for path in (data_folder() / "tables").glob("*.tsv"))


def read_table(name, **options):
    return pd.read_csv(data_folder() / "tables" / f"{name}.tsv", sep="\t", **options)


def real(version):
    results = Results("real_tables")

    def learn(name, hidden_share):
        frame = read_table(name)
        if hidden_share:
            frame = frame.mask(np.random.default_rng(0).random(frame.shape) < hidden_share)
        graph, seconds = timed(ours, frame)
        return {"seconds": seconds, "edges": graph.number_of_edges()}

    ours(read_table("credit-approval"))  # compiles
    for key in ((name, share) for share in (0, 0.2) for name in table_names()):
        print(*key, results.get((version, *key), partial(learn, *key)), flush=True)
    seconds = results.rows("version", "table", "hidden").groupby(["hidden", "version"]).seconds
    print(seconds.agg(["sum", gmean]).round(2))


def peers(version):
    """They take no gaps, so they get the complete rows."""
    results = Results("real_tables_peers")
    for name in table_names():
        frame = read_table(name, na_values=["*", "?"]).dropna()
        frame = frame.loc[:, frame.nunique() > 1]
        for peer in (bnlearn, boss):
            seconds = results.get((peer.__name__, name), lambda p=peer, f=frame: p(f)[1])
            print(name, peer.__name__, round(seconds, 2), flush=True)


def tunnel(version):
    lines = (data_folder() / "tables" / "light-tunnel-graph.txt").read_text().splitlines()
    truth = {tuple(line.split(" -> ")) for line in lines}
    for n_rows in (2000, 10_000):
        frame = read_table("light-tunnel")[:n_rows]
        pdag = ours(frame, "pdag")
        both_ways = [*pdag.undirected_edges, *(edge[::-1] for edge in pdag.undirected_edges)]
        for name, arcs in (version, [*pdag.directed_edges, *both_ways]), ("BOSS", boss(frame)[0]):
            found, arrows = pairs(arcs), {arc for arc in arcs if arc[::-1] not in arcs}
            n_true = len(found & pairs(truth))
            print(
                f"{name}, {n_rows} rows: adjacency F1 {2 * n_true / (len(found) + len(truth)):.2f},"
                f" arrow precision {len(arrows & truth) / len(arrows):.2f},"
                f" {len(found) - n_true} false pairs"
            )


def picture(version):
    from pgmx.plotting import plot_network

    path = Path(__file__).parents[1] / "docs" / "benchmarks" / "pima.png"
    plot_network(ours(read_table("pima-diabetes"))).figure.savefig(path, dpi=110)


def sachs(version):
    table = read_table("sachs")
    text = (data_folder() / "tables" / "sachs-graph.txt").read_text()
    consensus, proteins = set(re.findall(r"(\w+) --> (\w+)", text)), table.iloc[:, :11]
    mask = pd.DataFrame({name: table[marks].any(axis=1) for name, marks in TARGETS.items()})
    runs = {"all rows, experiments ignored": (proteins, {})}
    runs["rows without a known target"] = proteins[~mask.any(axis=1)], {}
    if version == "pgmx":
        runs["all rows, with interventions="] = proteins, {"interventions": mask}
    for name, (frame, options) in runs.items():
        pdag = ours(frame, "pdag", **options)
        found, directed = pairs(pdag.edges()), pdag.directed_edges
        print(
            f"{name}: {len(found & pairs(consensus))} of {len(consensus)} pairs, "
            f"{len(found - pairs(consensus))} others; {len(directed & consensus)} point the same "
            f"way and {sum(edge[::-1] in consensus for edge in directed)} the other"
        )


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (simulated, growth, real, peers, tunnel, sachs, picture)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--release", help="a checkout of another version of pgmx")
    arguments = parser.parse_args()
    if arguments.release:
        sys.path.insert(0, arguments.release)
    warnings.simplefilter("ignore", UserWarning)
    with threadpool_limits(1):
        parts[arguments.part]("release" if arguments.release else "pgmx")
