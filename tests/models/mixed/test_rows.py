"""Rows as users have them, and what is wrong with the others."""

import io

import numpy as np
import pandas as pd
import pytest

from pgmx.models import MixedBayesianNetwork
from tests.models.mixed.networks import fit, shop, shop_table

ROWS = shop_table(8, 7).mask(np.random.default_rng(0).random((8, 6)) < 0.25).set_axis([*"aabcdefg"])
FORMS = {
    "csv": lambda rows: pd.read_csv(io.StringIO(rows.to_csv()), index_col=0),
    "text": lambda rows: pd.read_csv(io.StringIO(rows.to_csv()), index_col=0, dtype=str),
    "nullable": lambda rows: rows.convert_dtypes(),
    "arrow": lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda rows: rows.astype(object).where(rows.notna(), None),
    "reversed": lambda rows: rows.iloc[:, ::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_rows_gets_the_same_answer(form):
    rows = FORMS[form](ROWS)
    before = rows.copy()
    pd.testing.assert_series_equal(shop().log_likelihood(rows), shop().log_likelihood(ROWS))
    full = shop().impute(rows)
    assert full.notna().all(axis=None)
    assert full.index.equals(rows.index)
    kept = rows.astype(dict.fromkeys(shop().numbers, float)) if form == "text" else rows
    seen = [table.astype(object).where(rows.notna(), 0) for table in (full, kept)]
    assert seen[0].equals(seen[1])
    assert rows.equals(before)


def test_impute_keeps_dtypes_and_agrees_with_predict():
    rows = shop_table(5, 8).astype({"visits": "Int32"})
    rows.loc[0, "visits"] = rows.loc[1, "region"] = rows.loc[2, "age"] = None
    full = shop().impute(rows)
    assert full.dtypes.equals(rows.dtypes)
    assert full.visits[0] == round(shop().predict(rows, ["visits"]).visits[0])
    assert full.region[1] == shop().predict(rows, ["region"]).region[1]
    assert full.age[2] == shop().predict(rows, ["age"]).age[2]


def test_a_predicted_column_is_no_evidence_for_itself():
    rows = shop_table(5, 8)
    assert shop().predict(rows, ["spend"]).equals(shop().predict(rows.drop(columns="spend")))


def test_no_rows_get_no_answers():
    net, rows = shop(), ROWS[:0]
    assert net.predict(rows, ["age", "region"]).shape == (0, 2)
    assert net.predict_probability(rows, ["region"]).shape == (0, 3)
    assert net.predict_quantiles(rows, ["age"]).shape == (0, 2)
    assert len(net.impute(rows)) == len(net.log_likelihood(rows)) == 0


@pytest.mark.filterwarnings("ignore:Whole numbers")
@pytest.mark.parametrize("dtype", ["Int64", float, "string"])
def test_a_small_count_that_training_lacked_is_read_as_the_nearest(dtype, tmp_path):
    rng = np.random.default_rng(0)
    children = rng.poisson(2, 600).clip(max=6)
    frame = pd.DataFrame({"children": children, "rooms": children + rng.normal(size=600)})
    fit(frame, {"children": [], "rooms": ["children"]}).to_json(tmp_path / "net.json")
    net = MixedBayesianNetwork.from_json(tmp_path / "net.json")
    rows = pd.DataFrame({"children": pd.array([8, None, 2]).astype(dtype)})
    with pytest.warns(UserWarning, match="'children' never held 8"):
        found = net.predict(rows, ["rooms"])
    assert found.equals(net.predict(pd.DataFrame({"children": [6, None, 2]}), ["rooms"]))
    with pytest.raises(ValueError, match="Unknown state 2.5 of 'children'"):
        net.predict({"children": 2.5})


def test_states_that_are_numbers_have_quantiles():
    net = fit(pd.DataFrame({0: [1] * 30 + [2] * 60 + [5] * 10}), {0: []})
    found = net.predict_quantiles({}, [0], [0.2, 0.5, 0.95])
    assert found.iloc[0].to_dict() == {"0_0.2": 1, "0_0.5": 2, "0_0.95": 5}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda net: net.predict({"Age": 30}, ["spend"]), "Did you mean 'age'"),
        (lambda net: net.predict({"region": "west"}), "Unknown state 'west' of 'region'"),
        (lambda net: net.predict({"age": "old"}), "'age'"),
        (lambda net: net.predict({"age": np.inf}), "infinite"),
        (lambda net: net.predict({"age": [30, 40]}), "one value"),
        (lambda net: net.predict(np.zeros((2, 6))), "or a DataFrame"),
        (lambda net: net.predict(ROWS), "nothing to predict"),
        (lambda net: net.predict(ROWS, "age"), "list of names"),
        (lambda net: net.predict_probability(ROWS, ["age"]), "no states"),
        (lambda net: net.predict_quantiles(ROWS, ["region"]), "no quantiles"),
        (lambda net: net.predict_quantiles(ROWS, ["age"], [5, 95]), "between 0 and 1"),
        (lambda net: net.predict(ROWS, ["age"], do={"age": 3}), "queried and set"),
        (lambda net: net.simulate(5, {"age": 3}, {"age": 4}), "do sets 'age' to another"),
        (lambda net: net.simulate(5, do={"age": None}), "one value"),
        (lambda net: net.simulate(10**9), "limit"),
        (lambda net: net.to_discrete({"region": 2}), "have states"),
        (lambda net: net.do("member").simulate(), "changed after fitting"),
        (lambda net: MixedBayesianNetwork().simulate(), "not fitted"),
    ],
)
def test_errors_name_their_cause(ask, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ask(shop())
