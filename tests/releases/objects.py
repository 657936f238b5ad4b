"""One object of each public class that holds state, and what each is asked.

Run this file at a release to store its objects and their answers: `python objects.py FILE`.
"""

import io
import lzma
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from pgmx import causal_discovery, ci_tests, estimators, structure_score
from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.inference import FGFM, FLP
from pgmx.models import FactorizedModel, LabelConstraints, LabelFactorization, MixedBayesianNetwork

QUIET = {"n_jobs": 1, "show_progress": False}
FEATURES, LABELS = ["dose", "age", "site"], ["a", "b", "c", "d"]
EDGES = [("dose", "a"), ("a", "b"), ("site", "c"), ("age", "d"), ("site", "grade")]
MIXED_EDGES = [
    *EDGES, ("age", "cost"), ("site", "cost"), ("dose", "visits"), ("age", "stars"),
    ("dose", "wave"), ("a", "refund"), ("cost", "total"), ("refund", "total"), ("age", "day"),
]  # fmt: skip


def make_columns(n_rows=160):
    """Numbers and text, both with gaps; a and b depend on each other given the features."""
    rng = np.random.default_rng(0)
    dose, age, shared = rng.normal(size=(3, n_rows)).round(2)
    site = rng.choice(["north", "south", "Zürich"], n_rows)
    noise = rng.normal(scale=0.4, size=(4, n_rows))
    labels = np.array([dose + shared, shared, (site == "north") - 0.5, age]) + noise > 0
    grade = np.where(rng.random(n_rows) < 0.7, site, "south")
    return {
        "dose": np.where(rng.random(n_rows) < 0.05, np.nan, dose).tolist(),
        "age": age.tolist(),
        "site": np.where(rng.random(n_rows) < 0.05, None, site).tolist(),
        **dict(zip(LABELS, labels.astype(int).tolist(), strict=True)),
        "grade": [{"north": "low", "south": "mid"}.get(name, "high") for name in grade],
    }


def with_more_kinds(table):
    """Adds a skewed number, a count, a rating, a curve, a mass at zero, a sum and a date."""
    rng = np.random.default_rng(1)
    noise, age, dose = rng.normal(size=(5, len(table))), table.age, table.dose.fillna(0)
    cost = np.exp(3 + 0.6 * age + (table.site == "north") + 0.3 * noise[0]).round(2)
    refund = (table.a * np.exp(2 + 0.5 * noise[1])).round(2)
    return table.assign(
        cost=cost,
        visits=rng.poisson(np.exp(2 + 0.7 * dose)),
        stars=(3 + age + 0.5 * noise[2]).round().clip(1, 5).astype(int),
        wave=(dose**2 + 0.2 * noise[3]).round(3),
        refund=refund,
        total=(cost - refund).round(2),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta((90 * (age + noise[4])).round(), "D"),
    )


def features(name, table):
    if "precomputed" in name:
        noise = np.random.default_rng(2).random((len(table), len(LABELS)))
        return (0.3 * table[LABELS] + 0.7 * noise).round(3)
    if "more kinds" in name:
        return with_more_kinds(table).drop(columns=LABELS)
    if "sparse" in name:
        return sparse.csr_matrix(table[["dose", "age"]].fillna(0).clip(lower=0).to_numpy())
    return table[FEATURES]


def make_objects(table):
    Y, mixed = table[LABELS], table[[*LABELS, "grade"]]
    factors, linear = [["a", "b"], ["c"], ["d"]], LogisticRegression()
    with_grade = [["a", "b"], ["c", "grade"], ["d"]]
    factorization = estimators.ILFCompo(table, labels=list(mixed)).estimate(**QUIET)
    rules = LabelConstraints(implies=[("a", "b")], exclusive=[["c", "d"]], min_labels=1)
    unfitted = {
        "FLPClassifier": (FLPClassifier(), mixed),
        "FLPClassifier estimator": (FLPClassifier(linear), mixed),
        "FLPClassifier chain": (FLPClassifier(None, with_grade, distribution="chain"), mixed),
        "FLPClassifier estimator chain": (FLPClassifier(linear, factors, distribution="chain"), Y),
        "FLPClassifier sparse": (FLPClassifier(None, [[0, 1], [2], [3]]), sparse.csr_matrix(Y)),
        "FLPClassifier classes": (FLPClassifier(), table["grade"]),
        "FGFMClassifier": (FGFMClassifier(), Y),
        "FGFMClassifier estimator sparse": (FGFMClassifier(linear, beta=2), Y.to_numpy()),
        "FGFMClassifier chain": (FGFMClassifier(None, factors, distribution="chain"), Y),
        "FGFMClassifier two_step": (FGFMClassifier(None, factors, two_step=True), Y),
        "FGFMClassifier two_step estimator": (FGFMClassifier(linear, factors, two_step=True), Y),
        "FactorizedModel": (FactorizedModel(with_grade), mixed),
        "FactorizedModel selected": (FactorizedModel(factorization, select_features=True), mixed),
        "FLPClassifier precomputed": (FLPClassifier("precomputed"), Y),
        "FLPClassifier rules": (FLPClassifier(constraints=rules), Y),
        "FLPClassifier gaps": (FLPClassifier(None, factors), Y.mask(np.eye(len(Y), 4, dtype=bool))),
        "FLPClassifier more kinds": (FLPClassifier(None, "joint"), Y),
        "FGFMClassifier macro": (FGFMClassifier(None, factors, average="macro"), Y),
        "FGFMClassifier micro estimator": (FGFMClassifier(linear, factors, average="micro"), Y),
        "MarkovBoundarySelector": (estimators.MarkovBoundarySelector(), Y),
    }
    objects = {
        name: estimator.set_params(**QUIET).fit(features(name, table), labels)
        for name, (estimator, labels) in unfitted.items()
    }
    learner = estimators.H2PC(table, n_bins=3)
    network = learner.to_bayesian_network(DAG(EDGES))
    states, numbers = table[["site", "c", "a"]], table[["age", "d", "a"]].astype(float)
    objects |= {
        "LabelFactorization": factorization,
        "H2PC": learner,
        "MMHC": estimators.MMHC(table, discrete=["a"], n_bins=3),
        "causal_discovery.H2PC": causal_discovery.H2PC(**QUIET).fit(table),
        "bootstrap": estimators.bootstrap_edges(table[["a", "b", "site"]], 3, **QUIET),
        "network": network,
        "FLP": FLP(network),
        "FGFM": FGFM(network, max_cells=10_000, random_state=3),
        "FisherZ": ci_tests.FisherZ(numbers),
        "BICGauss": structure_score.BICGauss(numbers),
        "BDeu": structure_score.BDeu(states, 3),
    }
    more = with_more_kinds(table)
    design = {"weights": 1 + table.c, "interventions": pd.DataFrame({"a": table.index < 20})}
    mixed_network = estimators.H2PC(more).to_mixed_network(DAG(MIXED_EDGES), **QUIET)
    objects |= {
        "LabelConstraints": rules,
        "H2PC numbers": estimators.H2PC(table, **design),
        "MixedBayesianNetwork": mixed_network,
        "FLP mixed": FLP(mixed_network),
        "MixedTest": ci_tests.MixedTest(table[["age", "d", "a"]]),
        "MixedScore": structure_score.MixedScore(table[["age", "d", "a"]]),
    }
    for name in ("ILFCompo", "ILFDAG", "ILFGeneral", "ILFInter"):
        objects[name] = getattr(estimators, name)(table, LABELS, FEATURES, n_bins=2)
    for name in ("GSq", "ChiSquare", "PermutationGSq"):
        objects[name] = getattr(ci_tests, name)(states)
    for name in ("K2", "LogLikelihood", "AIC", "BIC", "MDL"):
        objects[name] = getattr(structure_score, name)(states)
    return objects


