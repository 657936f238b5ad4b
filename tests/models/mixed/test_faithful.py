"""A fitted network against the process that made its rows: means, modes, support and privacy."""

import io
import pickle
import pickletools
import re

import numpy as np
import pandas as pd
import pytest

from pgmx.estimators import H2PC
from pgmx.models import MixedBayesianNetwork
from tests.models.mixed.networks import fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
X_TO_Y = {"x": [], "y": ["x"]}


def learn(frame):
    learner = H2PC(frame)
    return learner.to_mixed_network(learner.estimate(n_jobs=1), n_jobs=1)


def saved(net):
    net.to_json(file := io.StringIO())
    return file.getvalue()


def reopened(net):
    return MixedBayesianNetwork.from_json(io.StringIO(saved(net)))


@pytest.mark.parametrize("share_free", [0, 0.3])
def test_a_rare_large_cost_counts_in_each_arms_mean(share_free):
    rng = np.random.default_rng(1)
    treated = rng.random(4000) < 0.5
    rare = rng.normal(20_000, 4000, 4000) * (rng.random(4000) < np.where(treated, 0.01, 0.04))
    cost = (rng.lognormal(7, 0.5, 4000) + rare) * (rng.random(4000) >= share_free)
    frame = pd.DataFrame({"x": treated, "y": cost})
    found = reopened(fit(frame, X_TO_Y)).predict(pd.DataFrame({"x": [False, True]})).y
    arms = frame.groupby("x").y
    assert (np.abs(found.values - arms.mean().values) < arms.sem().values).all()


def test_means_are_right_where_a_parent_changes_the_shape():
    rng = np.random.default_rng(2)
    kind = rng.integers(3, size=3000)
    shapes = np.array([0.5, 2, 20])[kind]
    frame = pd.DataFrame({"x": kind, "y": rng.gamma(shapes, (1 + kind) / shapes)})
    found, groups = (
        fit(frame, X_TO_Y).predict(pd.DataFrame({"x": range(3)})).y,
        frame.groupby("x").y,
    )
    assert (np.abs(found - groups.mean()) < 1.5 * groups.sem()).all()


def test_a_weak_edge_has_the_effect_that_least_squares_finds():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"w": rng.normal(size=400), "x": rng.random(400) < 0.5})
        frame["y"] = frame.w + 0.05 * frame.x + rng.normal(size=400)
        net = fit(frame, {"w": [], "x": [], "y": ["w", "x"]})
        found = net.predict(pd.DataFrame({"w": 0.0, "x": [False, True]})).y.diff()[1]
        design = np.column_stack([frame.x, frame.w, np.ones(400)])
        assert found == pytest.approx(np.linalg.lstsq(design, frame.y)[0][0], rel=0.1)


def test_simulated_points_lie_in_the_towns():
    rng = np.random.default_rng(3)
    towns = rng.uniform(0, 40, (6, 2))
    points = towns[rng.integers(6, size=1200)] + rng.normal(0, 0.1, (1200, 2))
    drawn = fit(pd.DataFrame(points, columns=["x", "y"]), X_TO_Y).simulate(2000, seed=0)
    assert (np.linalg.norm(drawn.values[:, None] - towns, axis=2).min(axis=1) > 1).mean() < 0.02


def test_simulated_points_lie_on_the_ring():
    rng = np.random.default_rng(4)
    angle, radius = rng.uniform(0, 2 * np.pi, 1500), rng.normal(1, 0.05, 1500)
    frame = pd.DataFrame({"x": radius * np.cos(angle), "y": radius * np.sin(angle)})
    drawn = fit(frame, X_TO_Y).simulate(2000, seed=0)
    assert (np.abs(np.hypot(drawn.x, drawn.y) - 1) > 0.25).mean() < 0.03


@pytest.mark.parametrize(
    "mean",
    [lambda a, b, c: np.sin(40 * a), lambda a, b, c: 2 * np.exp(-2 * (a**2 + b**2 + c**2))],
    ids=["many periods", "a bump in three parents"],
)
def test_means_follow_what_curves_and_pairs_miss(mean):
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.uniform(-1, 1, (2500, 3)), columns=list("abc"))
    truth = mean(frame.a, frame.b, frame.c)
    frame["y"] = truth + rng.normal(0, 0.2, 2500)
    net = reopened(fit(frame[:2000], {"a": [], "b": [], "c": [], "y": list("abc")}))
    assert ((net.predict(frame[2000:], ["y"]).y - truth[2000:]) ** 2).mean() < 0.03 * truth.var()


