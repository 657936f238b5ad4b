"""`summary` and `check`, against least squares, formulas and graphs that are known."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pgmpy.base import DAG
from scipy.special import expit
from scipy.stats import entropy

from pgmx.exceptions import ModelWarning
from pgmx.models import MixedBayesianNetwork

EDGES = [("a", "b"), ("a", "y"), ("b", "y"), ("flag", "y"), ("flag", "kind"), ("y", "last")]


@cache
def table(n=2000):
    rng = np.random.default_rng(0)
    a, *noise = rng.normal(size=(4, n))
    df = pd.DataFrame({"a": a, "b": a + noise[0], "flag": rng.random(n) < 0.5})
    df["y"] = 2 * df.a - 0.5 * df.b + df.flag + noise[1]
    df["kind"] = np.where(rng.random(n) < 0.2 + 0.5 * df.flag, "<b>", rng.choice(["p", "q"], n))
    return df.assign(last=df.y + noise[2])


@cache
def network():
    return MixedBayesianNetwork(EDGES).fit(table(), n_jobs=1)


def test_sizes_intervals_and_information():
    df, file = table(), io.StringIO()
    network().to_json(file)
    summary = MixedBayesianNetwork.from_json(io.StringIO(file.getvalue())).summary()
    assert set(zip(summary.source, summary.target, strict=True)) == set(EDGES)
    into_y = summary[summary.target == "y"].set_index("source").loc[["a", "b", "flag"]]
    line = sm.OLS(df.y, sm.add_constant(df[into_y.index].astype(float))).fit()
    assert np.allclose(into_y.effect, line.params[1:], atol=0.02)
    assert np.allclose(into_y.high - into_y.low, 2 * 1.96 * line.bse[1:], rtol=0.2)
    assert np.allclose(into_y.nats, np.log1p(line.tvalues[1:] ** 2 / len(df)) / 2, atol=0.04)
    assert into_y.contrast.tolist() == ["per unit", "per unit", "True vs False"]
    [kind] = summary[summary.target == "kind"].itertuples()
    shares = pd.crosstab(df.flag, df.kind, normalize="index")
    assert kind.measure == "P(<b>)" and kind.low < 0.5 < kind.high
    assert kind.effect == pytest.approx(shares["<b>"].diff().iloc[1], abs=0.01)
    information = entropy(shares.mean()) - entropy(shares, axis=1).mean()
    assert kind.nats == pytest.approx(information, abs=0.02)


@pytest.mark.slow
def test_a_curve_without_a_slope_has_information_and_a_logit_a_slope():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    df = pd.DataFrame({"x": x, "u": x**2 + rng.normal(size=1500), "s": rng.random(1500) < expit(x)})
    curve, logit = MixedBayesianNetwork(["xu", "xs"]).fit(df, n_jobs=1).summary().itertuples()
    assert abs(curve.effect) < 0.1 and curve.nats > 0.3
    assert logit.low < np.polyfit(x, expit(x), 1)[0] < logit.high < logit.low + 0.06


def test_the_rows_ask_for_the_edges_that_were_left_out_and_no_others():
    found = network().check(table())
    assert list(found)[:4] == ["source", "target", "p_value", "nats"]
    assert found.empty
    lacking = MixedBayesianNetwork([e for e in EDGES if e not in [("b", "y"), ("flag", "kind")]])
    lacking.add_node("kind")
    gappy = table().mask(np.random.default_rng(0).random(table().shape) < 0.05)
    found = lacking.fit(table(), n_jobs=1).check(gappy)
    assert {*map(frozenset, found.values[:, :2])} == {frozenset("by"), frozenset(("flag", "kind"))}
    assert not found.hidden_cause.any()
    assert found.p_value.is_monotonic_increasing and found.p_value.max() < 1e-20
    assert found.nats.between(0.09, 0.16).all()  # log(1.25) / 2, and 0.13
    with pytest.raises(ValueError, match="'last'"):
        network().check(table().drop(columns="last"))


def test_a_notebook_shows_the_summary_as_text():
    net = MixedBayesianNetwork([("flag", "kind")])
    assert net._repr_html_() is None
    html = net.fit(table(), n_jobs=1)._repr_html_()
    assert "P(&lt;b&gt;)" in html and "<b>" not in html and "nats" in html


@pytest.mark.slow
def test_a_tight_relation_asks_for_no_edge():
    rng = np.random.default_rng(0)
    x, w = rng.uniform(0, 900, 800), rng.uniform(0, 80, 800)
    df = pd.DataFrame({"x": x, "w": w, "y": x + w + rng.normal(size=800)})
    df["z"] = x / 100 + w / 20 + rng.normal(size=800)
    assert MixedBayesianNetwork(["xy", "wy", "xz", "wz"]).fit(df, n_jobs=1).check(df).empty


def test_a_hidden_cause_is_named_until_it_is_declared():
    trait, *noise = np.random.default_rng(0).normal(size=(6, 800))
    df = pd.DataFrame(np.transpose(trait + noise), columns=[*"abcde"])
    with pytest.warns(ModelWarning, match="hidden common cause: 'a', 'b', 'c', 'd', 'e'"):
        found = MixedBayesianNetwork(["ab", "bc", "cd", "de"]).fit(df, n_jobs=1).check(df)
    assert found.hidden_cause.all()
    net = MixedBayesianNetwork(DAG([("h", name) for name in df], latents={"h"})).fit(df, n_jobs=1)
    assert net.check(df).empty
    assert np.allclose(net.summary().effect, 1, atol=0.15)


def test_a_dynamic_network():
    series = np.random.default_rng(0).normal(size=(1500, 2))
    for t in range(1, 1500):
        series[t] += 0.8 * series[t - 1, 0], 0.5 * series[t - 1, 0] + 0.5 * series[t - 1, 1]
    df, (x, y) = pd.DataFrame(series, columns=[*"xy"]), ([(v, -1), (v, 0)] for v in "xy")
    lacking = MixedBayesianNetwork([x, y]).fit(df, n_jobs=1)
    assert lacking.check(df).values[:, :2].tolist() == [[x[0], y[1]]]
    summary = MixedBayesianNetwork([x, y, (x[0], y[1])]).fit(df, n_jobs=1).summary()
    assert summary.effect.tolist() == pytest.approx([0.8, 0.5, 0.5], abs=0.05)
    left = np.var(series[:, 0]) * (1 - df.corr().x.y ** 2)  # of x, given y
    assert summary.nats[1] == pytest.approx(np.log1p(0.25 * left) / 2, abs=0.04)


def test_an_interval_counts_groups_where_a_parent_is_constant_in_them():
    rng, group = np.random.default_rng(0), np.arange(1000) // 20
    (size, level), (x, noise) = rng.normal(size=(2, 50))[:, group], rng.normal(size=(2, 1000))
    df = pd.DataFrame({"size": size, "x": x, "y": size + x + level + noise})
    net = MixedBayesianNetwork([("size", "y"), ("x", "y")]).fit(df, groups=group, n_jobs=1)
    summary, line = net.copy().summary(), sm.OLS(df.y, sm.add_constant(df[["size", "x"]]))
    clustered = line.fit(cov_type="cluster", cov_kwds={"groups": group}).bse[1:]
    assert np.allclose(summary.high - summary.low, 4 * clustered, rtol=0.3)


def test_thousands_of_groups_may_be_a_parent():
    rng, shop = np.random.default_rng(0), np.arange(30_000) // 10
    (usual, level), (x, noise) = rng.normal(size=(2, 3000))[:, shop], rng.normal(size=(2, 30_000))
    df = pd.DataFrame({"shop": pd.Categorical(shop), "x": usual + x})
    df["y"] = df.x + 3 * level + noise
    net = MixedBayesianNetwork([("shop", "y"), ("x", "y")]).fit(df, groups=shop, n_jobs=1)
    rows = df[:2].assign(x=[0, 1]).drop(columns="y")
    assert net.predict(rows).y.diff()[1] == pytest.approx(1, abs=0.03)
