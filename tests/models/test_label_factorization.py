import io
import json
import pickle
from datetime import date
from html.parser import HTMLParser
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

from pgmx.datasets import make_label_factors
from pgmx.models import LabelFactorization

STORED = Path(__file__).parent / "stored"


def example():
    graph = nx.Graph(source="a test")
    graph.add_edge("1", 1, p_value=0.0, log_p_value=-np.inf, cut=False)
    graph.add_edge(1, ("é", 2.5), p_value=0.001, log_p_value=-6.9, cut=True)
    features = [[date(2020, 1, 2), pd.Timestamp("2020-01-02")], [], [b"x", frozenset([1, "a"])]]
    return LabelFactorization([["1", np.int64(1)], [("é", 2.5)], [False]], features, graph)


def test_json_keeps_the_types_of_names(tmp_path):
    example().to_json(tmp_path / "f.json")
    json.loads((tmp_path / "f.json").read_bytes(), parse_constant=pytest.fail)
    again = LabelFactorization.from_json(str(tmp_path / "f.json"))
    assert again == example()
    assert repr((again.factors, again.features[0])) == repr(
        (example().factors, example().features[0])
    )
    buffer, bare = io.StringIO(), LabelFactorization([[pd.Interval(0, 1.5)]])
    bare.to_json(buffer)
    assert LabelFactorization.from_json(io.StringIO(buffer.getvalue())) == bare


def test_what_the_first_version_stored_still_opens():
    assert LabelFactorization.from_json(STORED / "factorization-1.json") == example()
    assert pickle.loads((STORED / "factorization-1.pickle").read_bytes()) == example()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3, from a newer pgmx"),
        ({"version": 2}, "damaged: it lacks 'tests'"),
        ({"version": 2, "tests": {"labels": ["1"], "columns": {}}}, "damaged: its tests are not"),
        ({"version": "1"}, "damaged"),
        ({"format": "other"}, "not a label factorization"),
        ({"factors": [["1", "1"]]}, "damaged.*repeats '1'"),
        ({"factors": ["ab"]}, "damaged"),
        ({"factors": [["1"], [1], [False]]}, "damaged.*label in graph"),
        ({"features": [[]]}, "damaged.*each of the 3 factors"),
        ({"features": [[["nested"]], [], []]}, "damaged"),
        ({"features": [[{"bag": []}], [], []]}, "damaged.*not a known type"),
        ({"features": [[{"timestamp": "02/01/2020"}], [], []]}, "damaged.*ISO8601"),
        (
            {"graph": {"attributes": {}, "nodes": [], "edges": [[1, "1", {"p_value": "n/a"}]]}},
            "damaged: The p_value of the edge .* is 'n/a'",
        ),
        ({"graph": {}}, "damaged: it lacks"),
        ({"graph": None}, "damaged"),
    ],
)
def test_a_newer_or_damaged_file(change, message):
    document = json.loads((STORED / "factorization-1.json").read_bytes()) | change
    with pytest.raises(ValueError, match=message):
        LabelFactorization.from_json(io.StringIO(json.dumps(document)))


