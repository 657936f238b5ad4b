import io

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import ApproxInference, BeliefPropagation, VariableElimination

from pgmx.data.table import encode
from pgmx.inference import FGFM, FLP
from pgmx.models._fitted_network import fit_network
from tests.inference.networks import bayesian_network
from tests.support import example_network, sample

QUIET = {"show_progress": False}


def copier(states, name="x"):
    """y takes the position of x's state, and is 1 if x is not observed."""
    n = len(states)
    prior = np.where(np.arange(n) == 1, 2, 1) / (n + 1)
    return bayesian_network(
        {(name,): prior, ("y", name): np.eye(n)}, {name: states, "y": list(range(n))}
    )


def through_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)), skip_blank_lines=False, **options)


@pytest.fixture
def asia():
    return example_network("asia")


@pytest.mark.parametrize(
    "retype",
    [
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("string"),
        lambda frame: frame.iloc[:, ::-1],
        through_csv,
        lambda frame: through_csv(frame, dtype_backend="numpy_nullable"),
        lambda frame: through_csv(frame, dtype_backend="pyarrow"),
    ],
)
def test_alarm_in_any_column_types(retype):
    alarm = example_network("alarm")
    rows = sample(alarm, 40, seed=0)[["HISTORY", "CVP", "BP", "ERRCAUTER", "PCWP"]]
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)
    answers = [
        FLP(alarm).predict(frame, ["LVFAILURE", "CO"], return_probability=True, **QUIET)
        for frame in (rows, retype(rows))
    ]
    assert answers[0][0].equals(answers[1][0]) and answers[0][1].equals(answers[1][1])


@pytest.mark.parametrize(
    "states",
    [[2, 1, 0], ["2", "1", "0"], [10, 20, 30], [0.5, 1.0, 1.5], ["TRUE", "FALSE"], [True, False]],
)
def test_states_survive_a_csv_file_with_gaps(states):
    rows = through_csv(pd.DataFrame({"x": pd.Series([*states, None], dtype=object)}))
    assert FLP(copier(states)).predict(rows, **QUIET)["y"].tolist() == [*range(len(states)), 1]


def test_dates_survive_a_csv_file():
    days = pd.date_range("2020-01-01", periods=3)
    rows = through_csv(pd.DataFrame({"x": days}))
    assert FLP(copier(list(days))).predict(rows, **QUIET)["y"].tolist() == [0, 1, 2]


def test_a_state_that_read_csv_loses_is_pointed_out():
    engine, rows = FLP(copier(["None", "Mild"])), pd.DataFrame({"x": ["None", "Mild", None]})
    with pytest.warns(UserWarning, match="'x'.*'None'.*keep_default_na=False"):
        engine.predict(through_csv(rows), **QUIET)
    kept = through_csv(rows, keep_default_na=False, na_values=[""])
    assert engine.predict(kept, **QUIET)["y"].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("states", "value"), [(["low", "high"], 1), ([10, 20], 0), (["a", "b"], "c")]
)
def test_an_unseen_state_is_never_a_state_number(states, value):
    engine = FLP(copier(states))
    with pytest.raises(ValueError, match=f"Unknown state {value!r} of 'x'. Its states are"):
        engine.map_query(["y"], {"x": value})
    rows = pd.DataFrame({"x": [states[0], None, value]}, index=list("pqr"), dtype=object)
    with pytest.raises(ValueError, match=rf"{value!r} of 'x' in row 'r' \(position 2\)"):
        engine.predict(rows, **QUIET)


def test_an_unused_category_is_no_error():
    rows = pd.DataFrame({"x": pd.Categorical(["a", "b"], categories=["z", "b", "a"])})
    assert FLP(copier(["a", "b"])).predict(rows, **QUIET)["y"].tolist() == [0, 1]


@pytest.mark.parametrize("name", [0, ("lab", 1), "with space"])
@pytest.mark.parametrize("states", [[("a", 1), ("a", 2)], [None, "b"], [False, True], [7, "7b"]])
def test_any_hashable_names_and_states(name, states):
    network = copier(states, name)
    for engine in (None, VariableElimination, BeliefPropagation):
        assert FLP(network, engine).map_query([name]) == {name: states[1]}
    assert FLP(network).map_query(["y"], {name: states[0]}) == {"y": 0}
    answers = FLP(network).predict(pd.DataFrame({"y": [1, 1]}), **QUIET)
    assert answers.to_dict("list") == {name: [states[1]] * 2}


def test_the_index_and_row_order_are_kept():
    index = pd.MultiIndex.from_tuples([("b", 2), ("a", 1), ("b", 2)], names=["ward", "bed"])
    answers = FGFM(copier(["a", "b"])).predict(pd.DataFrame({"x": list("bab")}, index), **QUIET)
    pd.testing.assert_frame_equal(answers, pd.DataFrame({"y": [1, 0, 1]}, index))


def test_a_row_or_a_gap_as_evidence(asia):
    engine = FLP(asia)
    plain = engine.top_k(["lung", "tub"], {"xray": "yes"})
    for gap in (None, np.nan, pd.NA):
        evidence = {"xray": "yes", "dysp": gap, "lung": gap}
        assert engine.top_k(["lung", "tub"], evidence) == plain
        assert engine.top_k(("lung", "tub"), pd.Series(evidence)) == plain


