"""Hidden causes: how many are found, and what they do for held-out likelihood and for time.

python -m benchmarks.hidden_causes [counts] [nothing] [peers] [real] [survey] [table ...]

Times are CPU seconds on one thread, to read the table, learn a graph and fit it.
"""

import sys
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import FactorAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks import hidden_simulator, mixed_simulator, multilabel_data
from benchmarks.common import Results, data_folder, load_network, sample
from pgmx.estimators import H2PC

N_ROWS, MOST_TEST = 1000, 500
# Those that the search was developed on are below 30.
SEED = 30
NETWORKS = ("child", "insurance", "alarm", "hailfinder")
NOISES = ("normal", "uniform", "laplace", "exponential")
N_BINARY_FEATURES = 20


def learn(train, hidden):
    with threadpool_limits(1):
        start, quiet = time.process_time(), {"n_jobs": 1, "show_progress": False}
        learner = H2PC(train)
        network = learner.to_mixed_network(learner.estimate(hidden=hidden, **quiet), **quiet)
        return network, time.process_time() - start


def compare(train, test=None):
    """The network with hidden nodes, and its figures beside those of the one without."""
    (plain, plain_time), (network, hidden_time) = learn(train, False), learn(train, True)
    found = {
        "nodes": len(network.latents),
        "seconds": plain_time,
        "times": hidden_time / plain_time,
    }
    if test is not None:
        for name in plain.states.keys() & test.select_dtypes("number"):  # codes that training had
            test = test[test[name].isin(train[name]) | test[name].isna()]
        logs = [own.log_likelihood(test, show_progress=False) for own in (network, plain)]
        gains = logs[0] - logs[1]
        found |= {"held_out": logs[0].mean(), "gain": gains.mean(), "error": gains.sem()}
    return network, found


def count(causes, children, n_hidden):
    table, sizes = hidden_simulator.with_causes(causes, children, n_hidden, N_ROWS, SEED)
    network, found = compare(table)
    kinds = sorted(len(network.states.get(node, ())) for node in network.latents)
    return found | {"right_number": len(kinds) == n_hidden, "right_kinds": kinds == sorted(sizes)}


def nothing(kind, seed):
    if kind in NETWORKS:
        table = sample(load_network(kind), 2 * N_ROWS, seed)
    elif kind in NOISES:
        table = hidden_simulator.linear_table(kind, N_ROWS, seed)
    else:
        table = mixed_simulator.simulate(kind, N_ROWS, seed)[0]
    return compare(table)[1]


def factor_analysis(train):
    """With the number of factors that cross-validation prefers."""
    model = FactorAnalysis(svd_method="lapack")
    return GridSearchCV(model, {"n_components": range(1, 6)}).fit(train)


def gaussian_mixture(train):
    """With the number of components, and the kind of covariance, that BIC prefers."""
    options = product(range(2, 7), ("spherical", "diag", "tied", "full"))
    models = [GaussianMixture(k, covariance_type=c, n_init=2, random_state=0) for k, c in options]
    return min((model.fit(train) for model in models), key=lambda model: model.bic(train))


PEERS = {
    "sparse factors": (partial(hidden_simulator.factor_table, False), factor_analysis),
    "dense factors": (partial(hidden_simulator.factor_table, True), factor_analysis),
    "round clusters": (partial(hidden_simulator.mixture_table, False), gaussian_mixture),
    "tilted clusters": (partial(hidden_simulator.mixture_table, True), gaussian_mixture),
}


def beside_peer(kind, seed):
    simulate, peer = PEERS[kind]
    table = simulate(5 * N_ROWS, seed)
    train, test = table[:N_ROWS], table[N_ROWS:]
    found = compare(train, test)[1]
    return found | {"over_peer": found["held_out"] - peer(train).score(test)}


def read(name):
    """A real table, or a multi-label set's labels with its commonest binary features."""
    if name not in multilabel_data.THESIS_SETS:
        return pd.read_csv(data_folder() / "tables" / f"{name}.tsv", sep="\t", na_values=["*", "?"])
    features, labels = multilabel_data.load(name)
    flags = features.loc[:, features.nunique() == 2]
    flags = flags.apply(lambda column: column != column.mode()[0])
    flags = flags[flags.mean().nlargest(N_BINARY_FEATURES).index]
    return labels.join(flags, rsuffix=" feature").astype("category")


def split(name, most_train):
    table = read(name).sample(frac=1, random_state=SEED)
    # As categories, the states that only the test rows have are known to both networks.
    table = table.astype(dict.fromkeys(table.select_dtypes(["object", "string"]), "category"))
    n_test = min(MOST_TEST, len(table) // 4)
    return table[n_test : n_test + most_train], table[:n_test]


def real(name):
    return compare(*split(name, N_ROWS))[1]


def survey():
    """Each scale of `bfi` is matched to the hidden node that its items follow most closely."""
    train, test = split("bfi", 3000)
    network, found = compare(train, test)
    items, nodes = [name for name in train if len(name) == 2], sorted(network.latents)
    traits = network.predict(test, nodes, n_samples=100, show_progress=False)
    strengths = pd.DataFrame({node: test[items].corrwith(traits[node]).abs() for node in nodes})
    by_scale = strengths.groupby(lambda item: item[0]).mean()
    matches = {
        scale: {
            "correlation": by_scale.loc[scale, node],
            "children": sum(item[0] == scale for item in items if network.has_edge(node, item)),
        }
        for k, place in zip(*linear_sum_assignment(by_scale, maximize=True), strict=True)
        for scale, node in [(by_scale.index[k], nodes[place])]
    }
    return found | {"item_edges": network.subgraph(items).size(), "scales": matches}


def main(arguments):
    warnings.simplefilter("ignore")
    tables = [path.stem for path in sorted((data_folder() / "tables").glob("*.tsv"))]
    tables = [name for name in tables if name != "bfi"] + list(multilabel_data.THESIS_SETS)
    with_causes = product(hidden_simulator.CAUSES, hidden_simulator.CHILDREN, range(1, 6))
    with_none = product((*mixed_simulator.KINDS, *NOISES, *NETWORKS), [SEED])
    parts = {
        "survey": (survey, [()]),
        "nothing": (nothing, with_none),
        "peers": (beside_peer, product(PEERS, range(SEED, SEED + 3))),
        "real": (real, [(name,) for name in [a for a in arguments if a in tables] or tables]),
        "counts": (count, with_causes),
    }
    mixed = hidden_simulator.with_causes("both", "mixed", 2, 300, 0)[0]
    for table in mixed, mixed.select_dtypes(float), mixed.select_dtypes(float) > 1:
        learn(table, True)  # so that no time includes compiling
    for part in [name for name in parts if name in arguments] or parts:
        results, (measure, keys) = Results(f"hidden_{part}"), parts[part]
        for key in keys:
            results.get(key, partial(measure, *key))
        rows = results.rows()
        if part in ("counts", "nothing", "peers"):
            print(rows.groupby([0, 1] if part == "counts" else 0).mean(numeric_only=True).round(3))
            print(f"Median and greatest ratio of times: {np.quantile(rows.times, [0.5, 1])}")
        else:
            print(rows.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