def test_a_truncated_file_and_a_name_that_cannot_be_stored(tmp_path):
    path = tmp_path / "f.json"
    path.write_bytes(content := (STORED / "factorization-1.json").read_bytes()[:200])
    with pytest.raises(ValueError, match="f.json is damaged"):
        LabelFactorization.from_json(path)
    with pytest.raises(TypeError, match="complex is not supported"):
        LabelFactorization([[1j]]).to_json(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("factors", [[], [["a"], []], [["a"], ["a"]], ["a", "b"], None])
def test_factors_must_be_a_partition(factors):
    with pytest.raises((ValueError, TypeError), match="factors"):
        LabelFactorization(factors)


def test_text_is_short_and_shows_the_largest_factors():
    assert repr(LabelFactorization([["a", "b"], [3]], [["x"], []])) == (
        "LabelFactorization: 3 labels in 2 factors\n  0: 'a', 'b' | 'x'\n  1: 3 | no features"
    )
    text = repr(LabelFactorization([*([k] for k in range(500)), range(500, 1000)]))
    assert len(text) < 400
    assert "500: 500, 501" in text
    assert "1 edge cut" in repr(example())


def test_html_shows_names_as_text():
    name = "<script>alert('&amp;')</script>"
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(LabelFactorization([[name]], [['"><img src=x>']])._repr_html_())
    assert tags == {"table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert texts[-2:] == [name, '"><img src=x>']


def test_a_markov_network_is_split_by_observed_nodes_only():
    network = DiscreteMarkovNetwork(nx.path_graph("ahbxcz").edges)
    found = LabelFactorization.from_model(network, list("abc"), observed=["x", "z"])
    assert (found.factors, found.features) == ((("a", "b"), ("c",)), (("x",), ("x", "z")))
    assert LabelFactorization.from_model(network, list("abc")).factors == (tuple("abc"),)
    with pytest.raises(ValueError, match="Unknown label: 'q'"):
        LabelFactorization.from_model(network, ["q"])


def test_a_variable_with_one_state_joins_nothing():
    network = DiscreteBayesianNetwork([("root", "a"), ("root", "b")])
    children = [TabularCPD(name, 2, [[0.3], [0.7]], ["root"], [1]) for name in "ab"]
    network.add_cpds(TabularCPD("root", 1, [[1]]), *children)
    assert LabelFactorization.from_model(network, ["a", "b"]).factors == (("a",), ("b",))


def test_the_network_gives_the_conditional_frequencies():
    X, Y, truth = make_label_factors(4000, (3, 1), n_features=4, n_states=3, random_state=1)
    frame = pd.concat([X, Y], axis=1)
    network = truth.to_bayesian_network(frame, equivalent_sample_size=1e-9)
    assert network.check_model()
    assert set(network.get_roots()) == set(X)
    assert set(network.graph["conditioned_on"]) == set().union(*truth.features)
    read_back = LabelFactorization.from_model(network, list(Y), list(X))
    assert (read_back.factors, read_back.features) == (truth.factors, truth.features)

    with pytest.raises(ValueError, match="conditional.*must be observed"):
        LabelFactorization.from_model(network, list(Y))

    factor, (feature,) = list(truth.factors[0]), truth.features[0]
    found = VariableElimination(network).query(factor, dict.fromkeys(X, 1), show_progress=False)
    for states, share in Y.loc[X[feature] == 1, factor].value_counts(normalize=True).items():
        assert found.get_value(**dict(zip(factor, states, strict=True))) == pytest.approx(share)


def test_without_features_every_other_column_is_one():
    frame = pd.DataFrame({"size": np.linspace(0, 1, 40), "big": [False] * 20 + [True] * 20})
    with pytest.warns(UserWarning, match="Continuous"):
        network = LabelFactorization([["big"]]).to_bayesian_network(frame)
    assert list(network.edges) == [("size", "big")]
    assert network.graph["bin_edges"] == {"size": [0.5]}


def test_a_table_that_is_too_large_is_refused_by_name():
    X, Y, truth = make_label_factors(50, (1, 80))
    frame = pd.concat([X, Y], axis=1)
    with pytest.raises(ValueError, match="factor of 'y1', 'y2'.*80 lab"):
        truth.to_bayesian_network(frame)
    with pytest.raises(ValueError, match="Unknown feature: 'x0'"):
        truth.to_bayesian_network(Y)


def with_effects():
    graph = nx.Graph()
    for (u, v), log_p in {"ab": -50, "bc": -40, "cd": -60, "ad": -5, "de": -3}.items():
        effect = {"effect_size": 0.31, "effect_low": 0.22, "effect_high": 0.4}
        graph.add_edge(u, v, log_p_value=log_p, p_value=np.exp(log_p), **effect)
    return LabelFactorization([list("abcd"), ["e", "f"]], graph=graph)


def test_why_gives_the_path_whose_weakest_edge_is_strongest():
    path = with_effects().why("d", "a")
    assert (path["source"] + path["target"]).tolist() == ["dc", "cb", "ba"]
    assert path["log_p_value"].tolist() == [-60, -40, -50]
    assert with_effects().why("a", "a").empty
    for pair, message in {"ae": "different factors", "ef": "No path", "az": "Unknown"}.items():
        with pytest.raises(ValueError, match=message):
            with_effects().why(*pair)


def test_a_notebook_shows_each_effect_beside_its_p_value():
    cells, parser = [], HTMLParser()
    parser.handle_data = cells.append
    parser.feed(with_effects()._repr_html_())
    first = cells.index("c — d")
    assert cells[first + 1 : first + 4] == ["0.31", "0.22 to 0.40", "8.8e-27"]
    assert with_effects().edges["log_p_value"].is_monotonic_increasing
