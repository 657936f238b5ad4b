"""Work inside a larger job draws no bar and repeats no notice."""

import re
import sys
import threading
import time
import warnings

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score

from pgmx._running import notice, progress_bar, run_tasks, thread_count
from pgmx.estimators import H2PC, bootstrap_edges


def run(function, items, n_jobs=2, description="Outer"):
    options = {"n_jobs": n_jobs, "description": description, "show_progress": True}
    return run_tasks(lambda _, item: function(item), None, items, **options)


def bars(capsys):
    lines = capsys.readouterr().err.replace("\r", "\n").split("\n")
    return {line.partition(":")[0] for line in lines if "%|" in line}


class Talkative(BaseEstimator):
    def __init__(self, size=1):
        self.size = size

    def fit(self, X, y=None):
        run(notice, ["Something was decided."] * 3, description="Inner")
        return self

    def score(self, X, y=None):
        return self.size


@pytest.fixture
def notices():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def test_quick_work_draws_no_bar(capsys):
    with progress_bar(3, "Quick", show=True) as bar:
        bar.update()
    assert capsys.readouterr() == ("", "")


def test_the_environment_can_silence_bars(instant_bars, capsys, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    run(abs, range(3))
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_the_first_and_the_last_bar(instant_bars, capsys):
    run(time.sleep, [0.12] * 4, n_jobs=1)
    assert re.findall(r"(\d+)%", capsys.readouterr().err) == ["0", "100"]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_only_the_outer_tasks_draw_and_speak(n_jobs, instant_bars, capsys, notices):
    run(Talkative().fit, range(4), n_jobs)
    assert bars(capsys) == {"Outer"}
    assert [(str(w.message), w.filename) for w in notices] == [("Something was decided.", __file__)]


def test_a_bootstrap_draws_no_bar_for_its_searches(asia_rows, instant_bars, capsys):
    bootstrap_edges(asia_rows[:200], 3)
    assert bars(capsys) == {"Reading", "Resampling"}


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_learner_in_a_joblib_loop_draws_none(asia_rows, n_jobs, instant_bars, capsys):
    learn = joblib.delayed(lambda: H2PC(asia_rows[:200]).estimate())
    joblib.Parallel(n_jobs, "threading")([learn()] * 2)
    assert bars(capsys) == set()


def test_each_grid_search_draws_nothing_and_gives_a_notice_once(instant_bars, capsys, notices):
    X = np.zeros((10, 1))
    GridSearchCV(Talkative(), {"size": [1, 2, 3]}).fit(X)
    assert (bars(capsys), len(notices)) == (set(), 1)
    cross_val_score(Talkative(), X)
    assert (bars(capsys), len(notices)) == (set(), 2)
    Talkative().fit(X)
    assert (bars(capsys), len(notices)) == ({"Inner"}, 3)


def test_tasks_run_side_by_side_and_come_back_in_order():
    both_started = threading.Barrier(2, timeout=30)
    assert run(lambda item: (both_started.wait(), item)[1], range(6)) == list(range(6))


def test_a_failed_task_raises_its_own_error():
    with pytest.raises(ZeroDivisionError):
        run(lambda item: 1 / item, [1, 0, 2])
    with pytest.raises(SystemExit):
        run(sys.exit, [1, 2])


def test_n_jobs_is_read_as_joblib_reads_it():
    assert [thread_count(n) for n in (None, 1, 3, -1)] == [1, 1, 3, joblib.cpu_count()]
    with joblib.parallel_config(n_jobs=3):
        assert thread_count(None) == 3
    with joblib.parallel_config("sequential"):
        assert thread_count(3) == 1
