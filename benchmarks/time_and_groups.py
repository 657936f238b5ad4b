"""Dependent rows: false edges, dynamic graphs beside three peers, and rolling forecasts.

python -m benchmarks.time_and_groups false_edges | graphs | forecasts

The peers need `pip install tigramite lingam`.
"""

import sys
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.common import Results, data_folder
from pgmx.estimators import H2PC

QUIET = {"n_jobs": 1, "show_progress": False}
LAGS = 3


def series(rng, n_rows, autocorrelation, n_columns=8):
    return lfilter([1], [1, -autocorrelation], rng.normal(size=(n_rows, n_columns)), axis=0)


def panel(rng, n_groups, length, noise):
    own = rng.normal(size=(n_groups, 8)).repeat(length, axis=0)
    return pd.DataFrame(own + noise * rng.normal(size=own.shape)), np.arange(len(own)) // length


def as_states(values):
    return pd.DataFrame(values).apply(lambda x: pd.qcut(x, 3, labels=[*"abc"]).astype(str))


def with_id(frame, ids):
    return frame.assign(id=[f"p{i}" for i in ids]).sample(frac=1, random_state=0)


INDEPENDENT = {
    **{f"series, {a}": partial(series, n_rows=500, autocorrelation=a) for a in (0.5, 0.8, 0.95, 1)},
    "walks of 100 steps": lambda rng: series(rng, 100, 1),
    "walks that grow": lambda rng: np.exp(0.02 * series(rng, 300, 1) + np.c_[:300] / 100),
    "walks under noise": lambda rng: series(rng, 500, 1) + 3 * series(rng, 500, 0),
    "smooth series": lambda rng: series(rng, 300, 0.9).cumsum(axis=0),
    "series of states, 0.9": lambda rng: as_states(series(rng, 1000, 0.9)),
    "panel with an id": lambda rng: with_id(*panel(rng, 100, 10, 0.5)),
    "panel without": lambda rng: panel(rng, 100, 10, 0.5)[0],
    "panel of states": lambda rng: with_id(
        as_states(panel(rng, 100, 10, 0.5)[0]), np.r_[:1000] // 10
    ),
    "panel of walks": lambda rng: with_id(
        pd.DataFrame(np.vstack([series(rng, 40, 1) for _ in range(25)])), np.r_[:1000] // 40
    ).sort_index(),
}


def false_edges(n_seeds=20):
    """The share of the 28 pairs of 8 independent columns that are joined.

    The first three tables of each kind are also read as independent rows.
    """

    def measure(name, seed):
        frame, shares = pd.DataFrame(INDEPENDENT[name](np.random.default_rng(100 + seed))), {}
        for role, independent in [("default", False), ("independent=True", True)][: 1 + (seed < 3)]:
            dag = H2PC(
                frame.drop(columns="id", errors="ignore") if independent else frame,
                independent=independent,
            ).estimate(**QUIET)
            shares[role] = 100 * sum("id" not in edge for edge in dag.edges()) / 28
        return shares

    results = Results("time_false_edges")
    for key in product(INDEPENDENT, range(n_seeds)):
        results.get(key, partial(measure, *key))
    print(results.rows("table", "seed").groupby("table", sort=False).mean().iloc[:, 1:].round(1))


CURVES = (
    lambda x: x + 5 * x**2 * np.exp(-(x**2) / 20) / 4,  # after Runge (2020)
    lambda x: 2 * np.tanh(x),
    lambda x: 1.5 * np.abs(x) - 1,
    lambda x: 2 * np.sin(x),
)


