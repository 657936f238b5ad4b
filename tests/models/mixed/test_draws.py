"""Simulated rows and multiple imputation."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tests.models.mixed.networks import fit, shop, shop_table

pytestmark = pytest.mark.filterwarnings("error")


def test_draws_are_new_without_a_seed():
    net, rows = shop(), shop_table(6, 1).assign(age=np.nan)
    assert not net.simulate(20).equals(net.simulate(20))
    assert net.simulate(20, seed=1).equals(net.simulate(20, seed=1))
    assert not net.impute(rows, n_draws=1)[0].equals(net.impute(rows, n_draws=1)[0])
    assert net.impute(rows, n_draws=2, seed=1)[1].equals(net.impute(rows, n_draws=2, seed=1)[1])


def test_imputed_tables_keep_their_cells_and_get_values_like_them():
    table = shop_table(40, 2).astype({"visits": "Int32", "member": "boolean"}).set_axis([7] * 40)
    rows = table.mask(np.random.default_rng(0).random(table.shape) < 0.3)
    first, second = shop().impute(rows, n_draws=2, seed=0)
    assert first.dtypes.equals(rows.dtypes) and first.notna().all(axis=None)
    assert first.where(rows.notna().to_numpy()).equals(rows) and not first.equals(second)
    assert first.age.equals(first.age.round(1))
    assert [len(own) for own in shop().impute(rows[:0], n_draws=2)] == [0, 0]
    with pytest.raises(ValueError, match="n_draws"):
        shop().impute(rows, n_draws=0)


@pytest.mark.parametrize(
    "row",
    [
        {"age": None, "member": None, "visits": 6, "region": "east"},
        {"age": None, "member": None, "visits": None, "spend": 40.0},
        {"age": 52.0, "member": None, "region": None, "visits": 6, "spend": None},
    ],
    ids=["grid", "sample", "states"],
)
def test_equal_rows_get_independent_draws_from_their_posterior(row):
    net = shop()
    [drawn] = net.impute(pd.DataFrame([row] * 2000), n_draws=1, seed=0)
    chance = net.predict_probability(row, ["member"]).member_True[0]
    assert drawn.member.astype(bool).mean() == pytest.approx(chance, abs=0.055)
    number = "spend" if row["age"] else "age"
    low, high = net.predict_quantiles(row, [number], [0.6, 0.9]).iloc[0]
    assert drawn[number].between(low, high).mean() == pytest.approx(0.3, abs=0.055)


def test_draws_vary_as_much_as_few_rows_leave_the_line_in_doubt():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(size=40)})
    net = fit(frame, {"x": [], "y": ["x"]})
    tables = net.impute(pd.DataFrame({"x": x.mean(), "y": [np.nan] * 400}), n_draws=60, seed=0)
    noise = np.std(frame.y - np.polyval(np.polyfit(x, frame.y, 1), x), ddof=2)
    right = noise * np.sqrt(1 / 40 + 1 / 400)  # with fixed parameters, under a third of this
    assert np.std([table.y.mean() for table in tables]) == pytest.approx(right, rel=0.3)


def test_simulation_takes_little_more_memory_than_its_result():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 12)).cumsum(axis=1))
    net = fit(frame, {v: [v - 1] if v else [] for v in frame})
    tracemalloc.start()
    rows = net.simulate(150_000, seed=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.4 * rows.memory_usage().sum() and rows[11].nunique() == len(rows)


def test_a_weak_edge_that_the_graph_lacks_is_in_the_draws():
    rng = np.random.default_rng(0)
    x, y = rng.multivariate_normal([0, 0], [[1, 0.2], [0.2, 1]], 400).T
    frame = pd.DataFrame({"x": x, "y": y})
    frame.loc[:199, "x"] = np.nan
    tables = fit(frame, {"x": [], "y": []}).impute(frame, n_draws=20, seed=0)
    found = np.mean([table[:200].x.corr(table[:200].y) for table in tables])
    assert 0.5 < found / frame.x.corr(frame.y) < 1.1


def test_draws_keep_a_sum_a_bound_and_a_cell_that_does_not_apply():
    rng, n = np.random.default_rng(0), 500
    works, paid = rng.random(n) < 0.6, rng.lognormal(3, 0.5, n).round(2)
    frame = pd.DataFrame({"works": works, "paid": paid, "fee": rng.poisson(30, n)})
    frame["wage"] = np.where(works, rng.normal(30, 4, n).round(2), np.nan)
    frame["total"] = (frame.paid + frame.fee).round(2)
    frame["refund"] = (paid * rng.beta(4, 1, n)).round(2)
    graph = {"wage": ["works"], "total": ["paid", "fee"], "refund": ["paid"]}
    net, rows = fit(frame, graph), frame[:80].mask(rng.random((80, 6)) < 0.4)
    for table in net.impute(rows, n_draws=2, seed=0):
        assert ((table.paid + table.fee - table.total).abs() < 0.02).all()
        assert (table.refund <= table.paid).mean() > 0.98
        assert (table.wage.notna() == table.works).all()
    ends = net.predict_quantiles(pd.DataFrame({"works": [True, False, None]}), ["wage"]).to_numpy()
    assert np.isnan(ends[1]).all() and ends[2] == pytest.approx(ends[0], abs=0.1)


def test_simulated_shares_are_never_negative_unless_an_intervention_makes_them_so():
    shares = np.random.default_rng(0).dirichlet([4, 4, 1], 1000)
    frame = pd.DataFrame(100 * shares[:, :2], columns=["a", "b"]).round(1)
    frame["c"] = (100 - frame.a - frame.b).round(1).clip(lower=0)
    net = fit(frame, {"a": [], "b": ["a"], "c": ["a", "b"]})
    rows = net.simulate(5000, seed=0)
    assert rows.c.min() >= 0 and rows.sum(axis=1).to_numpy() == pytest.approx(100)
    assert net.simulate(3, do={"a": 70, "b": 40}, seed=0).c.tolist() == pytest.approx([-10] * 3)