def answers(name, item, table):
    """What a user would ask of this object, in plain containers."""
    rows = table[:24]
    X = features(name, rows)
    if isinstance(item, FLPClassifier | FGFMClassifier | FactorizedModel):
        found = [item.predict(X), item.predict_proba(X), item.classes_, item.factorization_.factors]
        if isinstance(item, FactorizedModel):
            found += [item.log_likelihood(X, rows[list(found[0])]), item.predict(X, "hamming")]
    elif isinstance(item, estimators.MarkovBoundarySelector):
        found = [item.get_support(), item.transform(X).shape]
    elif isinstance(item, LabelFactorization):
        found = [item.factors, item.features, sorted(item.graph.edges(data="p_value"))]
    elif isinstance(item, estimators.H2PC | estimators.MMHC):
        found = [item.bin_edges, item.state_names, item.parents_children("b")]
    elif isinstance(item, causal_discovery.H2PC):
        found = [sorted(item.causal_graph_.edges()), item.adjacency_matrix_]
    elif name == "bootstrap":
        found = [item.edges, sorted(item.network.edges())]
    elif name == "network":
        found = [item.copy().graph["bin_edges"], item.get_cpds("a").values]
    elif isinstance(item, LabelConstraints):
        found = repr(item)
    elif isinstance(item, MixedBayesianNetwork):
        full = with_more_kinds(table).dropna()[:24]
        found = [sorted(item.edges()), item.states, item.log_likelihood(full)]
        for column in ("cost", "visits", "stars", "wave", "refund", "total", "grade", "a"):
            found.append(item.predict(full.drop(columns=column), [column]))
        found.append(item.predict_probability(full.drop(columns="site"), ["site"]))
        found.append(item.predict_quantiles(full.drop(columns="wave"), ["wave"], q=[0.1, 0.9]))
    elif name == "FLP mixed":
        full = with_more_kinds(table).dropna()[:24].drop(columns=LABELS)
        found = [item.predict(full, LABELS, **QUIET), item.predict_probability(full, LABELS)]
    elif isinstance(item, FLP | FGFM):
        marginal = item.query(["a"], {"dose": 0.7, "site": "Zürich"}, show_progress=False)
        found = [item.predict(X, LABELS, **QUIET), marginal.values]
    elif name.startswith("ILF"):
        found = item.estimate(**QUIET).factors
    elif hasattr(item, "run_test"):
        found = item.run_test(*item.data.columns[:2], ["a"])
    else:
        found = item.local_score(item.data.columns[1], (item.data.columns[0], "a"))
    return plain(found)


def plain(value):
    if sparse.issparse(value):
        return {"sparse": plain(value.toarray())}
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("list"))
    if isinstance(value, np.ndarray | np.generic | pd.Series):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value))
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    columns = make_columns()
    table = pd.DataFrame(columns)
    objects = make_objects(table)
    objects["LabelFactorization"].to_json(text := io.StringIO())
    objects["MixedBayesianNetwork"].to_json(network_text := io.StringIO())
    stored = {
        "columns": columns,
        "pickles": {name: pickle.dumps(item) for name, item in objects.items()},
        "answers": {name: answers(name, item, table) for name, item in objects.items()},
        "json": text.getvalue(),
        "network json": network_text.getvalue(),
    }
    Path(sys.argv[1]).write_bytes(lzma.compress(pickle.dumps(stored)))
