"""Questions on mixed networks: their errors, their speed, and the coverage of multiple imputation.

python -m benchmarks.mixed_questions [errors] [speed] [coverage] [miceforest]
"""

import sys
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

from benchmarks.brute_force import arrangements, errors, random_network
from benchmarks.common import Results, data_folder
from pgmx.estimators import H2PC

QUIET = {"show_progress": False}
N_NETWORKS, N_ARRANGEMENTS, NOISES = 20, 4, (0.3, 0.03)
TABLES = ("abalone", "adult", "credit-approval", "pima-diabetes", "seoul-bike")
N_RUNS, N_ROWS, N_DRAWS, SLOPE = 200, 300, 10, 0.5
DESIGNS = ("normal", "skewed and binary")


def learn(table):
    learner = H2PC(table)
    return learner.to_mixed_network(learner.estimate(n_jobs=1, **QUIET), n_jobs=1, **QUIET)


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def network_errors(seed, noise):
    net, table = random_network(seed, noise)
    sets = arrangements(net)
    chosen = np.random.default_rng(seed).permutation(len(sets))[:N_ARRANGEMENTS]
    return [errors(net, table.iloc[k], sets[k], round(100 / noise**0.5)) for k in chosen]


def report_errors():
    results = Results("mixed_questions_errors")
    for noise in NOISES:
        found = [
            own
            for seed in range(100, 100 + N_NETWORKS)
            for own in results.get((seed, noise), partial(network_errors, seed, noise))
        ]
        print(f"Noise of {noise}\n{pd.DataFrame(found).describe([0.5, 0.9]).round(4)}")


def with_gaps(name):
    """Complete rows to train on, up to 1,000 others, and those with a fifth of their cells gone."""
    table = pd.read_csv(data_folder() / "tables" / f"{name}.tsv", sep="\t", na_values=["*", "?"])
    table = table.dropna().sample(frac=1, random_state=0)
    numbers = [c for c in table.select_dtypes("number") if table[c].nunique() > 10]
    table, n = table.astype({c: "category" for c in table if c not in numbers}), len(table) // 4
    train, test = table[min(n, 1000) :][:3000], table[: min(n, 1000)]
    return train, test, test.mask(np.random.default_rng(0).random(test.shape) < 0.2), numbers


def speed(name):
    train, test, rows, numbers = with_gaps(name)
    net, target = learn(train), train[numbers].corr().abs().sum().idxmax()

    def error(filled):
        squares = ((filled[numbers] - test[numbers]) / train[numbers].std()) ** 2
        return squares[rows[numbers].isna()].stack().mean()

    def coded(table):
        return table.apply(lambda c: c if c.name in numbers else c.cat.codes.where(c.notna()))

    peer = IterativeImputer(random_state=0).set_output(transform="pandas").fit(coded(train))
    filled, seconds = timed(net.impute, rows, **QUIET)
    theirs, their_seconds = timed(peer.transform, coded(rows))
    tracemalloc.start()
    drawn = net.simulate(1_000_000, seed=0, **QUIET)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "rows": len(rows),
        "impute": seconds,
        "error": error(filled),
        "IterativeImputer": their_seconds,
        "its error": error(theirs),
        "predict": timed(net.predict, rows, [target], **QUIET)[1],
        "peak over result": peak / drawn.memory_usage().sum(),
        "log_likelihood": timed(net.log_likelihood, drawn[:50_000], **QUIET)[1],
    }


def report_speed():
    results = Results("mixed_questions_speed")
    found = {name: results.get((name,), partial(speed, name)) for name in TABLES}
    print(pd.DataFrame(found).T.round(3).to_string())


def study(design, seed):
    """x is lost more often where y is high, in about 40% of rows, and z in 15% by chance."""
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    z = rng.normal(size=N_ROWS) if design == "normal" else 1.0 * (rng.random(N_ROWS) < 0.4)
    x = 0.5 * z + rng.normal(size=N_ROWS)
    x = x if design == "normal" else np.exp(x / 2)
    y = SLOPE * x + 0.5 * z + rng.normal(size=N_ROWS)
    x[rng.random(N_ROWS) < expit(stats.zscore(y) - 0.5)] = np.nan
    z[rng.random(N_ROWS) < 0.15] = np.nan
    return pd.DataFrame({"x": x, "y": y, "z": z})


def pooled_slope(tables):
    """Of y on x beside z, and half of its 95% interval: Rubin's rules, as in Barnard and Rubin."""
    slopes, variances, n = [], [], len(tables)
    for table in tables:
        design = np.column_stack([table[["x", "z"]].astype(float), np.ones(len(table))])
        coefficients, [squares], *_ = np.linalg.lstsq(design, table.y)
        slopes.append(coefficients[0])
        variances.append(squares / (len(table) - 3) * np.linalg.inv(design.T @ design)[0, 0])
    between = (1 + 1 / n) * np.var(slopes, ddof=1) if n > 1 else 0
    total, complete = np.mean(variances) + between, len(tables[0]) - 3
    observed = (complete + 1) / (complete + 3) * complete * (1 - between / total)
    freedom = 1 / ((between / total) ** 2 / max(n - 1, 1) + 1 / observed)
    return np.mean(slopes), stats.t(freedom).ppf(0.975) * np.sqrt(total)


def by_pgmx(table, seed):
    return learn(table).impute(table, n_draws=N_DRAWS, seed=seed, **QUIET)


def by_miceforest(table, seed):
    import miceforest

    table = table.astype({"z": "category"}) if table.z.nunique() == 2 else table
    kernel = miceforest.ImputationKernel(table, num_datasets=N_DRAWS, random_state=seed)
    kernel.mice(3, num_threads=1)
    return [kernel.complete_data(draw) for draw in range(N_DRAWS)]


def coverage(method, design, seed):
    tables, seconds = timed(method, study(design, seed), seed)
    slope, half = pooled_slope(tables)
    covers = abs(slope - SLOPE) < half
    return {"covers": covers, "bias": slope - SLOPE, "width": 2 * half, "seconds": seconds}


def report_coverage(name, method, n_runs=N_RUNS):
    results = Results(f"mixed_questions_{name}")
    for seed in range(n_runs):
        for design in DESIGNS:
            results.get((design, seed), partial(coverage, method, design, seed))
    found = results.rows("design", "seed").groupby("design")
    print(f"{name}\n{found.mean().assign(seed=found.size()).rename(columns={'seed': 'runs'})}")


PARTS = {
    "errors": report_errors,
    "speed": report_speed,
    "coverage": partial(report_coverage, "pgmx", by_pgmx),
    "miceforest": partial(report_coverage, "miceforest", by_miceforest, N_RUNS // 4),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
