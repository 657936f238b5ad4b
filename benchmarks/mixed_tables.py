"""Graphs from tables of numbers and states, beside bnlearn and another version of pgmx.

python -m benchmarks.mixed_tables {simulated,real,picture,sachs,growth} [--release FOLDER]

With --release, the pgmx in that folder is measured, and kept beside the other results.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import gmean, norm

from benchmarks.common import Results, data_folder
from benchmarks.mixed_simulator import KINDS, simulate

SEEDS = range(100, 104)
PEERS = ("bnlearn", "bnlearn on normal scores")
TARGETS = {"akt": ["aktinhib"], "pkc": ["g0076", "pma"], "pip2": ["psitect"]}
TARGETS |= {"mek": ["u0126"], "pka": ["b2camp"]}


def ours(frame, return_type="dag", **options):
    from pgmx.estimators import H2PC  # late, so that --release decides which

    return H2PC(frame, **options).estimate(show_progress=False, return_type=return_type)


def bnlearn(frame, normal_scores):
    numbers = frame.select_dtypes("number")
    if normal_scores:
        frame = frame.assign(**numbers.rank().div(len(frame) + 1).apply(norm.ppf))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        command = ["Rscript", Path(__file__).with_name("bnlearn_mixed.R"), path]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [arc.split() for arc in lines.splitlines()]


def pairs(edges):
    return {frozenset(edge) for edge in edges}


def wrong_adjacencies(learner, kind, n_rows, seed):
    frame, edges = simulate(kind, n_rows, seed)
    found = bnlearn(frame, learner != "bnlearn") if learner in PEERS else ours(frame).edges()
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


def read_table(name):
    return pd.read_csv(data_folder() / "tables" / f"{name}.tsv", sep="\t")


def timed(frame):
    start = time.perf_counter()
    graph = ours(frame)
    seconds, n_parts = time.perf_counter() - start, nx.number_weakly_connected_components(graph)
    return {"seconds": seconds, "edges": graph.number_of_edges(), "components": n_parts}


def real(version):
    results = Results("real_tables")
    ours(simulate("counts", 200, 0)[0])  # compiles
    for name in sorted(path.stem for path in (data_folder() / "tables").glob("*.tsv")):
        print(name, results.get((version, name), partial(timed, read_table(name))), flush=True)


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


def growth(version):
    ours(simulate("counts", 200, 0)[0])
    for n_rows in (5000, 50_000):
        frame = simulate("counts", n_rows, SEEDS[0])[0]
        seconds = timed(frame)["seconds"]
        tracemalloc.start()
        ours(frame)
        megabytes = np.round(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
        print(f"{version}, {n_rows} rows: {seconds:.1f} s, {megabytes} MB", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, real, picture, sachs, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--release", help="a checkout of another version of pgmx")
    arguments = parser.parse_args()
    if arguments.release:
        sys.path.insert(0, arguments.release)
    warnings.simplefilter("ignore", UserWarning)
    parts[arguments.part]("release" if arguments.release else "pgmx")
