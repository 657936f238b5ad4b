"""Simulate real tables, predict each of their columns from the rest, and fill gaps, beside peers.

python -m benchmarks.mixed_network [simulation] [prediction] [imputation] [timing] [table ...]

Skill is the percent of a constant guess's squared error (the Brier score, for states) that is
removed, averaged over columns. A column of over ten distinct numbers is scored as a number.
"""

import sys
import time
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from benchmarks.common import Results, data_folder
from pgmx.estimators import H2PC

TABLES = [
    "abalone",
    "adult",
    "auto-mpg",
    "bfi",
    "credit-approval",
    "hungary-chickenpox",
    "light-tunnel",
    "nhefs",
    "nsw-experiment",
    "pima-diabetes",
    "sachs",
    "seoul-bike",
    "wagepan",
]
SEEDS = range(2)
MOST_TRAIN, MOST_TEST, HIDDEN_SHARE = 3000, 500, 0.2


def split(name, seed):
    """Complete rows to train and to test on, and the columns that are scored as numbers."""
    table = pd.read_csv(data_folder() / "tables" / f"{name}.tsv", sep="\t", na_values=["*", "?"])
    table = table.drop(columns="nr") if name == "wagepan" else table  # it identifies each man
    table = table.dropna().sample(frac=1, random_state=seed)
    numbers = [c for c in table.select_dtypes("number") if table[c].nunique() > 10]
    # As categories, the states that only the test rows have are known to every model.
    table = table.astype({c: "category" for c in table if c not in numbers})
    n_test = min(MOST_TEST, len(table) // 4)
    return table[n_test : n_test + MOST_TRAIN], table[:n_test], numbers


def as_matrix(column):
    """A number as one column, and states as one for each."""
    is_state = isinstance(column.dtype, pd.CategoricalDtype)
    return (pd.get_dummies(column) if is_state else column.to_frame()).to_numpy(float)


def skill(guess, truth, seen):
    constant = ((as_matrix(truth) - as_matrix(seen.dropna()).mean(axis=0)) ** 2).sum()
    return 100 * (1 - ((as_matrix(truth) - guess) ** 2).sum() / constant)


def timed(function, *arguments, **options):
    """Processor time on one thread."""
    with threadpool_limits(1):
        start = time.process_time()
        return function(*arguments, **options), time.process_time() - start


def learn(train):
    learner = H2PC(train)
    return learner.to_mixed_network(learner.estimate(show_progress=False), show_progress=False)


@cache
def learned(name, seed):
    return learn(split(name, seed)[0])


def network_guess(network, rows, column, is_number):
    if is_number and column in network.numbers:
        return network.predict(rows, [column], show_progress=False).to_numpy()
    chances = network.predict_probability(rows, [column], show_progress=False).to_numpy()
    return chances @ np.array(network.states[column], float)[:, None] if is_number else chances


def target(column):
    return column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column


def booster(train, column, numbers):
    """With early stopping and a ridge penalty. Without, it overfits, and loses to `linear`."""
    kind = HistGradientBoostingRegressor
    if column not in numbers:  # the stratified split needs two rows of each state
        kind, train = HistGradientBoostingClassifier, train[train[column].duplicated(keep=False)]
    model = kind(max_iter=300, early_stopping=True, l2_regularization=1, random_state=0)
    return model.fit(train.drop(columns=column), target(train[column]))


def linear(train, column, numbers):
    features = [c for c in numbers if c != column]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((StandardScaler(), features), remainder=one_hot)
    model = (
        RidgeCV(np.logspace(-2, 3, 11)) if column in numbers else LogisticRegression(max_iter=500)
    )
    return make_pipeline(encoder, model).fit(train.drop(columns=column), target(train[column]))


def peer_guess(model, test, column):
    rows = test.drop(columns=column)
    if not hasattr(model, "predict_proba"):
        return model.predict(rows)[:, None]
    chances = pd.DataFrame(model.predict_proba(rows), columns=model.classes_)
    return chances.reindex(columns=range(len(test[column].cat.categories)), fill_value=0).to_numpy()


def peer_skills(peer, name, seed):
    train, test, numbers = split(name, seed)
    return {
        c: skill(peer_guess(peer(train, c, numbers), test, c), test[c], train[c])
        for c in test
        if test[c].nunique() > 1
    }


def of_peer(measure, peer, name, seed):
    """Kept apart, since a change to pgmx leaves it as it is."""
    key = measure.__name__, peer.__name__, name, seed
    return Results("mixed_network_peers").get(key, partial(measure, peer, name, seed))


def prediction(name, seed):
    (train, test, numbers), network = split(name, seed), learned(name, seed)
    peers = {peer.__name__: of_peer(peer_skills, peer, name, seed) for peer in (booster, linear)}
    own = {
        c: skill(network_guess(network, test, c, c in numbers), test[c], train[c])
        for c in peers["booster"]
    }
    result = {method: np.mean([*each.values()]) for method, each in {"pgmx": own, **peers}.items()}
    with_ends, without_ends = [], []
    for column in network.numbers:
        low, high = network.predict_quantiles(test, [column], show_progress=False).to_numpy().T
        with_ends.append(test[column].between(low, high).mean())
        without_ends.append(test[column].between(low, high, "neither").mean())
    result |= {"covered": 100 * np.mean(with_ends), "strictly inside": 100 * np.mean(without_ends)}
    return result | {"edges": network.number_of_edges()}


def trees(train, numbers, n_rows):
    """As synthpop: a tree for each column given the earlier ones, whose leaves give real cells."""
    rng, real = np.random.default_rng(0), train.apply(target).to_numpy(float)
    donors = np.empty((n_rows, train.shape[1]), int)
    for place, column in enumerate(train):
        if not place:
            donors[:, 0] = rng.integers(len(train), size=n_rows)
            continue
        kind = DecisionTreeRegressor if column in numbers else DecisionTreeClassifier
        tree = kind(min_samples_leaf=5, random_state=0).fit(real[:, :place], real[:, place])
        leaves = tree.apply(real[:, :place])
        reached = tree.apply(np.take_along_axis(real[:, :place], donors[:, :place], axis=0))
        order = leaves.argsort()
        ends = (leaves[order].searchsorted(reached, side) for side in ("left", "right"))
        donors[:, place] = order[rng.integers(*ends)]
    return pd.DataFrame({c: train[c].array[rows] for c, rows in zip(train, donors.T, strict=True)})


def arf(train, numbers, n_rows):
    """Adversarial random forests, rounded to the table's decimals as a user would round them."""
    from arfpy.arf import arf

    np.random.seed(0)
    if not hasattr(np, "in1d"):  # which arfpy calls, and NumPy has removed
        np.in1d = np.isin
    # It indexes columns by name and by position alike, which today's pandas needs to be the same.
    numbered = train.reset_index(drop=True).set_axis(range(train.shape[1]), axis=1)
    forest = arf(numbered, verbose=False, random_state=0)
    forest.forde()
    rows = forest.forge(n_rows).set_axis(train.columns, axis=1)
    for c in numbers:
        decimals = next((n for n in range(6) if train[c].round(n).equals(train[c])), 12)
        rows[c] = rows[c].astype(float).clip(train[c].min(), train[c].max()).round(decimals)
    return rows


def likeness(simulate, name, seed):
    """The AUC of telling simulated rows from held-out ones, and how near they lie to training rows.

    That is the median distance to the nearest training row, over the same of the held-out rows.
    """
    train, test, numbers = split(name, seed)
    rows = simulate(train, numbers, 2 * len(test))[list(test)]
    rows = rows.astype({c: float if c in numbers else test[c].dtype for c in test})
    both, is_real = pd.concat([test, rows]), np.arange(3 * len(test)) < len(test)
    judge = HistGradientBoostingClassifier(max_iter=60, random_state=0)
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    auc = cross_val_score(judge, both, is_real, cv=folds, scoring="roc_auc").mean()

    def points(table):
        return np.hstack(
            [as_matrix(table[c]) / (train[c].std() if c in numbers else 1) for c in table]
        )

    distances = pairwise_distances_argmin_min(points(both), points(train))[1]
    return {"AUC": auc, "distance": np.median(distances[~is_real]) / np.median(distances[is_real])}


def simulation(name, seed):
    network = learned(name, seed)
    found = {"pgmx": likeness(lambda _, __, n: network.simulate(n, seed=seed), name, seed)}
    peers = (trees, arf) if seed == 0 else (trees,)  # ARF takes a minute for a table
    found |= {peer.__name__: of_peer(likeness, peer, name, seed) for peer in peers}
    return {f"{key} {method}": found[method][key] for key in found["pgmx"] for method in found}


def timing(name, seed):
    train, test, numbers = split(name, seed)
    learner, reading = timed(H2PC, train)
    dag, searching = timed(learner.estimate, n_jobs=1, show_progress=False)
    network, fitting = timed(learner.to_mixed_network, dag, n_jobs=1, show_progress=False)
    _, boosting = timed(lambda: [booster(train, c, numbers) for c in train])
    # Distinct rows, since repeated ones are solved only once.
    rows = pd.concat([test, train])[:1000]
    rows = pd.concat([rows, network.simulate(1000, seed=0)[len(rows) :]], ignore_index=True)
    times = [timed(network.predict, rows, [c], show_progress=False)[1] for c in rows]
    result = {"graph": reading + searching, "fit": fitting, "boosters": boosting}
    return result | {"median column": np.median(times), "slowest column": max(times)}


def iterative_imputer(train, test, numbers):
    """On standardized numbers and one-hot states, each of which gets its largest entry.

    The commonest state has no column. With one, its siblings would explain it, and nothing else.
    """
    commonest = {c: as_matrix(train[c]).sum(axis=0).argmax() for c in train if c not in numbers}

    def encode(table):
        parts = [np.where(table[[c]].isna(), np.nan, as_matrix(table[c])) for c in table]
        parts = [np.delete(p, commonest.get(c, []), 1) for c, p in zip(table, parts, strict=True)]
        return np.hstack(parts), np.cumsum([part.shape[1] for part in parts])[:-1]

    def decode(column, part):
        if column in numbers:
            return part[:, 0]
        chances = np.insert(part, commonest[column], 1 - part.sum(axis=1), axis=1)
        return test[column].cat.categories[chances.argmax(axis=1)]

    scaler, imputer = StandardScaler(), IterativeImputer(random_state=0, keep_empty_features=True)
    imputer.fit(scaler.fit_transform(encode(train)[0]))
    matrix, ends = encode(test)
    parts = np.split(scaler.inverse_transform(imputer.transform(scaler.transform(matrix))), ends, 1)
    return pd.DataFrame({c: decode(c, p) for c, p in zip(test, parts, strict=True)}, test.index)


def imputation(name, seed):
    """Both learn from rows with gaps, and fill the gaps of other rows."""
    train, truth, numbers = split(name, seed)
    rng = np.random.default_rng(seed)
    train, test = (t.mask(rng.random(t.shape) < HIDDEN_SHARE) for t in (train, truth))
    methods = {
        "pgmx": learn(train).impute(test, show_progress=False),
        "iterative": iterative_imputer(train, test, numbers),
    }
    result = {}
    for method, full in methods.items():
        pairs = {c: (full[c][test[c].isna()], truth[c][test[c].isna()]) for c in test}
        skills = [skill(as_matrix(pairs[c][0]), pairs[c][1], train[c]) for c in numbers]
        right = [
            np.mean(a.to_numpy() == b.to_numpy()) for c, (a, b) in pairs.items() if c not in numbers
        ]
        result[f"{method} numbers"] = np.mean(skills)
        result[f"{method} states"] = 100 * np.mean(right) if right else None
    return result


def main(arguments):
    warnings.simplefilter("ignore")
    tasks = {task.__name__: task for task in (simulation, prediction, imputation, timing)}
    tables = [word for word in arguments if word not in tasks] or TABLES
    for name in ("credit-approval", "pima-diabetes"):  # compiles the kernels
        learn(split(name, 0)[0])
    for word in [word for word in arguments if word in tasks] or tasks:
        results = Results(f"mixed_network_{word}")
        for seed in SEEDS[:1] if word == "timing" else SEEDS:
            for name in tables:
                results.get((name, seed), partial(tasks[word], name, seed))
        means = results.rows("table", "seed").drop(columns="seed").groupby("table").mean()
        means.loc["mean"] = means.mean()
        print(means.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
