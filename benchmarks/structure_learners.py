"""pgmx and its peers behind one call: a table in, edges and CPU seconds out."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pgmpy.base import PDAG

from pgmx.estimators import H2PC, MMHC

ONE_THREAD = {"n_jobs": 1, "show_progress": False}
OURS = {
    "pgmx": lambda data: H2PC(data).estimate(**ONE_THREAD),
    "pgmx published": lambda data: H2PC(data).estimate(refine=False, **ONE_THREAD),
    "pgmx effort": lambda data: H2PC(data).estimate(effort=10, **ONE_THREAD),
    "pgmx mmhc": lambda data: MMHC(data).estimate(**ONE_THREAD),
}
PEERS = [
    *(f"bnlearn {method}" for method in ("h2pc", "h2pc-adf", "mmhc", "tabu", "tabu-1")),
    "pyagrum greedy",
    "pyagrum miic",
    "pgmpy hill-climbing",
]


def learn(learner: str, data: pd.DataFrame, limit: float) -> dict:
    """A run under 2 s is timed as the best of three. One past `limit` has no edges."""
    if learner in OURS:
        graph, seconds = _timed(partial(OURS[learner], data))
        return {"edges": list(graph.edges()), "seconds": seconds}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        codes = {f"c{i}": column.cat.codes for i, (_, column) in enumerate(data.items())}
        pd.DataFrame(codes).to_csv(path, index=False)
        library, method = learner.split()
        command = [sys.executable, "-m", "benchmarks.structure_learners", learner, path]
        if library == "bnlearn":
            command = [
                "Rscript",
                Path(__file__).with_name("bnlearn_peer.R"),
                method,
                path,
                str(limit),
            ]
        try:  # the slack is for starting up and reading the table
            run = subprocess.run(command, capture_output=True, text=True, timeout=limit + 30)
        except subprocess.TimeoutExpired:
            return {"edges": None, "seconds": limit}
    if "elapsed time limit" in run.stderr:
        return {"edges": None, "seconds": limit}
    if run.returncode:
        return {"edges": None, "seconds": None, "error": run.stderr[-300:]}
    seconds, *arcs = run.stdout.splitlines()
    edges = [[data.columns[int(end[1:])] for end in arc.split()] for arc in arcs]
    return {"edges": edges, "seconds": float(seconds)}


def flop(data: pd.DataFrame, restarts: int) -> tuple[PDAG, float]:
    """FLOP's equivalence class, with twice the BIC's penalty, and its seconds."""
    import flopsearch

    marks, seconds = _timed(partial(flopsearch.flop, data.to_numpy(), 2.0, restarts=restarts))
    directed, undirected = (
        [tuple(data.columns[ends]) for ends in np.argwhere(edges)]
        for edges in (marks == 1, np.triu(marks == 2))
    )
    graph = PDAG(directed_ebunch=directed, undirected_ebunch=undirected)
    graph.add_nodes_from(data.columns)
    return graph, seconds


def _timed(function):
    times = []
    while len(times) < 3 and (not times or times[0] < 2):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return result, min(times)


def _python_peer(learner: str, data: pd.DataFrame) -> list:
    if learner == "pgmpy hill-climbing":
        from pgmpy.causal_discovery import HillClimbSearch

        search = HillClimbSearch(scoring_method="bic-d", return_type="dag", show_progress=False)
        return list(search.fit(data).causal_graph_.edges())
    import pyagrum

    search = pyagrum.BNLearner(data)
    search.setNumberOfThreads(1)
    if learner == "pyagrum greedy":
        search.useGreedyHillClimbing().useScoreBDeu()
    else:
        search.useMIIC().useNMLCorrection()
    return [(search.nameFromId(u), search.nameFromId(v)) for u, v in search.learnDAG().arcs()]


if __name__ == "__main__":
    table = "s" + pd.read_csv(sys.argv[2], dtype=str)
    found, elapsed = _timed(partial(_python_peer, sys.argv[1], table.loc[:, table.nunique() > 1]))
    print(elapsed, *(f"{u} {v}" for u, v in found), sep="\n")