@pytest.mark.parametrize(("x", "slope"), [(12.5, 0.06), (40, -0.06)])
def test_a_line_passes_where_its_values_happened_to_end(x, slope):
    rng = np.random.default_rng(6)
    frame = pd.DataFrame({"x": rng.uniform(0, 10, 1000)})
    frame["y"] = slope * frame.x + rng.normal(0, 0.02, 1000)
    shift = 0.98 - frame.y.max()
    net = fit(frame.assign(y=frame.y + shift), X_TO_Y)
    low, high = net.predict_quantiles({"x": x}).values[0]
    assert low < slope * x + shift < high


@pytest.mark.parametrize(
    "curve", [lambda x: x, np.exp, np.log, np.square], ids=["line", "exp", "log", "square"]
)
def test_past_the_data_a_curve_goes_on_and_its_interval_widens(curve):
    rng = np.random.default_rng(7)
    x = rng.uniform(0.5, 3, 600)
    net = fit(pd.DataFrame({"x": x, "y": curve(x) + rng.normal(0, 0.1, 600)}), X_TO_Y)
    rows = pd.DataFrame({"x": [2.9, 4, 6, 12, 50]})
    assert (np.diff(net.predict(rows).y) > 0.1).all()
    assert (np.diff(np.diff(net.predict_quantiles(rows).values)[:, 0]) > 0).all()


def test_the_mean_of_a_long_tail_is_not_made_of_values_never_seen():
    ratios = []
    for seed in range(6):
        amounts = pd.DataFrame({"y": np.random.default_rng(seed).weibull(0.3, 60) + 0.001})
        ratios.append(fit(amounts, {"y": []}).predict({}).y[0] / amounts.y.mean())
    assert np.max(ratios) < 2


def test_a_power_law_goes_on_past_the_data():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=1000)
    net = fit(pd.DataFrame({"x": x, "y": x**1.5 * rng.lognormal(0, 0.1, 1000)}), X_TO_Y)
    assert net.predict({"x": 2 * x.max()}).y[0] == pytest.approx((2 * x.max()) ** 1.5, rel=0.15)


def test_values_keep_their_step_their_heaps_and_their_ends():
    rng = np.random.default_rng(8)
    x = rng.normal(size=1500)
    smoked = np.exp(2.5 + 0.3 * x + rng.normal(0, 0.5, 1500))
    frame = pd.DataFrame(
        {
            "x": (250 * (3 * x).round() + 125),
            "stars": (7 + 1.4 * x + rng.normal(0, 1.2, 1500)).clip(1, 10).round() / 2,
            "smoked": np.where(rng.random(1500) < 0.6, 5 * np.ceil(smoked / 5), np.ceil(smoked)),
        }
    )
    drawn = reopened(fit(frame, {"x": [], "stars": ["x"], "smoked": ["x"]})).simulate(5000, seed=0)
    assert set(drawn.x % 250) == {125}
    assert set(drawn.stars) <= set(np.arange(1, 11) / 2)
    assert (drawn.smoked % 5 == 0).mean() == pytest.approx((frame.smoked % 5 == 0).mean(), abs=0.04)


@pytest.mark.parametrize("parents", [X_TO_Y, {"y": [], "x": ["y"]}], ids=["part", "whole"])
@pytest.mark.parametrize("share_in_full", [0, 0.3])
def test_no_one_pays_more_than_the_bill(parents, share_in_full):
    rng = np.random.default_rng(9)
    billed = rng.lognormal(4, 0.6, 1000).round(2)
    shares = np.where(rng.random(1000) < share_in_full, 1, rng.beta(4, 1, 1000))
    frame = pd.DataFrame({"x": billed, "y": (billed * shares).round(2)})
    drawn = reopened(fit(frame, parents)).simulate(3000, seed=0)
    assert (drawn.y <= drawn.x).all()
    assert (drawn.y == drawn.x).mean() == pytest.approx(share_in_full, abs=0.05)
    assert drawn.y.mean() == pytest.approx(frame.y.mean(), rel=0.05)


