"""Ranges as evidence, and the probability of an event, against sums and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from scipy.stats import multivariate_normal, norm, truncnorm

from pgmx.inference import FGFM, FLP, is_exact
from tests.models.mixed.networks import fit, shop

pytestmark = pytest.mark.filterwarnings("error")
OLD, HIGH = pd.Interval(60, np.inf), pd.Interval(140, np.inf)


@pytest.fixture(scope="module")
def clinic():
    """A linear Gaussian network, and the mean and covariance of age and pressure that it fitted."""
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, 3000)
    frame = pd.DataFrame({"age": age, "bp": 80 + age + rng.normal(0, 10, 3000)})
    return fit(frame, {"age": [], "bp": ["age"]}), frame.mean().to_numpy(), frame.cov().to_numpy()


def test_a_range_truncates_a_number(clinic):
    net, mean, covariance = clinic
    deviation = np.sqrt(covariance[0, 0])
    old = truncnorm((60 - mean[0]) / deviation, np.inf, mean[0], deviation)
    bp = mean[1] + covariance[0, 1] / covariance[0, 0] * (old.mean() - mean[0])
    assert net.predict({"age": OLD}, ["bp"]).bp[0] == pytest.approx(bp, abs=0.2)
    assert net.predict({"age": OLD}, ["age"]).age[0] == pytest.approx(old.mean(), abs=0.02)
    ends = net.predict_quantiles({"age": OLD}, ["age"]).iloc[0]
    assert ends.tolist() == pytest.approx(old.ppf([0.05, 0.95]), abs=0.05)
    tail = norm(mean[0], deviation).logsf(60)
    assert net.log_likelihood({"age": OLD})[0] == pytest.approx(tail, abs=0.002)
    drawn = net.simulate(4000, {"age": OLD}, seed=0)
    assert drawn.age.min() > 60 and drawn.bp.mean() == pytest.approx(bp, abs=0.6)


def test_the_probability_of_an_event_is_that_of_the_normal_distribution(clinic):
    net, mean, covariance = clinic
    slope = covariance[0, 1] / covariance[0, 0]
    spread = np.sqrt(covariance[1, 1] - slope * covariance[0, 1])
    rows = pd.DataFrame({"age": [25, 50, 70], "bp": 100}, index=list("xyz"))
    found = net.probability({"bp": HIGH}, rows)
    right = norm(mean[1] + slope * (rows.age - mean[0]), spread).sf(140)
    assert is_exact(found) and found.index.equals(rows.index)
    assert found.to_numpy() == pytest.approx(right, rel=0.02)  # the first is one in 4,000
    both = multivariate_normal(-mean, covariance).cdf([-60, -140])
    assert net.probability({"age": OLD, "bp": HIGH})[0] == pytest.approx(both, rel=0.01)
    old, high = (net.probability(event)[0] for event in ({"age": OLD}, {"bp": HIGH}))
    assert net.probability({"bp": HIGH}, {"age": OLD})[0] == pytest.approx(both / old, rel=0.01)
    given_high = net.probability({"bp": pd.Interval(130, 150)}, {"bp": HIGH})[0]
    higher = net.probability({"bp": pd.Interval(150, np.inf)})[0]
    assert given_high == pytest.approx(1 - higher / high, abs=0.01)
    assert net.probability({"bp": pd.Interval(0, 140)}, {"bp": HIGH})[0] == 0
    set_old = net.probability({"bp": HIGH}, do={"age": 70})[0]
    assert set_old == pytest.approx(found["z"])


@pytest.mark.parametrize(
    ("closed", "counts"),
    [("right", [4, 5]), ("left", [3, 4]), ("both", [3, 4, 5]), ("neither", [4])],
)
def test_a_range_of_a_count_is_the_sum_of_its_values(closed, counts):
    net, row = shop(), {"age": 50.0, "region": "east", "spend": 30.0}
    cells = pd.MultiIndex.from_product([[False, True], counts], names=["member", "visits"])
    joint = np.exp(net.log_likelihood(cells.to_frame(index=False).assign(**row))).to_numpy()
    no, yes = joint.reshape(2, -1).sum(axis=1)
    row |= {"visits": pd.Interval(3, 5, closed)}
    assert net.log_likelihood(row)[0] == pytest.approx(np.log(no + yes))
    assert net.predict_probability(row, ["member"]).member_True[0] == pytest.approx(
        yes / (no + yes)
    )
    assert net.probability({"member": True}, row)[0] == pytest.approx(yes / (no + yes))
    engine = pickle.loads(pickle.dumps(FLP(net)))
    assert engine.query(["member"], row).values[1] == pytest.approx(yes / (no + yes))
    assert engine.top_k(["member"], row, k=2)[0][1] == pytest.approx(max(no, yes) / (no + yes))
    assert set(net.simulate(200, row, seed=0).visits) == set(counts)


def test_a_point_mass_is_in_a_range_or_out_of_it():
    net, row = shop(), {"visits": 2, "region": "south"}
    nothing = net.probability({"spend": 0}, row)[0]
    both = np.exp(net.log_likelihood(pd.DataFrame([row | {"spend": 0}, row])))
    assert nothing == pytest.approx(both[0] / both[1], rel=0.01) and 0.3 < nothing < 0.6
    assert net.probability({"spend": pd.Interval(0, np.inf)}, row)[0] == pytest.approx(1 - nothing)
    assert net.probability({"spend": pd.Interval(0, np.inf, "left")}, row)[0] == pytest.approx(1)


@pytest.mark.parametrize("dtype", [object, "interval", "category"])
def test_each_row_has_its_own_range_and_is_filled_from_within(dtype):
    cells = [pd.Interval(20.0, 30.0), None, pd.Interval(60.0, 60.2)]
    rows = pd.DataFrame({"age": pd.Series(cells, dtype=dtype), "visits": 5, "member": True})
    alone = [shop().predict(dict(row), ["age"]).age[0] for _, row in rows.iterrows()]
    assert shop().impute(rows).age.tolist() == pytest.approx(alone, abs=0.3)
    for table in shop().impute(rows, n_draws=4, seed=0):
        assert table.age[0] in cells[0] and table.age[2] in (60.1, 60.2)


def test_a_binned_network_takes_the_bins_that_a_range_covers():
    binned = shop().to_discrete({"age": [30, 40, 60]})
    flp = FLP(binned)

    def member(age):
        return flp.query(["member"], {"age": age}).values[1]

    assert member(pd.Interval(40, np.inf)) == pytest.approx(member({"40_to_60", "over_60"}))
    assert member(pd.Interval(30, 40, "both")) == pytest.approx(member(35))
    assert member(pd.Interval(44, 46)) == pytest.approx(member(45))
    shares = flp.query(["age"]).values * [0, 0, 0.25, 1]
    right = shares @ [0, 0, member(50), member(70)] / shares.sum()
    assert member(pd.Interval(55, np.inf)) == pytest.approx(right)
    rows = pd.DataFrame({"age": [pd.Interval(55, np.inf), 35, None]})
    assert flp.predict_probability(rows, ["member"]).member_True[0] == pytest.approx(right)
    assert FGFM(binned).predict(rows, ["member"]).member[0]


@pytest.mark.parametrize(
    ("states", "chosen"),
    [
        ([0, 1, 2], {1, 2}),
        (list(pd.interval_range(-0.5, 2.5)), None),
        (["0", "1", "2"], {"1", "2"}),
    ],
)
def test_a_range_is_a_set_of_the_states_that_are_numbers(states, chosen):
    network = DiscreteBayesianNetwork([("x", "y")])
    names = {"x": states, "y": [0, 1]}
    network.add_cpds(
        TabularCPD("x", 3, [[0.5], [0.3], [0.2]], state_names={"x": states}),
        TabularCPD("y", 2, [[0.9, 0.5, 0.2], [0.1, 0.5, 0.8]], ["x"], [3], state_names=names),
    )
    flp = FLP(network)
    assert flp.query(["y"], {"x": pd.Interval(0.5, 9)}).values[1] == pytest.approx(0.31 / 0.5)
    assert flp.query(["y"], {"x": chosen or set(states[1:])}).values[1] == pytest.approx(0.62)
    assert flp.query(["y"], {"x": states[2]}).values[1] == pytest.approx(0.8)


def test_a_range_of_dates():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400), "D")
    sales = np.arange(400) + np.random.default_rng(0).normal(0, 5, 400)
    net = fit(pd.DataFrame({"day": days, "sales": sales}), {"day": [], "sales": ["day"]})
    spring = pd.Interval(days[100], days[150])
    assert net.predict({"day": spring}, ["sales"]).sales[0] == pytest.approx(125, abs=4)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda net: net.predict({"age": pd.Interval(3, 3)}), "of 'age' is empty"),
        (lambda net: net.predict({"region": OLD}), "'region' are no numbers"),
        (lambda net: net.predict({"spend": pd.Interval(-9, -1)}), "impossible.*'spend'"),
        (lambda net: net.predict({"visits": pd.Interval(3.2, 3.8)}), "impossible.*'visits'"),
        (lambda net: net.predict({}, ["spend"], do={"age": OLD}), "one value"),
        (lambda net: net.simulate(5, {"age": OLD}, {"age": 40}), "do sets 'age' to another"),
        (lambda net: net.probability({"age": 40.0}), "pd.Interval"),
        (lambda net: net.probability({"age": None}), "missing value"),
        (lambda net: net.probability({}), "event is empty"),
        (lambda net: net.probability(["age"]), "must be a dict"),
        (lambda net: net.probability({"Age": OLD}), "Did you mean 'age'"),
        (lambda net: net.probability({"age": OLD}, do={"age": 3}), "set by do"),
    ],
)
def test_errors_name_their_cause(ask, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ask(shop())
