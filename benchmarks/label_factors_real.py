"""ILF-Compo on real data: twins, the race against bnlearn, and the largest sets.

python -m benchmarks.label_factors_real {twins,peer,large}
"""

import argparse
import statistics
import subprocess
import tempfile
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.common import Results, peak_megabytes
from benchmarks.multilabel_data import LARGE_SETS, load
from pgmx.datasets import make_label_factors, make_twin
from pgmx.estimators import ILFCompo
from pgmx.metrics import pairwise_f_measure

LEVEL = 1e-4
VARIANTS = ("auto", "boundary", "propensity")
AS_PUBLISHED = {"significance_level": LEVEL, "correction": None}  # the level is each pair's

# Algorithm 13 through bnlearn's public functions. Prints its seconds, then each label's factor.
# ci.test checks every column that it is handed, so the lean form hands it only those in the test.
BNLEARN = """
suppressMessages(library(bnlearn))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], colClasses = "factor")
labels <- grep("^y", names(data), value = TRUE)
features <- setdiff(names(data), labels)
level <- as.numeric(arguments[2])
lean <- arguments[3] == "lean"
set.seed(0)
start <- proc.time()[["elapsed"]]
boundary <- sapply(labels, simplify = FALSE, function(y)
  learn.mb(data[c(y, features)], y, method = "iamb", test = "sp-mi", B = 100, alpha = level))
dependent <- function(a, b) {
  given <- if (length(boundary[[a]])) list(z = boundary[[a]])
  table <- if (lean) data[c(a, b, boundary[[a]])] else data
  test <- c(list(x = a, y = b, data = quote(table), test = "sp-mi", B = 100), given)
  isTRUE(do.call(ci.test, test)$p.value < level)
}
home <- setNames(seq_along(labels), labels)
for (pair in combn(labels, 2, simplify = FALSE)) {
  a <- pair[1]; b <- pair[2]
  if (home[a] != home[b] && (dependent(a, b) || dependent(b, a))) home[home == home[b]] <- home[a]
}
cat(proc.time()[["elapsed"]] - start, home)
"""


def warm_up() -> None:
    """Load the compiled kernels, which no timing includes."""
    warnings.simplefilter("ignore", UserWarning)
    ILFCompo.from_xy(*make_label_factors(50)[:2]).estimate(show_progress=False)


def twin(name: str, conditioning: str, as_published: bool, seed: int) -> dict:
    X, Y = make_twin(*load(name), random_state=seed)
    options = {"conditioning": conditioning} | (AS_PUBLISHED if as_published else {})
    found = ILFCompo.from_xy(X, Y).estimate(n_jobs=1, show_progress=False, **options)
    half = Y.shape[1] // 2
    halves = tuple(Y.columns[:half]), tuple(Y.columns[half:])
    return {
        "exact": found.factors == halves,
        "joined": any(not any(set(factor) <= set(half) for half in halves) for factor in found),
        "sizes": [len(factor) for factor in found],
    }


def twins(n_shuffles: int = 5) -> None:
    results = Results("label_factors_twins")
    for name in ("emotions", "scene", "yeast"):
        for setting in [("auto", False), *((variant, True) for variant in VARIANTS)]:
            keys = [(name, *setting, seed) for seed in range(n_shuffles)]
            runs = [results.get(key, partial(twin, *key)) for key in keys]
            counts = {key: sum(run[key] for run in runs) for key in ("exact", "joined")}
            print(name, *setting, counts, *(run["sizes"] for run in runs))


def peer() -> None:
    """Both get the same table, without the constant columns that bnlearn refuses."""
    X, Y = (table.iloc[:489].astype(int) for table in load("medical"))
    X, Y = (
        pd.DataFrame(table.loc[:, table.nunique() > 1].to_numpy()).add_prefix(prefix)
        for table, prefix in ((X, "x"), (Y, "y"))
    )
    frame = pd.concat([X, Y], axis=1)
    print(f"{len(frame)} rows, {X.shape[1]} features, {Y.shape[1]} labels")

    def factorize():
        search = ILFCompo(frame, list(Y))
        return search.estimate(LEVEL, conditioning="boundary", n_jobs=1, show_progress=False)

    ours = factorize()
    for form in ("plain", "lean", "lean", "lean"):
        seconds = statistics.median(timeit.repeat(factorize, "gc.enable()", number=1, repeat=9))
        their_seconds, theirs = bnlearn(frame, Y.columns, form)
        print(
            f"bnlearn ({form}) {their_seconds:.1f} s, pgmx {seconds:.3f} s: "
            f"{their_seconds / seconds:.0f} times faster; {len(theirs)} and {len(ours)} factors, "
            f"pairwise F1 between them {pairwise_f_measure(theirs, ours, beta=1):.2f}"
        )


def bnlearn(frame: pd.DataFrame, labels: pd.Index, form: str) -> tuple[float, list]:
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "ilf.R"), Path(folder, "medical.csv")
        script.write_text(BNLEARN)
        frame.to_csv(table, index=False)
        printed = subprocess.check_output(["Rscript", script, table, str(LEVEL), form], text=True)
    seconds, *homes = printed.split()
    return float(seconds), list(labels.groupby(pd.Index(homes)).values())


def whole_set(name: str, conditioning: str) -> dict:
    warm_up()
    X, Y = load(name)
    start = time.process_time()
    found = ILFCompo.from_xy(X, Y).estimate(conditioning=conditioning, n_jobs=1, **AS_PUBLISHED)
    return {
        "seconds": time.process_time() - start,
        "megabytes": peak_megabytes(),
        "factors": len(found),
        "largest": max(map(len, found)),
        "edges": found.graph.number_of_edges(),
    }


def in_new_process(function, *arguments):
    """So that the peak memory is this call's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def large() -> None:
    results = Results("label_factors_large")
    for name in LARGE_SETS:
        for conditioning in VARIANTS:
            results.get(
                (name, conditioning), partial(in_new_process, whole_set, name, conditioning)
            )
    print(results.rows("data set", "conditioning").round(1).to_string(index=False))


if __name__ == "__main__":
    parts = {"twins": twins, "peer": peer, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    warm_up()
    part()
