"""The default H2PC beside an earlier checkout of pgmx, on the same samples and in one run.

    git worktree add ../baseline COMMIT
    python -m benchmarks.structure_baseline networks ../baseline [--rows 5000] [--names alarm ...]
    python -m benchmarks.structure_baseline wide ../baseline [--seeds 1 2 3]

A stopped run goes on where it was.
"""

import argparse
import sys
from functools import cache, partial
from pathlib import Path

import networkx as nx
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor
from scipy.stats import gmean

from benchmarks.common import Results
from benchmarks.structure import OTHERS, TEST_SEED, THESIS, judge, rows_of
from benchmarks.wide_tables import gene_expression, questionnaire
from pgmx.estimators import H2PC
from pgmx.metrics import held_out_log_likelihood

WIDE = {"questionnaire": (questionnaire, 2_000), "genes": (gene_expression, 60)}


@cache
def process_of(checkout):
    """A process that imports pgmx from `checkout`, and has run once on each kind of table."""
    learn, tables = learner(), (questionnaire(200, 0, 9), gene_expression(200, 0, 9))

    def start():
        sys.path.insert(0, checkout)
        for table in tables:
            learn(table, checkout)

    return ProcessPoolExecutor(1, initializer=start)


def learner():
    """A nested function is sent whole, so the process need not import these benchmarks."""

    def learn(data, checkout):
        import time
        import warnings

        from pgmx import estimators

        assert estimators.__file__.startswith(checkout)
        warnings.simplefilter("ignore")
        times = []
        while len(times) < 3 and sum(times) < 1:
            start = time.perf_counter()
            dag = estimators.H2PC(data).estimate(show_progress=False)
            times.append(time.perf_counter() - start)
        return {"edges": list(dag.edges()), "seconds": min(times)}

    return learn


def learn_with(checkout, data):
    folder = str(checkout.resolve())
    return process_of(folder).submit(learner(), data(), folder).result()


def networks(arguments):
    for name in arguments.names or THESIS + OTHERS:
        for n_rows in arguments.rows:
            for seed in arguments.seeds:
                data = partial(rows_of, name, n_rows, seed)
                yield (name, n_rows, seed), data, partial(judge, name)


def wide(arguments):
    for name in arguments.names or WIDE:
        make, n_rows = WIDE[name]
        for seed in arguments.seeds:
            yield (name, n_rows, seed), partial(make, n_rows, seed), partial(held_out, make)


def held_out(make, data, edges):
    graph = nx.empty_graph(data.columns, nx.DiGraph)
    graph.add_edges_from(edges)
    network = H2PC(data).to_bayesian_network(graph)
    return {"held out": held_out_log_likelihood(network, make(5_000, TEST_SEED))}


def _judged(assess, data, edges):
    return assess(data(), edges)


def main(cases, checkouts, judged):
    runs, verdicts, rows = Results("structure-baseline"), Results("structure-baseline-judged"), []
    for case, data, assess in cases:
        for version, folder in checkouts.items():
            run = runs.get((*case, version), partial(learn_with, folder, data))
            row = {"table": case[0], "rows": case[1], "version": version, "seconds": run["seconds"]}
            if judged:
                row |= verdicts.get((*case, version), partial(_judged, assess, data, run["edges"]))
            rows.append(row)
    table = pd.DataFrame(rows).groupby(["rows", "table", "version"], sort=False).mean().unstack()
    table["speed-up", ""] = table.seconds.baseline / table.seconds.pgmx
    print(table.round(3).to_string())
    for n_rows, part in [*table.groupby("rows"), ("all", table)]:
        print(f"{n_rows} rows: {gmean(part['speed-up']):.2f} times as fast", end="")
        for measure, shift in (("shd", 1), ("kl", 0)):
            if measure in part:
                ratios = (part[measure].pgmx + shift) / (part[measure].baseline + shift)
                print(f", {measure} ratio {gmean(ratios):.2f}", end="")
        print()


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (networks, wide)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--names", nargs="+")
    parser.add_argument("--times-only", action="store_true", help="judge the graphs in a later run")
    parsed = parser.parse_args()
    versions = {"baseline": parsed.checkout, "pgmx": Path(__file__).parents[1]}
    main(tasks[parsed.task](parsed), versions, judged=not parsed.times_only)