def simulate(kind, n_hidden, seed, n_rows=500, n_columns=8):
    """A table, and its edges (source, lag, target). A third of those between series are at lag 0.

    Each hidden factor is a slow series that acts on three of the columns.
    """
    rng = np.random.default_rng(seed)
    while True:
        links = {(v, 1, v): (rng.uniform(0.3, 0.9), None) for v in range(n_columns)}
        order = rng.permutation(n_columns).tolist()
        while len(links) < 2.5 * n_columns:
            u, v = rng.choice(n_columns, 2, replace=False).tolist()
            lag = 0 if rng.random() < 1 / 3 else int(rng.integers(1, LAGS + 1))
            if lag or order.index(u) < order.index(v):
                curve = (
                    CURVES[rng.integers(4)] if kind == "nonlinear" and rng.random() < 0.7 else None
                )
                links[u, lag, v] = rng.uniform(0.2, 0.5) * rng.choice([-1, 1]), curve
        is_state = (kind == "mixed") & (np.arange(n_columns) % 2 == 1)
        values = rng.normal(size=(n_rows + 100, n_columns))
        values[:, ::3] = rng.laplace(size=values[:, ::3].shape) / np.sqrt(2)
        for factor in series(rng, len(values), 0.8, n_hidden).T:
            values[:, rng.choice(n_columns, 3, replace=False)] += 0.4 * factor[:, None]
        values[:LAGS] = 0
        for t, v in product(range(LAGS, len(values)), order):
            for (u, lag, target), (slope, curve) in links.items():
                if target == v:
                    values[t, v] += slope * (curve or float)(values[t - lag, u])
            if is_state[v]:
                values[t, v] = np.sign(values[t, v])
        if np.abs(values).max() < 30:
            frame = pd.DataFrame(values[100:])
            return frame.astype(dict.fromkeys(np.flatnonzero(is_state).tolist(), int)), set(links)


def ours(frame):
    dag = H2PC(frame, lags=LAGS).estimate(**QUIET)
    return [(u, -lag, v) for (u, lag), (v, _) in dag.edges()]


def pcmci_plus(frame, test="linear", level=0.01):
    """An edge that it leaves undirected is given one way."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.independence_tests.regressionCI import RegressionCI
    from tigramite.independence_tests.robust_parcorr import RobustParCorr
    from tigramite.pcmci import PCMCI

    is_state = np.broadcast_to(frame.dtypes.map(lambda dtype: dtype.kind == "i"), frame.shape)
    chosen = {"linear": ParCorr, "ranks": RobustParCorr, "mixed": RegressionCI}[test]()
    types = is_state.astype(int) if test == "mixed" else None
    graph = PCMCI(DataFrame(frame.to_numpy(float), data_type=types), chosen).run_pcmciplus(
        tau_max=LAGS, pc_alpha=level
    )["graph"]
    marks = np.argwhere((graph != "") & (graph != "<--")).tolist()
    return [(u, lag, v) for u, v, lag in marks if graph[u, v, lag] == "-->" or u < v]


def var_lingam(frame):
    from lingam import VARLiNGAM

    model = VARLiNGAM(LAGS, criterion=None, prune=True, random_state=0).fit(frame.to_numpy(float))
    return [(u, lag, v) for lag, v, u in np.argwhere(model.adjacency_matrices_).tolist()]


def granger(frame, level=0.01):
    """Each coefficient of a full VAR is tested, so that it names the lag. It has none at lag 0."""
    from statsmodels.tsa.api import VAR

    p_values = VAR(frame.to_numpy(float)).fit(LAGS).pvalues[1:].reshape(LAGS, frame.shape[1], -1)
    return [(u, lag + 1, v) for lag, u, v in np.argwhere(p_values < level).tolist()]


METHODS = {"pgmx": ours, "PCMCI+": pcmci_plus, "VAR-LiNGAM": var_lingam, "Granger": granger}
# PCMCI+ also runs with the test that suits each kind of table, or at a looser level.
SUITED = {"linear": {"level": 0.05}, "nonlinear": {"test": "ranks"}, "mixed": {"test": "mixed"}}


def graphs(n_seeds=5):
    """F1 of directed edges with their lags. Each series' edges to itself are left out."""

    def f1(found, true, keeps):
        found, true = (
            {e for e in edges if e[0] != e[2] and keeps(e[1])} for edges in (found, true)
        )
        return 2 * len(found & true), len(found) + len(true)

    def measure(method, *recipe):
        frame, start = simulate(*recipe)[0], time.process_time()
        learn = METHODS.get(method, partial(pcmci_plus, **SUITED[recipe[0]]))
        return {"edges": learn(frame), "seconds": time.process_time() - start}

    for kind in "linear", "nonlinear", "mixed":  # so that loading kernels is not timed
        ours(simulate(kind, 0, 99)[0])
    peers, own, rows = Results("time_graphs_peers"), Results("time_graphs"), []
    for recipe in product(("linear", "nonlinear", "mixed"), (0, 2), range(n_seeds)):
        true = simulate(*recipe)[1]
        for method in *METHODS, "PCMCI+, suited":
            key = method, *recipe
            result = (own if method == "pgmx" else peers).get(key, partial(measure, *key))
            for edges, keeps in ("all", np.isfinite), ("lagged", bool), ("lag 0", np.logical_not):
                counts = f1(map(tuple, result["edges"]), true, keeps)
                rows.append((*recipe[:2], method, edges, *counts, result["seconds"] / n_seeds))
    table = pd.DataFrame(
        rows, columns=["kind", "hidden", "method", "edges", "hits", "n", "seconds"]
    )
    sums = table.groupby(["edges", "kind", "hidden", "method"], sort=False).sum()
    print((sums.hits / sums.n).unstack().round(2), sums.seconds["all"].unstack().round(2), sep="\n")


