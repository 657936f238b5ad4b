"""A small call of each public name that takes `n_jobs`, with a result that `==` compares."""

from functools import partial

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from sklearn.linear_model import LogisticRegression

from pgmx import causal_discovery, estimators
from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.datasets import make_label_factors
from pgmx.estimators import (
    H2PC,
    MMHC,
    ILFCompo,
    MarkovBoundarySelector,
    bootstrap_edges,
    bootstrap_factors,
)
from pgmx.inference import FGFM, FLP, estimate_effect
from pgmx.models import FactorizedModel, MixedBayesianNetwork

X, Y, TRUTH = make_label_factors(300, (2, 1, 1), n_features=2, n_states=4)
TABLE = pd.concat([X, Y], axis=1)
LABELS = list(Y)
MIXED = TABLE.assign(amount=Y.y0 + np.random.default_rng(0).normal(size=len(Y)))


def edges(graph):
    return list(graph.edges())


def factors(name, **options):
    found = getattr(estimators, name)(TABLE, LABELS).estimate(**options)
    return found.factors, found.features, list(found.graph.edges.data())


def probabilities(model):
    return pd.DataFrame(model.fit(X, Y).predict_proba(X[:20])).round(9).to_dict()


def answers(engine, method, *variables):
    """Most rows have gaps of their own."""
    dag = DAG([("x0", "y0"), ("y0", "y1"), ("x1", "y2"), ("x0", "y3")])
    rows = TABLE.mask(np.random.default_rng(0).random(TABLE.shape) < 0.4)
    ask = getattr(engine(H2PC(TABLE).to_bayesian_network(dag)), method)
    return ask(X[:20], *variables).to_dict() if variables else ask(rows).to_dict()


def mixed_rows(learner=None):
    dag = DAG([("x0", "y0"), ("y0", "amount")])
    network = (
        learner(MIXED).to_mixed_network(dag) if learner else MixedBayesianNetwork(dag).fit(MIXED)
    )
    return network.simulate(seed=0).round(9).to_dict()


WORK = {
    "models.MixedBayesianNetwork.fit": mixed_rows,
    "estimators.H2PC.to_mixed_network": lambda: mixed_rows(H2PC),
    "estimators.MMHC.to_mixed_network": lambda: mixed_rows(MMHC),
    "estimators.H2PC.estimate": lambda: edges(H2PC(TABLE).estimate()),
    "numbers and states": lambda: edges(H2PC(MIXED[["y0", "y1", "amount"]]).skeleton()),
    "estimators.H2PC.skeleton": lambda: edges(H2PC(TABLE).skeleton()),
    "estimators.MMHC.estimate": lambda: edges(MMHC(TABLE).estimate()),
    "estimators.MMHC.skeleton": lambda: edges(MMHC(TABLE).skeleton()),
    "causal_discovery.H2PC": lambda: sorted(causal_discovery.H2PC().fit(TABLE).causal_graph_.edges),
    "estimators.bootstrap_edges": lambda: bootstrap_edges(TABLE, 3).edges.to_dict(),
    "inference.estimate_effect": lambda: (
        estimate_effect(MIXED, "y0", "amount", adjust_for=["y1"]).estimate.round(9).tolist()
    ),
    "estimators.ILFCompo.estimate": lambda: factors("ILFCompo"),
    "propensity": lambda: factors("ILFCompo", conditioning="propensity"),
    "estimators.bootstrap_factors": lambda: bootstrap_factors(TABLE, LABELS, 3).consensus,
    "residuals": lambda: (
        ILFCompo.from_xy(X.astype(int) + np.sin(range(300))[:, None], Y).estimate().factors
    ),
    "estimators.ILFInter.estimate": lambda: factors("ILFInter"),
    "estimators.ILFGeneral.estimate": lambda: factors("ILFGeneral"),
    "estimators.ILFDAG.estimate": lambda: factors("ILFDAG"),
    "estimators.MarkovBoundarySelector": lambda: [*MarkovBoundarySelector().fit(X, Y).support_],
    "models.FactorizedModel": lambda: probabilities(FactorizedModel(TRUTH, LogisticRegression())),
    "classifiers.FLPClassifier": lambda: probabilities(FLPClassifier()),
    "classifiers.FGFMClassifier": lambda: probabilities(FGFMClassifier(LogisticRegression())),
    **{
        f"inference.{engine.__name__}.{method}": partial(answers, engine, method, *variables)
        for engine in (FLP, FGFM)
        for method, *variables in [
            ("predict", LABELS),
            ("predict_probability", LABELS),
            ("log_probability",),
            ("impute",),
        ]
    },
}


def do_all():
    return {name: work() for name, work in WORK.items()}
