import io

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG

from pgmx.estimators import H2PC

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N_ROWS = 1500


@pytest.mark.parametrize("n_copies", [1, 3])
def test_whole_numbers_measure_or_name(n_copies):
    rng = np.random.default_rng(0)
    zone, age = rng.integers(101, 161, N_ROWS), rng.integers(18, 78, N_ROWS)
    frame = pd.DataFrame({"zone": zone, "age": age, "visits": rng.poisson(9, N_ROWS)})
    frame["rent"] = rng.normal(size=161)[zone] + age / 20 + rng.normal(size=N_ROWS)
    frame["population"] = rng.lognormal(6, 2, 161).round()[zone]
    frame["loss"] = rng.integers(100, 4000, 40)[rng.integers(40, size=N_ROWS)] * (age < 28)
    frame = pd.concat([frame] * n_copies)
    with pytest.warns(UserWarning, match="as quantities in 'age', 'loss', 'population', 'visits'"):
        assert set(H2PC(frame).bin_edges) == set(frame) - {"zone"}
    overruled = H2PC(frame, discrete=["age"], continuous=["zone"])
    assert set(overruled.bin_edges) == set(frame) - {"age"}


def test_heaped_amounts_are_numbers_although_each_heap_has_its_own_mean():
    rng = np.random.default_rng(0)
    amounts = np.append(rng.integers(1, 20, 400) * 20, rng.choice(range(30, 900), 80))
    frame = pd.DataFrame({"amount": amounts, "other": rng.normal(size=900)[amounts]})
    frame["other"] += rng.normal(size=480)
    assert "amount" in H2PC(frame).bin_edges


def test_zeros_get_one_bin_and_the_rest_share_the_others():
    rng = np.random.default_rng(0)
    rain = rng.exponential(5, 2000) * (rng.random(2000) < 0.15)
    edges = H2PC(pd.DataFrame({"rain": rain})).bin_edges["rain"]
    sizes = np.bincount(np.searchsorted(edges, rain))
    assert sizes[0] == (rain == 0).sum()
    assert sizes[1:] == pytest.approx([(rain > 0).sum() / 3] * 3, abs=2)


def test_each_column_may_have_its_own_bins():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(18, 90, (300, 3)), columns=list("abc"))
    edges = H2PC(frame, n_bins={"a": [40, 65], "b": 6}).bin_edges
    assert (edges["a"], len(edges["b"]), len(edges["c"])) == ([40, 65], 5, 3)
    with pytest.warns(UserWarning, match="No value of 'a' is beyond its outer cut point"):
        H2PC(frame, n_bins={"a": [0, 40, 65, np.inf]})
    with pytest.raises(ValueError, match="must be increasing"):
        H2PC(frame, n_bins={"a": [65, 40]})


def test_a_networks_bin_edges_are_no_ones_value():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"pay": rng.lognormal(10, 1, 300).round(2), "age": rng.permutation(300)})
    frame["rain"] = rng.exponential(5, 300) * (rng.random(300) < 0.5)
    learner = H2PC(frame, continuous=list(frame), n_bins={"age": [150]})
    edges = learner.to_bayesian_network(DAG([("pay", "age"), ("age", "rain")])).graph["bin_edges"]
    assert edges["age"] == [150] and edges["rain"][0] == 0
    assert all(edge % 1 == 0 for edge in edges["pay"])
    assert not frame.isin([*edges["pay"], *edges["rain"][1:]])[["pay", "rain"]].any(axis=None)
    for name, cells in frame.items():
        assert (np.searchsorted(edges[name], cells) == learner.data[name].cat.codes).all()


def survey():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 80, 300).round(2)
    frame = pd.DataFrame({"age": age, "income": (age * 40 + rng.normal(0, 400, 300)).round()})
    frame["job"] = np.where(age + rng.normal(0, 5, 300) > 60, "retired", "working")
    return frame.mask(rng.random(frame.shape) < 0.05)


@pytest.mark.parametrize("mark", ["*", "?", " ", ".", "-"])
def test_a_mark_among_numbers_is_a_gap(mark):
    clean = survey().dropna(subset="job") if mark == "-" else survey()
    marked = pd.read_csv(io.StringIO(clean.to_csv(index=False, na_rep=mark)))
    before = marked.copy()
    with pytest.warns(UserWarning, match="is read as numbers"):
        learner = H2PC(marked)
    assert learner.data.equals(H2PC(clean).data)
    assert learner.bin_edges == H2PC(clean).bin_edges
    assert marked.equals(before)