def real_series():
    """Each table with its lags, the first origin, the distance between origins, and the horizon."""
    from statsmodels.datasets import macrodata

    yield "macrodata", macrodata.load_pandas().data.drop(columns=["year", "quarter"]), 2, 120, 8, 8
    chickenpox = pd.read_csv(data_folder() / "tables" / "hungary-chickenpox.tsv", sep="\t")
    yield "chickenpox", chickenpox, 2, 360, 19, 8


def forecast_errors(frame, lags, origin, horizon):
    """Each method's errors [step, column] and hits, after fitting to the rows before `origin`."""
    from statsmodels.tsa.api import VAR

    past, truth = frame[:origin], frame[origin : origin + horizon].to_numpy(float)
    learner = H2PC(past, lags=lags)
    net = learner.to_mixed_network(learner.estimate(**QUIET), **QUIET)
    found = net.forecast(past, horizon, q=[0.05, 0.95], show_progress=False)
    ends = (found[[f"{name}_{level}" for name in frame]].to_numpy() for level in (0.05, 0.95))
    methods = {"pgmx": (found[frame.columns].to_numpy(), *ends)}
    values, ahead = past.to_numpy(float), np.c_[1 : horizon + 1]
    changes = np.diff(values, axis=0)
    walk, width = values[-1] + ahead * changes.mean(0), 1.645 * changes.std(0) * np.sqrt(ahead)
    methods["walk with drift"] = walk, walk - width, walk + width
    is_log = values.min(axis=0) > 0
    logs = np.where(is_log, np.log(np.abs(values) + 1e-300), values)
    for order in range(1, lags + 1):
        methods[f"VAR({order})"] = VAR(values).fit(order).forecast_interval(values, horizon, 0.1)
        of_logs = VAR(logs).fit(order).forecast_interval(logs, horizon, 0.1)
        methods[f"VAR({order}) of logs"] = [
            np.where(is_log, np.exp(x.clip(max=50)), x) for x in of_logs
        ]
    return {
        method: {
            "errors": (mean - truth).tolist(),
            "covered": ((low <= truth) & (truth <= high)).mean(),
        }
        for method, (mean, low, high) in methods.items()
    }


def forecasts():
    """RMSE as a share of the walk's, in the geometric mean over columns; and coverage of 90%."""
    results = Results("time_forecasts")
    for name, frame, lags, first, distance, horizon in real_series():
        runs = [
            results.get((name, origin), partial(forecast_errors, frame, lags, origin, horizon))
            for origin in range(first, len(frame) - horizon + 1, distance)
        ]
        errors = {
            m: np.sqrt(np.mean([np.square(run[m]["errors"]) for run in runs], 0)) for m in runs[0]
        }
        table = pd.DataFrame(
            {
                m: np.exp(np.log(e / errors["walk with drift"]).mean(axis=1))
                for m, e in errors.items()
            },
            range(1, horizon + 1),
        ).T
        table["all"] = table.mean(axis=1)
        table["covered"] = [np.mean([run[m]["covered"] for run in runs]) for m in errors]
        print(
            name,
            f"({len(runs)} origins)",
            table[[1, 4, horizon, "all", "covered"]].round(2),
            sep="\n",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:]:
        {"false_edges": false_edges, "graphs": graphs, "forecasts": forecasts}[part]()
