"""Under each joblib backend every result is the local one: nested too, or if a worker dies."""

import os
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from uuid import uuid4

import joblib
import pytest
from distributed import Client, LocalCluster, get_worker
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from pgmx._running import notice, run_tasks
from pgmx.ci_tests import GSq
from pgmx.classifiers import FLPClassifier
from pgmx.estimators import H2PC
from tests.parallel_work import TABLE, WORK, X, Y, do_all
from tests.releases.surface import public_surface

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.filterwarnings("ignore::UserWarning")]
OPTIONS = {"n_jobs": -1, "description": "", "show_progress": False}
PATIENCE = 300  # Seconds after which work counts as hung.
local_results = cache(do_all)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def tasks_run(client):
    return Counter(client.run(lambda dask_worker: dask_worker.state.executed_count))


def on_cluster(client, work):
    with client.as_current(), joblib.parallel_config(backend="dask"):
        return work()


def test_every_call_that_takes_n_jobs_is_tried():
    parallel = {name for name, found in public_surface().items() if "'n_jobs'" in str(found)}
    assert parallel - WORK.keys() == set()


@pytest.mark.parametrize("name", WORK)
def test_workers_give_the_local_result(client, name):
    before = tasks_run(client)
    assert on_cluster(client, WORK[name]) == local_results()[name]
    assert (tasks_run(client) - before).total() > 1


def slow(backend):
    return pytest.param(backend, marks=pytest.mark.slow)


@pytest.mark.parametrize("backend", ["sequential", "threading", slow("loky"), "multiprocessing"])
def test_other_backends_give_the_local_result(backend):
    with joblib.parallel_config(backend):
        assert do_all() == local_results()


@pytest.mark.parametrize("backend", [*map(slow, ["threading", "loky", "multiprocessing"]), "dask"])
def test_work_ends_when_it_fills_every_worker_itself(client, backend):
    expected = local_results()
    with client.as_current(), joblib.parallel_config(backend):
        found = joblib.Parallel(2, timeout=PATIENCE)([joblib.delayed(do_all)()] * 2)
    assert found == [expected] * 2


def test_cross_validation_on_a_cluster(client):
    def scores():
        classifier = FLPClassifier(LogisticRegression())
        return cross_val_score(classifier, X, Y, cv=2, n_jobs=-1).tolist()

    with joblib.parallel_config("sequential"):
        expected = scores()
    assert on_cluster(client, scores) == expected


def test_each_worker_takes_its_share_of_a_network(client, alarm_rows):
    learner, before = H2PC(alarm_rows), tasks_run(client)
    assert list(on_cluster(client, learner.estimate).edges()) == list(learner.estimate().edges())
    counts = tasks_run(client) - before
    shares = [count / counts.total() for count in counts.values()]
    assert shares == pytest.approx([0.5, 0.5], abs=0.25)


def test_an_idle_worker_takes_over_from_a_slow_one(client):
    def work(slow, item):
        time.sleep(0.25 * (get_worker().address == slow))
        return get_worker().address

    slow = min(client.nthreads())
    places = on_cluster(client, lambda: run_tasks(work, slow, range(60), **OPTIONS))
    assert places.count(slow) < 30


def test_a_workers_notice_reaches_the_caller_once(client):
    with pytest.warns(UserWarning, match="decided") as caught:
        on_cluster(client, lambda: run_tasks(lambda m, _: notice(m), "decided", "abc", **OPTIONS))
    assert len(caught) == 1


class Parcel:
    """Takes a new mark each time it is unpacked."""

    def __reduce__(self):
        return Parcel, (), "unpacked"

    def __setstate__(self, state):
        self.mark = uuid4()

    def read(self, item):
        return self.mark


def test_shared_data_is_not_sent_with_each_task(client):
    marks = on_cluster(client, lambda: run_tasks(Parcel.read, Parcel(), range(200), **OPTIONS))
    # On a busy machine, Dask may fetch it again for a task that a worker steals.
    assert len(set(marks)) <= 5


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


@pytest.mark.slow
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
