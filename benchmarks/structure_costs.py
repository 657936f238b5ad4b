"""What H2PC costs: as rows grow, on the largest network, with gaps or many states, and at start-up.

python -m benchmarks.structure_costs growth | largest | missing | many_states | start_up
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np
import pandas as pd

from benchmarks.common import load_network, peak_megabytes, sample
from benchmarks.structure_learners import ONE_THREAD, learn
from pgmx.estimators import H2PC
from pgmx.metrics import cpdag_distance


def with_gaps(data, seed):
    return data.mask(np.random.default_rng(seed).random(data.shape) < 0.05)


def growth():
    for name, n_rows, gaps in [
        ("alarm", 5_000, False),
        ("alarm", 50_000, False),
        ("alarm", 5_000, True),
        ("hepar2", 5_000, False),
        ("hailfinder", 5_000, False),
    ]:
        costs = []
        for size in (n_rows, 10 * n_rows):
            data = sample(load_network(name), size, seed=1)
            data = with_gaps(data, 1) if gaps else data
            seconds = learn("pgmx", data, np.inf)["seconds"]
            tracemalloc.start()
            H2PC(data).estimate(show_progress=False)
            costs.append((seconds, tracemalloc.get_traced_memory()[1] / 2**20))
            tracemalloc.stop()
        ratios = np.divide(*costs[::-1]).round(1)
        print(f"{name}, {n_rows} rows, {gaps=}: s, MB {np.round(costs, 2).tolist()}, x {ratios}")


def largest():
    data = sample(load_network("link"), 50_000, seed=1)
    for learner in ("pgmx published", "pgmx"):
        seconds = learn(learner, data, np.inf)["seconds"]
        print(
            f"{learner}: {seconds:.1f} s; the process has peaked at {peak_megabytes():.0f} MB",
            flush=True,
        )


def missing():
    alarm = load_network("alarm")
    samples = (with_gaps(sample(alarm, 5_000, seed), seed) for seed in range(1, 11))
    print([cpdag_distance(H2PC(data).estimate(show_progress=False), alarm) for data in samples])


def many_states():
    """100,000 rows in 5,000 shops, which move two numbers and two columns of states."""
    rng = np.random.default_rng(1)
    shop, effects, x = (
        rng.integers(5_000, size=100_000),
        rng.normal(size=(3, 5_000)),
        rng.normal(size=100_000),
    )
    data = pd.DataFrame({"shop": shop, "region": shop % 7}).map("s{}".format).assign(x=x)
    data["sales"] = 2 * effects[0, shop] + x + rng.normal(size=len(x))
    data["basket"] = rng.lognormal(effects[1, shop], 0.5)
    data["returned"] = rng.logistic(size=len(x)) < effects[2, shop] + x
    start, learner = time.process_time(), H2PC(data)
    dag, learned = learner.estimate(**ONE_THREAD), time.process_time()
    learner.to_mixed_network(dag, **ONE_THREAD)
    print(
        sorted(dag.edges),
        f"learn {learned - start:.1f} s, fit {time.process_time() - learned:.1f} s",
    )
    print(f"The process has peaked at {peak_megabytes():.0f} MB")


START_UP = """
from time import perf_counter as now
start = now()
import pgmpy.causal_discovery
with_pgmpy = now()
import numpy, pandas
from pgmx.estimators import H2PC
table = pandas.DataFrame(numpy.random.default_rng(0).integers(2, size=(500, 5)).cumsum(axis=1))
table = table.astype("category")
H2PC(table).estimate(show_progress=False)
print(f"importing pgmpy: {with_pgmpy - start:.1f} s; pgmx and a run: {now() - with_pgmpy:.1f} s")
"""


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        for process in ("first", "second", "third"):
            print(f"{process} process: ", end="", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", START_UP], env=environment, check=True)


if __name__ == "__main__":
    {task.__name__: task for task in (growth, largest, missing, many_states, start_up)}[
        sys.argv[1]
    ]()
