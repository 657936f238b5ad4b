"""Parameters from rows with gaps, weights and interventions, against direct maximisation."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

from pgmx.data.table import encode_mixed
from pgmx.models._fitted_network import fit_gaussian_network, fit_network

DIAMOND = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
PAIR = {"x": [], "y": ["x"]}


def diamond(n, rng):
    a = rng.random(n) < 0.3
    b, c = rng.random(n) < 0.2 + 0.6 * a, rng.random(n) < 0.7 - 0.5 * a
    d = rng.random(n) < 0.1 + 0.5 * b + 0.3 * c
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d}).astype(float)


def chances(frame, parents, prior=1e-9, **design):
    network = fit_network(encode_mixed(frame, **design), parents, prior)
    return np.concatenate([network.get_cpds(name).values[1].ravel() for name in parents])


def lines(frame, parents, **design):
    network = fit_gaussian_network(encode_mixed(frame, **design), parents)
    return np.concatenate([[*network.get_cpds(n).beta, network.get_cpds(n).std] for n in parents])


def test_tables_maximise_the_likelihood_of_what_was_seen():
    rng = np.random.default_rng(0)
    frame = diamond(600, rng).mask(rng.random((600, 4)) < 0.3)
    weights, was_set = rng.uniform(0.5, 2, 600), (rng.random(600) < 0.3) & frame.b.notna()
    a, b, c, d = worlds = np.indices((2,) * 4).reshape(4, -1)
    agrees = ((frame.to_numpy()[:, :, None] == worlds) | frame.isna().to_numpy()[:, :, None]).all(1)

    def loss(logits):
        p = expit(logits)
        ones = np.array([p[0 * a], p[1 + a], p[3 + a], p[5 + 2 * b + c]])
        factors = np.where(np.array([a, b, c, d]), ones, 1 - ones)
        joint = factors.prod(axis=0) / np.where(was_set.to_numpy()[:, None], factors[1], 1)
        return -weights @ np.log((agrees * joint).sum(axis=1))

    found = chances(frame, DIAMOND, weights=weights, interventions=was_set.to_frame("b"))
    assert found == pytest.approx(expit(minimize(loss, np.zeros(9)).x), abs=2e-3)


@pytest.mark.parametrize("n_tangled", [0, 7], ids=["exact", "sampled"])
def test_gaps_that_depend_on_a_child_leave_no_bias(n_tangled):
    """Each pair of the tangled columns has a child, so that no elimination is within reach."""
    rng = np.random.default_rng(1)
    frame = diamond(40_000, rng)
    frame[["a", "b"]] = frame[["a", "b"]].mask(
        rng.random((40_000, 2)) < 0.1 + 0.6 * frame[["d"]].values
    )
    parents = DIAMOND | {f"t{i}": [] for i in range(n_tangled)}
    parents |= {f"t{i}{j}": [f"t{i}", f"t{j}"] for i, j in combinations(range(n_tangled), 2)}
    for name in list(parents)[4:]:
        frame[name] = np.where(rng.random(len(frame)) < 0.02, None, rng.choice(list("uvw"), 40_000))
    truth = [0.3, 0.2, 0.8, 0.7, 0.2, 0.1, 0.4, 0.6, 0.9]
    assert chances(frame, parents)[:9] == pytest.approx(truth, abs=0.025)
    assert chances(frame.dropna(subset=["a", "b"]), DIAMOND) != pytest.approx(truth, abs=0.1)


def test_counts_are_repeated_rows():
    rng = np.random.default_rng(2)
    counts, gaps = rng.integers(1, 5, 200), rng.random((200, 4)) < 0.2
    states = diamond(200, rng).mask(gaps)
    numbers = states + rng.normal(size=(200, 4))
    for fit, frame in ((chances, states), (lines, numbers)):
        repeated = fit(frame.loc[frame.index.repeat(counts)], DIAMOND)
        assert fit(frame, DIAMOND, counts=counts) == pytest.approx(repeated, abs=1e-4)


def test_lines_maximise_the_likelihood_of_what_was_seen():
    rng = np.random.default_rng(3)
    x, was_set = rng.normal(5, 2, 2000), rng.random(2000) < 0.2
    y = np.where(was_set, rng.normal(size=2000), 1 + 0.5 * x + rng.normal(size=2000))
    lost_x = rng.random(2000) < expit(2 * (y - 3.5))
    lost_y = ~lost_x & ~was_set & (rng.random(2000) < 0.2)

    def loss(p):
        mean, spread, intercept, slope, noise = p
        given_x = norm.logpdf(y, intercept + slope * x, noise)[~lost_x & ~lost_y & ~was_set]
        alone = norm.logpdf(y, intercept + slope * mean, np.hypot(noise, slope * spread))
        own = norm.logpdf(x, mean, spread)[~lost_x]
        return -own.sum() - given_x.sum() - alone[lost_x & ~was_set].sum()

    frame = pd.DataFrame({"x": np.where(lost_x, np.nan, x), "y": np.where(lost_y, np.nan, y)})
    found = lines(frame, PAIR, interventions=pd.DataFrame({"y": was_set}))
    best = minimize(loss, [5, 2, 1, 0.5, 1], bounds=[(0.1, 9)] * 5).x
    assert found == pytest.approx(best, abs=5e-3)
    assert found == pytest.approx([5, 2, 1, 0.5, 1], abs=0.15)


def test_lines_need_no_row_with_all_parents():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("uvw"))
    frame["w"] += frame.u - frame.v
    frame.loc[::2, "u"] = frame.loc[1::2, "v"] = np.nan
    found = lines(frame, {"u": [], "v": [], "w": ["u", "v"]})
    assert found[-4:] == pytest.approx([0, 1, -1, 1], abs=0.1)
