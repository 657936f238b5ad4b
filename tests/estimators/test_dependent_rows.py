"""Series, panels and copies count as the evidence that they are, and sorted tables as before."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_iris, load_wine

from pgmx.estimators import H2PC, MMHC, ILFCompo, bootstrap_edges, bootstrap_factors
from pgmx.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
QUIET = {"show_progress": False, "n_jobs": 1}


def series(n_rows, autocorrelation, n_columns=6, seed=0):
    noise = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return pd.DataFrame(lfilter([1], [1, -autocorrelation], noise, axis=0))


def panel(n_groups, length, noise, n_columns=6):
    rng = np.random.default_rng(0)
    own = rng.normal(size=(n_groups, n_columns)).repeat(length, axis=0)
    return pd.DataFrame(own + noise * rng.normal(size=own.shape)), np.arange(len(own)) // length


def shuffled(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def pairs(frame, learner=H2PC, **options):
    edges = learner(frame, **options).estimate(**QUIET).edges()
    return {tuple(sorted(edge)) for edge in edges if not {"id", "day"} & set(edge)}


def notices(frame, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        H2PC(frame, **options)
    return [text for own in caught if "evidence" in (text := str(own.message))]


DAYS = pd.date_range("2020", periods=400)
PEOPLE, IDS = panel(80, 8, 0.4)
DEPENDENT = {
    "walks": (series(200, 1), "order given"),
    "a date index": (series(400, 0.95).set_axis(DAYS), "order of 'index'"),
    "a date column": (shuffled(series(400, 0.95).assign(day=DAYS.astype(str))), "order of 'day'"),
    "states": (series(600, 0.97) > 0, "order given"),
    "gaps": (series(300, 0.95, 4).mask(series(300, 0, 4, seed=1) > 1.5), "order given"),
    "an id": (shuffled(PEOPLE.assign(id=[f"p{i}" for i in IDS])), "same 'id'"),
    "no id": (PEOPLE, "order given"),
    "a join": (pd.concat([series(150, 0, 12) > 0] * 10), "counts as 1[45]. rows"),
}


@pytest.mark.parametrize("kind", DEPENDENT)
def test_independent_columns_of_dependent_rows_are_not_joined(kind):
    frame, sign = DEPENDENT[kind]
    with pytest.warns(DataWarning, match=sign) as caught:
        assert pairs(frame) == set()
    assert len(caught) == 1


def test_rows_can_be_declared_independent():
    frame = series(400, 0.95)
    assert not notices(frame, independent=True)
    assert pairs(frame, independent=True) == pairs(shuffled(frame)) != set()


@pytest.mark.parametrize("learner", [H2PC, MMHC])
@pytest.mark.parametrize("autocorrelation", [0.5, 1])
def test_a_chain_of_series_is_found(learner, autocorrelation):
    frame = series(600, autocorrelation, 5)
    frame[1] += frame[0]
    frame[2] += frame[1]
    assert pairs(frame, learner) == {(0, 1), (1, 2)}


def test_slow_noise_under_a_quick_cause_joins_nothing():
    cause = series(600, 0, 1, seed=1)[0]
    frame = series(600, 0.98, 5).add(20 * cause, axis=0)
    frame[5] = cause
    assert pairs(frame, time=range(600)) == {(v, 5) for v in range(5)}


def test_a_curve_between_series_is_found():
    frame = series(800, 0.9, 4)
    frame[1] += frame[0] ** 2
    assert pairs(frame) == {(0, 1)}


def test_columns_of_whole_groups_count_once_for_each():
    frame, ids = panel(150, 8, 0)
    frame[1] += 0.6 * frame[0]
    frame[6] = series(1200, 0, 1, seed=1)
    assert pairs(frame, groups=ids) == pairs(frame.assign(g=ids), groups="g") == {(0, 1)}


def test_tests_and_resamples_weigh_the_rows():
    frame = series(400, 0.97, 5)
    frame[1] += frame[0]
    learner = pickle.loads(pickle.dumps(H2PC(frame, time=DAYS)))
    assert learner.markov_boundary(0, significance_level=0.01) == {1}
    assert learner.parents_children(2, significance_level=0.01) == set()
    assert len(bootstrap_edges(learner, 4, **QUIET).network.edges()) == 1


def test_label_searches_weigh_the_rows():
    frame, ids = panel(150, 6, 0.2, 7)
    frame[1] += frame[0]
    X, Y = frame.iloc[:, 5:], (frame.iloc[:, :5] > 0).add_prefix("y")
    search = pickle.loads(pickle.dumps(ILFCompo.from_xy(X.to_numpy(), Y, groups=ids)))
    assert list(search.estimate(**QUIET).graph.edges) == [("y0", "y1")]
    named = shuffled(X.join(Y).assign(id=ids))
    found = bootstrap_factors(named, list(Y), 3, groups="id", **QUIET).consensus
    assert list(found.graph.edges) == [("y0", "y1")]
    assert len(ILFCompo.from_xy(X, Y, independent=True).estimate(**QUIET).graph.edges) > 1


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_sorted_or_stacked_table_is_no_series(load):
    frame = load(as_frame=True).frame
    assert not notices(frame)
    assert not notices(frame.drop(columns="target"))
    for keys in frame.columns[:1], frame.columns[2:4], frame.columns[::-1]:
        assert not notices(shuffled(frame).sort_values(list(keys), ignore_index=True))


def test_states_that_repeat_by_chance_or_by_sorting_are_no_copies(alarm_rows, asia_rows):
    for frame in alarm_rows, asia_rows, pd.get_dummies(alarm_rows.iloc[:, :6]):
        assert not notices(frame)
        assert not notices(frame.sort_values(list(frame.columns[:8]), ignore_index=True))


def test_gaps_do_not_hide_that_counties_are_series(data_folder):
    frame = pd.read_csv(data_folder / "tables" / "hungary-chickenpox.tsv", sep="\t")
    for seed in range(12):
        assert notices(frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.2))


def test_noise_about_each_man_joins_nothing_but_his_id(data_folder):
    frame = pd.read_csv(data_folder / "tables" / "wagepan.tsv", sep="\t")
    men = frame.pop("nr").factorize()[0]
    noise = series(545, 0, 3).add_prefix("noise").iloc[men].reset_index(drop=True)
    found = pairs(frame.join(noise))
    assert ("educ", "lwage") in found
    assert not [pair for pair in found if "noise" in "".join(pair)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "persn"}, "Did you mean 'person'"),
        ({"groups": [1, 2]}, "one value for each"),
        ({"groups": [1, 1, None, 2]}, "groups is missing in rows 2"),
        ({"time": "person"}, "time must hold dates or numbers"),
        ({"time": [1, 2, None, 4]}, "time is missing in rows 2"),
        ({"groups": "person", "independent": True}, "Drop independent"),
    ],
)
def test_bad_groups_and_times_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        H2PC(pd.DataFrame({"person": [*"aabb"], "x": [0.5, 1, 2, 3]}), **options)


def test_the_numbers_of_people_are_neither_fitted_nor_simulated():
    rng = np.random.default_rng(0)
    numbers = rng.choice(np.arange(700_000, 800_000), 100, replace=False)
    traits = rng.normal(size=(100, 3)).repeat(6, axis=0) + rng.normal(0, 0.3, (600, 3))
    frame = pd.DataFrame(traits, columns=list("abc")).assign(patient=numbers.repeat(6))
    with pytest.warns(DataWarning, match="identifier-like.*'patient'"):
        learner = H2PC(frame)
    network = learner.to_mixed_network(learner.estimate())
    assert not network.edges
    assert not network.simulate(200, seed=0).patient.isin(numbers).any()
