"""A network's methods and the engines take the same rows, and give the same numbers."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pgmx.inference import FGFM, FLP, is_exact
from tests.inference.test_mixed_networks import densities
from tests.models.mixed.networks import shop, shop_table

pytestmark = pytest.mark.filterwarnings("error")
ROW = {"age": 52.0, "visits": 4, "spend": 31.5, "region": "north", "returns": "no"}
TABLE = shop_table(6, 3).set_axis(list("abcaef"))
GAPS = TABLE.mask(np.random.default_rng(1).random(TABLE.shape) < 0.35)

# The rows, and the interventions.
INPUTS = {
    "dict": (ROW, None),
    "empty dict": ({}, None),
    "series": (pd.Series(ROW), None),
    "table": (TABLE.drop(columns="member"), None),
    "no rows": (TABLE[:0], None),
    "no columns": (TABLE[[]], None),
    "gaps": (GAPS, None),
    "nullable": (GAPS.convert_dtypes(), None),
    "text": (pd.read_csv(io.StringIO(GAPS.to_csv()), index_col=0, dtype=str), None),
    "marks": (GAPS.astype(object).where(GAPS.notna(), "?"), None),
    "mark in a dict": (ROW | {"age": "?", "region": "?"}, None),
    "set": (ROW | {"region": {"north", "east"}}, None),
    "sets": (GAPS.assign(region=[{"east"}, None, "north", ["south", "east"], None, "east"]), None),
    "queried column": (TABLE, None),
    "queried cell": (ROW | {"member": True}, None),
    "queried set": (ROW | {"member": {True}}, None),
    "do a state": (GAPS.assign(region="east"), {"region": "east"}),
    "do over a column": (GAPS[["age", "region"]], {"region": "east", "visits": 9}),
    "do over a cell": ({"age": 52.0, "region": "north"}, pd.Series({"age": 30})),
    "do over a set": ({"age": 52.0, "region": {"north"}}, {"region": "east"}),
}


@pytest.mark.parametrize("engine", [FLP, FGFM])
@pytest.mark.parametrize("kind", INPUTS)
def test_the_network_and_the_engines_agree(kind, engine):
    net, other, (rows, do) = shop(), engine(shop()), INPUTS[kind]
    asked = {"variables": ["member"], "do": do}
    pairs = [
        (net.predict_probability(rows, **asked), other.predict_probability(rows, **asked)),
        (net.predict(rows, **asked), FLP(net).predict(rows, **asked)),
        (net.impute(rows, do=do), other.impute(rows, do=do)),
    ]
    for own, theirs in pairs:
        assert_frame_equal(own, theirs, check_exact=True)
        assert own.attrs == theirs.attrs
    own, theirs = net.log_likelihood(rows, do=do), other.log_probability(rows, do=do)
    assert own.tolist() == np.ravel(theirs).tolist() and is_exact(own) == is_exact(theirs)
    # With one label, the best F-measure calls it positive where it is the likelier.
    assert_frame_equal(FGFM(net).predict(rows, **asked), pairs[1][0])


@pytest.mark.parametrize(
    ("rows", "do", "regions"),
    [
        (ROW, None, [0, 1, 0]),
        (ROW | {"member": True}, None, [0, 1, 0]),
        (ROW | {"member": "no such state"}, None, [0, 1, 0]),
        (ROW | {"region": "?"}, None, [1, 1, 1]),
        (ROW | {"region": {"north", "east"}}, None, [0, 1, 1]),
        (ROW | {"region": "east"}, {"region": "east"}, [0, 0, 1]),
    ],
)
def test_the_numbers_are_those_of_complete_rows(rows, do, regions):
    numbers = {name: ROW[name] for name in shop().numbers}
    joint = np.dot(regions, densities(numbers)[shop().states["returns"].index("no")])
    found = shop().predict_probability(rows, ["member"], do=do)
    assert is_exact(found) and found.loc[0].tolist() == pytest.approx(joint / joint.sum())


def test_a_set_weighs_the_states_behind_a_hidden_number():
    def ask(region):
        row = {"visits": 6, "region": region}
        mean = shop().predict(row, ["age"], n_samples=20_000).age[0]
        return mean, np.exp(shop().log_likelihood(row, n_samples=20_000)[0])

    (means, chances), (mean, chance) = (
        zip(ask("south"), ask("east"), strict=True),
        ask({"south", "east"}),
    )
    assert chance == pytest.approx(sum(chances), rel=0.01)
    assert mean == pytest.approx(np.average(means, weights=chances), abs=0.1)


@pytest.mark.parametrize(
    "ask",
    [
        lambda net, row: net.predict(row, ["age"]),
        lambda net, row: net.predict_probability(row, ["member"]),
        lambda net, row: net.predict_quantiles(row, ["age"]),
        lambda net, row: net.impute(row | {"member": None}),
        lambda net, row: net.log_likelihood(row),
        lambda net, row: net.simulate(5, row),
    ],
)
def test_whatever_a_network_sampled_is_marked(ask):
    sampled = ask(shop(), {"spend": 40.0})
    assert not is_exact(sampled) and 0 < sampled.attrs["standard_error"] <= 0.1
    assert is_exact(ask(shop(), ROW | {"member": True}))


@pytest.mark.parametrize(
    ("rows", "variables", "do", "message"),
    [
        ({"Age": 3}, ["member"], None, "Did you mean 'age'"),
        ({"region": "west"}, ["member"], None, "Unknown state 'west' of 'region'"),
        ({"region": ["north", "east"]}, ["member"], None, "A dict is one row"),
        ({"age": {30, 40}}, ["member"], None, "'age' is a number"),
        (np.zeros((2, 6)), ["member"], None, "or a DataFrame"),
        (ROW, ["age"], None, "no states: 'age'"),
        (ROW, ["member", "member"], None, "repeats 'member'"),
        (ROW, ["member"], {"member": True}, "queried and set by do"),
        (ROW, ["member"], {"age": None}, "do must set 'age'"),
        (TABLE, None, None, "nothing to predict"),
    ],
)
def test_they_refuse_alike(rows, variables, do, message):
    for model in (shop(), FLP(shop()), FGFM(shop())):
        with pytest.raises((TypeError, ValueError), match=message):
            model.predict_probability(rows, variables, do=do)


def test_a_discrete_networks_engine_takes_the_same_rows():
    flp, row = FLP(shop().to_discrete()), {"age": 52.0, "region": "east"}
    expected = flp.query(["member"], {"age": 52.0}, do={"region": "east"}).values
    for rows in (row, row | {"member": True}, pd.DataFrame([row | {"region": "south"}])):
        found = flp.predict_probability(rows, ["member"], do={"region": "east"})
        assert found.iloc[0].tolist() == pytest.approx(expected)