@pytest.mark.parametrize("engine", [None, VariableElimination, BeliefPropagation, ApproxInference])
def test_impossible_evidence_names_its_first_row(asia, engine):
    rows = pd.DataFrame({"tub": ["no", "no", "yes", "yes"], "either": ["no"] * 4})
    rows["lung"] = ["no", None, "no", None]
    with pytest.raises(ValueError, match="evidence in row 2 is impossible.*'tub'.*'either'"):
        FLP(asia, engine).predict(rows, ["bronc"], **QUIET)
    with pytest.raises(ValueError, match="evidence is impossible"):
        FLP(asia, engine).map_query(["lung"], {"tub": "yes", "either": "no"})


def test_numbers_fall_into_the_bins_that_the_network_was_fitted_with():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 400), "y": np.repeat(list("abcd"), 100)})
    with pytest.warns(UserWarning, match="bins"):
        engine = FLP(fit_network(encode(frame), {"x": [], "y": ["x"]}))
    assert engine.predict(frame[["x"]], **QUIET)["y"].tolist() == frame["y"].tolist()
    answers = [engine.map_query(["y"], {"x": x})["y"] for x in (-5, np.float32(0.3), "bin3", 1)]
    assert answers == list("abcd")
    with pytest.raises(ValueError, match=r"Unknown state 'big' of 'x' in row 1"):
        engine.predict(pd.DataFrame({"x": ["0.3", "big"]}), **QUIET)


def test_the_training_table_is_valid_evidence_with_its_identifiers():
    frame = pd.DataFrame({"id": [f"p{i}" for i in range(40)], "x": [0, 1] * 20, "y": [1, 0] * 20})
    with pytest.warns(UserWarning, match="identifier"):
        engine = FLP(fit_network(encode(frame), {"id": [], "x": [], "y": ["x"]}))
    assert engine.predict(frame[["id", "x"]], **QUIET).equals(frame[["y"]])


def test_a_conditional_network_needs_the_features_of_the_query():
    noisy = [[0.9, 0.2], [0.1, 0.8]]
    network = bayesian_network(
        {("a",): [0.5, 0.5], ("b",): [0.5, 0.5], ("y", "a"): noisy, ("z", "b"): noisy}
    )
    network.graph["conditioned_on"] = ["a", "b"]
    assert FLP(network).map_query(["y"], {"a": 1, "z": 0}) == {"y": 1}
    with pytest.raises(ValueError, match="conditional.*must include 'b'"):
        FLP(network).map_query(["y", "z"], {"a": 1})
    with pytest.raises(ValueError, match="must include 'a'"):
        FLP(network, ApproxInference).query(["a"], {"y": 1})
    with pytest.raises(ValueError, match="in row 1 must include 'a'"):
        FGFM(network).predict(pd.DataFrame({"a": [1, None], "b": [0, 0]}), **QUIET)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((["Lung"],), ValueError, "Unknown variable: 'Lung'. Did you mean 'lung'"),
        ((["lung"], {"xrai": "yes"}), ValueError, "Unknown variable in the evidence: 'xrai'"),
        ((["lung"], {"lung": "yes"}), ValueError, "Both queried and observed: 'lung'"),
        ((["lung", "lung"],), ValueError, "repeats 'lung'"),
        (([],), ValueError, "variables is empty"),
        (("lung",), TypeError, "must be a list"),
        ((["lung"], [("xray", "yes")]), TypeError, "must be a dict"),
        ((["lung"], pd.DataFrame({"xray": ["yes", "no"]})), ValueError, "Use predict"),
        ((["lung"], {"xray": {"yes": 1}}), TypeError, "one state"),
        ((["lung"], {}, {"xray": [1, 2]}), TypeError, "list of TabularCPD"),
        ((["lung"], {}, [DiscreteFactor(["x"], [2], [1, 1])]), ValueError, "Unknown variable in v"),
        ((["lung"], {}, [DiscreteFactor(["xray"], [2], [0, 0])]), ValueError, "all zeros"),
        (
            (["lung"], {}, [DiscreteFactor(["xray"], [3], [1] * 3)]),
            ValueError,
            "the states 0, 1, 2",
        ),
        ((["lung"], {}, [DiscreteFactor(["tub", "xray"], [2, 2], [1] * 4)]), ValueError, "one var"),
    ],
)
def test_bad_queries_name_their_cause(asia, arguments, error, message):
    with pytest.raises(error, match=message):
        FLP(asia).map_query(*arguments)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame([["yes", "no"]], columns=["xray", "xray"]), "Duplicate"),
        (pd.DataFrame({"Unnamed: 0": [0], "xray": ["yes"]}), "Unknown variable.*Unnamed"),
    ],
)
def test_bad_tables_name_their_cause(asia, rows, message):
    with pytest.raises(ValueError, match=message):
        FLP(asia).predict(rows, ["lung"], **QUIET)


def test_the_f_measure_needs_positive_states(asia):
    with pytest.raises(ValueError, match="which state of 'tub' is positive"):
        FGFM(asia).f_measure_query(["lung", "tub"], positive_states={"lung": "yes"})
    with pytest.raises(ValueError, match="'Yes' is not a state of 'lung'"):
        FGFM(asia).f_measure_query(["lung"], positive_states={"lung": "Yes"})
    assert FGFM(copier([1, 0])).f_measure_query(["x"], {"y": 0}) == {"x": 1}
