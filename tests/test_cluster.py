"""On a Dask cluster every result is the local one, even if a worker dies."""

import os
from contextlib import suppress
from uuid import uuid4

import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from sklearn.linear_model import LogisticRegression

from pgmx._running import run_tasks
from pgmx.ci_tests import GSq
from pgmx.classifiers import FLPClassifier
from pgmx.datasets import make_label_factors
from pgmx.estimators import H2PC, ILFDAG, ILFCompo, ILFGeneral, ILFInter, bootstrap_edges

pytestmark = pytest.mark.xdist_group("cluster")
X, Y, _ = make_label_factors(600, (3, 2, 1))
TABLE = pd.concat([X, Y], axis=1)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def n_tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def on_cluster(client, work):
    with client.as_current(), joblib.parallel_config(backend="dask"):
        return work()


def p_values(factorization):
    return factorization.factors, factorization.features, list(factorization.graph.edges.data())


WORK = {
    "H2PC": lambda: list(H2PC(TABLE).estimate().edges()),
    "published H2PC": lambda: list(H2PC(TABLE).estimate(refine=False).edges()),
    "bootstrap": lambda: bootstrap_edges(TABLE, 6).edges.to_dict(),
    "ILFCompo": lambda: p_values(ILFCompo(TABLE, list(Y)).estimate()),
    "propensity": lambda: p_values(ILFCompo(TABLE, list(Y)).estimate(conditioning="propensity")),
    "ILFInter": lambda: p_values(ILFInter(TABLE, list(Y)).estimate()),
    "ILFGeneral": lambda: p_values(ILFGeneral(TABLE, list(Y)).estimate()),
    "ILFDAG": lambda: p_values(ILFDAG(TABLE, list(Y)).estimate()),
    "classifier": lambda: FLPClassifier().fit(X, Y).predict_proba(X[:20]).round(9).tolist(),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WORK)
def test_workers_give_the_local_result(client, name):
    local, before = WORK[name](), n_tasks_run(client)
    assert on_cluster(client, WORK[name]) == local
    assert n_tasks_run(client) > before + 1


class Parcel:
    """Takes a new mark each time it is unpacked."""

    def __reduce__(self):
        return Parcel, (), "unpacked"

    def __setstate__(self, state):
        self.mark = uuid4()

    def read(self, item):
        return self.mark


def test_shared_data_reaches_each_worker_once(client):
    options = {"n_jobs": -1, "description": "", "show_progress": False}
    marks = on_cluster(client, lambda: run_tasks(Parcel.read, Parcel(), range(200), **options))
    assert len(set(marks)) <= 2


def die_once(marker):
    """End this process if it is a worker, and the first to come here."""
    with suppress(ValueError, FileExistsError):
        get_worker()
        marker.touch(exist_ok=False)
        os._exit(1)


def test_a_worker_that_dies_while_testing_changes_nothing(client, tmp_path):
    test = GSq(TABLE)

    def fatal_test(x, y, given, significance_level):
        if x == "y2":
            die_once(tmp_path / "died")
        return test(x, y, given, significance_level)

    def learn():
        return list(H2PC(TABLE).estimate(fatal_test, refine=False).edges())

    client.wait_for_workers(2)
    assert learn() == on_cluster(client, learn)
    assert (tmp_path / "died").exists()


def test_a_worker_that_dies_while_fitting_changes_nothing(client, tmp_path):
    class FatalRegression(LogisticRegression):
        def fit(self, X, y):
            die_once(tmp_path / "died")
            return super().fit(X, y)

    def fit():
        return FLPClassifier(FatalRegression(), "independent").fit(X, Y).predict_proba(X)

    client.wait_for_workers(2)
    assert fit() == pytest.approx(on_cluster(client, fit))
    assert (tmp_path / "died").exists()
