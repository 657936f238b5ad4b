"""FLP and FGFM on a network of numbers and states, against its likelihood of complete rows."""

import pickle
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import VariableElimination
from scipy.stats import entropy

from pgmx.inference import FGFM, FLP, is_exact
from pgmx.metrics import held_out_log_likelihood
from tests.inference.networks import expected_f
from tests.models.mixed.networks import fit, shop, shop_table

STATES = ["returns", "region", "member"]
ROWS = shop_table(4, 1).set_axis(list("dcba"))
NUMBERS = ROWS.drop(columns=STATES)


def densities(numbers, do=None):
    """The likelihood of these numbers with each combination of STATES, by their axes."""
    own = [shop().states[name] for name in STATES]
    rows = pd.DataFrame(product(*own), columns=STATES).assign(**numbers)
    return np.exp(shop().log_likelihood(rows, do=do)).to_numpy().reshape(*map(len, own))


def place(answer):
    return tuple(shop().states[name].index(answer[name]) for name in STATES)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("do", [None, {"visits": 7}])
def test_decisions_given_raw_numbers_equal_enumeration(do):
    flp, fgfm = FLP(shop()), pickle.loads(pickle.dumps(FGFM(shop())))
    rows, positive = NUMBERS.assign(**do or {}), {"returns": "yes", "region": "east"}
    modes, chances = flp.predict(rows, do=do), flp.predict_probability(rows, ["region"], do=do)
    _, scores = fgfm.predict(rows, STATES, 1, positive, do=do, return_expected_f=True)
    totals = flp.log_probability(rows, do=do)
    assert list(modes) == ["region", "member", "returns"] and is_exact((modes, chances, totals))
    for label, row in rows.to_dict("index").items():
        joint = densities(row, do)
        assert totals[label] == pytest.approx(np.log(joint.sum()))
        joint = joint / joint.sum()
        assert flp.query(STATES, row, do=do).values == pytest.approx(joint)
        assert chances.loc[label].tolist() == pytest.approx(joint.sum(axis=(0, 2)))
        assert flp.map_query(evidence=row, do=do) == modes.loc[label].to_dict()
        assert joint[place(modes.loc[label])] == joint.max()
        ranking = [p for _, p in flp.top_k(STATES, row, k=3, do=do)]
        assert ranking == pytest.approx(np.sort(joint, axis=None)[:-4:-1])

        outcomes = dict(zip(product(*map(shop().states.get, STATES)), joint.ravel(), strict=True))
        sets = list(product([0, 1], repeat=3))
        best = expected_f(outcomes, ["yes", "east", True], sets).max()
        assert scores[label] == pytest.approx(best)
        both = joint.sum(axis=1)
        gain = entropy(both.sum(0)) + entropy(both.sum(1)) - entropy(both.ravel())
        assert flp.information_gain(["member"], None, row, do=do)["returns"] == pytest.approx(gain)


def test_each_row_may_have_its_own_set_of_states():
    cells = [{"south", "east"}, None, "north", {"north"}]
    hearsay = DiscreteFactor(["member"], [2], [0.3, 0.6], {"member": [True, False]})
    rows, flp = NUMBERS.assign(region=cells, returns=None), FLP(shop())
    chances = flp.predict_probability(rows, ["member"], [hearsay])["member_True"]
    totals, filled = flp.log_probability(rows), flp.impute(rows)
    for (label, numbers), cell in zip(NUMBERS.to_dict("index").items(), cells, strict=True):
        allowed = [cell is None or state in cell for state in shop().states["region"]]
        joint = densities(numbers) * np.array(allowed)[:, None]
        assert totals[label] == pytest.approx(np.log(joint.sum()))
        no, yes = joint.sum(axis=(0, 1)) * [0.6, 0.3]
        assert chances[label] == pytest.approx(yes / (no + yes))
        completions = joint.sum(axis=2)
        assert completions[place({**filled.loc[label], "member": True})[:2]] == completions.max()


