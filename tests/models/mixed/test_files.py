"""JSON, pickles, and bins that survive BIF. Never write the stored files again."""

import copy
import io
import json
import pickle
from datetime import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pgmpy.readwrite import BIFReader, BIFWriter

from pgmx.inference import FLP
from pgmx.models import MixedBayesianNetwork
from tests.models.mixed.networks import fit, shop, shop_table

STORED = Path(__file__).parent / "stored"
ROWS = shop_table(10, 9).mask(np.random.default_rng(0).random((10, 6)) < 0.2)


def through_json(net):
    net.to_json(file := io.StringIO())
    return MixedBayesianNetwork.from_json(io.StringIO(file.getvalue()))


@pytest.mark.parametrize(
    "again", [through_json, lambda net: pickle.loads(pickle.dumps(net)), MixedBayesianNetwork.copy]
)
def test_a_network_comes_back_exactly(again):
    net, back = shop(), again(shop())
    assert back == net
    assert back.log_likelihood(ROWS).equals(net.log_likelihood(ROWS))
    assert back.simulate(50, seed=0).equals(net.simulate(50, seed=0))
    assert back.describe().equals(net.describe())


def test_names_and_states_keep_their_types():
    days = pd.to_datetime(["2020-01-01", "2021-06-01"] * 20)
    frame = pd.DataFrame({1: days, ("a", 2): [True, False] * 20, "1": ["1", "<b>"] * 20})
    net = fit(frame, {1: [], ("a", 2): [1], "1": [("a", 2)]})
    assert through_json(net).states == net.states
    assert through_json(net).simulate(seed=0).dtypes.equals(frame.dtypes)


def test_the_stored_file_gives_the_answers_that_it_gave():
    rows = pd.read_csv(STORED / "shop-answers.csv")
    net = MixedBayesianNetwork.from_json(STORED / "shop-1.json")
    assert net.log_likelihood(rows[list(net)]).values == pytest.approx(rows.log_likelihood)


def paths(node, path=()):
    """Every place in a document, but only the first entry of a list of numbers."""
    yield path
    if isinstance(node, dict):
        for key, child in node.items():
            yield from paths(child, (*path, key))
    elif isinstance(node, list):
        for key, child in enumerate(node[:1] if node and isinstance(node[0], float) else node[:6]):
            yield from paths(child, (*path, key))


def test_damage_anywhere_is_an_error_or_harmless():
    document, n_refused = json.loads((STORED / "shop-1.json").read_text()), 0
    for turn, (*path, key) in enumerate(list(paths(document))[1:]):
        damaged = holder = copy.deepcopy(document)
        for step in path:
            holder = holder[step]
        if turn % 4:
            holder[key] = ["text", float("nan"), {"a": []}][turn % 4 - 1]
        else:
            del holder[key]
        try:
            net = MixedBayesianNetwork.from_json(io.StringIO(json.dumps(damaged)))
        except ValueError as error:
            assert "damaged" in str(error) or "not a mixed network" in str(error)
            n_refused += 1
        else:
            assert np.isfinite(net.log_likelihood(net.simulate(2, seed=0))).all()
    assert n_refused > 0.9 * turn


@pytest.mark.parametrize("name", ["parts-2", "series-2"])
def test_stored_files_of_format_2_keep_their_keys_and_answers(name):
    """The keys are attribute names. To change one, raise the version and keep reading these."""
    net = MixedBayesianNetwork.from_json(STORED / f"{name}.json")
    net.to_json(file := io.StringIO())
    assert json.loads(file.getvalue()) == json.loads((STORED / f"{name}.json").read_text())

    rows = pd.read_csv(STORED / f"{name}-answers.csv")
    expected = rows.pop("log_likelihood")
    rows = rows.rename(columns={str(node): node for node in net})
    assert net.log_likelihood(rows).values == pytest.approx(expected)


def holders_of_keys(node):
    """For each key, an object that has it, and one with a value for it if any has."""
    holders = {}
    for child in node.values() if isinstance(node, dict) else node:
        if isinstance(child, dict | list):
            found = holders_of_keys(child)
            holders |= {key: own for key, own in found.items() if own[key] or key not in holders}
    return holders | (dict.fromkeys(node, node) if isinstance(node, dict) else {})


def test_a_renamed_key_or_a_value_that_names_code_is_refused(tmp_path):
    document = json.loads((STORED / "parts-2.json").read_text())
    holders = holders_of_keys(document["variables"])
    assert {"gap_codes", "zone", "inner", "is_ratio", "wave", "loadings"} <= holders.keys()
    call = {"py/reduce": ["os.mkdir", str(tmp_path / "ran")]}
    for key, holder in holders.items():
        value = holder.pop(key)
        for damage in {f"{key}_": value}, {key: call}:
            holder.update(damage)
            with pytest.raises(ValueError, match="is damaged"):
                MixedBayesianNetwork.from_json(io.StringIO(json.dumps(document)))
            del holder[next(iter(damage))]
        holder[key] = value
    assert not (tmp_path / "ran").exists()


def test_a_cut_or_newer_file_is_refused(tmp_path):
    shop().to_json(path := tmp_path / "net.json")
    text = path.read_text()
    for content, message in (
        (text[:-99], "damaged"),
        (text.replace('"version": 2', '"version": 3'), "newer pgmx"),
    ):
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            MixedBayesianNetwork.from_json(path)


def test_bins_have_the_networks_probabilities_and_survive_bif():
    discrete = shop().to_discrete({"age": [40, 65], "spend": 5})
    assert discrete.states["age"] == ["up_to_40", "40_to_65", "over_65"]
    assert discrete.states["spend"][0] == "up_to_0"
    drawn = shop().simulate(50_000, seed=3)
    expected = drawn.member[(drawn.age > 40) & (drawn.age <= 65)].mean()
    assert FLP(discrete).query(["member"], {"age": 50}).values[1] == pytest.approx(
        expected, abs=0.01
    )

    read = FLP(BIFReader(string=str(BIFWriter(discrete))).get_model())
    for age, state in ((66.0, "over_65"), (65, "40_to_65")):
        found = read.query(["member"], {"age": age}).values
        assert found == pytest.approx(FLP(discrete).query(["member"], {"age": state}).values)


@pytest.mark.parametrize(
    "states",
    [
        pd.to_timedelta(["-1 ns", "3 days"]),
        pd.period_range("2020-01", periods=2, freq="M"),
        [time(9), time(9, 30)],
    ],
    ids=lambda states: type(states[0]).__name__,
)
def test_states_of_any_usual_type_are_stored(states):
    net = fit(pd.DataFrame({"a": list(states) * 20}), {"a": []}, discrete=["a"])
    assert through_json(net).states == {"a": tuple(states)}
    assert through_json(net).simulate(seed=0).equals(net.simulate(seed=0))