@pytest.mark.parametrize("kind", ["answers", "money"])
def test_a_total_is_found_and_gives_a_missing_part(kind):
    rng = np.random.default_rng(10)
    parts = 1.2 + 0.7 * rng.normal(size=(500, 1)) + rng.normal(0, 0.7, (500, 7))
    parts = pd.DataFrame(parts.round().clip(0, 3) if kind == "answers" else np.exp(parts).round(2))
    frame = parts.assign(total=parts.sum(axis=1).round(2))
    net = reopened(learn(frame))
    drawn = net.simulate(500, seed=0)
    assert drawn[parts.columns].sum(axis=1).values == pytest.approx(drawn.total.values)
    rows = frame[:30].copy()
    rows[1] = np.nan
    assert net.impute(rows)[1].values == pytest.approx(frame[1][:30].values, abs=0.01)


def test_one_dummy_of_a_group_is_hot():
    rng = np.random.default_rng(11)
    kind = rng.integers(6, size=800)
    dummies = pd.get_dummies(kind, prefix="is")
    drawn = learn(dummies.assign(y=kind + rng.normal(size=800))).simulate(2000, seed=0)
    assert (drawn[dummies.columns].sum(axis=1) == 1).mean() > 0.99


@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_cells_that_do_not_apply_stay_empty(share_missing):
    rng = np.random.default_rng(12)
    age = rng.integers(18, 80, 600)
    works = rng.random(600) < np.where(age < 65, 0.8, 0.1)
    job = pd.DataFrame({"wage": (20 + 0.3 * age + rng.normal(0, 4, 600)).round(2)})
    job["sector"] = rng.choice(["public", "private"], 600)
    job = job.where(works[:, None] & (rng.random((600, 2)) >= share_missing))
    net = reopened(learn(job.assign(age=age, works=works)))
    drawn = net.simulate(2000, seed=0)
    for name in job:
        assert (drawn[name].notna() == drawn.works).all()
    assert net.predict_probability({"age": 70, "wage": 41.0}, ["works"]).works_True[0] > 0.95
    filled = net.impute(
        pd.DataFrame({"age": 40, "works": [False, True], "wage": np.nan, "sector": None})
    )
    assert filled[list(job)].notna().values.tolist() == [[False, False], [True, True]]
    assert filled.wage[1] == pytest.approx(32, abs=1)


def test_a_value_that_was_never_seen_is_unlikely():
    rng = np.random.default_rng(13)
    x = rng.choice([0.5, 1.0, 2.5, 5.0], 300)
    net = fit(pd.DataFrame({"x": x, "y": x + rng.normal(size=300)}), X_TO_Y)
    seen, unseen = net.log_likelihood(pd.DataFrame({"x": [2.5, 3.3]}))
    assert -np.inf < unseen < seen - np.log(300)


@pytest.mark.parametrize("n_rows", [5, 30, 600])
def test_files_and_pickles_hold_no_ones_value(n_rows):
    rng = np.random.default_rng(14)
    frame = pd.DataFrame({"x": rng.normal(45, 10, n_rows).round(4)})
    frame["y"] = np.exp(10 + frame.x / 20 + rng.normal(0, 0.6, n_rows)).round(3)
    frame["claim"] = np.where(np.arange(n_rows) < 2, frame.y + 0.111, 0)
    frame["bonus"] = np.where(rng.random(n_rows) < 0.5, frame.y + 0.222, 0)
    weights = np.where(np.arange(n_rows) == 0, 30, 1)
    net = fit(frame, {**X_TO_Y, "claim": ["x"], "bonus": ["x"]}, weights=weights)
    kept = {float(text) for text in re.findall(r"\d+\.\d+", saved(net))}
    kept |= {v for _, v, _ in pickletools.genops(pickle.dumps(net)) if isinstance(v, float)}
    assert not kept & (set(frame.values.ravel()) - {0})


def test_addresses_among_common_text_are_neither_saved_nor_simulated():
    rng = np.random.default_rng(15)
    contact = [f"user{row}@example.org" if row < 60 else "declined" for row in range(300)]
    frame = pd.DataFrame({"x": contact, "y": rng.normal(size=300) + 3 * (np.arange(300) < 60)})
    net = reopened(fit(frame, X_TO_Y))
    assert "@" not in saved(net) + net.simulate(200, seed=0).to_csv()
    assert net.predict({"x": "new@example.org"}).y[0] == pytest.approx(3, abs=0.4)
    assert len(fit(frame, X_TO_Y, discrete=["x"]).states["x"]) == 61
