"""Queries against closed forms, the exact engines, and brute-force sums."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from pgmx.data.table import encode_mixed
from pgmx.inference import FLP, is_exact
from pgmx.models import MixedBayesianNetwork
from pgmx.models._fitted_network import fit_gaussian_network, fit_network
from tests.models.mixed.networks import fit, shop, shop_table

pytestmark = pytest.mark.filterwarnings("error", "ignore:Column .* extrapolated")
GRAPH = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["d"]}


@pytest.fixture(scope="module")
def gaussian():
    """A network, rows with gaps, and the mean and covariance of the least-squares fit."""
    rng = np.random.default_rng(0)
    a, b, c, d, e = rng.normal(size=(5, 1000))
    b, c = 2 * a + 0.3 * b, 1e4 - 50 * a + 40 * c
    d = b + c / 50 + 0.2 * d
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e - d})
    lines = fit_gaussian_network(encode_mixed(frame), GRAPH)
    slopes = pd.DataFrame(0.0, frame.columns, frame.columns)
    for cpd in lines.cpds:
        slopes.loc[cpd.variable, cpd.evidence] = cpd.beta[1:]
    mixing = np.linalg.inv(np.eye(5) - slopes)
    root = mixing * [cpd.std for cpd in lines.cpds]
    rows = frame[:30].mask(rng.random((30, 5)) < 0.45)
    return fit(frame, GRAPH), rows, mixing @ [cpd.beta[0] for cpd in lines.cpds], root @ root.T


def in_disguise(net):
    """The same distribution, whose straight noise has a third point, so it has no closed form."""
    net.to_json(text := io.StringIO())
    document = json.loads(text.getvalue())
    for variable in document["variables"]:
        variable["regressions"][0]["widening"] = None  # which the closed form leaves out
        noise = variable["regressions"][0]["noise"]
        noise |= {axis: np.linspace(*noise[axis], 3).tolist() for axis in "xy"}
    return MixedBayesianNetwork.from_json(io.StringIO(json.dumps(document)))


def conditional(row, mean, covariance):
    seen = ~np.isnan(row)
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    density = (
        multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]) if seen.any() else None
    )
    variances = (covariance - gain @ covariance[seen]).diagonal().clip(0)
    log_density = density.logpdf(row[seen]) if density else 0
    return mean + gain @ (row - mean)[seen], np.sqrt(variances), log_density


@pytest.mark.parametrize(("closed_form", "error"), [(True, 1e-6), (False, 0.12)])
def test_a_linear_gaussian_network_matches_the_closed_form(gaussian, closed_form, error):
    net, rows, mean, covariance = gaussian
    if not closed_form:  # quadrature and sampling must find the same
        net = in_disguise(net)
    assert is_exact(net.impute(rows)) == closed_form
    means, deviations, logs = zip(
        *(conditional(r, mean, covariance) for r in rows.values), strict=True
    )
    errors = (net.impute(rows, n_samples=1000).values - means)[rows.isna()]
    assert np.abs(errors / np.array(deviations)[rows.isna()]).max() < error
    assert net.log_likelihood(rows).values == pytest.approx(logs, abs=error)
    for row, ends in zip(
        rows.assign(b=np.nan).values, net.predict_quantiles(rows, ["b"]).values, strict=True
    ):
        means, deviations, _ = conditional(row, mean, covariance)
        assert (ends - means[1]) / deviations[1] == pytest.approx(
            norm.ppf([0.05, 0.95]), abs=1.5 * error
        )


@pytest.mark.parametrize(
    "evidence", [{"b": 25.0, "c": 9500.0}, {"e": -230.0}], ids=["grid", "sample"]
)
def test_evidence_far_out_in_a_tail_is_followed(gaussian, evidence):
    net = gaussian[0]
    low, expected, high = net.predict_quantiles(evidence, ["a"], [0.16, 0.5, 0.84]).values[0]
    net = in_disguise(net)
    assert abs(expected) > 8
    assert net.predict(evidence, ["a"]).a[0] == pytest.approx(expected, abs=0.05 * (high - low))


def test_simulated_rows_follow_the_conditional_gaussian(gaussian):
    net, _, mean, covariance = gaussian
    means, deviations, _ = conditional(np.array([np.nan] * 4 + [-202]), mean, covariance)
    drawn = net.simulate(20_000, evidence={"e": -202}, seed=0)
    assert (drawn.e == -202).all()
    assert ((drawn.mean() - means)[:4] / deviations[:4]).abs().max() < 0.03
    assert drawn.std().values[:4] == pytest.approx(deviations[:4], rel=0.03)


@pytest.mark.parametrize(
    ("max_cells", "error"), [(10**6, 1e-9), (1, 0.03)], ids=["exact", "sampled"]
)
def test_a_discrete_network_matches_the_exact_engine(max_cells, error):
    rng, frame = np.random.default_rng(1), pd.DataFrame(index=range(2000))
    for name, parents in GRAPH.items():
        frame[name] = (frame[parents].sum(axis=1) + rng.choice(3, 2000, p=[0.6, 0.3, 0.1])) % 3
    frame = frame.astype(int)
    net, engine = fit(frame, GRAPH), FLP(fit_network(encode_mixed(frame), GRAPH))
    rows = frame[:20].drop(columns=["a", "d"]).mask(rng.random((20, 3)) < 0.3)
    found = FLP(net, max_cells=max_cells).predict_probability(rows, ["d", "a"])
    assert is_exact(found) == (max_cells > 1)
    assert list(found) == ["d_0", "d_1", "d_2", "a_0", "a_1", "a_2"]
    for (_, row), chances in zip(rows.iterrows(), found.values, strict=True):
        marginals = engine.query(["d", "a"], row, joint=False)
        assert chances == pytest.approx([*marginals["d"].values, *marginals["a"].values], abs=error)
    if max_cells > 1:
        assert net.predict(rows, ["d", "a"]).equals(engine.predict(rows, ["d", "a"]))
        assert FLP(net.to_discrete()).predict(rows, ["a"]).equals(net.predict(rows, ["a"]))
    drawn = net.simulate(20_000, evidence={"e": 2, "b": 1}, seed=0)
    joint = engine.query(["a", "c"], {"e": 2, "b": 1}).values
    assert pd.crosstab(drawn.a, drawn.c, normalize=True).values == pytest.approx(joint, abs=0.015)


# Values to sum over, and the width that each stands for.
GRIDS = {
    "region": (["south", "north", "east"], np.ones(3)),
    "member": ([False, True], np.ones(2)),
    "visits": (np.arange(120), np.ones(120)),
    "age": (np.arange(-10, 110, 0.25), np.full(480, 0.25)),
    "spend": (np.append(0, np.arange(0.05, 700, 0.1)), np.append(1, np.full(7000, 0.1))),
}


@pytest.mark.parametrize(
    ("hidden", "error"),
    [
        (["age"], 0.01),
        (["visits"], 0.02),
        (["spend"], 0.01),
        (["member", "region"], 1e-9),
        (["age", "visits"], 0.06),
        (["spend", "member"], 0.06),
        (["visits", "region", "member"], 0.06),
    ],
    ids=str,
)
def test_gaps_are_summed_out_of_the_complete_likelihood(hidden, error):
    net = shop()
    grid = pd.MultiIndex.from_product([GRIDS[v][0] for v in hidden], names=hidden).to_frame(False)
    widths = np.prod(np.meshgrid(*(GRIDS[v][1] for v in hidden), indexing="ij"), axis=0).ravel()
    for _, row in shop_table(3, 5).drop(columns=hidden).iterrows():
        logs = net.log_likelihood(grid.assign(**row)).values + np.log(widths)
        assert net.log_likelihood(row)[0] == pytest.approx(logsumexp(logs), abs=error)
        weights, values = np.exp(logs - logsumexp(logs)), grid[hidden[0]]
        if hidden[0] in net.states:
            assert net.predict_probability(row, ["member"]).member_True[0] == pytest.approx(
                weights @ values
            )
            continue
        deviation = np.sqrt(weights @ (values - weights @ values) ** 2)
        assert net.predict(row, hidden[:1]).iloc[0, 0] == pytest.approx(
            weights @ values, abs=error * deviation
        )
        upper = net.predict_quantiles(row, hidden[:1], 0.8).iloc[0, 0]
        assert weights @ (values < upper) - 0.02 < 0.8 < weights @ (values <= upper) + 0.02


def test_a_row_is_answered_alike_alone_and_among_others():
    rows = shop_table(12, 6).mask(np.random.default_rng(0).random((12, 6)) < 0.5)
    alone = [shop().predict(rows[i : i + 1], ["age", "member"]) for i in range(12)]
    pd.testing.assert_frame_equal(pd.concat(alone), shop().predict(rows, ["age", "member"]))


def test_a_thin_sample_gets_a_notice():
    with pytest.warns(UserWarning, match="too thin to trust in 1 of 1 rows"):
        thin = shop().predict({"visits": 40, "returns": "no"}, ["age", "spend"], n_samples=1)
    assert thin.attrs == {"exact": False, "standard_error": None}


def test_the_addends_of_a_known_total_add_up():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.lognormal(size=(500, 3)), columns=list("abc"))
    frame["total"] = frame.sum(axis=1)
    net = fit(frame, {"a": [], "b": [], "c": [], "total": list("abc")})
    means = net.predict({"total": 9.0}).iloc[0]
    assert means.sum() == pytest.approx(9, abs=1e-3) and means.between(2, 4).all()
    assert net.predict({"total": 9.0, "b": 2, "c": 3}, ["a"]).a[0] == pytest.approx(4, abs=1e-3)


def test_a_number_that_one_total_pins_leaves_another_total_to_the_rest():
    frame = pd.DataFrame(np.random.default_rng(3).lognormal(size=(500, 4)), columns=list("abcd"))
    frame["abc"], frame["cd"] = frame.a + frame.b + frame.c, frame.c + frame.d
    net = fit(frame, {"abc": list("abc"), "cd": list("cd")})
    means = net.predict({"abc": 5.0, "cd": 3.0, "d": 1.0}, list("abc")).iloc[0]
    grid = pd.DataFrame({"a": np.linspace(0.005, 2.995, 300)}).eval("b = 3 - a")
    weights = np.exp(net.log_likelihood(grid))
    assert means.tolist() == pytest.approx([*(weights @ grid / weights.sum()), 2], abs=0.06)
