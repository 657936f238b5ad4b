"""What real tables hold: outliers, ties, near-identities and stray codes."""

import numpy as np
import pandas as pd
import pytest

from tests.models.mixed.networks import fit, shop

pytestmark = pytest.mark.filterwarnings("error")


def test_a_spread_does_not_collapse_on_rows_that_share_their_values():
    """Each town has one tax and one ratio. A new town must stay possible."""
    rng = np.random.default_rng(0)
    towns = pd.DataFrame({"tax": rng.normal(40, 10, 60), "ratio": rng.normal(18, 2, 60)}).round(1)
    rows = towns[:40].loc[rng.choice(40, 400, p=rng.dirichlet(np.full(40, 0.3)))]
    net = fit(rows, {"tax": [], "ratio": ["tax"]})
    assert net.log_likelihood(towns[40:]).min() > -60
    assert net.predict(towns[40:], ["tax"]).tax.between(0, 80).all()


def test_one_wild_cell_does_not_outvote_the_rest_of_its_row():
    rng = np.random.default_rng(1)
    x = rng.normal(size=2000)
    frame = pd.DataFrame({name: np.exp(x + rng.normal(0, 0.2, 2000)) for name in "abc"} | {"x": x})
    net = fit(frame, {"x": [], "a": ["x"], "b": ["x"], "c": ["x"]})
    row = {"a": np.exp(-1), "b": np.exp(-1), "c": np.exp(2)}
    assert net.predict(row).x[0] == pytest.approx(-1, abs=0.25)


def test_a_few_outliers_leave_a_tight_relation_tight():
    rng = np.random.default_rng(2)
    x = rng.uniform(1, 5, 2000)
    frame = pd.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.01, 2000)})
    frame.loc[:2, "y"] = [0, 30, 45]
    net = fit(frame, {"x": [], "y": ["x"]})
    assert np.abs(net.predict(frame[3:200], ["x"]).x - x[3:200]).max() < 0.03
    assert np.diff(net.predict_quantiles({"x": 3}).values[0]) == pytest.approx(0.033, rel=0.2)


def test_a_posterior_keeps_both_of_two_narrow_peaks():
    rng = np.random.default_rng(3)
    x = rng.normal(0.5, 1, 3000)
    frame = pd.DataFrame({"x": x, "y": x**2 + rng.normal(0, 0.02, 3000)})
    net, grid = fit(frame, {"x": [], "y": ["x"]}), np.linspace(-2, 2, 20_001)
    for y in (0.7, 1, 1.9):
        density = np.exp(net.log_likelihood(pd.DataFrame({"x": grid, "y": y})))
        assert net.predict({"y": y}).x[0] == pytest.approx(grid @ density / density.sum(), abs=0.02)
        ends = net.predict_quantiles({"y": y}).values[0]
        assert ends == pytest.approx([-(y**0.5), y**0.5], abs=0.1)


def test_the_quantiles_of_a_nearly_certain_count_are_those_of_its_exact_posterior():
    rng = np.random.default_rng(0)
    counts = rng.integers(10, 100, 2000)
    frame = pd.DataFrame({"count": counts, "weight": counts + 0.2 * rng.standard_t(1.5, 2000)})
    net, levels = fit(frame, {"count": [], "weight": ["count"]}), [0.05, 0.5, 0.95]
    weights, grid = np.arange(20, 90.0), np.arange(150)
    rows = pd.DataFrame({"weight": weights}).merge(pd.Series(grid, name="count"), how="cross")
    cumulative = np.exp(net.log_likelihood(rows)).to_numpy().reshape(len(weights), -1).cumsum(1)
    exact = [grid[row.searchsorted(row[-1] * np.array(levels))] for row in cumulative]
    found = net.predict_quantiles(pd.DataFrame({"weight": weights}), q=levels)
    np.testing.assert_array_equal(found, exact)


@pytest.mark.parametrize("whole", [1, 100])
def test_a_share_stays_within_the_whole(whole):
    shares = np.append(np.random.default_rng(4).beta(5, 2, 500), 1).round(3)
    drawn = (
        fit(pd.DataFrame({"share": whole * shares}), {"share": []}).simulate(20_000, seed=0).share
    )
    assert drawn.between(0, whole).all()


def test_a_common_value_among_others_as_common_is_no_point_mass():
    rng = np.random.default_rng(5)
    means = rng.normal(90, 6, 500).round() + rng.choice([0, 1 / 3, 2 / 3], 500, p=[0.9, 0.05, 0.05])
    assert fit(pd.DataFrame({"bp": means}), {"bp": []}).describe().point_masses["bp"] == []


@pytest.mark.parametrize("row", [{"visits": -1}, {"age": -450}, {"spend": 1e6}])
def test_a_value_far_from_the_tables_gets_a_notice(row):
    with pytest.warns(UserWarning, match=f"{next(iter(row))!r} ran from .* extrapolated"):
        shop().predict_probability(row, ["member"])


def test_zeros_keep_their_share_beside_other_common_values():
    rng = np.random.default_rng(6)
    years = np.where(rng.random(700) < 0.1, 0, (rng.exponential(24, 700) + 0.5).round() / 12)
    drawn = fit(pd.DataFrame({"years": years}), {"years": []}).simulate(20_000, seed=0).years
    assert (drawn == 0).mean() == pytest.approx((years == 0).mean(), abs=0.01)


def test_marks_for_gaps_are_gaps_in_a_query():
    marked = pd.DataFrame({"age": ["31.5", "?", "60"], "region": ["*", "north", "east"]})
    plain = pd.DataFrame({"age": [31.5, np.nan, 60], "region": [None, "north", "east"]})
    assert shop().impute(marked).equals(shop().impute(plain))
    assert shop().log_likelihood(marked).equals(shop().log_likelihood(plain))
    with pytest.raises(ValueError, match="do must set 'age'"):
        shop().simulate(do={"age": "?"}, seed=0)
