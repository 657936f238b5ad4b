"""Each local model recovers a distribution that is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import poisson

from tests.models.mixed.networks import SHOP, fit, shop, shop_table

pytestmark = pytest.mark.filterwarnings("error")
FAMILY = {"x": [], "g": [], "y": ["x", "g"]}
N = 3000

# The mean of y, and a draw around it.
SHAPES = {
    "wave": (lambda x, g: np.sin(3 * x), lambda m, x, rng: rng.normal(m, 0.3)),
    "interaction": (lambda x, g: x * (g - 1), lambda m, x, rng: rng.normal(m, 0.5)),
    "spread": (lambda x, g: x + g, lambda m, x, rng: rng.normal(m, np.exp(x / 2))),
    "outliers": (lambda x, g: 2 * x, lambda m, x, rng: m + rng.standard_t(2.5, len(x))),
    "skew": (lambda x, g: np.exp(x / 2 + g / 2), lambda m, x, rng: rng.gamma(3, m / 3)),
    "count": (lambda x, g: np.exp(1.5 + x / 2), lambda m, x, rng: rng.poisson(m)),
    "zeros": (
        lambda x, g: expit(x) * (3 + g),
        lambda m, x, rng: (rng.random(len(x)) < expit(x)) * rng.gamma(9, m / expit(x) / 9),
    ),
}


def inputs(rng):
    return pd.DataFrame({"x": rng.uniform(-2, 2, N), "g": rng.integers(3, size=N)})


@pytest.mark.parametrize("shape", SHAPES)
def test_means_and_intervals_are_right(shape):
    (mean, draw), rng = SHAPES[shape], np.random.default_rng(0)
    train, test = (f.assign(y=draw(mean(f.x, f.g), f.x, rng)) for f in (inputs(rng), inputs(rng)))
    net, truth = fit(train, FAMILY), mean(test.x, test.g)
    assert np.mean((net.predict(test, ["y"]).y - truth) ** 2) < 0.015 * truth.var()
    low, high = net.predict_quantiles(test, ["y"]).values.T
    for part in (test.x < -1, test.x > 1):  # ties with an end are inside, or not
        assert ((low <= test.y) & (test.y <= high))[part].mean() > 0.86
        assert ((low < test.y) & (test.y < high))[part].mean() < 0.94
    if shape == "count":
        assert net.log_likelihood(test).mean() - net.log_likelihood(test[["x", "g"]]).mean() == (
            pytest.approx(poisson.logpmf(test.y, truth).mean(), abs=0.02)
        )


def test_states_follow_numeric_parents():
    rng = np.random.default_rng(1)
    frame = inputs(rng)
    chances = softmax(np.column_stack([0 * frame.x, frame.x**2 - 1, frame.x * (frame.g - 1)]), 1)
    frame["y"] = (chances.cumsum(axis=1) < rng.random((N, 1))).sum(axis=1)
    net = fit(frame, FAMILY)
    assert np.abs(net.predict_probability(frame, ["y"]).values - chances).mean() < 0.025
    assert "interaction(g, x)" in net.describe().probabilities["y"]


def test_describe_says_what_was_fitted():
    found = shop().describe()
    assert found.model.to_dict() == {
        "region": "table",
        "age": "regression",
        "member": "logit",
        "visits": "whole-number regression",
        "spend": "regression",
        "returns": "logit",
    }
    assert (found.point_masses["spend"], found.scale["spend"]) == ([0], "log")
    assert float(found.location["age"]) == pytest.approx(shop_table(3000, 0).age.mean(), abs=0.01)


def test_simulated_rows_look_like_the_table():
    real, drawn = shop_table(3000, 0), shop().simulate(20_000, seed=0)
    assert drawn.dtypes.equals(real.dtypes)
    assert min(drawn.visits.min(), drawn.spend.min()) == 0
    assert (drawn.spend == drawn.spend.round(2)).all()
    for name in ("spend", "visits"):
        assert (drawn[name] == 0).mean() == pytest.approx((real[name] == 0).mean(), abs=0.015)
    numbers = ["age", "visits", "spend", "member"]
    assert drawn[numbers].corr().values == pytest.approx(real[numbers].corr().values, abs=0.04)
    assert drawn.equals(shop().simulate(20_000, seed=0))
    assert not drawn[:9].equals(shop().simulate(9, seed=1))


@pytest.mark.parametrize(
    "evidence", [{"returns": "yes", "visits": 3}, {"spend": 0, "member": True}]
)
def test_simulating_with_evidence_agrees_with_rejection(evidence):
    kept = shop().simulate(100_000, seed=1)
    kept = kept[(kept[list(evidence)] == pd.Series(evidence)).all(axis=1)]
    drawn = shop().simulate(5000, evidence, seed=0)
    for name in ("age", "visits", "spend", "member"):
        assert drawn[name].mean() == pytest.approx(kept[name].mean(), abs=0.07 * kept[name].std())


def test_do_recovers_an_effect_that_a_confounder_hides():
    rng = np.random.default_rng(2)
    severity = rng.normal(size=N)
    treated = rng.random(N) < expit(2 * severity)
    health = 2 * treated - 3 * severity - severity**2 + rng.normal(size=N)
    frame = pd.DataFrame({"severity": severity, "treated": treated, "health": health})
    net = fit(frame, {"severity": [], "treated": ["severity"], "health": ["severity", "treated"]})

    def effect(mean):
        return mean({"treated": True}) - mean({"treated": False})

    assert effect(lambda t: net.simulate(5000, do=t, seed=0).health.mean()) == pytest.approx(
        2, abs=0.15
    )
    assert effect(lambda t: net.predict({}, do=t).health[0]) == pytest.approx(2, abs=0.15)
    assert effect(lambda t: net.simulate(5000, t, seed=0).health.mean()) < -1


def test_gaps_that_depend_on_a_child_leave_no_bias():
    rng = np.random.default_rng(3)
    frame = inputs(rng).assign(x=rng.normal(size=N))
    frame["y"] = frame.x + frame.g + rng.normal(size=N)
    frame[["x", "g"]] = frame[["x", "g"]].mask(
        rng.random((N, 2)) < 0.7 * expit(2 * frame[["y"]].values - 3)
    )
    net = fit(frame, FAMILY)
    assert frame.x.mean() < -0.15
    assert net.predict({}, ["x"]).x[0] == pytest.approx(0, abs=0.06)
    assert net.predict_probability({}, ["g"]).values[0] == pytest.approx([1 / 3] * 3, abs=0.03)
    rows = pd.DataFrame({"x": [-1, 1, 1], "g": [0, 1, 2]})
    assert net.predict(rows).y.values == pytest.approx([-1, 2, 3], abs=0.15)


def test_counts_are_repeated_rows():
    frame, counts = shop_table(400, 1), np.random.default_rng(4).integers(1, 4, 400)
    counted, repeated = (
        fit(frame, SHOP, counts=counts),
        fit(frame.loc[frame.index.repeat(counts)], SHOP),
    )
    assert counted.log_likelihood(frame).values == pytest.approx(
        repeated.log_likelihood(frame), abs=1e-3
    )


def test_weights_undo_a_selection_and_set_values_are_left_out():
    rng = np.random.default_rng(5)
    x, was_set = rng.normal(size=8000), rng.random(8000) < 0.3
    frame = pd.DataFrame({"x": x, "y": np.where(was_set, 5, x + rng.normal(size=8000))})
    chance = 0.2 + 0.8 * expit(2 * frame.y)
    kept = rng.random(8000) < chance
    design = {"weights": 1 / chance[kept], "interventions": pd.DataFrame({"y": was_set})[kept]}
    net = fit(frame[kept], {"x": [], "y": ["x"]}, **design)
    assert net.predict(pd.DataFrame({"x": [-1, 1]})).y.values == pytest.approx([-1, 1], abs=0.1)
    assert net.describe().point_masses["y"] == []


@pytest.mark.parametrize("share_missing", [0, 0.2])
def test_awkward_columns_are_fitted_and_drawn(share_missing):
    rng = np.random.default_rng(6)
    x = rng.normal(size=60)
    frame = pd.DataFrame(
        {
            "x": x,
            "copy": 2 * x,
            "sign": x > 0,
            "constant": 1.5,
            "one state": "only",
            "empty": np.nan,
            "serial": range(60),
            "three": rng.choice([0.5, 1.5, 2.5], 60),
            "rare": np.where(np.arange(60) < 8, rng.random(60), 0),
            "huge": 1e12 + 1e6 * x.round(1),
        }
    )
    frame = frame.mask(rng.random(frame.shape) < share_missing)
    names = list(frame)
    net = fit(frame, {name: names[:i][-4:] for i, name in enumerate(names)})
    drawn = net.simulate(500, seed=0, include_latents=True)[names]  # the empty one is hidden
    assert drawn.dtypes.equals(frame.dtypes)
    assert (set(drawn.constant), set(drawn.three)) == ({1.5}, {0.5, 1.5, 2.5})
    assert drawn.x.corr(drawn["copy"]) > 0.99
    assert np.isfinite(net.log_likelihood(drawn)).all()


def test_describe_gives_the_slope_of_a_weak_line():
    rng = np.random.default_rng(7)
    x = rng.normal(50, 10, N)
    frame = pd.DataFrame({"x": x, "y": rng.normal(100 + 0.5 * x, 20).round()})
    intercept, _, slope, _, name = fit(frame, {"x": [], "y": ["x"]}).describe().location.y.split()
    assert name == "x"
    assert [float(slope), float(intercept)] == pytest.approx(np.polyfit(x, frame.y, 1), rel=0.01)


def test_linear_gaussian_families_stay_so():
    walk = pd.DataFrame(np.random.default_rng(8).normal(size=(500, 40)).cumsum(axis=1))
    found = fit(walk, {v: [v - 1] for v in range(1, 40)}).describe()
    assert set(found.scale + found.spread + found.noise) == {"linearconstantnormal"}
    assert not found.location.str.contains("curve").any()
