"""Dynamic networks: their graphs, their forecasts, and pgmpy's form of them."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import ExpertKnowledge
from pgmpy.inference import DBNInference
from scipy.signal import lfilter
from statsmodels.datasets import macrodata

from pgmx.estimators import H2PC
from pgmx.models import MixedBayesianNetwork

pytestmark = pytest.mark.filterwarnings("ignore::pgmx.exceptions.DataWarning")
QUIET = {"show_progress": False, "n_jobs": 1}
TRUE = {(("a", -1), ("a", 0)), (("a", -2), ("b", 0)), (("b", 0), ("c", 0))}


def system(n_rows, seed=0):
    """a = 0.7 a[-1], b = a[-2] and c = b, each with standard normal noise."""
    a, b, c = np.random.default_rng(seed).normal(size=(3, n_rows))
    a = lfilter([1], [1, -0.7], a)
    b[2:] += a[:-2]
    return pd.DataFrame({"a": a, "b": b, "c": b + c})


def edges(frame, knowledge=None, **options):
    return set(H2PC(frame, **options).estimate(expert_knowledge=knowledge, **QUIET).edges())


def network(frame, **options):
    learner = H2PC(frame, **options)
    return learner.to_mixed_network(learner.estimate(**QUIET), **QUIET)


@pytest.fixture(scope="module")
def daily():
    frame = system(2000).assign(day=pd.date_range("2020", periods=2000))
    return frame, network(frame, time="day", lags=2)


def test_edges_come_from_the_past_and_within_the_present(daily):
    frame, net = daily
    assert set(net.edges()) == TRUE
    assert edges(frame.sample(frac=0.9, random_state=0), time="day", lags=2) == TRUE
    assert edges(system(500).mask(system(500, 1).abs() < 0.1), lags=2) == TRUE
    assert net.check(frame, show_progress=False).empty


def test_missing_steps_are_gaps_where_most_rows_have_one():
    frame = system(900).sample(frac=0.6, random_state=0).rename_axis("t")
    assert H2PC(frame, lags=2).data["a", -1].isna().any()
    assert edges(frame, lags=2) >= TRUE


def test_lags_cross_no_group_and_no_break():
    frame = pd.DataFrame(
        {"shop": [*"aaaabbb"], "week": [1, 2, 4, 5, 6, 7, 8], "x": np.r_[:7] + 0.5}
    )
    windows = H2PC(frame[::-1], time="week", groups="shop", lags=1).data
    assert windows.to_numpy().tolist() == [[1.5, 0.5], [3.5, 2.5], [5.5, 4.5], [6.5, 5.5]]


@pytest.mark.parametrize("frequency", ["B", "ME", "QS", "W", "15min"])
def test_forecasts_go_on_by_the_calendar(frequency):
    times = pd.date_range("2020-03", periods=63, freq=frequency, tz="Europe/Paris")
    frame = system(60)[["a"]].set_axis(times[:60]).drop(index=times[30])
    net = MixedBayesianNetwork([(("a", -1), ("a", 0))]).fit(frame, **QUIET)
    assert net.forecast(frame, 3).index.tolist() == times[60:].tolist()


def test_knowledge_names_columns_or_lags():
    frame = system(500)
    found = edges(frame, ExpertKnowledge(forbidden_edges=[("a", "b")]), lags=2)
    assert not [(u, v) for u, v in found if (u[0], v[0]) == ("a", "b")]
    found = edges(frame, ExpertKnowledge(required_edges=[(("c", -1), "a")]), lags=2)
    assert found == {*TRUE, (("c", -1), ("a", 0))}
    assert (("c", 0), ("b", 0)) in edges(
        frame, ExpertKnowledge(temporal_order=[["c"], ["b"]]), lags=2
    )
    with pytest.raises(ValueError, match="must end in the present"):
        edges(frame, ExpertKnowledge(required_edges=[("a", ("b", -1))]), lags=2)


def test_means_and_quantiles_are_those_of_the_system(daily):
    frame, net = daily
    history = frame.tail(2).assign(a=[-2.0, 3.0])
    found = net.forecast(history, 3, q=[0.05, 0.95])
    assert np.allclose(found.a, 3 * 0.7 ** np.r_[1:4], atol=0.15)
    assert np.allclose(found.c, [-2, 3, 2.1], atol=0.2)
    deviations = (found["a_0.95"] - found["a_0.05"]) / (2 * 1.645)
    assert np.allclose(deviations, np.sqrt(np.cumsum(0.49 ** np.r_[:3])), rtol=0.06)


def test_a_plan_moves_only_what_follows_it(daily):
    frame, net = daily
    free, planned = net.forecast(frame, 4), net.forecast(frame, 4, do={"a": [5, None, None, None]})
    assert np.allclose(planned.a, 5 * 0.7 ** np.r_[:4], atol=0.25)
    assert np.allclose(planned.b, [*free.b[:2], 5, 3.5], atol=0.3)
    assert net.forecast(frame, 2, do={"b": 9}).a.equals(free.a[:2])


def test_a_gap_in_the_history_is_inferred_from_what_followed(daily):
    frame, net = daily
    history = frame.tail(4).assign(a=[0, 0, np.nan, 3.0], b=0.0, c=0.0)
    # The gap has a normal prior around 0, and 3 = 0.7 * gap + noise.
    assert net.forecast(history, 1).b.item() == pytest.approx(0.7 * 3 / (1 + 0.49), abs=0.2)


def test_each_group_goes_on_from_its_own_end_in_a_saved_network():
    shops = [system(30 + k, k).assign(shop=f"s{k}", t=range(30 + k)) for k in range(12)]
    frame, file = pd.concat(shops).sample(frac=1, random_state=0), io.StringIO()
    net = network(frame, time="t", groups="shop", lags=2)
    found = net.forecast(frame, 2)
    assert found.loc["s5"].index.tolist() == [35, 36]
    assert np.allclose(found.loc["s5"], net.forecast(shops[5], 2))
    net.to_json(file)
    for copy in (
        MixedBayesianNetwork.from_json(io.StringIO(file.getvalue())),
        pickle.loads(pickle.dumps(net)),
    ):
        assert copy.forecast(frame, 2).equals(found)


def test_a_growing_series_is_followed_far_beyond_its_table():
    logs = np.random.default_rng(0).normal(0.02, 0.01, 400).cumsum()
    frame, file = pd.DataFrame({"x": np.exp(logs)}), io.StringIO()
    network(frame[:200], lags=2).to_json(file)
    net = MixedBayesianNetwork.from_json(io.StringIO(file.getvalue()))
    found = net.forecast(frame, 9, q=[0.05, 0.95]).iloc[-1] / frame.x.iloc[-1]
    assert np.allclose(found, np.exp(0.18 + np.array([0, -1.645, 1.645]) * 0.03), rtol=0.025)


def test_growth_under_steady_noise_goes_on():
    x = lfilter([1], [1, -1.02], np.random.default_rng(0).normal(size=260) + 0.5) - 20
    frame = pd.DataFrame({"x": x})
    found = network(frame[:200], lags=1).forecast(frame[:250], 10).x
    assert np.allclose(found, x[250:], rtol=0.02)


def test_series_that_wander_together_stay_together():
    steps, noise = np.random.default_rng(0).normal(size=(2, 400))
    frame = pd.DataFrame({"x": (steps + 0.3).cumsum() - 50})
    frame["y"] = 2 * frame.x + noise
    net = MixedBayesianNetwork([(("x", -1), ("x", 0)), (("x", 0), ("y", 0))]).fit(frame, **QUIET)
    assert net.forecast(frame, 1, do={"x": 1000}).y.item() == pytest.approx(2000, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_level_of_a_growing_parent_has_its_effect(seed):
    steps, noise = np.random.default_rng(seed).normal(size=(2, 200))
    x = (steps + 0.5).cumsum()
    frame = pd.DataFrame(
        {"x": x, "y": lfilter([1], [1, -0.9], 0.05 * np.append(0, x[:-1]) + noise)}
    )
    dag = [(("x", -1), ("x", 0)), (("y", -1), ("y", 0)), (("x", -1), ("y", 0))]
    net = MixedBayesianNetwork(dag).fit(frame, **QUIET)
    low, high = (net.forecast(frame, 2, do={"x": [value, None]}).y.iloc[1] for value in (90, 110))
    design = np.column_stack([x[:-1], frame.y[:-1], np.ones(199)])
    assert (high - low) / 20 == pytest.approx(np.linalg.lstsq(design, frame.y[1:])[0][0], rel=0.01)


def test_the_money_supply_is_forecast_as_well_as_by_least_squares():
    frame = macrodata.load_pandas().data[["m1", "cpi", "tbilrate"]]
    net, m1 = network(frame[:150], lags=1), frame.m1.to_numpy()
    found = [net.forecast(frame[:end], 1, n_samples=100).m1.item() for end in range(150, 203, 4)]
    line = np.polyval(np.polyfit(m1[:149], m1[1:150], 1), m1[149:202:4])
    assert np.linalg.norm(found - m1[150::4]) < 1.5 * np.linalg.norm(line - m1[150::4])


def test_pgmpy_gives_the_same_probabilities():
    frame = pd.DataFrame(np.where(system(1500) > 0, "high", "low"), columns=[*"abc"])
    frame["b"] = frame.b.shift(-1).ffill()
    learner = H2PC(frame, lags=1)
    dag = learner.estimate(**QUIET)
    found = learner.to_mixed_network(dag, **QUIET).forecast(frame, 3)
    engine = DBNInference(learner.to_dynamic_network(dag))
    evidence = {(name, 0): state for name, state in frame.iloc[-1].items()}
    for name in frame:
        expected = engine.forward_inference([(name, 1), (name, 3)], evidence)
        assert np.allclose(
            found[f"{name}_high"].iloc[[0, 2]], [expected[name, k].values[0] for k in (1, 3)]
        )


def test_states_follow_a_number():
    frame = system(1000)
    frame["b"] = np.where(frame.b > 0, "high", "low")
    net = network(frame[["a", "b"]], lags=2)
    found = net.forecast(frame.tail(2).assign(a=[1.0, -1.0]), 2)
    assert found.b.tolist() == ["high", "low"]
    assert np.allclose(found.b_high, [0.841, 0.159], atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": [1, 2, 2, 3], "groups": [*"abbb"]}, "time 2 occurs more than once in group 'b'"),
        ({"time": [0, 1, 2.5, 3.5]}, "not evenly spaced"),
        ({"lags": 4}, "needs 5 steps in a row"),
        ({"lags": 0}, "lags must be a whole number"),
    ],
)
def test_rows_that_make_no_series_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        H2PC(system(4), **{"lags": 1, **options})


def test_bad_questions_are_refused(daily):
    frame, net = daily
    for history, options, message in [
        (frame.drop(columns="a"), {}, "lacks the columns 'a'"),
        (frame.drop(columns="day"), {}, "lack their time, 'day'"),
        (frame, {"do": {"a": [1, 2]}}, "2 values of 'a', for 3 steps"),
        (frame, {"do": {"z": 1}}, "Unknown variable in do"),
        (frame, {"q": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            net.forecast(history, 3, **options)
    with pytest.raises(ValueError, match="no lags"):
        MixedBayesianNetwork([("a", "b")]).fit(frame[:50], **QUIET).forecast(frame)
    with pytest.raises(ValueError, match="one lag at most"):
        H2PC(frame, lags=2).to_dynamic_network(net)