def test_a_hidden_number_is_integrated_or_else_sampled_and_marked():
    ages = np.arange(-10, 100, 0.25)
    grid = pd.DataFrame(product([False, True], ages), columns=["member", "age"])
    grid = grid.assign(visits=6, region="east")
    no, yes = np.exp(shop().log_likelihood(grid)).groupby(grid["member"]).sum()
    found = FLP(shop()).query(["member"], {"visits": 6, "region": "east"})
    assert is_exact(found) and found.values[1] == pytest.approx(yes / (no + yes), abs=1e-3)

    both = pd.DataFrame({"member": [False, True], "spend": 40.0})
    no, yes = np.exp(shop().log_likelihood(both, n_samples=50_000))
    found = FLP(shop(), n_samples=10_000).query(["member"], {"spend": 40.0})
    assert not is_exact(found) and found.attrs["standard_error"] <= 0.005
    assert found.values[1] == pytest.approx(yes / (no + yes), abs=2 * found.attrs["standard_error"])


def test_a_gap_in_a_number_gets_its_expected_value():
    rows = ROWS.assign(age=[np.nan, 30, 40, 50], returns=["no", None, "yes", "no"])
    pd.testing.assert_frame_equal(FLP(shop()).impute(rows), shop().impute(rows))


@pytest.mark.parametrize(
    ("row", "do"),
    [
        ({"visits": 2}, {"visits": 3}),
        ({"region": "east"}, {"region": "south"}),
        ({"region": {"east", "north"}}, {"region": "south"}),
    ],
)
def test_do_replaces_a_rows_cell_but_may_not_contradict_evidence(row, do):
    flp, usual = FLP(shop()), {"age": 40.0, "visits": 3, "region": "south"}
    rows = pd.DataFrame([usual, usual | row])
    assert flp.log_probability(rows, do=do).nunique() == 1
    assert flp.map_query(["member"], usual, do=do)
    with pytest.raises(ValueError, match=f"impossible: do sets {next(iter(do))!r}"):
        flp.map_query(["member"], usual | row, do=do)


def test_an_impossible_row_is_named():
    never = DiscreteFactor(["region"], [3], [1, 1, 0], {"region": ["south", "north", "east"]})
    with pytest.raises(ValueError, match="in row 2 is impossible"):
        FLP(shop()).predict(pd.DataFrame({"region": ["south", None, "east"]}), ["member"], [never])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda e: e.map_query(["age"]), "numbers, which have no states: 'age'"),
        (lambda e: e.information_gain(["member"], ["age"]), "have no states: 'age'"),
        (lambda e: e.map_query(["member"], {"Age": 3}), "Did you mean 'age'"),
        (lambda e: e.map_query(["member"], {"age": "old"}), "'age'.*'old'"),
        (lambda e: e.map_query(["member"], {"age": [30, 40]}), "'age' is a number"),
        (lambda e: e.map_query(["member"], {"region": "west"}), "'west' of 'region'"),
        (lambda e: e.map_query(["member"], do={"age": None}), "must set 'age'"),
        (lambda e: FLP(e.model, VariableElimination), "to_discrete"),
        (lambda e: FLP(e.model, time_limit=1e-9).map_query(["member"]), "time_limit"),
    ],
)
def test_bad_questions_name_their_cause(ask, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ask(FLP(shop()))


def test_held_out_log_likelihood_is_the_mean_over_rows():
    rows = ROWS.assign(returns=None)
    totals = [
        densities(NUMBERS.loc[label])[(..., *place(ROWS.loc[label])[1:])].sum()
        for label in ROWS.index
    ]
    score = held_out_log_likelihood(shop(), rows.assign(note="unused"))
    assert score == pytest.approx(np.log(totals).mean())


def test_an_event_among_too_many_states_to_list_is_eliminated():
    rng = np.random.default_rng(0)
    steps = rng.choice(3, (1000, 8), p=[0.8, 0.1, 0.1])
    frame = pd.DataFrame(np.array(list("abc"))[steps.cumsum(axis=1) % 3]).add_prefix("s")
    frame["y"] = (frame.s7 == "a") + rng.normal(size=1000)
    net = fit(frame, {child: [parent] for parent, child in pairwise(frame)})
    found = net.probability({"s0": "a", "s7": "b"}, {"y": 1.0})
    joint = FLP(net).query(["s0", "s7"], {"y": 1.0})
    assert is_exact(found) and found[0] == pytest.approx(joint.get_value(s0="a", s7="b"))
