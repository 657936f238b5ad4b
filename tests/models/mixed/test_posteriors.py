"""Every arrangement of hidden states and numbers, against sums over the complete rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.brute_force import arrangements, errors, random_network
from pgmx.exceptions import ApproximationWarning
from tests.models.mixed.networks import fit

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
LIMITS = {"log-likelihood": 0.12, "probability": 0.04, "mean": 0.15}


def assert_right(found, slack=1):
    assert {name: error for name, error in found.items() if not error < slack * LIMITS[name]} == {}


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))]
)
def test_a_random_network(seed):
    noise = [0.3, 0.05][seed % 2]
    net, table = random_network(seed, noise)
    sets = arrangements(net)
    for k in np.random.default_rng(seed).permutation(len(sets))[:3]:
        assert_right(errors(net, table.iloc[k], sets[k], round(60 / noise**0.5)))


@pytest.mark.parametrize("noise", [0.2, 0.002])
@pytest.mark.parametrize("link", [lambda x: x, lambda x: np.exp(x / 2)], ids=["line", "curve"])
@pytest.mark.parametrize("n_links", [1, 2])
def test_a_state_behind_hidden_numbers_that_are_tightly_linked(noise, link, n_links):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.random(1500) < 0.5})
    frame[0] = frame.g + rng.normal(size=1500)
    for v in range(1, n_links + 1):
        frame[v] = frame[v - 1] + noise * rng.normal(size=1500)
    frame[n_links] = link(frame[n_links])
    net = fit(frame, {"g": [], 0: ["g"]} | {v: [v - 1] for v in range(1, n_links + 1)})
    seen = np.linspace(-1, 2, 5)
    found = net.predict_probability(pd.DataFrame({n_links: link(seen)}), ["g"]).g_True
    assert found.values == pytest.approx(expit((seen - 0.5) / (1 + n_links * noise**2)), abs=0.06)


def two_causes(effect):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"g": rng.random(1500) < 0.4})
    frame["a"], frame["b"] = frame.g + rng.normal(size=1500), rng.normal(0.3, 1, 1500)
    frame["y"] = effect(frame) + 0.03 * rng.standard_t(4, 1500)
    return fit(frame, {"g": [], "a": ["g"], "b": [], "y": ["g", "a", "b"]}), frame


@pytest.mark.parametrize(
    ("effect", "slack"),
    [
        (lambda t: np.tanh(t.a) + t.b + 2 * t.g, 1),
        (lambda t: t.a**2 + t.b**2, 2),  # no guide serves, so it stops at the limit on work
        (lambda t: t.a * t.b, 1),
        (lambda t: t.b + 0.3 * t.a + 1.5 * (t.index % 2), 2),
    ],
    ids=["two ridges", "a ring", "a hyperbola", "two parts"],
)
def test_a_thin_ridge_of_two_hidden_numbers(effect, slack):
    net, frame = two_causes(effect)
    assert_right(errors(net, frame.iloc[0], ["g", "a", "b"], 300), slack)


@pytest.mark.parametrize("kind", ["rare state", "often zero"])
def test_each_narrow_peak_is_found_where_a_hidden_effect_shifts_a_tight_link(kind):
    """y is tied to a and its effect h, so each state or point mass of h puts a somewhere else."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": rng.normal(size=1500), "c": rng.normal(size=1500)})
    signal = 0.5 * frame.a + frame.c + 0.7 * rng.normal(size=1500)
    if kind == "rare state":
        frame["h"], hidden = signal > 2.2, ["a", "c", "h"]
    else:
        frame["h"], hidden = (signal > 0) * rng.lognormal(0, 0.5, 1500), ["a", "h"]
    frame["y"] = np.sinh(frame.a) + frame.h + 0.02 * rng.normal(size=1500)
    net = fit(frame, {"a": [], "c": [], "h": ["a", "c"], "y": ["a", "h"]})
    rows = frame[frame.h > 0][:5].drop(columns=hidden)

    # With a on a fine grid, at most one number is left, which is integrated without sampling.
    grid = np.linspace(-4, 4, 801)
    cells = rows.loc[rows.index.repeat(len(grid))].assign(a=np.tile(grid, len(rows)))
    weights = np.exp(net.log_likelihood(cells).to_numpy()).reshape(len(rows), -1) * 0.01
    totals = weights.sum(axis=1)
    assert net.log_likelihood(rows).to_numpy() == pytest.approx(np.log(totals), abs=0.05)
    assert net.predict(rows, ["a"]).a.to_numpy() == pytest.approx(weights @ grid / totals, abs=0.05)


def test_a_tight_child_with_two_modes_far_apart():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"a": rng.normal(size=1500)})
    frame["h"] = 0.5 * frame.a + rng.normal(size=1500)
    noise = 0.005 * rng.normal(size=1500) + 1.5 * (rng.random(1500) < 0.07)
    frame["y"] = np.sinh(frame.a) + 0.1 * frame.h + noise
    net = fit(frame, {"a": [], "h": ["a"], "y": ["a", "h"]})
    errors = net.predict(frame[["y"]][:10], ["a"]).a - frame.a[:10]
    assert errors.abs().median() < 0.3


def test_more_narrow_peaks_than_can_be_sampled_get_a_notice():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=600), "c": rng.normal(size=600)})
    for v in range(7):
        frame[v] = frame.a + frame.c + 2 * rng.normal(size=600) > 0
    frame["y"] = np.sinh(frame.a) + frame[[*range(7)]].sum(axis=1) + 0.01 * rng.normal(size=600)
    parents = {"a": [], "c": [], "y": ["a", *range(7)]} | {v: ["a", "c"] for v in range(7)}
    net = fit(frame, parents)
    with pytest.warns(ApproximationWarning, match="too thin"):
        assert net.predict({"y": 3.0}, ["a"], n_samples=30).attrs["standard_error"] is None
