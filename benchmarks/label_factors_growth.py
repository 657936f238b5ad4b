"""How the time and memory of ILF-Compo and load_arff grow with rows, features and labels.

python -m benchmarks.label_factors_growth {shapes,rows}
"""

import argparse
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.common import Results, data_folder
from benchmarks.label_factors_real import LEVEL, VARIANTS, warm_up
from benchmarks.multilabel_data import load
from pgmx.datasets import load_arff, make_label_factors
from pgmx.estimators import ILFCompo


def factorize(X, Y, conditioning: str) -> None:
    ILFCompo.from_xy(X, Y).estimate(LEVEL, conditioning=conditioning, n_jobs=1, show_progress=False)


def seconds(work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def cost(work) -> dict:
    """Memory is traced in a run of its own, because tracing slows Python down."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds(work), "megabytes": peak / 1e6}


def shapes() -> None:
    """A random part of bibtex, then four times its rows, its features or its labels."""
    results, rng = Results("label_factors_shapes"), np.random.default_rng(0)
    X, Y = load("bibtex")
    X, Y = sparse.csr_array(X.sparse.to_coo()), Y.to_numpy()
    orders = [rng.permutation(size) for size in (*X.shape, Y.shape[1])]
    for shape in [(1800, 450, 39), (7200, 450, 39), (1800, 1800, 39), (1800, 450, 156)]:
        rows, features, labels = (order[:size] for order, size in zip(orders, shape, strict=True))
        for conditioning in VARIANTS:
            work = partial(factorize, X[rows][:, features], Y[rows][:, labels], conditioning)
            results.get((conditioning, *shape), partial(seconds, work))
    print(results.rows("conditioning", "rows", "features", "labels").round(2))


def repeated_rows(name: str, copies: int, folder: str) -> Path:
    text = (data_folder() / "multilabel" / f"{name}.arff").read_text(encoding="utf-8")
    header, keyword, rows = text.partition("@data")
    path = Path(folder, f"{name}{copies}.arff")
    path.write_text(header + keyword + (rows + "\n") * copies, encoding="utf-8")
    return path


def rows() -> None:
    """The same work at ten times the rows."""
    results = Results("label_factors_rows")
    for n_rows in (10_000, 100_000):
        X, Y, _ = make_label_factors(n_rows, [3] * 4, n_features=50, n_states=4)
        for conditioning in VARIANTS:
            work = partial(factorize, X, Y, conditioning)
            results.get((conditioning, n_rows), partial(cost, work))
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, 50))
        work = partial(factorize, X, X[:, :12] + rng.logistic(size=(n_rows, 12)) > 0, "auto")
        results.get(("auto, on numbers", n_rows), partial(cost, work))
    with tempfile.TemporaryDirectory() as folder:
        for name, n_labels in (("yeast", -14), ("corel5k", -374)):
            for copies in (1, 10):
                work = partial(load_arff, repeated_rows(name, copies, folder), n_labels)
                results.get((f"load_arff {name}", copies), partial(cost, work))
    with pd.option_context("display.precision", 2):
        print(results.rows("work", "size"))


if __name__ == "__main__":
    parts = {"shapes": shapes, "rows": rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    warm_up()
    part()
