"""Tables as people have them give the result of clean ones, or a message with the cause."""

import io
import re
import warnings
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader, BIFWriter

from pgmx.estimators import H2PC
from pgmx.metrics import held_out_log_likelihood

RNG = np.random.default_rng(0)


def codes_of(frame):
    return frame.apply(lambda column: column.cat.codes.where(column.notna()))


def through_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)), **options)


FORMS = {
    "objects": lambda frame: frame.astype(object),
    "strings": lambda frame: frame.astype("string"),
    "arrow strings": lambda frame: frame.astype("string[pyarrow]"),
    "codes": codes_of,
    "negative codes": lambda frame: 3 - 10 * codes_of(frame),
    "nullable": lambda frame: codes_of(frame).astype("Int8"),
    "sparse": lambda frame: codes_of(frame).astype(pd.SparseDtype(float, 0)),
    "csv": through_csv,
    "nullable csv": lambda frame: through_csv(frame, dtype_backend="numpy_nullable"),
    "arrow csv": lambda frame: through_csv(frame, dtype_backend="pyarrow"),
    "odd index": lambda frame: frame.set_axis([7] * len(frame)),
}


@pytest.mark.parametrize("gaps", [0, 0.05])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_graph(alarm_rows, form, gaps):
    frame = alarm_rows[:1000].mask(np.random.default_rng(0).random((1000, 37)) < gaps)
    other = FORMS[form](frame)
    before = other.copy()
    with warnings.catch_warnings(action="error", category=UserWarning):
        for refine in (True, False):
            graphs = [H2PC(table).estimate(refine=refine) for table in (frame, other)]
            assert set(graphs[0].edges()) == set(graphs[1].edges())
    pd.testing.assert_frame_equal(other, before)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([True, False, None], "states"),
        ([1.0, 2.0, np.nan], "states"),
        (RNG.integers(300, size=5000), "states"),
        (pd.Categorical([0.5, 1.5]), "states"),
        (pd.Categorical(list("abc"), ordered=True), "ordered states"),
        ([0.5, 1.0], "number"),
        ([Decimal("0.5"), Decimal(1)], "number"),
        (RNG.integers(20_000, 90_000, size=500), "number"),
        (pd.date_range("2020", periods=50), "date"),
        (RNG.permutation(500) + 1000, "identifier"),
        ([f"patient {i}" for i in range(50)], "identifier"),
        ([f"{i} High Street" for i in range(200)] * 3, "identifier"),
        ([f"p{i}" for i in range(500)] * 8, "identifier"),
        ([str(1000 + 37 * i) for i in range(150)] * 4, "identifier"),
        ([f"192.168.{i}.{j}" for i, j in RNG.integers(255, size=(300, 2))], "identifier"),
        (pd.Categorical([f"p{i}" for i in range(500)] * 8), "states"),
        ([f"town {i}" for i in range(500)] * 20, "states"),
        ([f"town {i}" for i in RNG.zipf(1.3, 2000)], "states"),
        ([f"county {i}" for i in range(25)] * 4, "states"),
    ],
)
def test_the_rule_for_a_columns_kind(values, kind):
    assert H2PC(pd.DataFrame({"x": values})).describe().kind["x"] == kind


def test_states_keep_their_values_and_declared_order():
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["S", "L", "S"], ["S", "M", "L"]),
            "count": [2, None, 1],
            "flag": [True, None, False],
            "grade": list("bab"),
            "dose": [0.5, 0.25, 0.5],
        }
    )
    estimator = H2PC(frame, state_names={"grade": list("cba")}, discrete=["dose"])
    network = estimator.to_bayesian_network(estimator.estimate())
    assert {name: repr(states) for name, states in network.states.items()} == {
        "size": "['S', 'M', 'L']",
        "count": "[1, 2]",
        "flag": "[False, True]",
        "grade": "['c', 'b', 'a']",
        "dose": "[0.25, 0.5]",
    }


def test_a_mixed_table_is_binned_once_into_names_that_survive_bif():
    weight = np.arange(1, 401) / 8
    frame = pd.DataFrame({"weight": weight, "age": np.arange(400) % 8, "heavy": weight > 25})
    with pytest.warns(UserWarning, match="4 bins: 'age', 'weight'") as notices:
        estimator = H2PC(frame, continuous=["age"])
        network = estimator.to_bayesian_network(estimator.estimate())
    assert [notice.filename for notice in notices] == [__file__]
    assert estimator.bin_edges == {"age": [1, 3, 5], "weight": [12.5, 25, 37.5]}
    reread = BIFReader(string=str(BIFWriter(network))).get_model()
    answer = VariableElimination(reread).query(["heavy"], {"weight": "bin3"})
    assert answer.get_value(heavy="True") > 0.99


def test_columns_of_any_hashable_name(asia_rows):
    names = [0, "0", ("a", 1), 2.5, frozenset("ab"), "two words", pd.Timestamp("2020"), b"x"]
    frame = asia_rows.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
    fits = []
    for table in (frame, asia_rows):
        network = H2PC(table).to_bayesian_network(H2PC(table).estimate())
        assert list(network) == list(table)
        fits.append(held_out_log_likelihood(network, table))
    assert fits[0] == pytest.approx(fits[1], abs=1e-3)


@pytest.mark.parametrize("refine", [True, False])
def test_awkward_columns_stay_as_isolated_nodes(asia_rows, refine):
    awkward = {"one": "x", "nothing": np.nan, "row": range(3000), "key": map(hex, range(3000))}
    frame = asia_rows.assign(**awkward | {"key": list(awkward["key"])})
    with pytest.warns(UserWarning) as notices:
        estimator = H2PC(frame)
    [message] = [str(notice.message) for notice in notices]
    assert "constant, so a search gives them no edge: 'one'" in message
    assert "empty, so a search gives them no edge: 'nothing'" in message
    assert "identifier-like, so they are left out: 'key', 'row'" in message
    network = estimator.to_bayesian_network(estimator.estimate(refine=refine))
    assert set(awkward) <= set(nx.isolates(network))
    assert network.check_model()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("table", [{"a": [1]}, {"a": [1, 2]}, {"a": [1, 2], "b": [None, None]}])
def test_the_smallest_tables_give_no_edges(table, refine):
    dag = H2PC(pd.DataFrame(table)).estimate(refine=refine)
    assert (list(dag), list(dag.edges())) == (list(table), [])


def test_copies_functions_and_hundreds_of_states_lose_no_information():
    rng = np.random.default_rng(0)
    town, a, b = (
        rng.integers(400, size=8000),
        rng.integers(2, size=8000),
        rng.integers(3, size=8000),
    )
    functions = {"region": town % 7, "copy": town, "a2": a, "a3": 1 - a, "sum": a + b}
    frame = pd.DataFrame({"town": town, "a": a, "b": b} | functions)
    estimator = H2PC(frame, discrete=["town", "copy"])
    network = estimator.to_bayesian_network(estimator.estimate())
    assert held_out_log_likelihood(network, frame) == pytest.approx(-np.log(400 * 6), abs=0.05)


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("separator", ";\t|")
def test_a_file_read_with_the_wrong_separator_is_refused(separator, decimal):
    text = TABLE.to_csv(sep=separator, decimal=decimal, index=False)
    with pytest.raises(ValueError, match=re.escape(f"without sep={separator!r}")):
        H2PC(pd.read_csv(io.StringIO(text)))


TABLE = pd.DataFrame({"a": ["x", "y"], "b": [1.5, 2]})


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.to_numpy(), {}, "must be a pandas DataFrame"),
        (TABLE[:0], {}, "empty: 0 rows"),
        (TABLE[["a", "a"]], {}, "Duplicate column names: 'a'"),
        (TABLE.set_axis([None, "b"], axis=1), {}, "named None or NaN"),
        (TABLE.assign(b=[[1], [2]]), {}, "'b' holds cells that are not single values"),
        (TABLE.assign(b=[0.5, np.inf]), {}, "'b' holds an infinite value"),
        (TABLE, {"continuous": ["a"]}, "'a' cannot be continuous"),
        (TABLE, {"continuous": ["b"], "discrete": ["b"]}, "both discrete and continuous: 'b'"),
        (TABLE, {"discrete": "b"}, "not the string 'b'"),
        (TABLE, {"discrete": ["B"]}, "column in discrete: 'B'"),
        (TABLE, {"state_names": {"a": ["x"]}}, "'a' has values outside its state_names: 'y'"),
    ],
)
def test_a_bad_table_is_named(table, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        H2PC(table, **options)
